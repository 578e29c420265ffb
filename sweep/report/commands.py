"""The shell command, or the Python call, that continues a run or starts another like it."""

import shlex
from collections.abc import Sequence
from typing import Any

from sweep.config.overrides import format_override, split_override
from sweep.reporting.analysis.searched import get_nested
from sweep.storage.manifest import read_manifest
from sweep.storage.run import Run

# The stored overrides are the first invocation's, and a later one may have changed these.
_CHANGEABLE_KEYS = ("trials", "search.zoom_trials", "finalists", "time_limit")
# Every command has these if they are set, since they may have been added later.
_GOAL_KEYS = (
    *("constraints", "refit", "stop.no_improvement", "stop.target"),
    *("analysis.width", "analysis.dropout"),
)
_CHANGEABLE_PREFIXES = ("compute.", "model.asha", "model.resources.", "model.timeout")


def build_resume_command(run: Run) -> str:
    """Return the command that resumes the run, with the settings of its latest invocation."""
    if hydra_command := get_hydra_command(run):
        return hydra_command
    overrides = list_current_overrides(run)
    for key in (*_CHANGEABLE_KEYS, "export", "warm_start"):
        value = _get_setting(run, key)
        is_placeholder = key == "trials" and run.is_open_ended
        if (
            value is not None
            and not is_placeholder
            and format_override(key, value) not in overrides
        ):
            overrides.append(format_override(key, value))
    return format_command(run, [*overrides, f"out={run.location}"])


def get_hydra_command(run: Run) -> str | None:
    """Return the command of a Hydra application's sweep, which `python -m sweep` cannot run."""
    return _get_setting(run, "model.arguments.hydra_command")


def list_current_overrides(run: Run) -> list[str]:
    """Return the stored overrides, with the values that the latest invocation used."""
    overrides = []
    for override in run.overrides:
        key = split_override(override).key
        if key in _CHANGEABLE_KEYS or key.startswith(_CHANGEABLE_PREFIXES):
            override = format_override(key, _get_setting(run, key))
        if key not in _GOAL_KEYS:
            overrides.append(override)
    for key in _GOAL_KEYS:
        value = _get_setting(run, key)
        if value is not None and value is not False and value != []:
            overrides.append(format_override(key, value))
    return overrides


def format_command(run: Run, overrides: Sequence[str]) -> str:
    """Return a shell command with `overrides`, or a Python call if the run needs Python objects."""
    keywords = _list_python_keywords(run)
    if not keywords:
        return shlex.join(["python", "-m", "sweep", *overrides])
    flags = {"--config-dir": "config_dir", "--config-name": "config_name"}
    implied_keys = ("model", "model.function") if "model" in keywords else ()
    positional_arguments = []
    for override in overrides:
        key, _, value = override.partition("=")
        if key in flags:
            keywords[flags[key]] = repr(value)
        elif key not in implied_keys:
            positional_arguments.append(repr(override))
    keyword_arguments = [f"{name}={value}" for name, value in keywords.items()]
    return f"sweep.run({', '.join([*positional_arguments, *keyword_arguments])})"


def describe_python_variables(run: Run) -> str:
    """Return a parenthesis on the variables in the run's Python call; empty for a shell command."""
    descriptions = {"model": "function", "data": "table", "arguments": "fixed arguments"}
    keywords = {} if get_hydra_command(run) else _list_python_keywords(run)
    variables = [f"`{name}` as your {descriptions[keyword]}" for keyword, name in keywords.items()]
    return f" (in Python, with {' and '.join(variables)})" if variables else ""


def _list_python_keywords(run: Run) -> dict[str, str]:
    """Map each `sweep.run` keyword that held a Python object to a variable name for it."""
    keywords = {}
    function_name = _get_setting(run, "model.function")
    # `FILE.py:NAME` and `MODULE.NAME` have a dot; a function object is stored as its name alone.
    if function_name and "." not in function_name:
        is_usable = function_name.isidentifier() and function_name != "lambda"
        keywords["model"] = function_name if is_usable else "function"
    if _get_setting(run, "dataset.name") == "file" and not _get_setting(run, "dataset.path"):
        keywords["data"] = "data"
    if function_name:
        argument_names = (
            get_nested(read_manifest(run.folder), "identity", "model", "arguments") or ()
        )
        if set(argument_names) - set(_get_setting(run, "model.arguments") or ()):
            keywords["arguments"] = "arguments"
    return keywords


def _get_setting(run: Run, key: str) -> Any:
    return get_nested(run.settings, *key.split("."))
