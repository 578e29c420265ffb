"""Run a callback on a module as soon as it has been imported."""

import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class PostImportHooks:
    """A finder for `sys.meta_path` that calls `callbacks[name]` after the module `name` has run."""

    def __init__(self, callbacks: Mapping[str, Callable[[ModuleType], None]]) -> None:
        self._callbacks = callbacks

    def install_finder(self) -> None:
        """Apply the callbacks to future imports, and to the modules that are already imported."""
        sys.meta_path.insert(0, self)
        for name in self._callbacks.keys() & sys.modules.keys():
            self._callbacks[name](sys.modules[name])

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Implement `importlib.abc.MetaPathFinder`."""
        spec = PathFinder.find_spec(name, path) if name in self._callbacks else None
        if spec and spec.loader:
            execute_module = spec.loader.exec_module

            def execute_with_callback(module: ModuleType) -> None:
                execute_module(module)
                self._callbacks[name](module)

            spec.loader.exec_module = execute_with_callback  # type: ignore[method-assign]
        return spec
