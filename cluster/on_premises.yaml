# Your own machines, reached by ssh. Each needs rsync, tmux, the same Python (3.11 to 3.13) with its
# venv module, and for its GPUs, NVIDIA's driver. Fill in the addresses, the user and the key; then:
# `make cluster-up CLUSTER=cluster/on_premises.yaml`. Read docs/cluster.md first.
cluster_name: zoomsweep-on-premises
auth_mode: token

# Ray listens on these addresses, so they must be on a private network. For a head that you reach
# by another address, add external_head_ip.
provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

# Ray copies this key to the head, which uses it to reach the workers: make one for the purpose.
auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/zoomsweep

# Only what the wheel is built from, so never .venv or runs. Paths are from the repository's root.
file_mounts:
  ~/zoomsweep/pyproject.toml: pyproject.toml
  ~/zoomsweep/constraints.txt: constraints.txt
  ~/zoomsweep/README.md: README.md
  ~/zoomsweep/cluster: cluster
  ~/zoomsweep/conf: conf
  ~/zoomsweep/hydra_plugins: hydra_plugins
  ~/zoomsweep/surrogate: surrogate
  ~/zoomsweep/sweep: sweep
rsync_exclude: ["**/__pycache__"]

initialization_commands: []
setup_commands:
  - PYTHON=python3 sh ~/zoomsweep/cluster/install.sh ".[gpu]"
head_setup_commands: []
worker_setup_commands: []

# Ray's newer autoscaler counts the head as a worker, and so leaves one machine out. The older one
# would give up for good on a machine that is off for 15 minutes; here it waits a year.
# A head sends one usage report even when opted out, unless it is sent nowhere.
head_start_ray_commands:
  - ~/zoomsweep-env/bin/ray stop
  - >-
    mkdir -p ~/runs; ulimit -n 65536;
    RAY_enable_autoscaler_v2=0 AUTOSCALER_NODE_START_WAIT_S=31536000
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1
    LD_LIBRARY_PATH=$(~/zoomsweep-env/bin/python -m sweep.backends.cuda)
    ~/zoomsweep-env/bin/ray start --head --port=6379 --object-manager-port=8076
    --autoscaling-config=~/ray_bootstrap_config.yaml --include-log-monitor=false
    --include-dashboard=false --dashboard-host=127.0.0.1 --disable-usage-stats
# Machines may differ in Python's patch release.
worker_start_ray_commands:
  - ~/zoomsweep-env/bin/ray stop
  - >-
    ulimit -n 65536; RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor
    LD_LIBRARY_PATH=$(~/zoomsweep-env/bin/python -m sweep.backends.cuda)
    ~/zoomsweep-env/bin/ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
    --include-log-monitor=false --disable-usage-stats
