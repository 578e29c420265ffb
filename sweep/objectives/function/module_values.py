"""List and hash the values that a helper module holds.

As a program, it reads module names from standard input, imports them, and writes their hashes to
the file named by its argument.
"""

import importlib
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from sweep.objectives.function.fingerprint import Fingerprint

AttributePath = tuple[str, ...]
ValueHashes = dict[AttributePath, str]


def iterate_values(module: ModuleType) -> Iterator[tuple[AttributePath, Any]]:
    """Yield the module's globals, its classes' attributes and its functions' default arguments."""
    yield from _iterate_members(module, (), module.__name__)


def list_members(owner: ModuleType | type) -> dict[str, Any]:
    """Return the attributes of `owner`, without submodules and those that Python sets itself."""
    return {
        name: value
        for name, value in vars(owner).items()
        if not name.startswith(("__", "_abc_"))
        and not (isinstance(value, ModuleType) and value.__name__ == f"{owner.__name__}.{name}")
    }


def is_defined_at(value: Any, module_name: str, path: AttributePath) -> bool:
    """Return whether `value` is the function or class that the module defines at `path`."""
    location = (getattr(value, "__module__", None), getattr(value, "__qualname__", None))
    return location == (module_name, ".".join(path))


def hash_values(module: ModuleType) -> ValueHashes:
    """Return a hash of each value that is the same in every process that holds an equal value."""
    return {path: _hash_value(value) for path, value in iterate_values(module)}


def _iterate_members(
    owner: ModuleType | type, prefix: AttributePath, module_name: str
) -> Iterator[tuple[AttributePath, Any]]:
    for name, value in list_members(owner).items():
        path = (*prefix, name)
        yield path, value
        if isinstance(value, type) and is_defined_at(value, module_name, path):
            yield from _iterate_members(value, path, module_name)
        elif isinstance(value, FunctionType) and is_defined_at(value, module_name, path):
            yield (*path, "__defaults__"), value.__defaults__
            yield (*path, "__kwdefaults__"), value.__kwdefaults__


def _hash_value(value: Any) -> str:
    try:
        return Fingerprint(value, None).digest
    except Exception:  # it cannot be pickled, like a lock or a property
        return type(value).__qualname__


def main() -> None:
    """Write the hashes of the modules that can be imported."""
    output_path = Path(sys.argv.pop())
    modules = {}
    for name in sys.stdin.read().split():
        with suppress(Exception, SystemExit):
            modules[name] = importlib.import_module(name)
    hashes = {name: hash_values(module) for name, module in modules.items()}
    output_path.write_bytes(pickle.dumps(hashes))
    os._exit(0)  # without waiting for threads that an import has started


if __name__ == "__main__":
    main()
