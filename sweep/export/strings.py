"""Operations on tensors of strings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sweep.export.tracing import Tensor


def as_constant(text: str) -> np.ndarray:
    """Return `text` as a node's input, where a plain string would be the name of a value."""
    return np.array(text, object)


def match_pattern(text: Tensor, pattern: str) -> Any:
    """Return whether each whole string matches the RE2 `pattern`."""
    return text.apply_operator("RegexFullMatch", np.zeros(text.shape, bool), pattern=pattern)


def append_text(text: Tensor, suffix: str) -> Any:
    return text.apply_operator("StringConcat", text.example, as_constant(suffix))


def find_tokens(text: Tensor, pattern: str | None, example_count: int = 1) -> Any:
    """Return each string's matches of `pattern`, or else its characters, padded with "".

    Standard ONNX has no such operator. This one is part of ONNX Runtime.
    """
    options = {"tokenexp": pattern} if pattern else {"separators": [""]}
    example = np.zeros((1, example_count), object)
    return text.apply_operator("Tokenizer", example, mark=0, mincharnum=1, pad_value="", **options)


def map_values(values: Tensor, mapping: Mapping[Any, int], default: int) -> Any:
    """Map strings or integers to integers."""
    keys = {"keys_strings" if values.dtype == object else "keys_int64s": list(mapping)}
    return values.apply_operator(
        "LabelEncoder",
        np.zeros(values.shape, np.int64),
        values_int64s=list(mapping.values()),
        default_int64=default,
        **keys,
    )
