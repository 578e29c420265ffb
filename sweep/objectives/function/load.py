"""Find the function that `model.function` names."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from sweep.backends.function.helper_modules import find_helper_modules, list_file_imports
from sweep.errors import InputError, suggest_names


def load_function(name: str) -> Callable[..., Any]:
    """Return the function for `name`, which is `FILE.py:NAME` or `MODULE.NAME`.

    Raises:
        InputError: The module cannot be loaded, or has no such function.
    """
    location, _, attribute = name.rpartition(":" if ":" in name else ".")
    if not location:
        raise InputError(
            f"model.function must be FILE.py:NAME or MODULE.NAME, not {name!r}; "
            "to resume a run that sweep.run(model=function) began, repeat that call"
        )
    try:
        module = (
            _execute_file(Path(location))
            if location.endswith(".py")
            else importlib.import_module(location)
        )
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"model.function: cannot load {location!r} ({cause})") from error
    if not callable(function := getattr(module, attribute, None)):
        function_names = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        hint = suggest_names(attribute, function_names)
        raise InputError(f"model.function: {location} has no function {attribute!r}; {hint}")
    return function


def hash_source(function: Callable[..., Any]) -> str | None:
    """Return the hash of the function's file, so that edited code has another run identity."""
    for code in (inspect.getmodule(function), function):
        with suppress(OSError, TypeError):
            return hashlib.sha256(inspect.getsource(code).encode()).hexdigest()[:10]  # type: ignore[arg-type]
    return None


def _execute_file(path: Path) -> ModuleType:
    """Execute `path` as a module. The modules in its directory are imported again from disk."""
    path = path.absolute()
    for name in find_helper_modules(list_file_imports(path, ""), [path.parent]).module_names:
        sys.modules.pop(name, None)
    sys.path.insert(0, str(path.parent))
    module = ModuleType(f"zoomsweep_model_{path.stem}")
    sys.modules[module.__name__] = module
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
