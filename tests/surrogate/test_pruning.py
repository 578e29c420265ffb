"""The pruner's rules, and the slow starters that they protect."""

import copy
import math

import numpy as np
import pytest

from surrogate import Axis, Space, Zoom
from surrogate.pruning import AshaPruner


def run_trial(pruner, trial, curve, on_report=None):
    """Return the step at which the trial is pruned, or None if it completes."""
    for step, loss in enumerate(curve, 1):
        is_pruned = pruner.should_prune(trial, step, loss)
        assert not is_pruned or pruner.is_decision_step(step)
        pruner.record_report(trial, step, loss)
        if on_report:
            on_report(trial, step, loss)
        if is_pruned:
            return step
    pruner.record_completion(trial, len(curve))
    return None


def run_trials(curves, pruner=None):
    pruner = pruner or AshaPruner()
    return [run_trial(pruner, trial, curve) for trial, curve in enumerate(curves)]


def build_parallel_curves(offsets, step_count=20):
    return [offset + 1 / np.arange(1, step_count + 1) for offset in offsets]


@pytest.mark.parametrize("seed", range(5))
def test_predictive_curves_save_most_steps_and_keep_the_best(seed):
    offsets = np.random.default_rng(seed).random(100)
    pruned_steps = run_trials(build_parallel_curves(offsets))
    assert pruned_steps[offsets.argmin()] is None
    assert sum(step or 20 for step in pruned_steps) < 0.4 * 100 * 20


@pytest.mark.parametrize("step_count", [1, 2, 3, 9])
def test_no_trial_is_pruned_at_its_last_step(step_count):
    curves = np.random.default_rng(0).random((60, step_count))
    curves[::7, -1] = math.nan
    assert step_count not in run_trials(curves)


def test_no_trial_is_pruned_at_a_step_that_none_has_passed():
    pruner = AshaPruner()
    for trial in range(12):
        for step in (1, 2, 3):
            pruner.record_report(trial, step, trial)
    assert pruner.should_prune(12, 2, math.nan)
    assert not pruner.should_prune(12, 3, math.nan)


def test_a_common_last_step_is_respected_among_longer_trials():
    offsets = np.random.default_rng(0).random(80)
    curves = [c[: 3 if i % 2 else 20] for i, c in enumerate(build_parallel_curves(offsets))]
    assert 3 not in run_trials(curves, AshaPruner(grace_period=3))[2:]


def test_decision_steps_start_at_the_grace_period_and_are_logarithmic():
    steps = [step for step in range(1, 10_000) if AshaPruner(grace_period=4).is_decision_step(step)]
    assert steps[0] == 4
    assert len(steps) < 16


def test_should_prune_is_pure_and_a_copy_is_independent():
    pruner = AshaPruner()
    run_trials(build_parallel_curves(np.random.default_rng(0).random(15)), pruner)
    duplicate = copy.deepcopy(pruner)
    assert pruner.should_prune(15, 2, 5.0) or pruner.should_prune(15, 3, 5.0)
    assert vars(duplicate) == vars(pruner)
    duplicate.record_report(15, 1, 0.0)
    assert vars(duplicate) != vars(pruner)


@pytest.mark.parametrize("index", [1, 7, 18, 39])
@pytest.mark.parametrize("time_constant", [1, 4])
def test_a_single_slow_starter_survives_among_predictive_curves(index, time_constant):
    curves = build_parallel_curves(1 + np.random.default_rng(index).random(40))
    curves[index] = 0.5 + 3 * np.exp(-np.arange(20) / time_constant)
    assert curves[index][0] == max(curve[0] for curve in curves)
    assert run_trials(curves)[index] is None


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_an_optimum_that_is_the_worst_after_one_step(seed):
    zoom = Zoom(Space((Axis("x", "float", 0, 1), Axis("y", "float", 0, 1))), 40, seed=seed)
    pruner, steps = AshaPruner(), np.arange(1, 21)
    while (trial := zoom.ask()) is not None:
        final_loss = math.dist(zoom.configs[trial].values(), (0.3, 0.7))
        curve = final_loss + 3 * (1 - final_loss) * np.exp(-steps / 4)
        step = run_trial(pruner, trial, curve, zoom.report)
        zoom.tell(trial, curve[(step or 20) - 1], is_pruned=step is not None)
    assert math.dist(zoom.recommend().values(), (0.3, 0.7)) < 0.08


@pytest.mark.parametrize("arguments", [{"grace_period": 0}, {"reduction_factor": 1}])
def test_invalid_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        AshaPruner(**arguments)
