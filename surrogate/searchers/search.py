"""Ask and tell: the bookkeeping that every search shares. It knows no framework."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from surrogate.models.curves import LEVEL_STEPS, count_levels
from surrogate.pareto import front
from surrogate.searchers.history import History, stack_losses
from surrogate.searchers.history import Loss as Loss
from surrogate.space.neighbors import remove_tried
from surrogate.space.space import Config, Space
from surrogate.verdict import has_signal, rank

Region = dict[str, Any]


def require_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} ({value!r}) must be a whole number, at least {least}")
    return int(value)


def get_mode_signs(mode: Any) -> list[int]:
    """What turns each objective into a loss, for a mode or a list of them."""
    modes = mode if isinstance(mode, list | tuple) else [mode]
    if not modes or not all(value in ("min", "max") for value in modes):
        raise ValueError(f"mode ({mode!r}) must be 'min' or 'max', or a list of them")
    return [1 if value == "min" else -1 for value in modes]


class Search(ABC):
    """Minimises a loss, or a list of them, over a space.

    Trials are numbered as they are asked for or added, so the order in which results arrive
    changes nothing. A loss of None is still pending; NaN and infinities count as the worst, and
    a single NaN stands for a failure on every objective.
    """

    def __init__(self, space: Space, budget: int, seed: int = 0) -> None:
        self.space, self.budget, self.seed = space, budget, seed
        self.configs: list[Config] = []
        self.losses: list[Loss | None] = []
        self.regions: list[Region] = []
        self.pruned_trials: set[int] = set()
        self.asked = 0
        self._curves: dict[int, tuple[Loss, ...]] = {}
        self._violations: dict[int, tuple[float, ...]] = {}
        self._rng = np.random.default_rng(seed)
        self._queue: deque[Config] = deque()
        self._points = np.empty((0, len(space.axes)))
        self._is_exhausted = False
        self._objective_count: int | None = None

    @property
    def is_finished(self) -> bool:
        return self._is_exhausted or self.asked >= self.budget

    def ask(self) -> int | None:
        """Propose a trial.

        Returns:
            Its index in `configs`; None if the search is finished or needs results.
        """
        if not self._queue and not self.is_finished:
            self._queue.extend(self.space.decode(self._propose_points()))
        if not self._queue or self.is_finished:
            return None
        self.configs.append(self._queue.popleft())
        self.losses.append(None)
        self.asked += 1
        return len(self.configs) - 1

    def ask_many(self, count: int) -> list[int]:
        """Propose trials to run in parallel, and return their indices in `configs`.

        Args:
            count: The maximum number of trials.
        """
        return [trial for _ in range(count) if (trial := self.ask()) is not None]

    def report(self, trial: int, step: int, loss: Loss) -> None:
        """Record the loss of a running trial.

        Args:
            trial: The index that `ask` returned.
            step: The number of steps so far, counted from 1.
            loss: The loss after that step.
        """
        curve = self._curves.get(trial, ())
        if (new_count := count_levels(step) - len(curve)) > 0:
            self._curves[trial] = (*curve, *[self._validate_loss(loss)] * new_count)
            self._on_curve_extended()

    def tell(
        self, trial: int, loss: Loss, is_pruned: bool = False, violations: Sequence[float] = ()
    ) -> None:
        """Record a trial's last loss.

        Args:
            trial: The index that `ask` returned.
            loss: A number, or a list with one for each objective. Lower is better, and NaN marks a
                failure.
            is_pruned: Whether it was stopped early. It then informs the search, but is never
                recommended.
            violations: A value for each constraint, which is at most 0 if the trial meets it. An
                infeasible trial is never recommended.
        """
        self.losses[trial] = self._validate_loss(loss)
        if len(violations):
            self._violations[trial] = tuple(violations)
        if is_pruned:
            self.pruned_trials.add(trial)

    def add_trial(
        self,
        config: Mapping[str, Any],
        loss: Loss,
        is_pruned: bool = False,
        curve: Sequence[Loss] = (),
        violations: Sequence[float] = (),
    ) -> None:
        """Learn from a trial made elsewhere, unless it took a choice that the space lacks.

        Args:
            config: The trial's configuration.
            loss: Its last loss.
            is_pruned: Whether it was stopped early.
            curve: Its loss after each step.
            violations: Its value of each constraint.
        """
        if missing := self.space.find_missing_names(config):
            raise ValueError(f"an evaluated point ({dict(config)}) must give {', '.join(missing)}")
        if not self.space.can_encode(config):
            return
        trial = len(self.configs)
        self.losses.append(self._validate_loss(loss))
        self.configs.append(self.space.drop_inactive_values(config))
        if len(violations):
            self._violations[trial] = tuple(violations)
        if is_pruned:
            self.pruned_trials.add(trial)
        if steps := LEVEL_STEPS[: count_levels(len(curve))]:
            self._curves[trial] = tuple(self._validate_loss(curve[step - 1]) for step in steps)

    def enqueue_trial(self, config: Mapping[str, Any]) -> None:
        """Try `config` before proposing more. What it leaves out is drawn at random."""
        complete_config = self.space.complete_config(config, self._rng.random(len(self.space.axes)))
        for axis in self.space.axes:
            if axis.name in complete_config and not axis.contains(
                value := complete_config[axis.name]
            ):
                raise ValueError(f"{axis.name} ({value!r}) must lie in the space")
        self._queue.append(complete_config)

    def find_best_trial(self) -> int:
        """The best by the surrogate, on the first objective. Asking does not disturb the search."""
        trials, configs, losses = self._get_completed_trials()
        if not (order := rank(self.space, configs, losses[:, 0].tolist(), self.seed)):
            raise RuntimeError(f"nothing to recommend: none of {len(losses)} trials succeeded")
        return int(trials[order[0]])

    def recommend(self) -> Config:
        """Return the best tried configuration, by the surrogate and on the first objective.

        Raises:
            RuntimeError: If no trial has succeeded.
        """
        return dict(self.configs[self.find_best_trial()])

    def front_trials(self) -> list[int]:
        """The trials that no other beats on every objective, best on the first objective first."""
        trials, configs, losses = self._get_completed_trials()
        return trials[front(self.space, configs, losses)].tolist()

    def has_signal(self) -> bool:
        """Whether the first objective depends on the configuration beyond noise."""
        _, configs, losses = self._get_completed_trials()
        return has_signal(self.space, configs, losses[:, 0].tolist(), self.seed)

    @abstractmethod
    def _propose_points(self) -> np.ndarray:
        """The next points, [n, d]; none while results are awaited."""

    def _on_curve_extended(self) -> None:  # noqa: B027  (optional)
        """React to a report that reached a new level."""

    def _validate_loss(self, loss: Loss) -> Loss:
        values = np.array(loss, float).ravel().tolist()
        if len(values) == 1 and not math.isfinite(values[0]):
            return values[0]
        self._objective_count = self._objective_count or len(values)
        if len(values) != self._objective_count or not values:
            count = self._objective_count or "at least one"
            raise ValueError(
                f"the loss ({loss!r}) must have {count} values, one for each objective"
            )
        return tuple(values) if len(values) > 1 else values[0]

    def _get_completed_trials(self) -> tuple[np.ndarray, list[Config], np.ndarray]:
        """Return the indices, configurations and losses of the feasible, completed trials."""
        trials, losses = stack_losses(self.losses, self._objective_count or 1)
        is_kept = ~np.isin(
            trials, [*self.pruned_trials, *self._copy_history().find_infeasible_trials()]
        )
        return trials[is_kept], [self.configs[trial] for trial in trials[is_kept]], losses[is_kept]

    def _get_tried_points(self) -> np.ndarray:
        """Every trial's point, pending ones included."""
        if new := self.configs[len(self._points) :]:
            self._points = np.vstack([self._points, self.space.encode(new)])
        return self._points

    def _copy_history(self) -> History:
        # Shallow copies suffice: the points and each curve are replaced, never modified.
        return History(
            self._get_tried_points(),
            self.losses.copy(),
            self._curves.copy(),
            self.pruned_trials.copy(),
            self._objective_count or 1,
            self._violations.copy(),
        )

    def _remove_tried(self, points: np.ndarray) -> np.ndarray:
        """Those of the snapped `points` that no trial has taken, once each and in order."""
        return remove_tried(points, self._get_tried_points())

    def _record_region(self, covered: np.ndarray, centers: np.ndarray) -> None:
        """Store the extent of the points `covered`, in real units, on the axes that they use."""
        active, bounds = self.space.get_active_mask(covered), {}
        for j, axis in enumerate(self.space.axes):
            if not len(positions := covered[active[:, j], j]):
                continue
            if axis.kind == "choice":
                bounds[axis.name] = axis.decode(
                    axis.get_cell_centers(np.unique(axis.get_cell_indices(positions)))
                )
            else:
                bounds[axis.name] = axis.decode(np.array([positions.min(), positions.max()]))
        self.regions.append({"bounds": bounds, "centres": self.space.decode(centers)})
