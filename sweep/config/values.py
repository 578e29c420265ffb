"""Conversion of Python objects to the plain values that the settings can store."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sweep.errors import InputError

_SCALAR_TYPES = (bool, int, float, str, type(None))
_NUMPY_SCALAR_KINDS = "biufU"  # not dates or durations, whose `item` can be a bare integer


def to_plain_value(key: str, value: Any) -> Any:
    """Convert `value` to numbers, strings, booleans, None, lists and dictionaries, without loss.

    A NumPy scalar becomes the Python scalar of its kind. A tuple, range, array, Series or Index
    becomes a list. A path becomes a string, except in the space, where a trial must receive
    the value that was given.

    Args:
        key: The setting that `value` belongs to.
        value: What the user gave for it.

    Raises:
        InputError: If `value` contains any other object.
    """
    if type(value) in _SCALAR_TYPES:
        return value
    if isinstance(value, Mapping):
        return {name: to_plain_value(f"{key}.{name}", item) for name, item in value.items()}
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return to_plain_value(key, value[()])
    if isinstance(value, np.generic) and value.dtype.kind in _NUMPY_SCALAR_KINDS:
        if type(scalar := value.item()) in _SCALAR_TYPES:
            return scalar
    elif is_sequence(value):
        return [to_plain_value(key, item) for item in value]
    elif isinstance(value, os.PathLike) and key.partition(".")[0] != "space":
        return os.fspath(value)
    raise InputError(
        f"{key} must hold numbers, strings, booleans, None or lists of them, "
        f"not the {type(value).__name__} {' '.join(repr(value).split())[:80]}"
        + "; give it a name here, and look the name up in your function"
        * key.startswith("space.")
    )


def is_sequence(value: Any) -> bool:
    """Return whether `value` is an ordered collection: a list, tuple, range, array or Series."""
    if isinstance(value, Sequence):
        return not isinstance(value, str | bytes | bytearray)
    return hasattr(value, "tolist") and np.ndim(value) > 0
