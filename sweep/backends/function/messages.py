"""The messages between a worker, its fork server and a trial process."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sweep.trial import Trial

Metrics = dict[str, float | str]


@dataclass(frozen=True)
class StepReport:
    """One report of the function, which is blocked until `TrialProcess.resume`.

    Attributes:
        step: The number of reports so far, this one included.
        metrics: Finite numbers and valid text by column. A non-finite objective is absent.
        is_prunable: False if a restarted function has not read `trial.step`, and so may be
            training from the beginning while its steps count on.
    """

    step: int
    metrics: Metrics
    is_prunable: bool = True


@dataclass(frozen=True)
class TrialExit:
    """The end of a trial.

    Attributes:
        status: `ok`, `pruned`, `diverged` or `failed`.
        metrics: The final result by column, with the step count as `reports`. Empty if `failed`.
        error: The traceback or the cause of the crash, if `failed`.
        is_retryable: Whether the process was killed from outside, so another attempt may succeed.
    """

    status: str
    metrics: Metrics
    error: str | None = None
    is_retryable: bool = False


@dataclass(frozen=True)
class TrialRequest:
    """The arguments of `ForkServer.start_trial`."""

    trial: Trial
    step: int
    directory: Path
    log_path: Path
    last_metrics: Metrics


@dataclass(frozen=True)
class ImportRequest:
    """An import for the fork server to execute before it forks.

    Attributes:
        name: The absolute module name.
        members: The names after `from name import`.
        variables: For an import at the start of the function, the environment variables that it
            sets first: the key, the value, and whether that replaces an existing value.
        environment: For an import that a trial has recorded, `os.environ` at that time.
    """

    name: str
    members: tuple[str, ...] = ()
    variables: tuple[tuple[str, str, bool], ...] = ()
    environment: Mapping[str, str] | None = None


@dataclass(frozen=True)
class LoadRequest:
    """Asks the fork server to unpickle the function and its arguments."""


@dataclass(frozen=True)
class EnvironmentMismatch:
    """A trial imports the preloaded module `name` with other environment variables."""

    name: str


def escape_surrogates(text: str) -> str:
    """Return `text` with backslash escapes for the code points that UTF-8 cannot encode."""
    return text.encode(errors="backslashreplace").decode()
