# A choice, so that no dropout at all is tried too: in convolutional layers it is often best.
conv_dropout: {type: choice, values: [0.0, 0.1, 0.2, 0.35, 0.5]}
dense_dropout: {type: float, low: 0.0, high: 0.8}
epochs: 12
