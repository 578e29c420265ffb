"""Optuna's samplers, asked for a round at a time."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from benchmarks.search.history import ROUND, History
from benchmarks.search.quick_gp import patch_gp_sampler
from benchmarks.search.tasks import Task
from surrogate.space.space import Config, Space


def run_optuna(method: str, task: Task, seed: int, budget: int) -> History:
    """Default settings, but TPE allows for unfinished trials, and an NSGA generation is a round."""
    import optuna
    from optuna.samplers import GPSampler, NSGAIISampler, TPESampler

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    kind, options = {
        "gp": (GPSampler, {}),
        "tpe": (TPESampler, {"constant_liar": True}),
        "nsga": (NSGAIISampler, {"population_size": ROUND}),
    }[method]
    directions = ["minimize"] * task.objectives
    study = optuna.create_study(sampler=kind(seed=seed, **options), directions=directions)
    rng, history = np.random.default_rng([seed, 1]), History([], [])
    for done in range(0, budget, ROUND):
        trials = []
        with patch_gp_sampler() if method == "gp" else nullcontext():
            for _ in range(min(ROUND, budget - done)):
                trials.append(study.ask())
                history.configs.append(_suggest_config(trials[-1], task.space))
        for trial in trials:
            history.losses.append(task.evaluate(trial.params, rng))
            study.tell(trial, history.losses[-1])
    return history


def _suggest_config(trial: Any, space: Space) -> Config:
    """As an Optuna user writes it: an inactive hyperparameter is never asked for."""
    for axis in space.axes:
        if axis.name not in space.find_missing_names(trial.params):
            continue
        if axis.kind == "choice":
            trial.suggest_categorical(axis.name, axis.values)
        else:
            suggest = trial.suggest_int if axis.kind == "int" else trial.suggest_float
            suggest(axis.name, axis.low, axis.high, log=axis.log)
    return trial.params
