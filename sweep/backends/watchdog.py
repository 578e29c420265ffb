"""Clean up after a driver that is killed by SIGKILL.

Ray's agents would outlive it by a minute, trying to report its death; outside Linux, the rest of
Ray would remain indefinitely, as would its temporary directory on any system.
Run as a script, this waits for the driver's end of a pipe to close.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def start_watchdog(temp_directory: str, pids: Iterable[int]) -> Iterator[None]:
    command = [sys.executable, "-I", "-S", __file__, temp_directory, *map(str, pids)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    sys.stdin.read()
    for pid in sys.argv[2:]:
        with suppress(OSError):
            os.kill(int(pid), getattr(signal, "SIGKILL", signal.SIGTERM))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
