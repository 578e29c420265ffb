"""Start a process that imports the Keras backend at once, and later becomes Ray's first worker.

That import is the longest step before training. Ray would begin it only after the driver has read
the table and started Ray.
"""

import os
import runpy
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sweep.backends.cuda import build_library_environment
from sweep.backends.pack import worker_stub

if TYPE_CHECKING:
    from sweep.config.schema import Settings

_socket_paths: list[str] = []  # one at most


@contextmanager
def prestart_worker(settings: "Settings") -> Iterator[None]:
    """Start the process if the run will start a private Ray. It ends on exit if it is unused."""
    # Once Ray is imported, the run may use the caller's Ray or the previous run's worker.
    may_have_ray = settings.compute.address or "ray" in sys.modules
    if settings.is_custom or may_have_ray or sys.platform != "linux":
        yield
        return
    modules = ["sklearn.ensemble"] if settings.ensemble else []  # for the features' relevance
    python_path = os.pathsep.join(map(os.path.abspath, sys.path))
    # In /tmp, since a socket's path is limited to about 100 bytes.
    with tempfile.TemporaryDirectory(prefix="zs", dir="/tmp") as directory, ExitStack() as stack:
        path = f"{directory}/worker"
        with socket.create_server(path, family=socket.AF_UNIX) as server:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(server.fileno()), *modules],
                env=os.environ | build_library_environment() | {"PYTHONPATH": python_path},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[server.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()
        stack.enter_context(process.stdin)  # type: ignore[arg-type]
        _socket_paths.append(path)
        stack.callback(_socket_paths.clear)
        yield


@contextmanager
def use_prestarted_worker() -> Iterator[None]:
    """Make a Ray that is started inside this context use the process, if there is one."""
    if not _socket_paths:
        yield
        return
    from sweep.backends import ray_internals, start

    environment = {
        worker_stub.SOCKET_VARIABLE: _socket_paths[0],
        worker_stub.SCRIPT_VARIABLE: ray_internals.DEFAULT_WORKER_SCRIPT,
    }
    with (
        start.override_environment(environment),
        ray_internals.use_worker_script(worker_stub.__file__),
    ):
        yield


def _run_worker(server: socket.socket, modules: list[str]) -> None:
    """Import Keras and `modules`, and run the first command that the raylet's stub sends."""
    from sweep.backends.pack.runtime import import_trainer

    is_taken, directory = threading.Event(), Path(server.getsockname()).parent

    def exit_if_unused() -> None:
        select.select([0], [], [])  # until the driver closes the pipe, or dies
        shutil.rmtree(directory, ignore_errors=True)
        if not is_taken.is_set():
            os._exit(0)

    threading.Thread(target=exit_if_unused, daemon=True).start()
    # Ray is not imported yet, because it reads the raylet's environment variables on import.
    import_trainer(modules)
    with server:
        sys.argv, environment = worker_stub.receive_command(server)
    is_taken.set()
    os.environ.update(environment)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _run_worker(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
