"""Hash and compare run identities."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

Identity = dict[str, Any]
_LATER_KEYS = ("metric_keys",)  # formats 1 and 2 did not record these


def compute_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def describe_differences(stored: Any, requested: Any, key: str = "") -> Iterator[str]:
    """Yield a description of each key at which two identities differ."""
    if isinstance(stored, Mapping) and isinstance(requested, Mapping):
        for name in dict.fromkeys((*stored, *requested)):
            if name in _LATER_KEYS and name not in stored:
                continue
            inner_key = f"{key}.{name}".lstrip(".")
            yield from describe_differences(stored.get(name), requested.get(name), inner_key)
    elif compute_digest(stored) != compute_digest(requested):  # 1, 1.0 and True differ
        yield f"{key} was {stored} and is now {requested}"
