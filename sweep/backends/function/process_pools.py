"""Let `pickle` and `multiprocessing` find the definitions of the function's own module.

That module is sent by value and never imported, since it may be a script that starts a run. So
its functions and classes cannot be found by name, which is how a process pool sends them.
"""

import pickle
import sys
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from sweep.backends.function.serialization import LoadedObjective, SerializedObjective
from sweep.backends.function.tune_api import install_tune_api

OBJECTIVE_FILE_NAME = "objective.pickle"
_MAIN_FILE_NAME = "zoomsweep_main.py"
# A child of the spawn or forkserver start method runs the file of its parent's __main__.
_MAIN_SOURCE = f"""\
from {__name__} import initialize_spawned_process
initialize_spawned_process(globals())
"""

_definitions: list[Any] = []


def install_objective(scratch_directory: Path) -> SerializedObjective:
    """Read the objective in `scratch_directory`, and prepare this process to load it."""
    objective = pickle.loads((scratch_directory / OBJECTIVE_FILE_NAME).read_bytes())
    objective.helpers.add_to_import_path(scratch_directory / "helpers")
    install_tune_api()
    return objective


def replace_main_module(scratch_directory: Path) -> None:
    """Replace `__main__` by an empty module whose file loads the objective."""
    path = scratch_directory / _MAIN_FILE_NAME
    path.write_text(_MAIN_SOURCE)
    module = ModuleType("__main__")
    module.__file__ = str(path)
    sys.modules["__main__"] = sys.modules["__mp_main__"] = module


def register_definitions(objective: LoadedObjective, main_namespace: dict[str, Any]) -> None:
    """Make the objective's definitions picklable by reference."""
    _definitions[:] = objective.definitions
    ForkingPickler.reducer_override = _reduce_definition  # type: ignore[assignment,method-assign]
    for definition in _definitions:
        if definition.__module__ == "__main__" and definition.__qualname__.isidentifier():
            main_namespace[definition.__qualname__] = definition


def initialize_spawned_process(main_namespace: dict[str, Any]) -> None:
    """Load the objective in a spawned child of a trial, in place of the user's script."""
    objective = install_objective(Path(main_namespace["__file__"]).parent)
    register_definitions(objective.load(), main_namespace)


def _get_definition(index: int) -> Any:
    return _definitions[index]


def _reduce_definition(pickler: ForkingPickler, value: Any) -> Any:
    if isinstance(value, FunctionType | type):
        for index, definition in enumerate(_definitions):
            if definition is value:
                return _get_definition, (index,)
    return NotImplemented
