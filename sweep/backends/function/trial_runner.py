"""Call the function for one trial, in a process that was forked for it."""

import faulthandler
import io
import os
import sys
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from sweep.backends.function.command import CommandError
from sweep.backends.function.import_cache import ImportCache
from sweep.backends.function.messages import (
    EnvironmentMismatch,
    StepReport,
    TrialExit,
    TrialRequest,
    escape_surrogates,
)
from sweep.backends.function.output import flush_files, list_open_files, redirect_output
from sweep.backends.function.report_parser import ReportParser
from sweep.backends.function.serialization import LoadedObjective, has_parameter
from sweep.backends.function.trial_context import TrialContext


class TrialRunner:
    """Runs one trial, and sends its messages to the worker's `TrialProcess`."""

    def __init__(
        self,
        request: TrialRequest,
        parser: ReportParser,
        connection: Connection,
        import_cache: ImportCache,
    ) -> None:
        self._request, self._connection, self._import_cache = (
            request,
            connection,
            import_cache,
        )
        self._trial = TrialContext(request, parser, self._send_report)

    def run(
        self,
        load_objective: Callable[[], LoadedObjective],
        crash_path: Path,
        open_files: list[io.IOBase],
    ) -> None:
        """Call the function and send its `TrialExit`.

        Args:
            load_objective: Returns the function, which the fork server may have unpickled already.
            crash_path: Receives the Python traceback if the process crashes.
            open_files: The files that the fork server has opened.
        """
        pid, return_value, error = os.getpid(), None, None
        try:
            redirect_output(self._request.log_path)
            faulthandler.enable(crash_path.open("w"), all_threads=False)
            self._import_cache.start_trial(self._request_restart)
            return_value = self._call_function(load_objective())
        except BaseException as raised:
            error = raised
        if os.getpid() != pid:  # a child of os.fork() has left the function
            code = error.code if isinstance(error, SystemExit) else int(error is not None)
            os._exit(code if isinstance(code, int) else int(code is not None))
        try:
            trial_exit = self._trial.build_exit(return_value, error)
        except CommandError as failure:
            trial_exit = TrialExit("failed", {}, str(failure), failure.is_retryable)
        except BaseException as failure:
            trial_exit = TrialExit("failed", {}, _format_traceback(failure))
            with suppress(OSError, ValueError):
                print(trial_exit.error, end="", file=sys.stderr)
        flush_files([*open_files, *list_open_files()])  # the interpreter does not shut down
        self._send_message(trial_exit)

    def _call_function(self, objective: LoadedObjective) -> Any:
        arguments, trial = objective.arguments, self._request.trial
        if has_parameter(objective.function, "trial"):
            arguments = {"trial": self._trial} | arguments
        result = objective.function({**trial.config, "seed": trial.seed}, **arguments)
        return self._report_items(result) if isinstance(result, Iterator) else result

    def _report_items(self, iterator: Iterator[Any]) -> Any:
        """Report each item, and return the generator's return value."""
        try:
            while True:
                try:
                    item = next(iterator)
                except StopIteration as stop:
                    return stop.value
                self._trial.report(item)
        finally:
            if isinstance(iterator, Generator):
                iterator.close()

    def _send_report(self, report: StepReport) -> bool:
        self._send_message(report)
        return self._connection.recv()

    def _request_restart(self, module_name: str) -> None:
        """Wait to be replaced by a process without the preloaded module, if nothing is reported."""
        if not self._trial.has_reported:
            self._connection.send(EnvironmentMismatch(module_name))
            self._connection.recv()

    def _send_message(self, message: StepReport | TrialExit) -> None:
        # The worker may kill this process as soon as it has the message.
        flush_files([sys.stdout, sys.stderr])
        if imports := self._import_cache.pop_recorded_imports():
            self._connection.send(imports)
        self._connection.send(message)


def _format_traceback(error: BaseException) -> str:
    """Format `error` without the frames of this package."""
    summary = traceback.TracebackException.from_exception(error)
    package_directory = Path(__file__).parent
    summary.stack[:] = [
        frame for frame in summary.stack if Path(frame.filename).parent != package_directory
    ]
    return escape_surrogates("".join(summary.format()))
