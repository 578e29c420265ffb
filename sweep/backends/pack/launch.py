"""Start Ray and a run's pack workers, or take over those of this process's previous run."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import ray

from sweep.backends import start
from sweep.backends.backend import Log
from sweep.backends.pack import session_cache
from sweep.backends.pack.backend import PackBackend
from sweep.backends.pack.engine import Engine
from sweep.backends.pack.messages import DeviceInfo, WorkerConfig, Workload
from sweep.backends.pack.prestart import use_prestarted_worker
from sweep.backends.workers import choose_pack_workers, request_workers
from sweep.config.schema import ComputeSettings
from sweep.errors import InputError
from sweep.metrics.scores import Task
from sweep.training.folds import Folds

if TYPE_CHECKING:
    from sweep.backends.pack.pool import WorkerPool

_MAX_CACHED_TABLE_BYTES = 3e8


@contextmanager
def open_pack_backend(
    compute: ComputeSettings,
    task: Task,
    folds: Folds,
    metric: str,
    log: Log,
    while_starting: Callable[[], object],
) -> Iterator[PackBackend]:
    """Yield a backend whose first worker is ready.

    Args:
        compute: Where to train.
        task: The kind of target.
        folds: The table.
        metric: The name of the metric that chooses a trial's best epoch.
        log: Prints warnings, and which workers are missing.
        while_starting: Runs while the first worker imports the Keras backend.

    Raises:
        InputError: If `compute.device` is gpu and the Keras backend cannot use it.
    """

    def start_run(pool: "WorkerPool") -> DeviceInfo:
        device, slot_count = pool.workers.device, pool.workers.slot_count
        config = WorkerConfig(task, folds, device, slot_count, compute.pretend_gpus, metric)
        return pool.start_run(config, log, while_starting)

    key = (compute, Engine, Workload.from_folds(folds))
    with ExitStack() as stack:
        if pool := session_cache.take_session(key, stack):
            is_private, device = True, start_run(pool)
        else:
            is_private = not (compute.address or ray.is_initialized())
            with use_prestarted_worker():
                stack.enter_context(start.open_ray(compute.address, compute.cpus))
            attempt = stack.enter_context(ExitStack())
            device = start_run(pool := _create_pool(attempt, compute, log))
            if device.error and compute.device == "auto":
                attempt.close()
                log(f"warning: training on the CPU, since {device.error}.")
                on_cpu = replace(compute, device="cpu", workers=None)
                device = start_run(pool := _create_pool(attempt, on_cpu, log))
        if device.error:
            raise InputError(device.error)
        yield PackBackend(pool, device, log)
        if is_private and folds.rows.x.nbytes < _MAX_CACHED_TABLE_BYTES:
            pool.end_run()
            session_cache.store_session(key, pool, stack)


def _create_pool(stack: ExitStack, compute: ComputeSettings, log: Log) -> "WorkerPool":
    # Imported late, because Tune is imported while Ray starts.
    from sweep.backends.pack.pool import open_pool

    workers = choose_pack_workers(compute, log)
    stack.enter_context(request_workers(compute, workers))
    return stack.enter_context(open_pool(workers, Engine))
