"""Decide whether forked copies of this process would work, and be independent of one another."""

import fcntl
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from sweep.backends.function.process_tree import reap_children

# Arrow's allocator has fork handlers, and works without this thread in the child.
_FORK_SAFE_THREAD_NAME = "jemalloc_bg_thd"


def list_stateful_descriptors() -> set[int]:
    """Return the file descriptors whose offset or connection forked processes would share."""
    descriptors = set()
    for descriptor in (int(path.name) for path in list(Path("/dev/fd").iterdir())):
        with suppress(OSError):  # the descriptor of the listing itself
            is_device = stat.S_ISCHR(os.fstat(descriptor).st_mode)
            if not (is_device or fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND):
                descriptors.add(descriptor)
    return descriptors


def is_fork_safe(initial_descriptors: set[int]) -> bool:
    """Return whether there is no other thread, child process, open file or writable shared memory.

    TensorFlow, JAX, OpenMP and CUDA all start threads when they are first used. A forked process
    lacks those threads, and would wait for them forever.

    Args:
        initial_descriptors: The descriptors that were open before any user code ran.
    """
    # OpenBLAS stops its threads in a fork handler, so only those that survive a fork count.
    if not (pid := os.fork()):
        os._exit(0)
    os.waitpid(pid, 0)
    return not (
        _count_threads() > 1
        or reap_children()
        or list_stateful_descriptors() - initial_descriptors
        or _has_shared_memory()
    )


def _count_threads() -> int:
    if sys.platform != "linux":
        return psutil.Process().num_threads()
    names = []
    for path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just exited
            names.append(path.read_text(errors="replace").strip())
    return sum(name != _FORK_SAFE_THREAD_NAME for name in names)


def _has_shared_memory() -> bool:
    return sys.platform == "linux" and b" rw-s " in Path("/proc/self/maps").read_bytes()
