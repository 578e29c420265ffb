# @package _global_
trials: 2000
search:
  name: random
  _target_: surrogate.RandomSearch
  round_size: null  # one round
  steered: false
