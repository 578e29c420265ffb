# @package _global_
# The paper's method. If `trials` is given, the schedule is scaled to it.
trials: null
search:
  name: paper_zoom
  _target_: surrogate.PaperZoomSearch
  schedule: [100, 10, 5]
  round_size: null  # the searcher ends its own rounds
