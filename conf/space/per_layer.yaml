# The paper's open question: a width and a dropout rate for each of its six layers.
units_1: {type: int, low: 8, high: 256, log: true}
units_2: {type: int, low: 8, high: 256, log: true}
units_3: {type: int, low: 8, high: 256, log: true}
units_4: {type: int, low: 8, high: 256, log: true}
units_5: {type: int, low: 8, high: 256, log: true}
units_6: {type: int, low: 8, high: 256, log: true}
dropout_1: {type: float, low: 0.0, high: 0.8}
dropout_2: {type: float, low: 0.0, high: 0.8}
dropout_3: {type: float, low: 0.0, high: 0.8}
dropout_4: {type: float, low: 0.0, high: 0.8}
dropout_5: {type: float, low: 0.0, high: 0.8}
dropout_6: {type: float, low: 0.0, high: 0.8}
