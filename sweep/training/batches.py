"""The rows of each training step, computed on the device from the step's number.

An epoch's order is three rounds of: add a key, modulo the row count, and look the sum up in a fixed
random permutation. Each round is a bijection, so an epoch holds every row once, and the keys come
from the seed and the epoch. That costs three gathers a row, with no sort, state or transfer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from sweep.training import draws, hashing
from sweep.training.layers.layer import Tensor

_ROUND_COUNT = 3


class RowOrder(NamedTuple):
    """What determines each member's batches. All are int32 [member, 1] unless noted."""

    key: Tensor  # uint32
    row_count: Tensor
    batch_size: Tensor
    steps_per_epoch: Tensor
    step_count: Tensor
    offsets: Tensor  # [member, round], into the lookup table


def build_lookup_table(train_rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Build the permutations for each fold's training row indices.

    Returns:
        The int32 lookup table, and the [fold, round] offsets into it. Each permutation is stored
        twice in a row, which replaces the modulo. The last round's yields the table's row indices.
    """
    parts: list[np.ndarray] = []
    offsets = []
    for rows in train_rows:
        permutation, start = draws.draw_permutation(len(rows)), sum(map(len, parts))
        offsets.append([start] * (_ROUND_COUNT - 1) + [start + 2 * len(rows)])
        parts += [permutation] * 2 + [rows[permutation]] * 2
    return np.concatenate(parts, dtype=np.int32), np.array(offsets, np.int32)


def compute_batch(
    order: RowOrder, lookup_table: Tensor, step: Tensor, padded_size: int
) -> tuple[Tensor, Tensor]:
    """Return one step's [member, padded_size] row indices, and which of them are not padding.

    Padding fills a member's smaller batch, an epoch's last batch and all steps after its last.
    """
    epoch = step // order.steps_per_epoch
    start = (step - epoch * order.steps_per_epoch) * order.batch_size
    size = ops.minimum(order.batch_size, order.row_count - start)
    columns = np.arange(padded_size, dtype=np.int32)
    is_valid = ops.where(step < order.step_count, size, 0) > columns
    counters = ops.cast(epoch * _ROUND_COUNT + np.arange(_ROUND_COUNT, dtype=np.int32), "uint32")
    keys = hashing.hash_index(order.key, counters) % ops.cast(order.row_count, "uint32")
    shifts = order.offsets + ops.cast(keys, "int32")
    rows = ops.where(is_valid, start + columns, 0)
    for index in range(_ROUND_COUNT):
        rows = ops.take(lookup_table, rows + shifts[:, index : index + 1], axis=0)
    return rows, is_valid
