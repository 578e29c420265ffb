"""Random values drawn on the host, as functions of a trial's seed and configuration alone.

They are small. The device expands keys into kernels, row orders and dropout masks (`hashing.py`).
"""

import hashlib
from enum import IntEnum
from functools import lru_cache

import numpy as np


class _Stream(IntEnum):
    WEIGHTS = 0
    MASKS = 1
    ORDER = 2
    EMBEDDING = 3


def derive_kernel_key(seed: int, depth: int, fan_in: int, fan_out: int) -> int:
    """Return a kernel's 32-bit key.

    It depends on the size, or the trials of a survey, which share a seed, would be nested networks.
    """
    return _derive_key(seed, _Stream.WEIGHTS, depth, fan_in, fan_out)


def derive_order_key(seed: int) -> int:
    """Return the 32-bit key of a member's row order."""
    return _derive_key(seed, _Stream.ORDER)


def draw_permutation(row_count: int) -> np.ndarray:
    """Return the fixed random permutation from which all orders of `row_count` rows are built."""
    return np.random.default_rng([row_count, _Stream.ORDER]).permutation(row_count)


def create_embedding_generator(seed: int) -> np.random.Generator:
    """Return the generator of an embedding's initial weights."""
    return np.random.default_rng([seed, _Stream.EMBEDDING])


def derive_mask_key(seed: int) -> int:
    """Return the 32-bit key from which the row keys of a member's dropout masks are computed."""
    return _derive_key(seed, _Stream.MASKS)


@lru_cache(maxsize=256)  # the trials of a survey share one seed
def draw_unit_keys(seed: int, depth: int, unit_count: int) -> np.ndarray:
    """Return a 32-bit dropout key for each unit. A larger `unit_count` only appends keys."""
    return np.frombuffer(_hash(4 * unit_count, seed, _Stream.MASKS, depth), "<u4")


def _derive_key(*values: int) -> int:
    return int.from_bytes(_hash(4, *values), "little")


def _hash(byte_count: int, *values: int) -> bytes:
    """Seeding a NumPy generator takes ten times as long."""
    return hashlib.shake_128(" ".join(f"{value:d}" for value in values).encode()).digest(byte_count)
