"""Find the values of helper modules that differ from those of a fresh import.

A worker imports the helper modules itself, so it would not see what the caller has set on them.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from sweep.backends.function.helper_modules import HelperModules
from sweep.backends.function.serialization import assign_attribute
from sweep.objectives.function import module_values
from sweep.objectives.function.module_values import (
    AttributePath,
    ValueHashes,
    hash_values,
    iterate_values,
)
from sweep.objectives.function.source_matching import matches_source


@dataclass(frozen=True)
class ModifiedValue:
    """A value that differs from that of a fresh import.

    Attributes:
        module_name: The helper module.
        path: The attribute names from the module to the value.
        value: What the caller's process holds.
        is_volatile: Whether each import gives another value, as for a timestamp.
    """

    module_name: str
    path: AttributePath
    value: Any
    is_volatile: bool

    @property
    def name(self) -> str:
        """The dotted name, such as `options.TARGET`."""
        return ".".join((self.module_name, *self.path))

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling imports the module and assigns the value."""
        return assign_attribute, (self.module_name, self.path, self.value)


@dataclass(frozen=True)
class _Baseline:
    spec: Any  # `importlib.reload` replaces it
    hashes: ValueHashes
    volatile_paths: frozenset[AttributePath] = frozenset()


# Kept while a module is loaded, so that a later edit of its file is not taken for an assignment.
_baselines: WeakKeyDictionary[ModuleType, _Baseline] = WeakKeyDictionary()


def find_modified_values(helpers: HelperModules) -> list[ModifiedValue]:
    """Return the modified values of the helper modules that are loaded, in import order."""
    sources = dict(zip(helpers.module_names, helpers.sources.values(), strict=True))
    modules = {name: module for name, module in sys.modules.copy().items() if name in sources}
    current_hashes = {name: hash_values(module) for name, module in modules.items()}
    unknown_names = [
        name
        for name, module in modules.items()
        if module not in _baselines or _baselines[module].spec is not module.__spec__
    ]
    if all(matches_source(modules[name], sources[name]) for name in unknown_names):
        first = second = current_hashes
    else:
        first = second = _hash_fresh_imports(list(modules), helpers)
        if first != current_hashes:
            second = _hash_fresh_imports(list(modules), helpers)
    for name in unknown_names:
        hashes = first.get(name, {})
        volatile_paths = frozenset(
            path for path, _ in hashes.items() ^ second.get(name, {}).items()
        )
        _baselines[modules[name]] = _Baseline(modules[name].__spec__, hashes, volatile_paths)
    return [
        ModifiedValue(name, path, value, path in _baselines[module].volatile_paths)
        for name, module in modules.items()
        for path, value in iterate_values(module)
        if current_hashes[name].get(path) != _baselines[module].hashes.get(path)
    ]


def _hash_fresh_imports(names: list[str], helpers: HelperModules) -> dict[str, ValueHashes]:
    """Import in another process, since an import may have any side effect."""
    search_path = os.pathsep.join([*map(str, helpers.roots), *sys.path])
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "hashes.pickle")
        subprocess.run(
            [sys.executable, "-P", "-m", module_values.__name__, output_path],
            input=" ".join(names).encode(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": search_path},
            check=False,
        )
        # If an import crashed, every value counts as modified.
        return pickle.loads(output_path.read_bytes()) if output_path.exists() else {}
