"""The fork server's program: `python -m ...server_main DESCRIPTOR SCRATCH_DIRECTORY`.

The server is the child of a supervisor, which runs no user code. When the supervisor's standard
input is closed, by the worker or by the worker's death, it kills all of its descendants. The first
process only waits for the supervisor, because an exiting Ray worker kills its direct children.
"""

import gc
import io
import os
import shutil
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from sweep.backends.function import process_pools
from sweep.backends.function.fork_safety import is_fork_safe, list_stateful_descriptors
from sweep.backends.function.import_cache import ImportCache
from sweep.backends.function.messages import ImportRequest, LoadRequest, TrialRequest
from sweep.backends.function.output import flush_files, list_open_files
from sweep.backends.function.process_tree import become_subreaper, kill_descendants, kill_session
from sweep.backends.function.random_state import RandomStateReset
from sweep.backends.function.serialization import LoadedObjective
from sweep.backends.function.trial_runner import TrialRunner

CRASH_FILE_NAME = "crash.log"


class _Server:
    """Serves the requests of a `ForkServer`.

    The reply to a preload is whether the server can still fork. A trial has two replies: its
    process id, then its exit code.
    """

    def __init__(self, descriptor: int, scratch_directory: Path) -> None:
        self._connection = Connection(descriptor)
        self._socket = socket.socket(fileno=os.dup(descriptor))
        self._crash_path = scratch_directory / CRASH_FILE_NAME
        process_pools.replace_main_module(scratch_directory)
        self._objective = process_pools.install_objective(scratch_directory)
        self._preloaded_objective: LoadedObjective | None = None
        self._import_cache, self._random_state = ImportCache(), RandomStateReset()
        self._open_files: list[io.IOBase] = []
        self._initial_descriptors = list_stateful_descriptors()

    def serve_requests(self) -> None:
        gc.freeze()
        self._connection.send(True)
        while True:
            request = self._connection.recv()
            if isinstance(request, TrialRequest):
                self._connection.send(self._run_trial(request))
            else:
                self._connection.send(self._execute_preload(request))

    def _execute_preload(self, request: LoadRequest | ImportRequest) -> bool:
        try:
            with self._random_state.track_seeding():
                if isinstance(request, LoadRequest):
                    self._preloaded_objective = self._load_objective()
                else:
                    self._import_cache.preload_import(request)
        except BaseException:
            return False  # each trial repeats the import, and fails with its traceback
        self._random_state.collect_generators()
        self._open_files += list_open_files()
        flush_files(self._open_files)  # or each trial would write the buffered data again
        gc.freeze()  # a collection in a trial would otherwise copy every page
        return is_fork_safe(self._initial_descriptors)

    def _load_objective(self) -> LoadedObjective:
        objective = self._objective.load()
        process_pools.register_definitions(objective, vars(sys.modules["__main__"]))
        return objective

    def _get_trial_objective(self) -> LoadedObjective:
        if self._preloaded_objective:
            return self._preloaded_objective
        objective = self._load_objective()
        self._random_state.collect_generators()
        self._random_state.reseed_numpy_generators()
        return objective

    def _run_trial(self, request: TrialRequest) -> int:
        self._socket.setblocking(True)
        _, (descriptor,), _, _ = socket.recv_fds(self._socket, 1, 1)
        os.set_inheritable(descriptor, False)
        self._crash_path.unlink(missing_ok=True)
        if not (pid := os.fork()):
            try:
                os.setsid()
                self._connection.close()
                self._socket.close()
                self._random_state.reseed_generators()
                parser, connection = self._objective.parser, Connection(descriptor)
                runner = TrialRunner(request, parser, connection, self._import_cache)
                runner.run(self._get_trial_objective, self._crash_path, self._open_files)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.close(descriptor)
        self._connection.send(pid)
        while (child := os.wait())[0] != pid:
            pass  # an orphaned descendant of the trial
        if sys.platform != "linux":  # without a subreaper, orphans are no longer descendants
            kill_session(pid)
        kill_descendants()
        return os.waitstatus_to_exitcode(child[1])


def main() -> None:
    """Run the supervisor, and the server in its child."""
    descriptor, scratch_directory = int(sys.argv[1]), Path(sys.argv[2])
    del sys.argv[1:]  # the function may parse the command line
    # A resource tracker cleans up after a killed trial by design. It inherits these options.
    sys.warnoptions.append("ignore:resource_tracker")
    os.set_inheritable(descriptor, False)
    if supervisor_pid := os.fork():
        os.close(descriptor)
        os.waitpid(supervisor_pid, 0)
        os._exit(0)
    become_subreaper()
    if not os.fork():
        try:
            with Path(os.devnull).open() as null_file:
                os.dup2(null_file.fileno(), 0)
            become_subreaper()
            _Server(descriptor, scratch_directory).serve_requests()
        except (EOFError, ConnectionError):
            pass
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(descriptor)
    is_restart = bool(sys.stdin.buffer.read())
    kill_descendants()
    if not is_restart:
        shutil.rmtree(scratch_directory, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
