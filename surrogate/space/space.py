"""A search space, and its map to and from the unit cube.

A uniform point of the cube is a random configuration. An inactive axis is absent from the
configuration and rests at its middle in the cube, so it never tells two points apart.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from surrogate.space.axis import Axis
from surrogate.space.conditions import Conditions, resolve_conditions

__all__ = ["Axis", "Config", "Side", "Space"]

Config = dict[str, Any]
Side = Literal["low", "high"]

NEAR_BOUND = 0.02  # as a fraction of the axis
UNIT_VARIANCE = math.sqrt(12)


@dataclass(frozen=True)
class Space:
    """Axes in a fixed order: n configurations are an [n, d] array of points.

    A configuration that is given may hold anything, or nothing, for an inactive axis.

    Attributes:
        axes: An axis for each hyperparameter.
    """

    axes: tuple[Axis, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "axes", tuple(self.axes))
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"names ({', '.join(self.names)}) must be distinct")
        self.conditions  # noqa: B018  (a bad condition is refused now)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def free_axis_count(self) -> int:
        """The number of axes with more than one value."""
        return sum(axis.level_count != 1 for axis in self.axes)

    @property
    def size(self) -> float:
        """The most distinct configurations that there can be; infinite if an axis is continuous."""
        return math.prod(float(axis.level_count or math.inf) for axis in self.axes)

    @cached_property
    def conditions(self) -> Conditions:
        return resolve_conditions(self.axes)

    @cached_property
    def inactive_point(self) -> np.ndarray:
        """[d]: where each axis lies while it is inactive."""
        return self._center_in_cells(np.full((1, len(self.axes)), 0.5))[0]

    def get_active_mask(self, points: np.ndarray) -> np.ndarray:
        """[n, d]: which axes apply at each point."""
        active = np.ones(np.shape(points), bool)
        for j, requirements in self.conditions.items():
            for k, cells in requirements.items():
                # A value beyond the bounds, from a wider space, meets no condition.
                at = points[:, k]
                active[:, j] &= (
                    np.isin(self.axes[k].get_cell_indices(at), cells) & (at >= 0) & (at <= 1)
                )
        return active

    def drop_inactive_values(self, config: Mapping[str, Any]) -> Config:
        """The values that `config` gives for its active axes."""
        return {a.name: config[a.name] for a in self._get_active_axes(config) if a.name in config}

    def find_missing_names(self, config: Mapping[str, Any]) -> list[str]:
        """The active axes that `config` leaves out."""
        return [axis.name for axis in self._get_active_axes(config) if axis.name not in config]

    def encode(self, configs: Sequence[Mapping[str, Any]]) -> np.ndarray:
        points = np.tile(self.inactive_point, (len(configs), 1))
        for j, axis in enumerate(self.axes):
            rows: Any = range(len(configs))
            if axis.when:
                rows = [i for i in rows if self._is_axis_active(j, configs[i])]
            points[rows, j] = axis.encode([configs[i][axis.name] for i in rows])
        return points

    def decode(self, points: np.ndarray) -> list[Config]:
        points = np.clip(np.asarray(points, dtype=float), 0, 1)
        columns = [(axis.name, axis.decode(points[:, j])) for j, axis in enumerate(self.axes)]
        return [
            {name: column[i] for (name, column), on in zip(columns, active, strict=True) if on}
            for i, active in enumerate(self.get_active_mask(points).tolist())
        ]

    def complete_config(self, config: Mapping[str, Any], point: np.ndarray) -> Config:
        """A partial configuration, with what it leaves out taken from `point`."""
        drawn = {axis.name: axis.decode(point[[j]])[0] for j, axis in enumerate(self.axes)}
        return self.drop_inactive_values(drawn | dict(config))

    def snap_points(self, points: np.ndarray) -> np.ndarray:
        """The nearest points that stand for a configuration: encode(decode(points)), but fast."""
        points = self._center_in_cells(points)
        return np.where(self.get_active_mask(points), points, self.inactive_point)

    def compute_features(self, points: np.ndarray) -> np.ndarray:
        """[n, f] network inputs, centred and of about unit scale; one-hot for unordered choices.

        An inactive axis gives zeros.
        """
        points = np.asarray(points, dtype=float)
        active, columns = self.get_active_mask(points), [np.empty((len(points), 0))]
        for j, axis in enumerate(self.axes):
            count = len(axis.options)
            if axis.is_ordered or count <= 2:
                column = (points[:, [j]] - 0.5) * UNIT_VARIANCE
            else:
                hot = axis.get_cell_indices(points[:, [j]]) == np.arange(count)
                column = (hot - 1 / count) * math.sqrt(2)
            columns.append(np.where(active[:, [j]], column, 0))
        return np.hstack(columns)

    @cached_property
    def feature_axes(self) -> np.ndarray:
        """[f]: the number of each feature's axis."""
        widths = [1 if a.is_ordered or len(a.options) <= 2 else len(a.options) for a in self.axes]
        return np.repeat(np.arange(len(self.axes)), widths)

    def contains(self, config: Mapping[str, Any]) -> bool:
        return self._check_active_axes(Axis.contains, config)

    def can_encode(self, config: Mapping[str, Any]) -> bool:
        """Whether `config` has a position in the cube or, on ordered axes, beyond it."""
        return self._check_active_axes(Axis.can_encode, config)

    def clip_config(self, config: Mapping[str, Any]) -> Config:
        """What the space can keep of a partial configuration: numbers move to the nearest value."""
        return {
            axis.name: axis.find_nearest_value(config[axis.name])
            for axis in self.axes
            if axis.name in config and axis.can_encode(config[axis.name])
        }

    def find_bounds_reached(self, config: Mapping[str, Any]) -> list[tuple[str, Side]]:
        """The bounds of ranges that `config` is on or very near. A choice has no bounds."""
        reached: list[tuple[str, Side]] = []
        for axis in self._get_active_axes(config):
            if axis.kind == "choice" or axis.level_count == 1:
                continue
            low, high, at = axis.encode([*axis.decode(np.array([0.0, 1.0])), config[axis.name]])
            if at <= low + NEAR_BOUND:
                reached.append((axis.name, "low"))
            elif at >= high - NEAR_BOUND:
                reached.append((axis.name, "high"))
        return reached

    def _center_in_cells(self, points: np.ndarray) -> np.ndarray:
        points = np.clip(points, 0, 1)
        for j, axis in enumerate(self.axes):
            if axis.level_count is not None:
                points[:, j] = axis.get_cell_centers(axis.get_cell_indices(points[:, j]))
        return points

    def _is_axis_active(self, j: int, config: Mapping[str, Any]) -> bool:
        parents = ((self.axes[k], cells) for k, cells in self.conditions[j].items())
        return all(
            parent.find_cell_index(config.get(parent.name)) in cells for parent, cells in parents
        )

    def _get_active_axes(self, config: Mapping[str, Any]) -> list[Axis]:
        return [a for j, a in enumerate(self.axes) if not a.when or self._is_axis_active(j, config)]

    def _check_active_axes(
        self, test: Callable[[Axis, Any], bool], config: Mapping[str, Any]
    ) -> bool:
        return all(
            a.name in config and test(a, config[a.name]) for a in self._get_active_axes(config)
        )
