"""Fill the placeholders of `model.command` with a trial's values."""

import json
import re
from collections.abc import Sequence
from typing import Any

CONFIG, SEED = "config", "seed"
NUMBER, STEP, DIRECTORY = TRIAL_PLACEHOLDERS = ("trial.number", "trial.step", "trial.folder")

# Other braces are literal, so that JSON and inline scripts need no escapes.
_NAME = r"[^\W\d][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{(?:(?P<escaped>\{{{_NAME}\}})|(?P<name>{_NAME}))\}}")
_ASSIGNMENT = re.compile(rf"[^\s=]+=\{{{_NAME}\}}")
_OPTION = re.compile(r"--?\w[\w.-]*")


def list_placeholders(arguments: Sequence[str]) -> list[str]:
    """Return the names in the `{NAME}` placeholders of `arguments`."""
    matches = (match for argument in arguments for match in _PLACEHOLDER.finditer(argument))
    return list(dict.fromkeys(match["name"] for match in matches if match["name"]))


def fill_placeholders(arguments: Sequence[str], values: dict[str, Any]) -> list[str]:
    """Return the arguments of one trial. A value is never split, nor searched for placeholders.

    A name that `values` lacks is an inactive hyperparameter. `KEY={NAME}` and `--option {NAME}`
    are then omitted. Elsewhere it is an empty string, so that no positional argument moves.
    """

    def replace_match(match: re.Match[str]) -> str:
        value = match["escaped"] or values.get(match["name"], "")
        return value if isinstance(value, str) else json.dumps(value)

    def is_inactive(pattern: re.Pattern[str], argument: str) -> bool:
        return bool(pattern.fullmatch(argument) and {*list_placeholders([argument])} - {*values})

    filled: list[str] = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if is_inactive(_PLACEHOLDER, argument) and _OPTION.fullmatch(previous):
            filled.pop()
        elif not is_inactive(_ASSIGNMENT, argument):
            filled.append(_PLACEHOLDER.sub(replace_match, argument))
    return filled
