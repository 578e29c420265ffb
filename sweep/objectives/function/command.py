"""Validate `model.command`, serialize it for the workers, and compute its part of the identity."""

import hashlib
import os
import pickle
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweep.backends.function import command_template as template
from sweep.backends.function.command import Command
from sweep.backends.function.helper_modules import find_helper_modules, list_file_imports
from sweep.backends.function.serialization import LoadedObjective, SerializedObjective
from sweep.config.run_config import RunConfig
from sweep.errors import InputError, suggest_names
from sweep.objectives.function.serialization import build_parser

# Any other file among the arguments may be an output, which must not change the run's identity.
_SCRIPT_SUFFIXES = frozenset(
    {".py", ".r", ".jl", ".sh", ".js", ".mjs", ".ts", ".pl", ".rb", ".lua", ".awk", ".jar", ".java"}
)


def serialize_command(run_config: RunConfig) -> tuple[SerializedObjective, dict[str, Any]]:
    """Return the command as a function for the workers, and its part of the run's identity.

    Raises:
        InputError: A placeholder is unknown, or a local run's program or script does not exist.
    """
    arguments = run_config.settings.model.command or []
    _check_placeholders(arguments, run_config.space.names)
    program = arguments[0]
    if not run_config.settings.compute.address:  # else it may be installed only on the workers
        program = _find_program(arguments)
    command = Command((program, *arguments[1:]), Path.cwd(), os.environ.get("PYTHONPATH", ""))
    hashes, imported_names = _hash_sources(arguments)
    objective = SerializedObjective(
        payload=pickle.dumps(((), LoadedObjective(command, {}, []))),
        helpers=find_helper_modules([], []),
        parser=build_parser(run_config),
        imported_packages=frozenset(name.partition(".")[0] for name in imported_names),
    )
    return objective, {
        "command": arguments,
        "sources": hashes,
        "metric_keys": [metric.get_report_keys()[0] for metric in objective.parser.objectives],
    }


def list_command_warnings(run_config: RunConfig) -> list[str]:
    """Return a warning for each varying hyperparameter that the program does not receive."""
    names = template.list_placeholders(run_config.settings.model.command or [])
    return [
        f"warning: model.command has no {{{name}}}, so that hyperparameter has no effect."
        for name in run_config.space.varying.names
        if name not in names and template.CONFIG not in names
    ]


def _check_placeholders(arguments: Sequence[str], hyperparameters: Sequence[str]) -> None:
    known_names = [*hyperparameters, template.SEED, template.CONFIG, *template.TRIAL_PLACEHOLDERS]
    for name in template.list_placeholders(arguments):
        if name not in known_names:
            raise InputError(
                f"model.command: the placeholder {{{name}}} is not known (for that text itself, "
                f"write {{{{{name}}}}}); {suggest_names(name, known_names)}"
            )


def _find_program(arguments: Sequence[str]) -> str:
    """Return the program's path by the caller's `PATH`, which a running Ray may not share."""
    program = arguments[0]
    if template.list_placeholders([program]):
        return program
    if not (path := shutil.which(program)):
        cause = "was not found" + " on PATH" * (os.sep not in program)
        if Path(program).is_file():
            cause = f"is a file, but not a program on PATH; write ./{program}, or its interpreter"
            cause = "is not executable" if os.sep in program else cause
        raise InputError(f"model.command: the program {program!r} {cause}")
    for script in filter(_is_script, arguments[1:2]):
        if not Path(script).is_file():
            raise InputError(f"model.command: the script {script!r} does not exist")
    return str(Path(path).absolute())


def _is_script(argument: str) -> bool:
    is_plain_path = not (argument.startswith("-") or {"{", "=", " "} & set(Path(argument).name))
    return is_plain_path and Path(argument).suffix.lower() in _SCRIPT_SUFFIXES


def _hash_sources(arguments: Sequence[str]) -> tuple[dict[str, str], set[str]]:
    """Hash the scripts with their Python helper modules, or else a program given by its path.

    Returns:
        The hash of each file, and the names that the Python scripts import.
    """
    names = [name for name in arguments if _is_script(name) and os.path.isfile(name)]  # noqa: PTH113
    if not names and os.sep in arguments[0] and Path(arguments[0]).is_file():
        names = [arguments[0]]
    hashes: dict[str, str] = {}
    imported_names: set[str] = set()
    for path in map(Path, names):
        with path.open("rb") as file:
            hashes[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()[:10]
        if path.suffix == ".py":
            helpers = find_helper_modules(list_file_imports(path, ""), [path.parent])
            hashes |= helpers.hashes
            imported_names |= helpers.imported_names
    return hashes, imported_names
