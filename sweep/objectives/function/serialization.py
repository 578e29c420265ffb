"""Serialize a function for the workers, and compute its part of the run's identity."""

import hashlib
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from sweep.backends.function.helper_modules import (
    HelperModules,
    find_helper_modules,
    find_source_roots,
    list_file_imports,
)
from sweep.backends.function.library_settings import read_library_settings
from sweep.backends.function.report_parser import ReportParser
from sweep.backends.function.serialization import (
    SerializedObjective,
    has_parameter,
)
from sweep.config.run_config import RunConfig
from sweep.config.schema import Settings
from sweep.errors import InputError
from sweep.objectives.function.fingerprint import Fingerprint, get_defining_module
from sweep.objectives.function.leading_imports import find_leading_imports
from sweep.objectives.function.load import hash_source
from sweep.objectives.function.module_state import ModifiedValue, find_modified_values
from sweep.objectives.function.pickling import ObjectivePickler
from sweep.objectives.function.table import FunctionData


def serialize_objective(
    run_config: RunConfig, function: Callable[..., Any], data: FunctionData | None
) -> tuple[SerializedObjective, dict[str, Any]]:
    """Serialize a function for the workers.

    Args:
        run_config: The run's settings, with the fixed arguments and the objectives.
        function: The user function.
        data: Its `data` argument, if the run has a table.

    Returns:
        The serialized function, and the hashes that belong to the run's identity.

    Raises:
        InputError: The function cannot be called with the arguments, or cannot be pickled.
    """
    fixed_arguments = run_config.settings.model.arguments | dict(run_config.python_inputs.arguments)
    arguments = fixed_arguments | ({"data": data} if data else {})
    _check_signature(function, arguments)
    defining_module = get_defining_module(function)
    hasher = _Hasher(defining_module)
    try:
        if run_config.python_inputs.function:
            source: str | None = hasher.hash_value(function)
        else:
            source = hash_source(function)
            if defining_module and (
                path := getattr(defining_module, "__file__", None) or ""
            ).endswith(".py"):
                hasher.module_names.update(
                    list_file_imports(Path(path), defining_module.__package__ or "")
                )
        argument_hashes = {
            name: hasher.hash_value(value) for name, value in fixed_arguments.items()
        }
        helpers, modified_values, value_hashes = _collect_helpers(hasher, defining_module)
        pickler = ObjectivePickler(defining_module)
        payload = pickler.serialize_function(function, arguments, modified_values)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the function, or something that it uses, cannot be sent to a worker ({error}); "
            "open files and connections inside the function"
        ) from error
    module_names = helpers.imported_names | pickler.module_names
    packages = frozenset(name.partition(".")[0] for name in module_names)
    objective = SerializedObjective(
        payload=payload,
        helpers=helpers,
        parser=build_parser(run_config),
        leading_imports=tuple(find_leading_imports(function)),
        imported_packages=packages,
        library_settings=read_library_settings(packages),
    )
    parts = {
        "helpers": helpers.hashes,
        "arguments": argument_hashes,
        "module_values": value_hashes,
        "library_settings": objective.library_settings,
        # `metric=loss` selects another key of Keras's logs than `val_loss` and the default do.
        "metric_keys": [metric.get_report_keys()[0] for metric in objective.parser.objectives],
    }
    # An empty part is omitted, so that stored runs without it keep their identity.
    identity = {"source": source} | {key: value for key, value in parts.items() if value}
    return objective, identity


class _Hasher:
    """Hashes values, and collects the names of the modules that they need."""

    def __init__(self, defining_module: ModuleType | None) -> None:
        self._defining_module = defining_module
        self.module_names: set[str] = set()

    def hash_value(self, value: Any) -> str:
        try:
            fingerprint = Fingerprint(value, self._defining_module)
        except Exception:
            # These bytes may differ between processes, which only prevents resuming.
            pickler = ObjectivePickler(self._defining_module)
            digest = hashlib.sha256(pickler.serialize_value(value)).hexdigest()[:10]
            self.module_names |= pickler.module_names
            return digest
        self.module_names |= fingerprint.module_names
        return fingerprint.digest


def _collect_helpers(
    hasher: _Hasher, defining_module: ModuleType | None
) -> tuple[HelperModules, list[ModifiedValue], dict[str, str]]:
    """Return the helper modules, their modified values, and the hashes of those by name."""
    helpers = find_helper_modules(hasher.module_names, find_source_roots(defining_module))
    values, hashes = [], {}
    for modified in find_modified_values(helpers):
        try:
            digest = hasher.hash_value(modified.value)
        except Exception as error:
            raise InputError(
                f"{modified.name} was set after its module was imported, but cannot be sent to "
                f"a worker ({error}); set it inside the function, or reset it"
            ) from error
        values.append(modified)
        if not modified.is_volatile:
            hashes[modified.name] = digest
    # A modified value may refer to further helper modules.
    extended_helpers = find_helper_modules(hasher.module_names, helpers.roots)
    if extended_helpers.sources != helpers.sources:
        return _collect_helpers(hasher, defining_module)
    return extended_helpers, values, hashes


def build_parser(run_config: RunConfig) -> ReportParser:
    """Return the parser for the run's objectives. The default metric has no preferred key."""
    objectives = run_config.objectives
    is_named = any(override.lstrip("+").startswith("metric=") for override in run_config.overrides)
    if run_config.settings.metric == Settings.metric and not is_named:
        objectives = (replace(run_config.metric, report_key=None),)
    return ReportParser(objectives, tuple(run_config.space.names))


def _check_signature(function: Callable[..., Any], arguments: dict[str, Any]) -> None:
    call_arguments = arguments | ({"trial": None} if has_parameter(function, "trial") else {})
    try:
        inspect.signature(function).bind({}, **call_arguments)
    except TypeError as error:
        hint = (
            "give a table with data= or dataset="
            if "'data'" in str(error)
            else "see model.arguments"
        )
        raise InputError(f"the function cannot be called ({error}); {hint}") from None
