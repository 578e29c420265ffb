device: auto
workers: null
cpus: null
