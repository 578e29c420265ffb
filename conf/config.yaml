# sweep/config/schema.py and sweep/data/settings.py document these keys.
defaults:
  - _self_
  - dataset: cleveland
  - space: paper
  - search: survey
  - model: mlp
  - compute: local

trials: 115
finalists: null
ensemble: 0
epochs: 150
metric: loss
mode: null
constraints: []
callbacks: []
refit: false
seed: 0
time_limit: null
synchronous: null
warm_start: null
export: null
out: null

stop:
  no_improvement: null
  target: null

analysis:
  width: null
  dropout: null

split:
  validation: 0.2
  test: 0.2
  seed: 0
  twins: auto
  time: null
  folds: 0
  column: null
  group: null
