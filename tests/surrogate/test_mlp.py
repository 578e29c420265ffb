from dataclasses import replace

import numpy as np
import pytest

from surrogate.models.mlp import DISPLAY, PAPER, ZOOM, Ensemble, fit


def compute_trough(x):
    return 500 + 40 * np.tanh(4 * (x[:, 0] / 1000 - x[:, 1] ** 2)) ** 2


def test_display_is_accurate_in_the_targets_units_and_beats_paper():
    x = np.random.default_rng(0).random((600, 3)) * [1000, 1, 0]
    errors = [
        np.abs(
            fit(x[:400], compute_trough(x[:400]), preset).predict(x[400:]) - compute_trough(x[400:])
        ).mean()
        for preset in (DISPLAY, PAPER)
    ]
    assert errors[0] < 0.5
    assert errors[0] < errors[1] < 5


@pytest.mark.parametrize("activation", ["silu", "relu"])
def test_a_step_goes_down_the_numerical_gradient(activation):
    preset = replace(
        ZOOM, predict_members=1, hidden=(4, 3), activation=activation, penalty=0, rate=1e-3
    )
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    ensemble = Ensemble(2, preset, rng)
    start = ensemble.parameters.copy()

    def compute_loss(shift):
        ensemble.parameters[:] = start + shift
        return ((ensemble.predict(x) - y) ** 2).sum()

    slope = np.array([compute_loss(h) - compute_loss(-h) for h in 1e-3 * np.eye(start.size)]) / 2e-3
    compute_loss(0)
    ensemble.train(x, y, rng, steps=1)
    clear = np.abs(slope) > 0.1
    assert clear.sum() > 10
    assert (np.sign(start - ensemble.parameters)[0] == np.sign(slope))[clear].all()


def test_a_fit_depends_on_its_seed_alone():
    x, quick = np.random.default_rng(0).random((30, 2)), replace(ZOOM, steps=20)
    a, b, c = (fit(x, x[:, 0], quick, seed).predict_members(x) for seed in (0, 0, 1))
    assert a.shape == (ZOOM.predict_members, 30)
    assert (a == b).all()
    assert (a != c).any()


def test_a_constant_target_is_predicted_exactly():
    x = np.random.default_rng(0).random((5, 2))
    assert fit(x, np.full(5, 3.0), replace(PAPER, steps=5)).predict(x).tolist() == [3.0] * 5


def test_bad_data_is_refused():
    with pytest.raises(ValueError, match="finite"):
        fit(np.zeros((2, 1)), np.array([1, np.nan]), PAPER)
    with pytest.raises(ValueError, match="at least 1"):
        fit(np.zeros((0, 1)), np.zeros(0), PAPER)
