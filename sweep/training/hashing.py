"""Counter-based random numbers on the device: integer hashes of a key and an index.

No value depends on the pack or its padding. A unit is kept by dropout when hash(row key + unit key)
reaches the rate's threshold. The row key comes from the seed, the step and the row's index in the
batch; the unit key from the seed, the layer and the unit's index.
"""

import numpy as np
from keras import ops

from sweep.training.layers.layer import Tensor

_GOLDEN_RATIO = np.uint32(0x9E3779B1)


def hash_index(keys: Tensor, index: Tensor) -> Tensor:
    """Return uniform uint32 values for uint32 `keys` and `index`, which broadcast."""
    return _mix_bits(_mix_bits(keys + index * _GOLDEN_RATIO, 0x85EBCA6B), 0xC2B2AE35)


def compute_row_keys(mask_keys: Tensor, step: Tensor, row_count: int) -> Tensor:
    """Return [member, row, 1] dropout keys for one step, from [member, 1, 1] keys."""
    step_keys = hash_index(mask_keys, ops.cast(step, "uint32"))
    return hash_index(step_keys, np.arange(row_count, dtype=np.uint32)[None, :, None])


def compute_keep_mask(row_keys: Tensor, unit_keys: Tensor, threshold: Tensor) -> Tensor:
    """Return [member, row, unit] booleans. One round suffices, since both keys are random."""
    return _mix_bits(row_keys + unit_keys, 0x2C1B3C6D) >= threshold


def draw_uniform(keys: Tensor, row_count: int, column_count: int) -> Tensor:
    """Return [member, row, column] float32 values in [-1, 1], from [member, 1, 1] keys."""
    row_keys = hash_index(keys, np.arange(row_count, dtype=np.uint32)[:, None])
    bits = hash_index(row_keys, np.arange(column_count, dtype=np.uint32))
    # Both float operations are exact or rounded once, so fusing them changes no value.
    return ops.cast(bits, "float32") * 2.0**-31 - 1.0


def _mix_bits(x: Tensor, multiplier: int) -> Tensor:
    """Uses operators that NumPy arrays and both backends' tensors share, which `>>` is not."""
    return (x ^ x // np.uint32(1 << 15)) * np.uint32(multiplier)
