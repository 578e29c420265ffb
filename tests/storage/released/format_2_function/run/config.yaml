dataset:
  name: cleveland
  path: null
  target: null
  task: null
  weight: null
  header: null
  sheet: null
  encoding: null
  delimiter: null
  decimal: null
  date_order: null
  last_year: null
  labels: null
  ignore: []
  numbers: []
  categories: []
  dates: []
split:
  validation: 0.2
  test: 0.2
  seed: 0
  twins: auto
  column: null
  group: null
  folds: 0
  time: null
space:
  x:
    type: float
    low: 0
    high: 1
search:
  name: survey
  _target_: surrogate.ZoomSearch
  zoom_trials: 0
  round_size: 10
model:
  name: custom
  function: model.py:train
  arguments: {}
  timeout: null
  asha: true
  asha_grace: 1
  asha_factor: 3
compute:
  address: null
  device: auto
  workers: 1
  cpus: null
  wait: 5m
  pretend_gpus: false
trials: 6
finalists: 0
ensemble: 0
epochs: 150
metric: loss
mode: null
seed: 0
time_limit: null
warm_start: null
export: null
out: null
