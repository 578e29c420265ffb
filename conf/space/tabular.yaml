# @package _global_
# The default for a table of your own: modern networks, of which an ensemble is exported.
ensemble: 16
trials: null  # as many as fit in time_limit, which is then 3m unless you give it
space:
  # `auto` is chosen from the table's size, the device and the time.
  units: {type: int, low: auto, high: auto, log: true}
  epochs: {type: int, low: auto, high: auto, log: true}
  batch_size: auto
  frequency_scale: {type: float, low: 0.03, high: 4.0, log: true}
  relevance: {type: float, low: 0.0, high: 0.8}
  learning_rate: {type: float, low: 0.001, high: 0.025, log: true}
  weight_decay: {type: float, low: 0.003, high: 0.5, log: true}
  dropout: {type: float, low: 0.0, high: 0.5}
  input_dropout: {type: float, low: 0.002, high: 0.3, log: true}
  depth: 3
  activation: silu
  connections: residual
  scaling: robust
  frequencies: auto
  input_scale_rate: 20
  output_init: zero
  schedule: cosine
  beta_2: 0.95
  keep_epoch: best
search:
  # Tried first: kinds of configuration that did well on other tables, from noisy to exact ones.
  start:
    - {epochs: 15, frequency_scale: 0.06, relevance: 0.5, learning_rate: 0.005, weight_decay: 0.02, dropout: 0.15, input_dropout: 0.1}
    - {epochs: 30, frequency_scale: 0.1, relevance: 0.6, learning_rate: 0.005, weight_decay: 0.05, dropout: 0.2, input_dropout: 0.01}
    - {epochs: 100, frequency_scale: 1.0, relevance: 0.3, learning_rate: 0.008, weight_decay: 0.03, dropout: 0.1, input_dropout: 0.002}
    - {epochs: 40, frequency_scale: 0.08, relevance: 0.25, learning_rate: 0.002, weight_decay: 0.3, dropout: 0.05, input_dropout: 0.2}
    - {epochs: 25, frequency_scale: 0.5, relevance: 0.7, learning_rate: 0.008, weight_decay: 0.1, dropout: 0.35, input_dropout: 0.02}
    - {epochs: 60, frequency_scale: 0.15, relevance: 0.4, learning_rate: 0.015, weight_decay: 0.3, dropout: 0.25, input_dropout: 0.002}
    - {epochs: 150, frequency_scale: 0.25, relevance: 0.5, learning_rate: 0.01, weight_decay: 0.05, dropout: 0.05, input_dropout: 0.002}
    - {epochs: 250, frequency_scale: 2.5, relevance: 0.15, learning_rate: 0.012, weight_decay: 0.03, dropout: 0.2, input_dropout: 0.002}
