"""The floor of the trough, read off the surrogate: the best value of one axis along another."""

from dataclasses import dataclass

import numpy as np

from surrogate.analysis.surface import Surface, build_slice_grid


@dataclass(frozen=True)
class Trough:
    """Positions in the unit cube. At each of `along`, low <= best <= high on the other axis."""

    along: np.ndarray
    best: np.ndarray
    low: np.ndarray
    high: np.ndarray
    value: np.ndarray  # the prediction at `best`
    tolerance: float  # from low to high, predictions are within this of `value`


def compute_min_tolerance(surface: Surface, anchor: np.ndarray, across: int) -> float:
    """The least tolerance at which the band, traced through `anchor`, holds it."""
    options = _compute_positions(surface, across, 201)
    cost = surface.gap.sign * surface.predict(build_slice_grid(anchor, {across: options}))
    # The options on both sides of the anchor, and all from there to the floor.
    after = int(np.searchsorted(options, anchor[across]))
    reach = [max(after - 1, 0), after, int(cost.argmin())]
    return float(cost[min(reach) : max(reach) + 1].max() - cost.min())


def trace_trough(
    surface: Surface, anchor: np.ndarray, along: int, across: int, tolerance: float
) -> Trough:
    """Axes other than `along` and `across` are held at `anchor`."""
    steps = np.union1d(_compute_positions(surface, along, 57), anchor[[along]].clip(0, 1))
    options = _compute_positions(surface, across, 201)
    predicted = surface.predict(build_slice_grid(anchor, {along: steps, across: options}))
    cost = surface.gap.sign * predicted.reshape(len(steps), len(options))
    floor = cost.min(axis=1)
    # Predictions stop at the best value seen, so the floor can be flat: take its middle.
    ties = np.cumsum(cost == floor[:, None], axis=1)
    best = np.argmax(2 * ties >= ties[:, -1:], axis=1)[:, None]
    # The band ends at the first wall, even if another valley lies behind it.
    is_outside, index = cost > floor[:, None] + tolerance, np.arange(len(options))
    low = np.where(is_outside & (index < best), index + 1, 0).max(axis=1)
    high = np.where(is_outside & (index > best), index - 1, index[-1]).min(axis=1)
    value = surface.gap.sign * floor
    return Trough(steps, options[best[:, 0]], options[low], options[high], value, tolerance)


def _compute_positions(surface: Surface, index: int, count: int) -> np.ndarray:
    """Up to `count` positions that stand for real values of the axis."""
    axis = surface.space.axes[index]
    return np.unique(axis.encode(axis.decode(np.linspace(0, 1, count))))
