# Six equal ReLU layers. The width is floor(2^U(3, 10)), which is at most 1023.
units: {type: int, low: 8, high: 1023, log: true}
dropout: {type: float, low: 0.0, high: 1.0}
