"""The number of workers that a run has, and the resources of each."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import ray

from sweep.backends.autoscaler import request_resources_for_run
from sweep.backends.backend import Log
from sweep.config.schema import ComputeSettings, parse_duration
from sweep.errors import InputError, RunError

# A GPU's packs take turns, so that it trains one while the host compiles and prepares others.
GPU_SLOT_COUNT = 4
_RECOUNT_SECONDS = 1.0


@dataclass
class Workers:
    device: str
    resources: dict[str, float]  # of one worker
    slot_count: int  # packs that one worker trains at once
    requested_count: int | None  # None for as many as there are
    timeout: float
    _count: int = 0
    _count_time: float = -_RECOUNT_SECONDS
    _last_response_time: float = field(default_factory=time.monotonic)

    def count_workers(self) -> int:
        """Return the number of workers that the live nodes can hold, up to `requested_count`."""
        if time.monotonic() - self._count_time > _RECOUNT_SECONDS:
            capacity = self.count_capacity(list_node_resources())
            self._count = min(capacity, self.requested_count or capacity)
            self._count_time = time.monotonic()
        return self._count

    def count_capacity(self, nodes: list[dict[str, float]]) -> int:
        """Return the number of workers that fit on `nodes`."""

        def count_on_node(node: dict[str, float], name: str, amount: float) -> int:
            if name == "GPU" and amount < 1:  # a fraction cannot span two GPUs
                return int(node.get(name, 0)) * int(1 / amount + 1e-9)
            return int(node.get(name, 0) / amount + 1e-9)

        items = self.resources.items()
        return sum(min(count_on_node(node, *item) for item in items) for node in nodes)

    def describe_missing_workers(self, is_any_responsive: bool) -> str:
        """Describe the missing workers. Raise RunError if none has answered within `timeout`."""
        count, kind = self.count_workers(), self.device.upper()
        if is_any_responsive:
            self._last_response_time = time.monotonic()
        elif time.monotonic() - self._last_response_time > self.timeout:
            cause = "they are busy with other jobs" if count else "see `ray status` for the cause"
            raise RunError(
                f"no {kind} worker answered within compute.wait ({self.timeout:g} s): "
                f"{count} are up; {cause}"
            )
        if count < (self.requested_count or 1):
            return f"waiting for {kind} workers: {count} of {self.requested_count or 1} up"
        return ""


def choose_pack_workers(compute: ComputeSettings, log: Log) -> Workers:
    """Return one worker for each GPU, or one for all the cores of each node.

    Raises:
        InputError: If this machine lacks the device or the number of workers requested.
    """
    gpu_count = int(sum(node.get("GPU", 0) for node in list_node_resources()))
    device, timeout = compute.device, parse_duration(compute.wait)
    if device == "auto":
        device = "gpu" if gpu_count else "cpu"
    if not compute.address:
        _check_local_resources(compute, device, gpu_count, _get_min_core_count())
    if device == "gpu":
        return Workers(device, {"GPU": 1.0}, GPU_SLOT_COUNT, compute.workers, timeout)
    if compute.address:
        slot_count = compute.cpus or _wait_for_core_count(compute, log)
    else:
        slot_count = _get_min_core_count() // (compute.workers or 1)
    return Workers(device, {"CPU": float(slot_count)}, slot_count, compute.workers, timeout)


def request_workers(compute: ComputeSettings, workers: Workers) -> AbstractContextManager[None]:
    """Ask a cluster's autoscaler for the workers, even though no job is queued for them yet."""
    return (
        request_resources_for_run([workers.resources] * (workers.requested_count or 1))
        if compute.address
        else nullcontext()
    )


def _get_min_core_count() -> int:
    """Return the cores of the smallest node that has any."""
    return int(min((node["CPU"] for node in list_node_resources() if node.get("CPU")), default=0))


def _wait_for_core_count(compute: ComputeSettings, log: Log) -> int:
    """A cluster with no worker up must start one to learn how many cores it has."""
    probe = Workers(
        "cpu", {"CPU": 1.0}, slot_count=1, requested_count=1, timeout=parse_duration(compute.wait)
    )
    if not probe.count_workers():
        with request_workers(compute, probe):
            log("waiting for the first CPU worker")
            while probe.describe_missing_workers(is_any_responsive=False):
                time.sleep(_RECOUNT_SECONDS)
    return _get_min_core_count()


def list_node_resources() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _check_local_resources(
    compute: ComputeSettings, device: str, gpu_count: int, core_count: int
) -> None:
    """Ray would wait indefinitely for resources that do not exist."""
    if device == "gpu" and not gpu_count:
        raise InputError(
            "compute.device is gpu, but no NVIDIA GPU was found (does `nvidia-smi` list one?)"
        )
    max_count, unit = (gpu_count, "GPUs") if device == "gpu" else (core_count, "cores")
    if (compute.workers or 1) > max_count:
        raise InputError(
            f"compute.workers ({compute.workers}) must not exceed the {max_count} {unit}"
        )
