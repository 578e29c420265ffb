"""Run analyses in subprocesses, so that they do not compete with the search for the GIL.

multiprocessing would import the user's script again. joblib would keep its workers alive, and
would delay the exit after Ctrl-C until a running analysis had finished.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


def run_in_subprocesses(*jobs: Callable[[], Any]) -> list[Any]:
    """Run each job in a subprocess, and return their results. Both must be picklable."""
    with ExitStack() as stack:
        processes = [stack.enter_context(_start_subprocess(job)) for job in jobs]
        outputs = [process.communicate()[0] for process in processes]
    if any(process.returncode for process in processes):
        raise ChildProcessError("an analysis failed in its process")
    return [pickle.loads(output) for output in outputs]


def _start_subprocess(job: Callable[[], Any]) -> "subprocess.Popen[bytes]":
    with tempfile.TemporaryFile() as input_file:
        pickle.dump(job, input_file)
        input_file.seek(0)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=input_file,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )


if __name__ == "__main__":
    pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)
