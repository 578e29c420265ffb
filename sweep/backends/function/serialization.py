"""A user function in the form in which it is sent to each worker."""

import inspect
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from sweep.backends.function.helper_modules import HelperModules
from sweep.backends.function.library_settings import apply_library_settings
from sweep.backends.function.messages import ImportRequest
from sweep.backends.function.report_parser import ReportParser


def has_parameter(function: Callable[..., Any], name: str) -> bool:
    """Return whether `function` has the parameter `name` after its first, the configuration."""
    return name in list(inspect.signature(function).parameters)[1:]


def assign_attribute(module_name: str, path: tuple[str, ...], value: Any) -> None:
    """Import a module, and set the attribute at `path` in it to `value`."""
    owner: Any = import_module(module_name)
    for name in path[:-1]:
        owner = getattr(owner, name, None)
    if owner is not None:  # else an edit has removed the class since the caller imported it
        setattr(owner, path[-1], value)


@dataclass(frozen=True)
class LoadedObjective:
    """The unpickled function.

    Attributes:
        function: The user function.
        arguments: Its fixed keyword arguments.
        definitions: The functions and classes of its own module that it refers to.
    """

    function: Callable[..., Any]
    arguments: dict[str, Any]
    definitions: list[Any]


@dataclass(frozen=True)
class SerializedObjective:
    """Everything that a worker needs to run trials.

    Attributes:
        payload: A pickled pair: assignments to the helper modules, and a `LoadedObjective`.
        helpers: The user's modules, which must be installed before `load`.
        parser: Converts what the function reports to columns.
        leading_imports: The import statements at the start of the function's body.
        imported_packages: The top-level packages that the function, its helper modules and its
            arguments import or refer to.
        library_settings: The caller's settings of those packages, such as Keras's dtype policy.
    """

    payload: bytes
    helpers: HelperModules
    parser: ReportParser
    leading_imports: tuple[ImportRequest, ...] = ()
    imported_packages: frozenset[str] = frozenset()
    library_settings: Mapping[str, Any] = field(default_factory=dict)

    def load(self) -> LoadedObjective:
        """Unpickle the function, which imports the modules that it refers to."""
        objective = pickle.loads(self.payload)[1]
        apply_library_settings(self.library_settings)
        return objective
