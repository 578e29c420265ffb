"""The Ray Tune searcher that wraps an ask/tell Search. It only translates."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from ray import cloudpickle
from ray.tune.result import DEFAULT_METRIC, TRAINING_ITERATION
from ray.tune.search import Searcher
from ray.tune.utils import flatten_dict

from surrogate.integrations.domains import DomainLayout, build_layout, has_placeholder
from surrogate.searchers.search import Loss, Region, Search, get_mode_signs, require_count
from surrogate.space.space import Side, Space

logger = logging.getLogger(__name__)

FROM_TUNE = "give it to the searcher; Tune passes on its own only when `param_space` is not empty"

Points = Sequence[Mapping[str, Any]]
Names = str | Sequence[str] | None  # a metric or a mode, or one for each objective


class TuneSearcher(Searcher):
    """Space, metric and mode come from the constructor or from Tune; a conflict raises.

    `points_to_evaluate` are tried first, within the budget. With `evaluated_rewards`, the metric's
    value for each, they count as already evaluated instead.
    """

    _metric: Any  # Tune's own annotations leave out the lists that it allows
    _mode: Any
    _constraints: tuple[str, ...] = ()

    def __init__(
        self,
        make_search: Callable[..., Search],
        space: Space | Mapping[str, Any] | None,
        metric: Names,
        mode: Names,
        seed: int,
        points_to_evaluate: Points | None,
        evaluated_rewards: Sequence[Loss] | None,
    ) -> None:
        super().__init__()
        self._make_search, self._seed = make_search, require_count("seed", seed, least=0)
        self._layout: DomainLayout | None = None
        self._search: Search | None = None
        self._trial_ids: dict[int, str] = {}
        self._running: dict[str, int] = {}
        self._latest: dict[str, Any] = {}
        self._last_steps: dict[str, int] = {}
        self._best_continued_losses: dict[int, float] = {}  # by step
        self._initial_points = list(points_to_evaluate or ())
        self._evaluated: list[
            tuple[Mapping[str, Any], Any, bool, Sequence[Loss], Sequence[float]]
        ] = []
        self._warned: set[str] = set()
        if evaluated_rewards is not None:
            if len(evaluated_rewards) != len(self._initial_points):
                raise ValueError(
                    f"evaluated_rewards ({len(evaluated_rewards)}) must be as many as "
                    f"points_to_evaluate ({len(self._initial_points)})"
                )
            self._evaluated = [
                (point, value, False, (), ())
                for point, value in zip(self._initial_points, evaluated_rewards, strict=True)
            ]
            self._initial_points = []
        self._set_properties(metric, mode, None if space is None else build_layout(space))

    def set_search_properties(
        self, metric: Names, mode: Names, config: Space | dict, **spec: Any
    ) -> bool:
        layout = build_layout(config or {})
        if self._layout is None:
            self._set_properties(metric, mode, layout)
            return True
        if layout.space.axes and layout.space != self._layout.space:
            raise ValueError(
                f"the space must come from the searcher ({', '.join(self._layout.space.names)}) "
                f"or from param_space ({', '.join(layout.space.names)}), not both"
            )
        self._set_properties(metric, mode, None)
        return True

    def suggest(self, trial_id: str) -> Any:
        layout, search = self._require_search()
        if (trial := search.ask()) is None:
            return Searcher.FINISHED if search.is_finished else None
        self._running[trial_id], self._trial_ids[trial] = trial, trial_id
        return layout.to_nested(search.configs[trial])

    def on_trial_result(self, trial_id: str, result: dict) -> None:
        if trial_id in self._running and (value := self._read_metrics(result)) is not None:
            self._latest[trial_id] = value
            if step := result.get(TRAINING_ITERATION):
                losses, best = self._apply_signs(value), self._best_continued_losses
                self._require_search()[1].report(self._running[trial_id], step, losses)
                self._last_steps[trial_id] = step
                best[step] = min(best.get(step, math.inf), losses[0])

    def on_trial_complete(
        self, trial_id: str, result: dict | None = None, error: bool = False
    ) -> None:
        if trial_id not in self._running:
            return
        # A trial that a scheduler stops while it is paused completes without a result.
        latest, value = self._latest.pop(trial_id, None), self._read_metrics(result)
        if result and value is None and latest is None and not error:
            if not self.metric:
                raise RuntimeError(f"no metric: {FROM_TUNE}")
            self._warn_once("A result has no %r, so its trial counts as failed.", self.metric)
        value = None if error else latest if value is None else value
        losses, result = self._apply_signs(value), result or {}
        is_pruned = self._is_pruned(result, self._last_steps.pop(trial_id, 0), losses[0])
        violations = [result.get(name, math.nan) for name in self._constraints]
        self._require_search()[1].tell(
            self._running.pop(trial_id), losses, is_pruned and not error, violations
        )

    def _is_pruned(self, result: dict, last_step: int, loss: float) -> bool:
        """Return whether Tune stopped a trial at a step from which a better trial went on.

        Tune does not say so, but `on_trial_result` gets only the results that a trial continues
        from, and a trial that is stopped while it is paused has no result.
        """
        if "pruned" in result:
            return result["pruned"] is True
        step = result.get(TRAINING_ITERATION, last_step)
        is_stopped = step > last_step or not result
        return is_stopped and self._best_continued_losses.get(step, math.inf) < loss

    def add_evaluated_point(
        self,
        parameters: dict,
        value: Loss,
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
        violations: Sequence[float] = (),
    ) -> None:
        """Learn from a trial that ran elsewhere. It does not count toward the budget.

        Args:
            parameters: The trial's configuration.
            value: The metric's value, or a list with one for each metric.
            error: Whether the trial failed.
            pruned: Whether it was stopped early.
            intermediate_values: The metric's value after each step.
            violations: The value of each constraint.
        """
        if value is None and intermediate_values:
            value = intermediate_values[-1]
        self._evaluated.append(
            (
                parameters,
                None if error else value,
                pruned and not error,
                intermediate_values or (),
                violations,
            )
        )
        self._start_search()

    def recommend(self) -> dict[str, Any]:
        """The tried configuration to use, by the surrogate's mean. Raises if all trials failed."""
        layout, search = self._require_search()
        config = layout.to_nested(search.recommend())
        if has_placeholder(config):
            self._warn_once(
                "Tune hid the objects in param_space behind placeholders. Read them from the "
                "config of the trial that recommend_trial_id() names, or give the searcher `space`."
            )
        return config

    def recommend_trial_id(self) -> str | None:
        """Tune's id for the recommended trial; None if it was evaluated elsewhere."""
        return self._trial_ids.get(self._require_search()[1].find_best_trial())

    def front(self) -> list[dict[str, Any]]:
        """The trials that no other beats on every metric: their config, metrics and trial_id."""
        layout, search = self._require_search()
        names = _to_list(self.metric or DEFAULT_METRIC)
        return [
            {
                "config": layout.to_nested(search.configs[trial]),
                "metrics": dict(zip(names, self._apply_signs(search.losses[trial]), strict=True)),
                "trial_id": self._trial_ids.get(trial),
            }
            for trial in search.front_trials()
        ]

    def has_signal(self) -> bool:
        """Whether the results depend on the configuration. If not, no trial is really better."""
        return self._require_search()[1].has_signal()

    def bounds_reached(self) -> list[tuple[str, Side]]:
        """The bounds that the recommendation lies on, and which may be worth widening."""
        layout, search = self._require_search()
        return layout.space.find_bounds_reached(search.recommend())

    @property
    def regions(self) -> list[Region]:
        """Each steered round's bounds and centres, in real units."""
        return list(self._search.regions) if self._search else []

    @property
    def region(self) -> Region | None:
        """The last of `regions`; None before the first."""
        return self._search.regions[-1] if self._search and self._search.regions else None

    def get_state(self) -> dict[str, Any]:
        return {"pickled": cloudpickle.dumps(self.__dict__)}

    def set_state(self, state: dict[str, Any]) -> None:
        self.__dict__.update(cloudpickle.loads(state["pickled"]))

    def save(self, checkpoint_path: str) -> None:
        """Write the exact state, including running trials, as a pickle.

        Args:
            checkpoint_path: The file to write.
        """
        Path(checkpoint_path).write_bytes(self.get_state()["pickled"])

    def restore(self, checkpoint_path: str) -> None:
        """Load a saved state.

        Args:
            checkpoint_path: A file that `save` has written.
        """
        self.set_state({"pickled": Path(checkpoint_path).read_bytes()})

    def _set_properties(self, metric: Names, mode: Names, layout: DomainLayout | None) -> None:
        if mode is not None:
            get_mode_signs(mode)
        names = _to_list(metric)
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise ValueError(f"metric ({metric!r}) must be a name, or a list of distinct names")
        self._check_compatible(metric, mode)
        # Ray's wrappers, such as ConcurrencyLimiter, accept a list but not a tuple.
        metric, mode = (list(item) if isinstance(item, tuple) else item for item in (metric, mode))
        self._metric, self._mode = self.metric or metric, self.mode or mode
        if self.mode and len(_to_list(self.mode)) != len(_to_list(self.metric or DEFAULT_METRIC)):
            raise ValueError(
                f"mode ({self.mode!r}) must have one for each metric ({self.metric!r})"
            )
        self._layout = layout or self._layout
        self._start_search()

    def _check_compatible(self, metric: Names, mode: Names) -> None:
        """Tune's schedulers and results take one metric, which may be any of the searcher's."""
        mode_by_metric = dict(zip_longest(_to_list(self.metric), _to_list(self.mode)))
        if self.metric and not set(_to_list(metric)) <= mode_by_metric.keys():
            raise ValueError(
                f"Tune's metric ({metric!r}) must match the searcher's ({self.metric!r})"
            )
        modes = (
            [mode_by_metric[name] for name in _to_list(metric)]
            if self.metric and metric
            else _to_list(self.mode)
        )
        if self.mode and mode and _to_list(mode) != modes:
            raise ValueError(f"Tune's mode ({mode!r}) must match the searcher's ({self.mode!r})")

    def _start_search(self) -> None:
        """Once the space and mode are known, make the search and hand over what was waiting."""
        if self._layout is None or not self.mode:
            return
        if self._search is None:
            search = self._make_search(self._layout.space, seed=self._seed)
            for point in self._initial_points:
                if unknown_names := self._layout.find_unknown_names(point):
                    raise ValueError(f"points_to_evaluate: {unknown_names[0]} must be in the space")
                search.enqueue_trial(self._layout.to_flat(point))
            self._search = search
        waiting, self._evaluated = self._evaluated, []
        for point, value, is_pruned, values, violations in waiting:
            curve = [self._apply_signs(step_value) for step_value in values]
            self._search.add_trial(
                self._layout.to_flat(point), self._apply_signs(value), is_pruned, curve, violations
            )

    def _require_search(self) -> tuple[DomainLayout, Search]:
        if self._layout is None:
            raise RuntimeError("no space: give the searcher `space`, or the Tuner `param_space`")
        if self._search is None:
            raise RuntimeError(f"no mode: {FROM_TUNE}")
        return self._layout, self._search

    def _read_metrics(self, result: dict | None) -> list[Any] | None:
        """The value of each metric, if the result has them all."""
        names, result = _to_list(self.metric or DEFAULT_METRIC), result or {}
        values = [result[n] if n in result else flatten_dict(result).get(n) for n in names]
        return None if any(value is None for value in values) else values

    def _apply_signs(self, value: Any) -> list[float]:
        """Metrics as losses, or losses as metrics. None is a failure."""
        signs = get_mode_signs(self.mode)
        values = np.array(value, float).ravel()
        if len(values) != len(signs) and not np.isnan(values).all():
            raise ValueError(f"the value ({value!r}) must have one for each of {self.metric!r}")
        return (values * signs).tolist()

    def _warn_once(self, message: str, *values: Any) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logger.warning(message, *values)


def _to_list(names: Names) -> list[Any]:
    return list(names) if isinstance(names, list | tuple) else [] if names is None else [names]
