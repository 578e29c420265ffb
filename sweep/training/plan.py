"""Group trials into packs, weighing padding against compiling.

The plan depends on the trials, the table and the kind of device, never on the number of workers.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sweep.training.costs import DeviceCostModel, Problem
from sweep.training.layers.layer import Cost
from sweep.training.network import Extras, Network, Pack, Shape
from sweep.training.partition import partition_by_widths

# Bounds the work that is lost with a worker, unless a single trial takes longer.
MAX_PACK_SECONDS = 60.0
_MAX_STEPS_WITH_TAIL = 16

Widths = tuple[int, ...]


def plan_packs(
    networks: Mapping[int, Network],
    problem: Problem,
    device: DeviceCostModel,
    known_shapes: Collection[Shape] = (),
    max_pack_seconds: float = MAX_PACK_SECONDS,
) -> list[Pack]:
    """Return packs that hold every trial once.

    Args:
        networks: The trials, by number.
        problem: The size of the table.
        device: The cost model.
        known_shapes: Shapes that are compiled already.
        max_pack_seconds: The longest estimated time of a pack of several trials.
    """
    padded = _pad_batch_sizes({n.batch_size for n in networks.values()}, max(problem.train_rows))
    families: dict[tuple[int, str, Extras, int], dict[int, Network]] = defaultdict(dict)
    for trial, network in networks.items():
        batch = padded[network.batch_size]
        families[len(network.widths), network.activation, network.extras, batch][trial] = network
    packs: list[Pack] = []
    for (_, activation, extras, batch), members in families.items():
        steps = {
            trial: n.epochs * problem.count_steps_per_epoch(n.batch_size)
            for trial, n in members.items()
        }
        family = _Family(
            problem,
            device,
            activation,
            extras,
            batch,
            is_batch_exact=all(network.batch_size >= batch for network in members.values()),
            steps=np.array(sorted(steps.values(), reverse=True)),
            max_pack_seconds=min(max_pack_seconds, MAX_PACK_SECONDS),
        )
        for shape, trials in family.assign_shapes(members, known_shapes).items():
            trials.sort(key=lambda trial: (-steps[trial], trial))
            size = shape.size // len(problem.train_rows)
            for first in range(0, len(trials), size):
                chosen = tuple(trials[first : first + size])
                cost = family.estimate_pack_seconds(shape, steps[chosen[0]])
                packs.append(Pack(shape, chosen, tuple(members[t] for t in chosen), cost))
    return packs


def split_pack(pack: Pack, folds: int) -> list[Pack]:
    """Split a pack that did not fit in memory into packs of half its size."""
    half = -(-pack.shape.size // folds // 2)
    shape = replace(pack.shape, size=half * folds)
    return [
        Pack(shape, pack.trials[part], pack.networks[part], pack.cost / 2)
        for part in (slice(half), slice(half, None))
        if pack.trials[part]
    ]


def _pad_batch_sizes(sizes: set[int], rows: int) -> dict[int, int]:
    """Round sizes up to two values in each power of two, if that leaves fewer distinct sizes."""
    exact_sizes = {size: min(size, rows) for size in sizes}
    rounded = {}
    for size in sizes:
        step = 1 << max((size - 1).bit_length() - 2, 0)
        rounded[size] = min(-(-size // step) * step, rows)
    return rounded if len(set(rounded.values())) < len(set(exact_sizes.values())) else exact_sizes


@dataclass(frozen=True)
class _Family:
    """Trials of one depth, activation, extras and padded batch, which may share a pack."""

    problem: Problem
    device: DeviceCostModel
    activation: str
    extras: Extras
    batch: int
    is_batch_exact: bool  # no trial's batch is padded
    steps: np.ndarray  # of each trial, in descending order
    max_pack_seconds: float

    def assign_shapes(
        self, members: Mapping[int, Network], known_shapes: Collection[Shape]
    ) -> dict[Shape, list[int]]:
        trials = np.array(list(members))
        padded = np.array([list(map(self.device.pad_width, n.widths)) for n in members.values()])
        compatible_shapes = sorted(
            (s for s in known_shapes if self._is_compatible(s, padded.shape[1])), key=repr
        )
        chosen: dict[Shape, list[int]] = defaultdict(list)
        for group in partition_by_widths(padded, self._estimate_group_cost):
            widths, count = tuple(padded[group].max(axis=0).tolist()), len(group)
            new = self._choose_new_shape(widths, count)
            # Half, since a shape that is compiled now may serve later rounds too.
            seconds_by_shape = {
                new: self._estimate_train_seconds(new, count)
                + self._estimate_compile_seconds(new) / 2
            }
            for shape in compatible_shapes:
                if all(a >= b for a, b in zip(shape.widths, widths, strict=True)):
                    seconds_by_shape[shape] = self._estimate_train_seconds(shape, count)
            chosen[min(seconds_by_shape, key=seconds_by_shape.__getitem__)] += trials[
                group
            ].tolist()
        return chosen

    def estimate_pack_seconds(self, shape: Shape, steps: float) -> float:
        size = shape.size // len(self.problem.train_rows)
        cost = self.problem.compute_cost(np.array(shape.widths), self.extras)
        return float(self._apply_cost_model(cost, len(shape.widths), size, steps, bool(shape.tail)))

    def _is_compatible(self, shape: Shape, depth: int) -> bool:
        return (
            (len(shape.widths), shape.activation, shape.extras, shape.batch)
            == (depth, self.activation, self.extras, self.batch)
            and shape.size % len(self.problem.train_rows) == 0
            and (not shape.tail or self._find_tail() == (shape.full, shape.tail))
        )

    def _estimate_group_cost(self, widths: np.ndarray, count: np.ndarray) -> np.ndarray:
        seconds = [
            self._estimate_by_size(widths, count, tail).min(axis=-1)
            + self.device.seconds_per_program * (1 + tail)
            for tail in {False, bool(self._find_tail()[1])}
        ]
        return np.min(seconds, axis=0)

    def _choose_new_shape(self, widths: Widths, count: int) -> Shape:
        """Return the cheapest shape, or a power of two that is reusable and costs little more."""
        cheapest = self._find_cheapest_shape(widths, count)
        power = self.device.pad_width(1 << (max(widths) - 1).bit_length())
        rounded = self._find_cheapest_shape((power,) * len(widths), count)
        extra = self._estimate_train_seconds(rounded, count) - self._estimate_train_seconds(
            cheapest, count
        )
        return rounded if extra < self.device.seconds_per_program / 4 else cheapest

    def _find_cheapest_shape(self, widths: Widths, count: int) -> Shape:
        size = self.device.sizes[
            int(self._estimate_by_size(np.array(widths), np.array(count)).argmin())
        ]
        members = size * len(self.problem.train_rows)
        padded = Shape(members, widths, self.activation, self.batch, extras=self.extras)
        full, tail = self._find_tail()
        options = (padded, replace(padded, full=full, tail=tail)) if tail else (padded,)
        return min(
            options,
            key=lambda shape: (
                self._estimate_train_seconds(shape, count) + self._estimate_compile_seconds(shape)
            ),
        )

    def _find_tail(self) -> tuple[int, int]:
        """Return an epoch's full steps and last batch size, or (1, 0) if that batch is padded."""
        steps = {-(-rows // self.batch) for rows in self.problem.train_rows}
        full = max(steps) - 1
        tail = max(self.problem.train_rows) - full * self.batch
        is_worthwhile = len(steps) == 1 and 0 < full < _MAX_STEPS_WITH_TAIL and tail < self.batch
        return (full, tail) if is_worthwhile and self.is_batch_exact else (1, 0)

    def _estimate_compile_seconds(self, shape: Shape) -> float:
        return self.device.seconds_per_program * shape.step_variant_count

    def _estimate_train_seconds(self, shape: Shape, count: int) -> float:
        size = shape.size // len(self.problem.train_rows)
        return -(-count // size) * self.estimate_pack_seconds(
            shape, self._compute_mean_pack_steps(size)
        )

    def _compute_mean_pack_steps(self, size: int) -> float:
        """A pack lasts as long as its longest trial, so a large one wastes more on short ones."""
        return float(self.steps[::size].mean())

    @cached_property
    def _steps_by_size(self) -> np.ndarray:
        return np.array([self._compute_mean_pack_steps(size) for size in self.device.sizes])

    def _estimate_by_size(
        self, widths: np.ndarray, count: np.ndarray, tail: bool = False
    ) -> np.ndarray:
        """[..., size] seconds for `count` trials at these widths; infinite if a pack is too big."""
        sizes, cost = (
            np.array(self.device.sizes),
            self.problem.compute_cost(widths[..., None, :], self.extras),
        )
        seconds = self._apply_cost_model(cost, widths.shape[-1], sizes, self._steps_by_size, tail)
        fits = (
            sizes * self.problem.estimate_trial_bytes(cost, self.batch)
            <= self.device.max_pack_bytes
        )
        allowed = (sizes == 1) | (fits & (seconds <= self.max_pack_seconds))
        return np.where(allowed, -(-count[..., None] // sizes) * seconds, np.inf)

    def _apply_cost_model(
        self, cost: Cost, depth: int, size: Any, steps: Any, tail: bool
    ) -> np.ndarray:
        problem, device = self.problem, self.device
        rows = (
            max(problem.train_rows) / problem.count_steps_per_epoch(self.batch)
            if tail
            else self.batch
        )
        scored_row_count = (max(problem.train_rows) + problem.validation_rows) / 2
        trial = (steps * rows + scored_row_count) * device.estimate_row_seconds(cost)
        fixed_seconds = device.seconds_per_layer * (depth + 1 + bool(self.extras.frequencies) * 2)
        adam_seconds = device.seconds_per_weight * cost.weights
        return (
            device.seconds_per_pack + size * trial + steps * (fixed_seconds + size * adam_seconds)
        )
