"""A hash of a function or a value that is the same in every process.

A function is hashed by its bytecode and the values that it refers to, not by its file: the script
that defines it also sets the trial count, and a higher count must extend the same run.
"""

import dis
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from types import CodeType, FunctionType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

from sweep.backends.function.helper_modules import iterate_imports, walk_code


def get_defining_module(function: Callable[..., Any]) -> ModuleType | None:
    """Return the module that defines `function`, or the function inside a `partial`."""
    if isinstance(function, partial):
        return get_defining_module(function.func)
    return sys.modules.get(getattr(function, "__module__", None) or "")


class Fingerprint(NumpyHasher):
    """joblib's hash, extended to the code of the definitions in `defining_module` and `__main__`.

    Attributes:
        digest: The hash of `value`.
        module_names: The modules that `value` imports or refers to.
    """

    def __init__(self, value: Any, defining_module: ModuleType | None) -> None:
        super().__init__("sha1")
        self._by_value_module_names = {"__main__", defining_module and defining_module.__name__}
        self._definition_indices: dict[int, int] = {}
        self.module_names: set[str] = set()
        self.digest: str = self.hash(value)[:10]

    def save(self, obj: Any) -> None:
        """Implement the hook of joblib's pickler."""
        super().save(self._describe_value(obj))

    def _describe_value(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self.module_names.add(value.__name__)
            return f"module {value.__name__}"
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, frozenset):
            return set(value)
        # Not imported here, since that would triple the time that `module_values` takes to start.
        if (pd := sys.modules.get("pandas")) and isinstance(value, pd.DataFrame | pd.Series):
            with suppress(TypeError):  # cells such as lists, which are pickled instead
                frame = pd.DataFrame(value)
                dtypes = [(str(name), repr(dtype)) for name, dtype in frame.dtypes.items()]
                return [dtypes, pd.util.hash_pandas_object(frame).to_numpy()]
        if isinstance(value, FunctionType | type):
            return self._describe_definition(value)
        if callable(value) and (wrapped := inspect.getattr_static(value, "__wrapped__", None)):
            return self._describe_value(wrapped)  # as under functools.cache
        return value

    def _describe_definition(self, definition: FunctionType | type) -> Any:
        module_name, name = definition.__module__, definition.__qualname__
        if module_name == "builtins" or (
            module_name not in self._by_value_module_names
            and _resolve_qualified_name(module_name, name) is definition
        ):
            self.module_names.add(module_name)
            return f"{module_name}.{name}"
        if id(definition) in self._definition_indices:
            return f"definition {self._definition_indices[id(definition)]}"
        self._definition_indices[id(definition)] = len(self._definition_indices)
        if isinstance(definition, type):
            return [name, definition.__bases__, _list_class_members(definition)]
        code, package = definition.__code__, definition.__globals__.get("__package__") or ""
        self.module_names.update(iterate_imports(code, package))
        defaults = [definition.__defaults__, definition.__kwdefaults__]
        return [code, *defaults, vars(definition), _list_referenced_values(definition)]


def _resolve_qualified_name(module_name: str, name: str) -> Any:
    module: Any = sys.modules.get(module_name)
    return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)


def _list_referenced_values(function: FunctionType) -> dict[str, Any]:
    """Return the globals that `function` reads, and its closure variables."""
    names = {
        instruction.argval
        for code in walk_code(function.__code__)
        for instruction in dis.get_instructions(code)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    values = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def _list_class_members(cls: type) -> dict[str, Any]:
    """Return the methods and constants, without the attributes that Python sets itself."""
    members = {}
    for name, member in vars(cls).items():
        for attribute in ("__func__", "fget", "func"):  # static methods and properties
            member = getattr(member, attribute, member) if hasattr(member, "__get__") else member
        is_internal = name.startswith(("__", "_abc_")) or hasattr(member, "__get__")
        if isinstance(member, FunctionType) or not is_internal:
            members[name] = member
    return members
