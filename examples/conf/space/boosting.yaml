learning_rate: {type: float, low: 0.01, high: 1.0, log: true}
num_leaves: {type: int, low: 2, high: 64, log: true}
rounds: 90
