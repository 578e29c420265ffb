"""Kill all descendants of the current process, including those that have daemonized."""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_TRACKER_TIMEOUT_SECONDS = 2.0
_POLL_INTERVAL_SECONDS = 0.002


def become_subreaper() -> None:
    """Make orphaned descendants children of this process instead of init. Linux only."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def reap_children() -> bool:
    """Reap the children that have exited, and return whether any child is still running."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def kill_descendants() -> None:
    """Kill and reap every descendant."""
    deadline = time.monotonic() + _TRACKER_TIMEOUT_SECONDS
    while reap_children():
        is_overdue = time.monotonic() > deadline
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if is_overdue or not _is_resource_tracker(process):
                    process.kill()
        if time.monotonic() > deadline + _TRACKER_TIMEOUT_SECONDS:
            return  # uninterruptible, or owned by another user
        time.sleep(_POLL_INTERVAL_SECONDS)


def kill_session(session_id: int) -> None:
    """Kill the processes of a session, whichever process group they are in."""
    for pid in psutil.pids():
        with suppress(OSError):
            if pid and os.getsid(pid) == session_id:
                os.kill(pid, signal.SIGKILL)


def _is_resource_tracker(process: psutil.Process) -> bool:
    """A tracker of multiprocessing or joblib unlinks leaked shared memory, then exits by itself."""
    return any(".resource_tracker import main" in argument for argument in process.cmdline())
