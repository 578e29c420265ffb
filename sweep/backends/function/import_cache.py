"""Preload the libraries that earlier trials imported, without changing what an import means.

A library may read environment variables when it is imported, and the function may set them first.
So a trial records `os.environ` with each import, and the fork server repeats the import with those
variables. Later trials do not see the module until they import it with the same variables.
"""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from sweep.backends.function.messages import ImportRequest

_STANDARD_LIBRARY_PREFIX = os.__file__.removesuffix("os.py")


@dataclass(frozen=True)
class _CachedImport:
    name: str
    requested_names: list[str]  # those of `modules` that the import statement names
    environment: Mapping[str, str]
    assigned_variables: dict[str, str]  # by the import itself
    modules: dict[str, ModuleType]  # that it added to sys.modules


class ImportCache:
    """The preloaded imports. In a trial process it is also a finder and a loader."""

    def __init__(self) -> None:
        self._imports: list[_CachedImport] = []
        self._hidden_indices: dict[str, int] = {}  # into _imports, by module name
        self._recorded_imports: list[ImportRequest] = []
        self._on_mismatch: Callable[[str], None] = lambda name: None

    def preload_import(self, request: ImportRequest) -> None:
        """Execute an import in the fork server."""
        if request.environment is None and not request.variables:
            __import__(request.name, fromlist=request.members)
            return
        original_environment, original_names = dict(os.environ), set(sys.modules)
        environment = request.environment or self._predict_environment(request)
        _replace_environment(environment)
        __import__(request.name, fromlist=request.members)
        assigned_variables = dict(os.environ.items() - environment.items())
        _replace_environment(original_environment)
        modules = {
            name: module
            for name, module in sys.modules.items()
            if name not in original_names and name.partition(".")[0] not in sys.stdlib_module_names
        }
        names = [request.name, *(f"{request.name}.{member}" for member in request.members)]
        requested_names = [name for name in names if name in modules]
        self._imports.append(
            _CachedImport(request.name, requested_names, environment, assigned_variables, modules)
        )

    def start_trial(self, on_mismatch: Callable[[str], None]) -> None:
        """Hide the preloaded modules from a trial, and start to record its imports.

        Args:
            on_mismatch: Called with the name of a preloaded import when the trial repeats it with
                other environment variables. If it returns, the preloaded modules are used.
        """
        self._on_mismatch = on_mismatch
        for index, cached in reversed(list(enumerate(self._imports))):
            for name in cached.modules:
                sys.modules.pop(name, None)
                self._hidden_indices[name] = index
            # `from package import module` imports nothing if the attribute exists.
            for name in cached.requested_names:
                parent, attribute = _get_parent_namespace(name)
                if parent.get(attribute) is cached.modules[name]:
                    del parent[attribute]
        sys.meta_path.insert(0, self)

    def pop_recorded_imports(self) -> list[ImportRequest]:
        """Return the trial's successful imports of installed libraries since the last call."""
        requests, self._recorded_imports = self._recorded_imports, []
        return [request for request in requests if _is_library(sys.modules.get(request.name))]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Implement `importlib.abc.MetaPathFinder`."""
        if (index := self._hidden_indices.get(name)) is None:
            if not _is_inside_library_import(sys._getframe()):
                self._recorded_imports.append(ImportRequest(name, environment=dict(os.environ)))
            return None
        # The result of `importlib.util.find_spec` must still locate the module.
        original = getattr(self._imports[index].modules[name], "__spec__", None)
        spec = ModuleSpec(name, self, origin=original and original.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = original and original.submodule_search_locations
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Implement `importlib.abc.Loader`."""

    def exec_module(self, module: ModuleType) -> None:
        """Restore the hidden modules of one import, and of earlier ones that it may depend on."""
        index = self._hidden_indices[module.__name__]
        requested = self._imports[index]
        differences = {key for key, _ in os.environ.items() ^ requested.environment.items()}
        for cached in self._imports:
            if cached is not requested:
                differences -= cached.assigned_variables.keys()
        if differences:
            self._on_mismatch(requested.name)
        for cached in self._imports[: index + 1]:
            if cached.modules.keys() & self._hidden_indices.keys():
                self._restore_modules(cached)

    def _restore_modules(self, cached: _CachedImport) -> None:
        sys.modules.update(cached.modules)
        os.environ.update(cached.assigned_variables)
        for name in cached.modules:
            self._hidden_indices.pop(name, None)
        for name in cached.requested_names:
            parent, attribute = _get_parent_namespace(name)
            parent.setdefault(attribute, cached.modules[name])

    def _predict_environment(self, request: ImportRequest) -> dict[str, str]:
        environment = dict(os.environ)
        for cached in self._imports:
            environment |= cached.assigned_variables
        for key, value, is_replaced in request.variables:
            environment[key] = value if is_replaced else environment.get(key, value)
        return environment


def _get_parent_namespace(name: str) -> tuple[dict[str, Any], str]:
    parent_name, _, attribute = name.rpartition(".")
    return getattr(sys.modules.get(parent_name), "__dict__", {}), attribute


def _replace_environment(environment: Mapping[str, str]) -> None:
    for key in os.environ.keys() - environment.keys():
        del os.environ[key]
    os.environ.update(environment)


def _is_library_path(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY_PREFIX) or any(
        directory in path for directory in ("/site-packages/", "/dist-packages/")
    )


def _is_library(module: ModuleType | None) -> bool:
    return _is_library_path(getattr(module, "__file__", None) or "")


def _is_inside_library_import(frame: FrameType | None) -> bool:
    while frame:
        code = frame.f_code
        is_import = code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
        if is_import and _is_library_path(code.co_filename):
            return True
        frame = frame.f_back
    return False
