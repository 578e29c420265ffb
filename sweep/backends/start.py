"""Start or join Ray. A local Ray listens on loopback alone and contacts nothing."""

import logging
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from importlib import import_module
from typing import Any

import psutil

from sweep.backends.cuda import build_library_environment
from sweep.backends.watchdog import start_watchdog
from sweep.errors import RunError

_COMMON_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0"}
_LOCAL_ENVIRONMENT = {
    # Without this Ray advertises, and listens on, the machine's LAN address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # A worker that holds no GPU sees none.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",
}
_STARTUP_ENVIRONMENT = {
    # Ray would start a process for each core, where one worker takes them all.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # At Ray's niceness of 15, any other busy process would starve the workers past a time limit.
    "RAY_worker_niceness": os.environ.get("RAY_worker_niceness", "0"),  # noqa: SIM112
}


def prepare_import(local: bool) -> None:
    """Set the environment variables that Ray reads on import."""
    os.environ.update(_COMMON_ENVIRONMENT | (_LOCAL_ENVIRONMENT if local else {}))


@contextmanager
def override_environment(values: dict[str, str]) -> Iterator[None]:
    """Set environment variables. Only these are restored, since the caller may set others."""
    previous = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(previous)


def build_node_environment() -> dict[str, str]:
    """Return the environment variables with which to start a node's Ray processes."""
    return _STARTUP_ENVIRONMENT | build_library_environment()


def create_temp_directory() -> tempfile.TemporaryDirectory[str]:
    """Return a node's directory. Its path is short, since a socket's is limited to 107 bytes."""
    parent = "/tmp" if os.name == "posix" else None
    return tempfile.TemporaryDirectory(prefix="zs", dir=parent, ignore_cleanup_errors=True)


def open_ray(address: str | None, cpus: int | None) -> AbstractContextManager[None]:
    return connect_to_cluster(address) if address else start_local_ray(cpus)


@contextmanager
def start_local_ray(
    cpus: int | None = None, gpus: int | None = None, accepts_nodes: bool = False
) -> Iterator[None]:
    """Start a private Ray on this machine, unless the caller has already initialized one.

    Args:
        cpus: The CPUs that it offers; by default all.
        gpus: The GPUs that it offers; by default all of NVIDIA's.
        accepts_nodes: Listen on the LAN, as the head of a cluster, instead of on loopback.
    """
    prepare_import(local=not accepts_nodes)
    import ray

    from sweep.backends import ray_internals

    if ray.is_initialized():
        yield
        return
    ray_internals.ensure_token()
    if gpus is None and not ray_internals.has_nvidia_gpu():
        gpus = 0
    with ExitStack() as stack:
        if not accepts_nodes:
            stack.enter_context(ray_internals.bind_to_loopback())
        temp_directory = stack.enter_context(create_temp_directory())
        stack.callback(ray.shutdown)
        # With `cpus` above the core count, Ray would warn of four times as many workers as this.
        startup_count = max(os.cpu_count() or 1, (cpus or 0) // 2)
        concurrency = {"RAY_worker_maximum_startup_concurrency": str(startup_count)}
        existing_children = set(psutil.Process().children())
        with (
            ray_internals.disable_api_server(),
            ray_internals.disable_monitors(),
            ray_internals.use_separate_process_groups(),
            ray_internals.patch_node_polling(partial(import_module, "ray.tune")),
            override_environment(build_node_environment() | concurrency),
            _block_sigterm() if accepts_nodes else nullcontext(),
        ):
            _initialize_ray(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                include_dashboard=False,
                _node_ip_address=None if accepts_nodes else "127.0.0.1",
                _temp_dir=temp_directory,
            )
        started = set(psutil.Process().children()) - existing_children
        pids = [process.pid for child in started for process in (child, *child.children())]
        stack.enter_context(start_watchdog(temp_directory, pids))
        yield


@contextmanager
def _block_sigterm() -> Iterator[None]:
    """Block SIGTERM. Processes that are started in this context keep it blocked.

    Slurm signals all of a job's processes at once, and the driver needs the head while it stops.
    """
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_ray(**options: Any) -> None:
    """Call `ray.init` without logging, and keep the caller's SIGTERM handler."""
    import ray

    from sweep.backends import ray_internals

    handler = signal.getsignal(signal.SIGTERM)
    with ray_internals.disable_sigterm_handler(), ray_internals.disable_uv_hook():
        ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    if threading.current_thread() is threading.main_thread():
        # Ray's C++ side has set a handler too.
        signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    prepare_import(local=False)
    import ray

    if ray.is_initialized():
        yield
        return
    try:
        _initialize_ray(address=address)
    except ray.exceptions.AuthenticationError:
        raise RunError(
            f"the token for the Ray cluster at {address!r} is wrong or missing: give the head's "
            "in RAY_AUTH_TOKEN or ~/.ray/auth_token, or set RAY_AUTH_MODE=disabled if it has none"
        ) from None
    except ConnectionError:
        raise RunError(
            f"compute=cluster found no Ray cluster at {address!r}: start one with "
            "`make cluster-up`, and run this command on its head"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()
