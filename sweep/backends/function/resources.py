"""The CPUs, GPUs and memory of one trial of a function."""

import math
from collections.abc import Collection, Mapping

from sweep.backends.workers import Workers, list_node_resources
from sweep.config.schema import ComputeSettings, ResourceSettings, parse_byte_count, parse_duration
from sweep.errors import InputError

# These use a GPU that they find, so a function that imports one gets a GPU by default.
GPU_PACKAGES = frozenset(
    {"keras", "tensorflow", "torch", "jax", "flax", "lightning", "transformers", "cupy", "cuml"}
)
_THREAD_COUNT_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"),
    "LOKY_MAX_CPU_COUNT",
)
# Each framework would otherwise take all of a shared GPU's memory.
_SHARED_GPU_ENVIRONMENT = {
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


def choose_workers(
    compute: ComputeSettings, requested: ResourceSettings, imported_packages: Collection[str]
) -> Workers:
    """Return the workers of a function, each of which has the resources of one trial.

    Raises:
        InputError: If no node can hold a trial, or `compute.workers` of them do not fit locally.
    """
    nodes = list_node_resources()
    gpu = requested.gpu
    if gpu is None:
        has_gpu = any(node.get("GPU") for node in nodes)
        uses_gpu = compute.device == "auto" and has_gpu and GPU_PACKAGES & set(imported_packages)
        gpu = float(compute.device == "gpu" or bool(uses_gpu))
    default_cpu = 0 if gpu else (compute.address and compute.cpus) or 1
    resources = {
        "CPU": float(requested.cpu or default_cpu),
        "GPU": gpu,
        "memory": math.ceil(parse_byte_count(requested.memory or "0")),
    }
    resources = {name: amount for name, amount in resources.items() if amount}
    workers = Workers(
        "gpu" if gpu else "cpu", resources, 1, compute.workers, parse_duration(compute.wait)
    )
    # A cluster's autoscaler may not have started a node of the right kind yet.
    candidates = [n for n in nodes if not compute.address or n.get(workers.device.upper())]
    capacity = workers.count_capacity(candidates)
    if candidates and not capacity:
        raise InputError(_describe_shortage(resources, candidates, requested))
    if not compute.address and (compute.workers or 1) > capacity:
        raise InputError(
            f"compute.workers ({compute.workers}) must not exceed the {capacity} trials that fit "
            "on this machine; compute.cpus may be set above its core count"
        )
    return workers


def build_environment(resources: Mapping[str, float]) -> dict[str, str]:
    """Return the environment variables that keep a trial within its resources."""
    thread_count = max(int(resources.get("CPU", 1)), 1)
    environment = dict.fromkeys(_THREAD_COUNT_VARIABLES, str(thread_count))
    if "GPU" not in resources:
        return environment | {"CUDA_VISIBLE_DEVICES": ""}
    return environment | (_SHARED_GPU_ENVIRONMENT if resources["GPU"] < 1 else {})


def _describe_shortage(
    resources: Mapping[str, float], nodes: list[dict[str, float]], requested: ResourceSettings
) -> str:
    for name, amount in resources.items():
        if (available := max(node.get(name, 0) for node in nodes)) >= amount:
            continue
        if name == "GPU" and not available:
            key = (
                "compute.device is gpu"
                if requested.gpu is None
                else f"model.resources.gpu is {amount:g}"
            )
            return f"{key}, but no NVIDIA GPU was found (does `nvidia-smi` list one?)"
        scale, unit = (1e9, " GB") if name == "memory" else (1, "")
        return (
            f"model.resources.{name.lower()} ({amount / scale:g}{unit}) exceeds "
            f"the {available / scale:.4g}{unit} of the largest node"
        )
    return f"model.resources: no single node has all of {dict(resources)}"
