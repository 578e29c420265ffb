# AWS: a CPU head, and spot GPU workers that start when a run asks and go when idle.
# From the repository's root: `make cluster-up`. Read docs/cluster.md first.
cluster_name: zoomsweep
max_workers: 8
upscaling_speed: 8.0
idle_timeout_minutes: 5
auth_mode: token

# With no security_group, Ray makes one that lets in ssh and nothing else from outside the cluster.
provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It runs the search and writes the report, and trains nothing.
    node_config:
      InstanceType: m6i.xlarge
      # Ray's default machine image is Ubuntu 18.04. This is AWS's current one with NVIDIA's driver
      # and Python 3.12. The head must be allowed to look it up: see "Once per AWS account".
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3}
  # Each has one GPU of 24 GB. When AWS has none of one type to spare, the next is asked for:
  # of types that fit equally well, Ray first takes the name that is last in the alphabet.
  gpu_worker:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config: &spot
      InstanceType: g5.xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      BlockDeviceMappings: *disk
  gpu_spare_g6:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config: {<<: *spot, InstanceType: g6.xlarge}
  gpu_spare_g5_2x:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config: {<<: *spot, InstanceType: g5.2xlarge}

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

# Every list is written out, because Ray's defaults may install a nightly build and open the dashboard.
initialization_commands:
  # A new instance may still be updating itself, which locks apt for a while.
  - >-
    for attempt in $(seq 30); do
    python3 -c "import ensurepip" && command -v tmux && break;
    sudo apt-get update -qq && sudo apt-get install -y -qq python3-venv tmux || sleep 10;
    done
setup_commands: []
head_setup_commands:
  - sh ~/zoomsweep/cluster/install.sh . boto3
  # `ray down` runs a bare `ray stop`. Without it, the head could replace the workers as they end.
  - grep -q zoomsweep-env ~/.bashrc || echo 'PATH=$PATH:~/zoomsweep-env/bin' >> ~/.bashrc
worker_setup_commands:
  - sh ~/zoomsweep/cluster/install.sh ".[gpu]"

# Ray's newer autoscaler waits ten minutes after a partly filled launch, and never turns to another
# instance type. The older one asks again in five seconds, for the type that sweep.backends.spot
# chooses. A head sends one usage report even when opted out, unless it is sent nowhere.
head_start_ray_commands:
  - ~/zoomsweep-env/bin/ray stop
  - >-
    mkdir -p ~/runs; ulimit -n 65536;
    RAY_enable_autoscaler_v2=0 RAY_AUTOSCALER_UTILIZATION_SCORER=sweep.backends.spot.score
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1
    ~/zoomsweep-env/bin/ray start --head --port=6379 --object-manager-port=8076
    --autoscaling-config=~/ray_bootstrap_config.yaml --include-log-monitor=false
    --include-dashboard=false --dashboard-host=127.0.0.1 --disable-usage-stats
# A worker's image may be newer than the head's, and its Python a later patch release. The image's
# LD_LIBRARY_PATH names a cuDNN for another CUDA version, so NVIDIA's wheels must precede it.
worker_start_ray_commands:
  - ~/zoomsweep-env/bin/ray stop
  - >-
    ulimit -n 65536; RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor
    LD_LIBRARY_PATH=$(~/zoomsweep-env/bin/python -m sweep.backends.cuda)
    ~/zoomsweep-env/bin/ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
    --include-log-monitor=false --disable-usage-stats
