import numpy as np
import pytest
from scipy.optimize import approx_fprime

from surrogate import Axis, Space, Zoom
from surrogate.models.gaussian_process import GaussianProcess
from surrogate.models.local_surrogate import fit_local_surrogate

SPACE = Space((Axis("x", "float", -10, 10), Axis("y", "float", 1e-3, 1, log=True)))


def compute_quadratic_loss(c):
    return (c["x"] - 3) ** 2 + 2 * np.log(c["y"] / 0.1) ** 2 + (c["x"] - 3) * np.log(c["y"] / 0.1)


@pytest.mark.parametrize(("round_size", "unit"), [(10, 1), (10, 1e200), (3, 1e-12)])
def test_a_noise_free_optimum_is_found_to_many_digits(round_size, unit):
    zoom = Zoom(SPACE, 60, round_size)
    while trials := zoom.ask_many(round_size):
        for trial in trials:
            zoom.tell(trial, unit * compute_quadratic_loss(zoom.configs[trial]))
    assert compute_quadratic_loss(zoom.recommend()) < 1e-4
    assert (
        sum(compute_quadratic_loss(config) > 0.1 for config in zoom.configs[10:]) > 20
    )  # it still explores


@pytest.mark.parametrize("seed", range(10))
def test_noise_and_an_outlier_are_not_mistaken_for_an_exact_minimum(seed):
    rng = np.random.default_rng(seed)
    points = rng.random((60, 2))
    losses = np.array([compute_quadratic_loss(config) for config in SPACE.decode(points)])
    assert fit_local_surrogate(SPACE, points, losses).is_exact
    assert not fit_local_surrogate(SPACE, points, losses + 15 * rng.normal(size=60)).is_exact
    losses[0] = -1000
    assert not fit_local_surrogate(SPACE, points, losses).is_exact


def test_the_process_follows_the_true_gradient_and_ignores_an_idle_feature():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(40, 3)), rng.uniform(-1, 1, (20, 3))
    process = GaussianProcess(
        x, np.sin(2 * x[:, 0]), np.array([0, 1, 1]), noise=0.05, noise_log_deviation=2
    )
    mean, standard_deviation = process.predict(new)
    np.testing.assert_allclose(mean, np.sin(2 * new[:, 0]), atol=0.03)
    assert process.predict(new + 9)[1].min() > 10 * standard_deviation.max()
    settings = rng.normal(size=4)
    numeric = approx_fprime(
        settings, lambda at: process._compute_negative_log_posterior(at)[0], 1e-6
    )
    np.testing.assert_allclose(
        process._compute_negative_log_posterior(settings)[1], numeric, rtol=1e-3
    )
