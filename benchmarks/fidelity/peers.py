"""The peers, each through its own library with its default settings."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.fidelity.simulation import Clock, Method
from benchmarks.fidelity.tasks import EPOCH_COUNT, SPACE
from surrogate.space.space import Config


def _build_domains(library: Any, int_offset: int) -> dict[str, Any]:
    """Return `SPACE` as domains of Tune or Syne Tune. Tune excludes an integer's upper bound."""
    domains = {}
    for axis in SPACE.axes:
        is_int = axis.kind == "int"
        name = ("log" if axis.log else "") + ("randint" if is_int else "uniform")
        domains[axis.name] = getattr(library, name)(axis.low, axis.high + int_offset * is_int)
    return domains


class _TuneTrial:
    def __init__(self, trial: int) -> None:
        self.trial_id = str(trial)


class TuneAsha(Method):
    """Ray Tune's random sampling with `ASHAScheduler`."""

    def __init__(self, seed: int, clock: Clock, time_limit: float) -> None:
        from ray import tune

        super().__init__(seed, clock, time_limit)
        self._domains, self._rng = _build_domains(tune, 1), np.random.default_rng(seed)
        self._scheduler: Any = tune.schedulers.ASHAScheduler(
            metric="loss", mode="min", max_t=EPOCH_COUNT, reduction_factor=3
        )

    def suggest(self, trial: int) -> Config:
        self._scheduler.on_trial_add(None, _TuneTrial(trial))
        return {name: d.sample(random_state=self._rng) for name, d in self._domains.items()}

    def report(self, trial: int, step: int, loss: float) -> bool:
        result = {"loss": loss, "training_iteration": step}
        return self._scheduler.on_trial_result(None, _TuneTrial(trial), result) == "STOP"


class OptunaMedian(Method):
    """Optuna's TPE, which accounts for running trials, with `MedianPruner`."""

    runs_on_workers = True

    def __init__(self, seed: int, clock: Clock, time_limit: float) -> None:
        import optuna

        super().__init__(seed, clock, time_limit)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            study_name=str(seed),  # Hyperband assigns brackets by this name
            sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True),
            pruner=self._build_pruner(optuna.pruners),
        )
        self._pruned_state = optuna.trial.TrialState.PRUNED
        self._trials: dict[int, Any] = {}

    def _build_pruner(self, pruners: Any) -> Any:
        return pruners.MedianPruner()

    def suggest(self, trial: int) -> Config:
        handle = self._trials[trial] = self._study.ask()
        return {
            axis.name: getattr(handle, f"suggest_{axis.kind}")(
                axis.name, axis.low, axis.high, log=axis.log
            )
            for axis in SPACE.axes
        }

    def report(self, trial: int, step: int, loss: float) -> bool:
        handle = self._trials[trial]
        handle.report(loss, step)
        if step == EPOCH_COUNT:
            self._study.tell(handle, loss)
        elif handle.should_prune():
            self._study.tell(handle, state=self._pruned_state)
        else:
            return False
        return True


class OptunaHyperband(OptunaMedian):
    """Optuna's TPE with `HyperbandPruner`."""

    def _build_pruner(self, pruners: Any) -> Any:
        return pruners.HyperbandPruner(max_resource=EPOCH_COUNT)


class SyneTuneCqr(Method):
    """Syne Tune's `ASHACQR`."""

    def __init__(self, seed: int, clock: Clock, time_limit: float) -> None:
        from syne_tune import config_space
        from syne_tune.backend.trial_status import Trial
        from syne_tune.optimizer.baselines import ASHACQR

        super().__init__(seed, clock, time_limit)
        self._scheduler = ASHACQR(
            _build_domains(config_space, 0), "loss", "epoch", EPOCH_COUNT, random_seed=seed
        )
        self._trial_class = Trial
        self._trials: dict[int, Any] = {}

    def suggest(self, trial: int) -> Config:
        config = self._scheduler.suggest().config
        self._trials[trial] = self._trial_class(trial, config, None)
        self._scheduler.on_trial_add(self._trials[trial])
        return config

    def report(self, trial: int, step: int, loss: float) -> bool:
        result = {"loss": loss, "epoch": step}
        return self._scheduler.on_trial_result(self._trials[trial], result) == "STOP"


class OneEpoch(Method):
    """Random configurations for one epoch during a quarter of the time, then the best three."""

    poll_interval = math.inf

    def __init__(self, seed: int, clock: Clock, time_limit: float) -> None:
        super().__init__(seed, clock, time_limit)
        self._rng = np.random.default_rng(seed)
        self._configs: dict[int, Config] = {}
        self._losses: dict[int, float] = {}
        self._finalist_count = 0

    def suggest(self, trial: int) -> Config | None:
        if self.clock.now < self.time_limit / 4:
            self._configs[trial] = SPACE.decode(self._rng.random((1, len(SPACE.axes))))[0]
            return self._configs[trial]
        if self._finalist_count == 3 or not self._losses:
            return None
        self._finalist_count += 1
        best_trial = min(self._losses, key=self._losses.__getitem__)
        del self._losses[best_trial]
        return self._configs[best_trial]

    def report(self, trial: int, step: int, loss: float) -> bool:
        if trial in self._configs:
            self._losses[trial] = loss
        return trial in self._configs


PEERS: dict[str, Callable[[int, Clock, float], Method]] = {
    "tune-asha": TuneAsha,
    "tpe-median": OptunaMedian,
    "tpe-hyperband": OptunaHyperband,
    "asha-cqr": SyneTuneCqr,
    "one-epoch": OneEpoch,
}
