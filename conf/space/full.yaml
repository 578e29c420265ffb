# The architecture and the optimizer of a plain network.
depth: {type: int, low: 1, high: 4}
units: {type: int, low: 8, high: 256, log: true}
dropout: {type: float, low: 0.0, high: 0.7}
input_dropout: {type: float, low: 0.0, high: 0.3}
learning_rate: {type: float, low: 0.0001, high: 0.03, log: true}
weight_decay: {type: float, low: 0.001, high: 1.0, log: true}
batch_size: {type: choice, values: [64, 256]}
activation: {type: choice, values: [relu, silu]}
epochs: {type: int, low: 10, high: 150, log: true}
