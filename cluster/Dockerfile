# The image of cluster/kuberay.yaml. From the repository's root:
#   docker build -f cluster/Dockerfile -t registry.example.com/zoomsweep .
# CUDA comes from NVIDIA's wheels, and the driver from the Kubernetes node.
FROM python:3.12-slim

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/zoomsweep
COPY pyproject.toml constraints.txt README.md ./
COPY conf conf
COPY hydra_plugins hydra_plugins
COPY surrogate surrogate
COPY sweep sweep
# ray[default] adds the job server.
RUN pip install --no-cache-dir -c constraints.txt ".[gpu]" "ray[default]"

# GKE mounts the driver in /usr/local/nvidia. A head sends one usage report even when opted out,
# unless it is sent nowhere.
ENV PATH=$PATH:/usr/local/nvidia/bin
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV RAY_USAGE_STATS_ENABLED=0
ENV RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1

RUN useradd --create-home --uid 1000 zoomsweep
USER 1000
WORKDIR /home/zoomsweep
# Install your function's packages above, and copy its files and your tables here.
