"""Partial curves: the estimates of their final losses, and their use by the searcher."""

import math

import numpy as np
import pytest
from ray import tune

from surrogate import ZoomSearch
from surrogate.models.curves import estimate_final_losses

SPACE = {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)}


@pytest.mark.parametrize("slope", [1, -1])
def test_estimates_follow_the_observed_relation(slope):
    finals = np.random.default_rng(0).random(60)
    known = np.where(np.arange(60) < 30, finals, np.nan)
    estimates, variances = estimate_final_losses(3 + slope * finals[:, None], known)
    assert np.array_equal(estimates[:30], finals[:30])
    assert not variances[:30].any()
    assert np.corrcoef(estimates[30:], finals[30:])[0, 1] > 0.95


def test_an_uninformative_level_has_a_high_variance():
    finals, noise = np.random.default_rng(0).random((2, 60))
    known = np.where(np.arange(60) < 30, finals, np.nan)
    uninformative = estimate_final_losses(noise[:, None], known)[1]
    informative = estimate_final_losses(finals[:, None], known)[1]
    assert uninformative[-1] > 10 * informative[-1]


@pytest.mark.parametrize("seed", range(20))
def test_estimates_are_finite_for_any_finite_curves(seed):
    rng = np.random.default_rng(seed)
    curves = rng.choice([0.0, 1.0, -5.0, 1e-12, 1e30, rng.random()][: 1 + seed % 6], (12, 5))
    lengths = rng.integers(1, 6, 12)
    curves[np.arange(5) >= lengths[:, None]] = np.nan
    estimates, variances = estimate_final_losses(curves[:, :4], curves[:, 4])
    assert np.isfinite(estimates).all()
    assert np.isfinite(variances).all()


def test_running_trials_steer_the_next_round():
    searcher = ZoomSearch(SPACE, "loss", "min")
    for trial in map(str, range(10)):
        loss = searcher.suggest(trial)["x"]
        searcher.on_trial_result(trial, {"loss": loss, "training_iteration": 1})
    assert np.median([searcher.suggest(str(trial))["x"] for trial in range(10, 20)]) < 0.2


@pytest.mark.parametrize("metrics", [["loss"], ["loss", "size"]])
def test_a_pruned_trial_is_neither_recommended_nor_on_the_front(metrics):
    searcher = ZoomSearch(SPACE, metrics, ["min"] * len(metrics), budget=25)
    searcher.add_evaluated_point({"x": 0, "y": 0}, [-9.0] * len(metrics), pruned=True)
    for trial in range(25):
        searcher.suggest(str(trial))
        loss = math.nan if trial == 3 else -trial if trial % 2 else 1 + trial
        for step in range(1, 3 if trial % 2 else 6):
            result = dict.fromkeys(metrics, loss) | {"training_iteration": step}
            searcher.on_trial_result(str(trial), result)
        searcher.on_trial_complete(str(trial), result | {"pruned": bool(trial % 2)})
    assert int(searcher.recommend_trial_id()) % 2 == 0
    assert [entry["trial_id"] for entry in searcher.front()] == ["0"]


def test_stored_curves_make_pruned_trials_comparable_after_a_resume():
    searcher = ZoomSearch(SPACE, "loss", "min")
    for index, (x, y) in enumerate(np.random.default_rng(0).random((60, 2))):
        # Most trials near the optimum were pruned, at losses worse than any final one.
        is_pruned = x < 0.5 and index % 8 > 0
        curve = [x + 5 / step for step in range(1, 2 if is_pruned else 10)]
        searcher.add_evaluated_point({"x": x, "y": y}, curve[-1], False, is_pruned, curve)
    assert np.median([searcher.suggest(str(trial))["x"] for trial in range(10)]) < 0.2
