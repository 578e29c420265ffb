# @package _global_
# `trials` random trials on one seed, as in the paper, and then zoom rounds.
trials: 2000
search:
  name: survey
  _target_: surrogate.ZoomSearch
  zoom_trials: null
  round_size: 10
