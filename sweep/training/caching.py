"""A cached property for objects that several threads use."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class locked_cached_property(Generic[Value]):
    """Compute a property once for each instance, while other instances compute theirs.

    `functools.cached_property` has one lock for all instances in Python 3.11, and none after it.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        attributes = vars(instance)
        with attributes.setdefault(f"{self._name}_lock", threading.Lock()):
            if self._name not in attributes:
                attributes[self._name] = self._compute(instance)
        return attributes[self._name]
