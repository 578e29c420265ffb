"""Which points of a space are near each other, and random points near given ones."""

import numpy as np

from surrogate.space.lattice import build_lattice
from surrogate.space.space import UNIT_VARIANCE, Space

STEP_DEVIATIONS = (0.05, 0.15, 0.5)  # as fractions of the axis
LENGTH_SCALE = 0.035  # for each free axis: the kernel's length scale in the unit cube
MAX_ENUMERABLE_SIZE = 20_000  # the largest space that is listed in full


def embed_points(space: Space, points: np.ndarray) -> np.ndarray:
    """Return the features of `points`, in units of the kernel's length scale."""
    scale = UNIT_VARIANCE * LENGTH_SCALE * np.clip(space.free_axis_count, 2, 10)
    return (space.compute_features(points) / scale).astype(np.float32)


def compute_kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return [len(a), len(b)] for embedded points: 1 where equal, falling to 0 with distance."""
    squared = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
    return np.exp(-0.5 * np.clip(squared, 0, 60))


def get_point_keys(points: np.ndarray) -> list[bytes]:
    """Return a hashable key for each snapped point, equal for equal configurations."""
    return [point.tobytes() for point in points.round(12)]


def remove_tried(points: np.ndarray, tried: np.ndarray) -> np.ndarray:
    """Return those of the snapped `points` that are not in `tried`, once each and in order."""
    tried_keys = set(get_point_keys(tried))
    indices = {key: i for i, key in enumerate(get_point_keys(points))}
    return points[[i for key, i in indices.items() if key not in tried_keys]]


def sample_neighbors(
    space: Space, centers: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Centres with some coordinates moved; a discrete one moves by at least a level."""
    start = centers[rng.integers(len(centers), size=count)]
    if space.conditions:
        # An axis that a move activates may take any value.
        start = np.where(space.get_active_mask(start), start, rng.random(start.shape))
    shift = rng.normal(size=start.shape) * rng.choice(STEP_DEVIATIONS, (count, 1))
    moved = start + shift
    for j, axis in enumerate(space.axes):
        if axis.level_count is None:
            continue
        old_level, new_level = (
            axis.get_cell_indices(start[:, j]),
            axis.get_cell_indices(moved[:, j]),
        )
        if axis.is_ordered:
            direction = np.where(shift[:, j] > 0, 1, -1)
            direction = np.where(
                (old_level + direction < 0) | (old_level + direction >= axis.level_count),
                -direction,
                direction,
            )
            new_level = np.where(
                new_level == old_level,
                np.clip(old_level + direction, 0, axis.level_count - 1),
                new_level,
            )
        else:
            new_level = (
                old_level + rng.integers(1, max(axis.level_count, 2), count)
            ) % axis.level_count
        moved[:, j] = axis.get_cell_centers(new_level)
    moving = rng.random(start.shape) < max(0.25, 2 / max(space.free_axis_count, 1))
    return space.snap_points(np.where(moving, moved, start))


def sample_uniform_points(space: Space, count: int, rng: np.random.Generator) -> np.ndarray:
    """Every point of a small space, shuffled; `count` random points of a large one."""
    if space.size > MAX_ENUMERABLE_SIZE:
        return space.snap_points(rng.random((count, len(space.axes))))
    cells = [axis.get_cell_centers(np.arange(axis.level_count or 1)) for axis in space.axes]
    return rng.permutation(build_lattice(space, cells))
