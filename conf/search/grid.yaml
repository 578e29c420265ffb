# @package _global_
trials: 2000
search:
  name: grid
  _target_: surrogate.GridSearch
  round_size: null  # one round
  steered: false
