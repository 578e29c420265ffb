"""Grids of points, in which an inactive axis multiplies nothing."""

import math
from collections.abc import Sequence

import numpy as np

from surrogate.space.space import Axis, Space


def build_lattice(space: Space, positions: Sequence[np.ndarray]) -> np.ndarray:
    """Every distinct combination of each axis's positions, [n, d]."""
    points = space.inactive_point[None]
    for j in [*(j for j, axis in enumerate(space.axes) if not axis.when), *space.conditions]:
        active = space.get_active_mask(points)[:, j]
        copies = np.where(active, len(positions[j]), 1)
        points = np.repeat(points, copies, axis=0)
        points[np.repeat(active, copies), j] = np.tile(positions[j], active.sum())
    return points


def build_even_grid(space: Space, max_count: int) -> np.ndarray:
    """At most `max_count` points. Unordered choices grow first, then the coarsest axis."""
    axes = space.axes
    counts = [1] * len(axes)
    while True:
        for j in sorted(range(len(axes)), key=lambda j: (axes[j].is_ordered, counts[j])):
            grown = [count + (k == j) for k, count in enumerate(counts)]
            if (
                grown[j] <= min(axes[j].level_count or max_count, max_count)
                and _count_points(space, grown) <= max_count
            ):
                counts = grown
                break
        else:
            return space.snap_points(
                build_lattice(space, list(map(_compute_positions, axes, counts)))
            )


def _count_points(space: Space, counts: list[int]) -> float:
    """The length of a lattice, found by laying out only the axes that others depend on."""
    if not space.conditions:
        return math.prod(counts)
    parents = {k for needs in space.conditions.values() for k in needs}
    parent_counts = [count if j in parents else 1 for j, count in enumerate(counts)]
    active = space.get_active_mask(
        build_lattice(space, list(map(_compute_positions, space.axes, parent_counts)))
    )
    return np.where(active, np.divide(counts, parent_counts), 1).prod(axis=1).sum()


def _compute_positions(axis: Axis, count: int) -> np.ndarray:
    """`count` distinct positions that include both bounds, or the middle alone."""
    if count == 1:
        return np.array([0.5])
    if axis.level_count is None:
        return np.linspace(0, 1, count)
    first, last = axis.get_cell_centers(np.array([0.0, axis.level_count - 1]))
    cells, order = axis.get_cell_indices(np.linspace(first, last, count)), np.arange(count)
    # The low cells of a log axis are wide: push repeats up to the next free cell.
    return axis.get_cell_centers(np.maximum.accumulate(cells - order) + order)
