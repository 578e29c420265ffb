"""Build any Ray Tune searcher, and translate between its interface and a run's trials."""

import inspect
import logging
import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from hydra.utils import get_class, instantiate
from ray.tune.search import Searcher

from surrogate.foreign import (
    decode_external_config,
    encode_external_config,
    to_domains,
)
from surrogate.integrations.ray_searchers import ZoomSearch
from surrogate.integrations.tune_searcher import TuneSearcher
from surrogate.space.axis import is_same_value
from surrogate.space.space import Space
from sweep.errors import InputError
from sweep.trial import Config
from sweep.tuning.phases import RANDOM_SEARCH, Phase


@dataclass(frozen=True)
class Observation:
    """A trial that has ended, as a searcher sees it. Lower losses are better."""

    config: Config
    losses: Sequence[float]  # one for each objective; NaN for a failure
    curve: Sequence[float] = ()  # the first objective's loss at each step
    is_pruned: bool = False
    violations: Sequence[float] = ()  # one for each constraint: at most 0 if it is met

    @property
    def has_failed(self) -> bool:
        return any(map(math.isnan, self.losses))


class SearcherAdapter:
    """One phase's searcher. Its configurations hold only the active hyperparameters.

    Args:
        phase: Names the searcher and its options.
        space: The hyperparameters that vary.
        budget: The number of configurations to propose at most.
        seed: The searcher's seed.
        objective_count: The number of losses of a trial.
        observations: The trials that have ended already.
        executor: Where the searcher may fit its model, if it supports that.
        constraint_count: The number of violations of a trial.

    Raises:
        InputError: If the searcher cannot be built.
    """

    def __init__(
        self,
        phase: Phase,
        space: Space,
        budget: int,
        seed: int,
        objective_count: int = 1,
        observations: Sequence[Observation] = (),
        executor: Executor | None = None,
        constraint_count: int = 0,
    ) -> None:
        self._space, self.remaining_count = space, budget
        self._metrics = ["loss", *(f"loss_{k + 1}" for k in range(1, objective_count))]
        self._constraints = [f"violation_{k + 1}" for k in range(constraint_count)]
        self._worst_losses = np.full(objective_count, np.nan)
        self._pending: set[int] = set()
        self._observation_count = 0
        self.is_exhausted = False  # the searcher has ended before its budget
        if not space.axes:
            # Nothing varies, which other searchers take for a mistake.
            phase = replace(phase, target=RANDOM_SEARCH, options={})
        self._is_steered = phase.is_adaptive
        clipped = filter(None, map(space.clip_config, phase.initial_configs))
        untried = [
            c
            for c in clipped
            if not any(self._matches_initial_config(o.config, c) for o in observations)
        ]
        defaults: dict[str, Any] = {"budget": budget, "seed": seed}
        defaults |= {"random_state": seed, "random_state_seed": seed}
        defaults |= {"round_size": phase.round_size} if phase.round_size else {}
        defaults |= {"constraints": self._constraints} if self._constraints else {}
        self._searcher, self.fits_in_background = _build_searcher(
            phase, space, defaults, self._metrics, _fill_configs(untried, space, seed), executor
        )
        self._is_built_in = isinstance(self._searcher, TuneSearcher)
        self.accepts_observations = all(map(self._add_evaluated_point, observations))

    @property
    def region(self) -> dict[str, Any] | None:
        return self._searcher.region if isinstance(self._searcher, TuneSearcher) else None

    @property
    def stage(self) -> str:
        """`zoom` if the latest proposals depend on results, and otherwise `survey`."""
        has_model = self.region is not None if self._is_built_in else self._observation_count > 0
        return "zoom" if self._is_steered and has_model else "survey"

    def suggest_configs(self, trials: Iterable[int]) -> list[Config]:
        """Return a configuration for each of these trial numbers, until the searcher has none."""
        configs = []
        for trial in trials:
            if not self.remaining_count:
                break
            config = self._searcher.suggest(str(trial))
            if not isinstance(config, dict):
                if config == Searcher.FINISHED:
                    self.remaining_count, self.is_exhausted = 0, True
                break
            self.remaining_count -= 1
            self._pending.add(trial)
            configs.append(
                config if self._is_built_in else decode_external_config(self._space, config)
            )
        return configs

    def tell_report(self, trial: int, step: int, loss: float) -> None:
        if trial in self._pending and len(self._metrics) == 1 and not math.isnan(loss):
            self._searcher.on_trial_result(str(trial), {"loss": loss, "training_iteration": step})

    def tell_result(self, trial: int, observation: Observation) -> None:
        """Pass on the end of a trial, which an earlier invocation may have proposed."""
        if trial not in self._pending:
            self._add_evaluated_point(observation)
            return
        self._pending.remove(trial)
        self._observation_count += 1
        result: dict[str, Any] = dict(
            zip(self._metrics, self._compute_losses(observation), strict=True)
        )
        result |= zip(self._constraints, observation.violations, strict=True)
        if observation.curve:
            result |= {
                "training_iteration": len(observation.curve),
                "pruned": observation.is_pruned,
            }
        has_failed = observation.has_failed
        self._searcher.on_trial_complete(str(trial), None if has_failed else result, has_failed)

    def _compute_losses(self, observation: Observation) -> Sequence[float]:
        """A searcher that models no constraints is told that an infeasible trial is the worst."""
        if isinstance(self._searcher, ZoomSearch) or observation.has_failed:
            return observation.losses
        self._worst_losses = np.fmax(self._worst_losses, observation.losses)
        excess = sum(violation for violation in observation.violations if violation > 0)
        return (self._worst_losses + excess).tolist() if excess else observation.losses

    def _add_evaluated_point(self, observation: Observation) -> bool:
        """Return False if the searcher cannot take trials that it has not proposed."""
        space, config, losses = self._space, observation.config, self._compute_losses(observation)
        self._observation_count += 1
        details: dict[str, Any] = {"error": observation.has_failed}
        if observation.is_pruned or (observation.curve and self._is_built_in):
            details |= {"pruned": observation.is_pruned}
            details["intermediate_values"] = list(observation.curve) if len(losses) == 1 else None
        if isinstance(self._searcher, TuneSearcher):
            # These also learn from trials beyond the bounds, which other searchers refuse.
            if space.can_encode(config):
                details["violations"] = observation.violations
                self._searcher.add_evaluated_point(
                    space.drop_inactive_values(config), losses, **details
                )
        elif len(losses) > 1:
            return False  # Tune's add_evaluated_point takes one value
        elif space.contains(config):
            try:
                self._searcher.add_evaluated_point(
                    encode_external_config(space, config), losses[0], **details
                )
            except NotImplementedError:
                return False
        return True

    def _matches_initial_config(self, config: Config, initial_config: Config) -> bool:
        """Return whether a trial had the values of an initial configuration, where active."""
        prune = self._space.drop_inactive_values
        names = prune(config).keys() & prune(config | initial_config).keys() & initial_config.keys()
        return bool(names) and all(
            is_same_value(config[name], initial_config[name]) for name in names
        )


def _fill_configs(configs: Sequence[Config], space: Space, seed: int) -> list[Config]:
    """Return each distinct configuration, with the omitted values drawn at random."""

    def is_new(index: int) -> bool:
        return not any(is_same_value(configs[index], earlier) for earlier in configs[:index])

    points = np.random.default_rng([seed, 1]).random((len(configs), len(space.axes)))
    return [space.complete_config(c, points[i]) for i, c in enumerate(configs) if is_new(i)]


def _build_searcher(
    phase: Phase,
    space: Space,
    defaults: dict[str, Any],
    metrics: list[str],
    initial_configs: Sequence[Config],
    executor: Executor | None,
) -> tuple[Searcher, bool]:
    """Return the searcher, and whether it took `executor`. It gets the `defaults` that it names."""
    try:
        searcher_class = get_class(phase.target)
        if not issubclass(searcher_class, Searcher):
            raise TypeError("it is not a ray.tune.search.Searcher")
        is_built_in = issubclass(searcher_class, TuneSearcher)
        parameters = inspect.signature(searcher_class).parameters
        options = {k: v for k, v in defaults.items() if k in parameters} | phase.options
        if "schedule" in options:
            options["schedule"] = _scale_schedule(options["schedule"], defaults["budget"])
        build = instantiate({"_target_": phase.target, **options}, _convert_="all", _partial_=True)
        objects: dict[str, Any] = {}
        if initial_configs:
            points = [
                c if is_built_in else encode_external_config(space, c) for c in initial_configs
            ]
            objects["points_to_evaluate"] = points
        if executor and is_built_in and "executor" in parameters:
            objects["executor"] = executor
        searcher = build(**objects)
        logging.getLogger("optuna").setLevel(logging.ERROR)
        goal = (metrics, ["min"] * len(metrics)) if metrics[1:] else (metrics[0], "min")
        searcher.set_search_properties(*goal, space if is_built_in else to_domains(space))
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"search: cannot use {phase.target}: {cause}") from error
    return searcher, "executor" in objects


def _scale_schedule(schedule: Sequence[int], total: int) -> list[int]:
    """Keep the proportions with another sum; later rounds keep at least one trial if they can."""
    later = [max(1, round(size * total / sum(schedule))) for size in schedule[1:]]
    while sum(later) >= total:
        later.pop()
    return [total - sum(later), *later]
