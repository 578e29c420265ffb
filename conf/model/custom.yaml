name: custom
function: null
command: null
arguments: {}
timeout: null
resources:
  cpu: null
  gpu: null
  memory: null
asha: null
asha_grace: 1
asha_factor: 3
