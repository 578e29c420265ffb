"""Check whether a process on this file system holds a run's lock."""

import os
import threading
from pathlib import Path

from filelock import FileLock, Timeout

from sweep.storage import files

# A check takes the lock briefly, so a concurrent one would find it held.
_CHECK_LOCK = threading.Lock()


def is_locked(directory: Path) -> bool:
    """Return whether a driver is running in `directory`."""
    if (directory / files.LOCK).is_symlink() or not os.access(directory / files.LOCK, os.W_OK):
        return False
    try:
        with _CHECK_LOCK, FileLock(directory / files.LOCK, blocking=False):
            return False
    except Timeout:
        return True
