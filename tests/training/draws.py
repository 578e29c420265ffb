"""The random values that the device computes for one member, evaluated eagerly."""

import numpy as np
from keras import ops

from sweep.training import draws, hashing
from sweep.training.batches import RowOrder, build_lookup_table, compute_batch
from sweep.training.layers.dropout import compute_threshold


def make_key(value):
    return ops.convert_to_tensor(np.full((1, 1, 1), value, np.uint32))


def draw_kernel(seed, depth, fan_in, fan_out):
    key = make_key(draws.derive_kernel_key(seed, depth, fan_in, fan_out))
    return np.asarray(hashing.draw_uniform(key, fan_in, fan_out))[0] * np.sqrt(
        6 / (fan_in + fan_out), dtype=np.float32
    )


def draw_mask(seed, depth, rate, step, row_count, unit_count):
    mask_key = make_key(draws.derive_mask_key(seed))
    row_keys = hashing.compute_row_keys(mask_key, np.int32(step), row_count)
    unit_keys = draws.draw_unit_keys(seed, depth, unit_count)
    threshold = np.uint32(compute_threshold(rate))
    return np.asarray(hashing.compute_keep_mask(row_keys, unit_keys, threshold))[0]


def draw_batches(seed, rows, batch_size, epochs):
    """Return the row indices of every step. The steps replace the member axis."""
    lookup_table, offsets = build_lookup_table([rows])
    steps_per_epoch = -(-len(rows) // batch_size)
    sizes = len(rows), batch_size, steps_per_epoch, epochs * steps_per_epoch
    arrays = [np.uint32([[draws.derive_order_key(seed)]]), *np.int32(sizes)[:, None, None], offsets]
    order = RowOrder(*map(ops.convert_to_tensor, arrays))
    steps = ops.arange(epochs * steps_per_epoch, dtype="int32")[:, None]
    batches, is_valid = map(np.asarray, compute_batch(order, lookup_table, steps, batch_size))
    return [batch[mask] for batch, mask in zip(batches, is_valid, strict=True)]
