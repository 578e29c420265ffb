address: auto
device: gpu
workers: null
cpus: null
wait: 15m
