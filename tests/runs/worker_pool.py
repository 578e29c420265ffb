"""Fork Ray's workers from a process that has imported Tune, which saves two seconds in each run."""

import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib import import_module

from sweep.backends import start
from sweep.backends.pack import worker_stub


@contextmanager
def start_ray_with_forked_workers(**resources):
    from sweep.backends import ray_internals

    with tempfile.TemporaryDirectory(prefix="zs", dir="/tmp") as directory:
        path = f"{directory}/worker"
        with socket.create_server(path, family=socket.AF_UNIX) as server:
            command = [sys.executable, "-P", __file__]
            python_path = {"PYTHONPATH": os.pathsep.join(sys.path)}
            process = subprocess.Popen(command, stdin=server, env=os.environ | python_path)
        environment = {
            worker_stub.SOCKET_VARIABLE: path,
            worker_stub.SCRIPT_VARIABLE: ray_internals.DEFAULT_WORKER_SCRIPT,
        }
        try:
            with (
                start.override_environment(environment),
                ray_internals.use_worker_script(worker_stub.__file__),
                start.start_local_ray(**resources),
            ):
                yield
        finally:
            process.kill()
            process.wait()


def serve_stubs(server):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    parent_pid = os.getppid()
    while os.getppid() == parent_pid:
        if not select.select([server], [], [], 1)[0]:
            continue
        sys.argv, environment = worker_stub.receive_command(server)
        os.environ.update(environment)  # Ray reads the raylet's variables on import
        import_module("sweep.backends.function.trainable")
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            server.close()
            os.open(os.devnull, os.O_RDONLY)  # the new standard input
            os.setpgid(0, 0)
            runpy.run_path(sys.argv[0], run_name="__main__")
            return


if __name__ == "__main__":
    serve_stubs(socket.socket(fileno=0))
