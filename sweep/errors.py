"""The errors that users see as a message, not as a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

from sweep.reporting.phrases import format_list


class InputError(ValueError):
    """Invalid data or settings (exit status 2). The message states the rule and the value."""


class RunError(RuntimeError):
    """The run cannot continue, for a known reason other than its input (exit status 1)."""


class TrialPruned(Exception):
    """Raised by `trial.report` when the trial is pruned. A function may also raise it itself."""


def suggest_names(name: str, known_names: Iterable[str]) -> str:
    """Return a message suffix that suggests the `known_names` most similar to `name`."""
    by_lower = {option.lower(): option for option in known_names}
    matches = get_close_matches(name.lower(), by_lower, n=3, cutoff=0.5)
    if matches:
        return "did you mean " + " or ".join(repr(by_lower[option]) for option in matches) + "?"
    return f"choose from {format_list(list(by_lower.values()), 12)}"
