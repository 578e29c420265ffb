dataset:
  name: cleveland
  path: null
  target: null
  task: null
  header: null
  sheet: null
  encoding: null
  delimiter: null
  decimal: null
  date_order: null
  ignore: []
  numbers: []
  categories: []
  dates: []
split:
  validation: 0.2
  test: 0.2
  seed: 0
  twins: together
  column: null
  group: null
  folds: 0
space:
  units:
    type: int
    low: 8
    high: 16
    log: true
  dropout:
    type: float
    low: 0.0
    high: 0.5
  depth: 2
search:
  name: survey
  _target_: surrogate.ZoomSearch
  zoom_trials: 4
  round_size: 10
model:
  name: mlp
  function: null
  asha: false
  asha_grace: 1
  asha_factor: 3
compute:
  address: null
  device: auto
  workers: null
  cpus: null
  wait: 5m
  pretend_gpus: false
trials: 12
finalists: 1
epochs: 150
metric: loss
mode: null
seed: 0
time_limit: null
warm_start: null
out: null
