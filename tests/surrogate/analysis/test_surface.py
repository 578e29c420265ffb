"""The drawn surrogate, and what is read off it."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from surrogate.analysis.holdout import AnalysisNotApplicableError
from surrogate.analysis.importance import compute_importances
from surrogate.analysis.networks import fit_paper_network
from surrogate.analysis.reliability import ErrorCurve, compute_error_curve, compute_forecast
from surrogate.analysis.surface import LogGapScale, fit_surface
from surrogate.analysis.trough import compute_min_tolerance, trace_trough
from surrogate.space.space import Axis, Space

PLANE = Space((Axis("units", "int", 8, 1024, log=True), Axis("dropout", "float", 0, 1)))
POINTS = np.random.default_rng(0).random((400, 2))


def compute_quadratic_loss(points):
    return 0.3 + 4 * (points[:, 1] - 0.2 - 0.5 * points[:, 0]) ** 2


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(5))
def test_the_gap_scale_keeps_order_and_can_be_undone(seed, sign):
    values = np.random.default_rng(seed).standard_cauchy(50)
    gap = LogGapScale.from_values(values, sign, 0.5)
    assert_allclose(gap.inverse_transform(gap.transform(values)), values, atol=1e-9)
    assert list(np.argsort(gap.transform(values))) == list(np.argsort(sign * values))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_troughs_floor_and_band_are_the_true_ones(sign):
    surface = fit_surface(PLANE, POINTS, sign * compute_quadratic_loss(POINTS), sign)
    trough = trace_trough(surface, np.zeros(2), along=0, across=1, tolerance=0.04)
    assert_allclose(trough.best, 0.2 + 0.5 * trough.along, atol=0.03)
    assert_allclose(trough.high - trough.low, 0.2, atol=0.04)
    assert_allclose(trough.value, sign * 0.3, atol=0.02)
    assert np.all((trough.low <= trough.best) & (trough.best <= trough.high))


@pytest.mark.parametrize("trials", [30, 400])
def test_scatter_is_never_less_than_the_noise_however_well_the_fit_follows_it(trials):
    noisy = compute_quadratic_loss(POINTS) + np.random.default_rng(1).normal(0, 0.05, 400)
    ahead = compute_forecast(PLANE, POINTS[:trials], noisy[:trials], seen=trials * 2 // 3)
    assert 0.04 < ahead.scatter(1) < (0.07 if trials > 100 else 0.3)


def test_a_band_with_an_anchors_climb_holds_that_anchor():
    surface = fit_surface(PLANE, POINTS[:40], np.random.default_rng(3).random(40))
    for anchor in PLANE.snap_points(POINTS[40:60]):
        trough = trace_trough(
            surface, anchor, 0, 1, compute_min_tolerance(surface, anchor, 1) + 1e-6
        )
        [at] = np.flatnonzero(trough.along == anchor[0])
        assert trough.low[at] <= anchor[1] <= trough.high[at]


def test_huge_and_missing_losses_leave_the_trough_intact():
    values = compute_quadratic_loss(POINTS)
    values[POINTS[:, 1] > 0.97] = 1e6
    values[POINTS[:, 1] > 0.99] = np.nan
    surface, floor = fit_surface(PLANE, POINTS, values), compute_quadratic_loss(POINTS) < 0.35
    assert np.abs(surface.predict(POINTS) - values)[floor].mean() < 0.02
    assert np.nanmin(values) <= surface.predict_members(POINTS).min()


def test_the_error_falls_with_trials_and_ends_below_the_papers():
    curve = compute_error_curve(PLANE, POINTS, compute_quadratic_loss(POINTS))
    assert list(curve.trials) == [10, 20, 40, 80, 160, 320]
    assert curve.errors[-1] < curve.errors[0] / 3
    paper = fit_paper_network(
        2 ** (3 + 7 * POINTS[:, 0]), POINTS[:, 1], compute_quadratic_loss(POINTS)
    )
    assert curve.errors[-1] < paper.error
    assert curve.constant_error == paper.constant_error


def test_held_out_noise_cannot_be_predicted():
    curve = compute_error_curve(PLANE, POINTS[:60], np.random.default_rng(2).random(60), sizes=1)
    assert not curve.beats_constant


@pytest.mark.parametrize(
    ("errors", "enough"),
    [([3, 1, 1, 1], 20), ([1, 3, 1, 1], 40), ([4, 3, 2, 1], None), ([5] * 4, None)],
)
def test_enough_is_where_the_error_stays_level(errors, enough):
    curve = ErrorCurve(np.array([10, 20, 40, 80]), np.array(errors), np.zeros(4), 5)
    assert curve.sufficient_trial_count == enough


def test_a_forecast_knows_nothing_of_later_trials():
    values = compute_quadratic_loss(POINTS[:150]) + (np.arange(150) >= 100)
    ahead = compute_forecast(PLANE, POINTS[:150], values, seen=100)
    assert len(ahead.actual) == 50
    assert (ahead.bias, ahead.error) == pytest.approx((-1, 1), abs=0.05)


def test_importance_tells_an_effect_from_an_interaction_and_from_nothing():
    kind = Axis("kind", "choice", values=("p", "q", "r"))
    space = Space((*(Axis(name, "float", -1, 1) for name in ("a", "b", "idle")), kind))
    points = space.snap_points(np.random.default_rng(0).random((400, 4)))
    values = np.array([2 * c["a"] * c["b"] + (c["kind"] == "q") for c in space.decode(points)])
    by_name = {
        importance.name: importance
        for importance in compute_importances(fit_surface(space, points, values))
    }
    assert by_name["a"].first_order < 0.1 < 0.5 < by_name["a"].total
    assert by_name["kind"].first_order == pytest.approx(1 / 3, abs=0.1)
    assert list(by_name)[-1] == "idle"
    assert by_name["idle"].total < 0.02


def test_a_flat_surface_has_no_importances():
    surface = fit_surface(PLANE, POINTS[:20], np.full(20, 0.7))
    assert_allclose(surface.predict(POINTS), 0.7)
    with pytest.raises(AnalysisNotApplicableError, match="same value everywhere"):
        compute_importances(surface)


def test_analyses_import_no_framework():
    code = """
import importlib, pkgutil, sys, surrogate.analysis as package
for module in pkgutil.iter_modules(package.__path__):
    importlib.import_module(f"surrogate.analysis.{module.name}")
print(*sorted({"sweep", "ray", "tensorflow", "keras", "plotly"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
