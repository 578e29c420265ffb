"""A worker's interface to the processes that call the user function.

A server process imports the function's modules once, and forks one process for each trial. An
import that fails, or after which a fork is unsafe, is left to each trial.
"""

import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from sweep.backends.function import server_main
from sweep.backends.function.messages import (
    EnvironmentMismatch,
    ImportRequest,
    LoadRequest,
    StepReport,
    TrialExit,
    TrialRequest,
)
from sweep.backends.function.process_pools import OBJECTIVE_FILE_NAME
from sweep.backends.function.serialization import SerializedObjective
from sweep.trial import Trial

_SIGNAL_CAUSES: dict[int, str] = {
    signal.SIGSEGV: "crashed with a segfault",
    signal.SIGKILL: "was killed, most likely for lack of memory",
}
_POLL_INTERVAL_SECONDS = 1.0


class ForkServer:
    """Runs trials one at a time, each in its own process.

    Attributes:
        scratch_directory: A temporary directory, which is removed when the server ends.
    """

    _preload_count: int  # of `_preloads` that the current server has executed
    _is_reply_pending: bool

    def __init__(
        self,
        objective: SerializedObjective,
        working_directory: Path | None,
        environment: Mapping[str, str],
    ) -> None:
        """Start the server, without waiting for it.

        Args:
            objective: The function.
            working_directory: Where each trial starts; None for the current directory.
            environment: Variables to add to `os.environ`.
        """
        self.scratch_directory = Path(tempfile.mkdtemp("zs"))
        (self.scratch_directory / OBJECTIVE_FILE_NAME).write_bytes(pickle.dumps(objective))
        self._working_directory = working_directory
        self._environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **environment}
        self._preloads: list[LoadRequest | ImportRequest] = [LoadRequest()]
        self._preloads += objective.leading_imports
        self._accepts_imports = True
        self._trial_process: TrialProcess | None = None
        self._start_server()

    def wait_until_ready(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds, and return whether a trial can start at once.

        Call it before every trial, since the server then imports what the last trial imported.

        Raises:
            RuntimeError: The server exited before it had run any user code.
        """
        deadline = time.monotonic() + timeout
        if self._trial_process:
            self._trial_process.kill()
            self._trial_process = None
        if not self._is_reply_pending and self._connection.poll():  # the idle server has died
            self._restart_server()
        while self._is_reply_pending or self._preload_count < len(self._preloads):
            if not self._is_reply_pending:
                self._is_reply_pending = True
                with suppress(ConnectionError):
                    self._connection.send(self._preloads[self._preload_count])
            if not self._connection.poll(max(deadline - time.monotonic(), 0)):
                return False
            self._is_reply_pending = False
            if _receive_or_none(self._connection):
                self._preload_count += 1
            elif self._preload_count < 0:
                raise RuntimeError("the fork server exited at startup; see the worker's log")
            else:
                self._discard_preloads(self._preload_count)
        return True

    def start_trial(
        self,
        trial: Trial,
        step: int,
        directory: Path,
        log_path: Path,
        last_metrics: Mapping[str, Any] | None = None,
    ) -> "TrialProcess":
        """Kill the previous trial, wait until the server is ready, and call the function.

        Args:
            trial: The number, seed and configuration.
            step: The initial `trial.step`.
            directory: `trial.folder`. It is created if it does not exist.
            log_path: The file to which standard output and error are appended.
            last_metrics: The report at `step`: the result if the function has nothing left to do.
        """
        while not self.wait_until_ready(_POLL_INTERVAL_SECONDS):
            pass
        directory.mkdir(parents=True, exist_ok=True)
        request = TrialRequest(
            trial, step, directory.absolute(), log_path.absolute(), dict(last_metrics or {})
        )
        self._trial_process = TrialProcess(self, request)
        return self._trial_process

    def close(self) -> None:
        """Kill the server and all of its descendants, and remove `scratch_directory`."""
        if self._trial_process:
            self._trial_process.kill()
        self._stop_server(b"")
        shutil.rmtree(self.scratch_directory, ignore_errors=True)

    def _start_server(self) -> None:
        self._connection, server_connection = Pipe()
        with server_connection:
            arguments = [str(server_connection.fileno()), str(self.scratch_directory)]
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", server_main.__name__, *arguments],
                pass_fds=[server_connection.fileno()],
                stdin=subprocess.PIPE,
                cwd=self._working_directory,
                env=self._environment,
                start_new_session=True,  # a signal to the worker's group must not kill it
            )
        # The first reply acknowledges the startup.
        self._preload_count, self._is_reply_pending = -1, True

    def _stop_server(self, message: bytes) -> None:
        """Any `message` makes the supervisor keep the scratch directory."""
        self._connection.close()
        if self._supervisor.returncode is None:
            self._supervisor.communicate(message)

    def _restart_server(self) -> None:
        self._stop_server(b"restart")
        self._start_server()

    def _add_preloads(self, imports: list[ImportRequest]) -> None:
        if self._accepts_imports:
            self._preloads += imports

    def _discard_preloads(self, index: int) -> None:
        """Restart without the preloads from `index` on."""
        if getattr(self._preloads[index], "environment", None) is not None:
            self._accepts_imports = False  # the next trial would record the same import
        del self._preloads[index:]
        self._restart_server()

    def _discard_import(self, name: str) -> None:
        names = [getattr(request, "name", None) for request in self._preloads]
        self._discard_preloads(names.index(name))


class TrialProcess:
    """One call of the function. `ForkServer.start_trial` creates it."""

    def __init__(self, server: ForkServer, request: TrialRequest) -> None:
        self._server, self._request = server, request
        self._exit: TrialExit | None = None
        self._is_awaiting_restart = False
        self._start_process()

    def receive(self, timeout: float) -> StepReport | TrialExit | None:
        """Return the next message, or None after `timeout` seconds. A `TrialExit` is repeated."""
        deadline = time.monotonic() + timeout
        while not self._exit:
            remaining_seconds = max(deadline - time.monotonic(), 0)
            if self._is_awaiting_restart:
                if not self._restart_process(remaining_seconds):
                    return None
                continue
            connections = [self._connection] * (not self._connection.closed)
            ready = wait([*connections, self._server._connection], remaining_seconds)
            if not ready:
                return None
            if self._connection not in ready:
                self._exit = self._describe_exit(self._wait_for_exit_code())
            elif isinstance(message := self._receive_message(), StepReport):
                return message
        return self._exit

    def resume(self, prune: bool = False) -> None:
        """Let the function continue from its report; with `prune`, by raising `TrialPruned`."""
        with suppress(OSError):  # `receive` returns the cause
            self._connection.send(prune)

    def kill(self) -> None:
        """Kill the process and all of its descendants, and wait for them. Idempotent."""
        self._kill_process()
        self._exit = self._exit or TrialExit("failed", {}, "the trial was killed by its worker")

    def _start_process(self) -> None:
        control = self._server._connection
        self._connection, trial_connection = Pipe()
        with trial_connection, suppress(ConnectionError):
            control.send(self._request)
            with socket.socket(fileno=os.dup(control.fileno())) as control_socket:
                control_socket.setblocking(True)
                socket.send_fds(control_socket, [b"\0"], [trial_connection.fileno()])
        self._pid: int | None = _receive_or_none(control)
        self._is_running = True

    def _restart_process(self, timeout: float) -> bool:
        self._server._trial_process = None
        is_ready = self._server.wait_until_ready(timeout)
        self._server._trial_process = self
        if is_ready:
            self._is_awaiting_restart = False
            self._start_process()
        return is_ready

    def _receive_message(self) -> Any:
        message = _receive_or_none(self._connection)
        if message is None:
            self._connection.close()
        elif isinstance(message, TrialExit):
            self._exit = message
        elif isinstance(message, list):
            self._server._add_preloads(message)
        elif isinstance(message, EnvironmentMismatch):
            self._kill_process()
            self._server._discard_import(message.name)
            self._is_awaiting_restart = True
        return message

    def _kill_process(self) -> None:
        if self._is_running:
            if self._pid and not self._server._connection.poll():
                with suppress(ProcessLookupError):
                    os.kill(self._pid, signal.SIGKILL)
            self._wait_for_exit_code()
        self._connection.close()

    def _wait_for_exit_code(self) -> int:
        """The server sends it once all descendants are dead."""
        self._is_running = False
        exit_code = _receive_or_none(self._server._connection)
        if exit_code is None:
            self._server._restart_server()
            return -signal.SIGKILL
        return exit_code

    def _describe_exit(self, exit_code: int) -> TrialExit:
        if exit_code >= 0:
            return TrialExit("failed", {}, f"the function's process exited with status {exit_code}")
        number, stack = -exit_code, ""
        with suppress(FileNotFoundError):
            crash_path = self._server.scratch_directory / server_main.CRASH_FILE_NAME
            stack = crash_path.read_text(errors="replace")
        name = next((member.name for member in signal.Signals if member == number), number)
        cause = _SIGNAL_CAUSES.get(number, "was ended by a signal")
        error = f"{stack}the function {cause} ({name}: {signal.strsignal(number)})"
        return TrialExit("failed", {}, error, number in (signal.SIGKILL, signal.SIGTERM))


def _receive_or_none(connection: Connection) -> Any:
    """Return the next message, or None if the other process has exited."""
    try:
        return connection.recv()
    except (EOFError, OSError):
        return None
