"""Stack members' matrices along a leading axis, padded with zeros, and extract them again."""

from collections.abc import Iterable, Sequence

import numpy as np

from sweep.training.layers import Layers
from sweep.training.layers.layer import Arrays

LayerArrays = tuple[tuple[np.ndarray, ...], ...]


def stack_members(
    members: Iterable[Sequence[Arrays]], template: Sequence[Arrays], size: int
) -> LayerArrays:
    """Stack each member's matrices by layer into [size, ...] arrays of the shapes in `template`."""
    stacked = tuple(
        tuple(np.zeros((size, *matrix.shape), matrix.dtype) for matrix in layer)
        for layer in template
    )
    for index, member in enumerate(members):
        for arrays, matrices in zip(stacked, member, strict=True):
            for array, matrix in zip(arrays, matrices, strict=True):
                array[index, : matrix.shape[0], : matrix.shape[1]] = matrix
    return stacked


def remove_padding(weights: LayerArrays, members: slice, layers: Layers) -> LayerArrays:
    """Return views of some members' weights, at the true sizes of their `layers`."""
    return tuple(
        tuple(
            array[members, :row_count, :unit_count]
            for array, (row_count, unit_count) in zip(arrays, layer.shapes, strict=True)
        )
        for arrays, layer in zip(weights, layers, strict=True)
    )
