learning_rate: {type: float, low: 0.0001, high: 0.1, log: true}
units: {type: int, low: 16, high: 256, log: true}
dropout: {type: float, low: 0.0, high: 0.6}
epochs: 27
