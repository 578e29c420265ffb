"""Run a program as a trial. To the rest of the backend, a `Command` is an ordinary function."""

import json
import os
import signal
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep.backends.function import command_template as template
from sweep.backends.function.program import Program
from sweep.backends.function.trial_context import TrialContext


class CommandError(Exception):
    """The program has failed. The message is the trial's error, with no traceback."""

    def __init__(self, message: str, is_retryable: bool = False) -> None:
        super().__init__(message)
        self.is_retryable = is_retryable


@dataclass(frozen=True)
class Command:
    """A program that prints its reports as lines of JSON.

    Attributes:
        arguments: The program and its arguments, with placeholders.
        directory: The caller's working directory, which is used on each node that has it.
        python_path: The caller's `PYTHONPATH`. The worker's is for another interpreter.
    """

    arguments: tuple[str, ...]
    directory: Path
    python_path: str

    def __call__(self, config: dict[str, Any], trial: TrialContext) -> float | None:
        """Run the program, and return its result if that is a number on its last line."""
        names = template.list_placeholders(self.arguments)
        # Only these are read, since reading `step` or `folder` declares that the trial resumes.
        values = {
            name: getattr(trial, name.removeprefix("trial."))
            for name in names
            if name in template.TRIAL_PLACEHOLDERS
        }
        if has_files := template.DIRECTORY in values:
            values[template.DIRECTORY] = str(values[template.DIRECTORY])
        arguments = template.fill_placeholders(
            self.arguments, {template.CONFIG: config} | config | values
        )
        last_line = ""
        with closing(self._start_program(arguments)) as program:
            for last_line in program.read_lines():
                if (report := _parse_report(last_line, trial)) is not None:
                    # Otherwise it could change its files while they are copied.
                    with program.suspend_group() if has_files else nullcontext():
                        trial.report(report)
        if exit_code := program.exit_code:
            is_retryable = -exit_code in (signal.SIGKILL, signal.SIGTERM)
            raise CommandError(_describe_exit(exit_code, program.output_tail), is_retryable)
        can_resume = has_files or template.STEP in values
        if trial.has_reported or (can_resume and trial.step):
            return None
        with suppress(ValueError):
            return float(last_line)
        example = json.dumps({keys[-1]: 0.5 for keys in trial.objective_keys})
        message = f"the command printed no report, which is a line of JSON such as {example}"
        raise CommandError(f"{program.output_tail}\n{message}".lstrip())

    def _start_program(self, arguments: list[str]) -> Program:
        environment = os.environ | {"PYTHONPATH": self.python_path, "PYTHONUNBUFFERED": "1"}
        directory = self.directory if self.directory.is_dir() else None
        try:
            return Program(arguments, directory, environment)
        except OSError as error:
            raise CommandError(f"cannot run {arguments[0]!r}: {error.strerror}") from None


def _parse_report(line: str, trial: TrialContext) -> dict[str, Any] | None:
    """Return None unless `line` is a JSON object that names an objective."""
    if not line.startswith("{"):
        return None
    keys = [key for keys in trial.objective_keys for key in keys]
    try:
        report = json.loads(line)
    except ValueError as error:
        # If it were skipped, a trial that prints `nan` would keep its last finite score.
        if any(f'"{key}"' in line for key in keys):
            raise CommandError(f"a report is not valid JSON ({error}): {line[:200]}") from None
        return None
    return report if report.keys() & keys else None


def _describe_exit(exit_code: int, output_tail: str) -> str:
    """The last line of an error is its summary, so it repeats the program's own last line."""
    cause = f"exited with status {exit_code}"
    if exit_code < 0:
        cause = f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    summary = ": ".join([f"the command {cause}", *output_tail.splitlines()[-1:]])
    return f"{output_tail}\n{summary}".lstrip()
