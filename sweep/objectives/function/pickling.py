"""Pickle a function together with the definitions of its own module."""

import io
import marshal
import operator
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from sweep.backends.function.serialization import LoadedObjective


class ObjectivePickler(cloudpickle.Pickler):
    """A cloudpickle pickler that pickles the definitions in `defining_module` by value.

    A worker must not import `defining_module`: that may be a script, and start a run.

    Attributes:
        module_names: The modules that the pickled objects refer to.
    """

    def __init__(self, defining_module: ModuleType | None) -> None:
        self._buffer, self._defining_module = io.BytesIO(), defining_module
        self._by_value_module_names = {"__main__", defining_module and defining_module.__name__}
        self._definitions: list[Any] = []
        self._keeps_filenames = False
        self.module_names: set[str] = set()
        super().__init__(self._buffer)

    def serialize_value(self, value: Any) -> bytes:
        """Return the pickle of `value`. Call it once."""
        with _register_by_value(self._defining_module):
            self.dump(value)
        return self._buffer.getvalue()

    def serialize_function(
        self, function: Callable[..., Any], arguments: dict[str, Any], assignments: Sequence[Any]
    ) -> bytes:
        """Return the `payload` of a `SerializedObjective`."""
        self._keeps_filenames = True
        # The definitions are the last field, so the list is complete when it is pickled.
        return self.serialize_value(
            (assignments, LoadedObjective(function, arguments, self._definitions))
        )

    def reducer_override(self, value: Any) -> Any:
        """Implement the hook of `pickle.Pickler`."""
        # `from random import uniform` binds a method of the global generator, which must not be
        # replaced by a copy: `random.seed` would not affect it.
        for module in (random, np.random):
            if value is module.random.__self__:
                return operator.call, (operator.attrgetter("random.__self__"), module)
        # cloudpickle drops the filename, which a traceback needs but a hash must not depend on.
        if isinstance(value, CodeType) and self._keeps_filenames:
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, ModuleType):
            self.module_names.add(value.__name__)
        elif isinstance(value, FunctionType | type):
            if value.__module__ in self._by_value_module_names:
                self._definitions.append(value)
            elif isinstance(value.__module__, str):
                self.module_names.add(value.__module__)
        return super().reducer_override(value)


@contextmanager
def _register_by_value(module: ModuleType | None) -> Iterator[None]:
    is_new = module and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    if is_new:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        if is_new:
            cloudpickle.unregister_pickle_by_value(module)
