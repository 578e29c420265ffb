import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from surrogate import dropout
from surrogate.dropout import Form

ORIGINAL, KERAS = Form.SCALE_AT_INFERENCE, Form.SCALE_IN_TRAINING


def make_regression(rows=200, features=4, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features)) * rng.uniform(0.5, 2, features) + 0.3
    return x, x @ rng.normal(size=features) + rng.normal(0, 0.1, rows)


def test_the_articles_worked_example():
    x, mask = [1, 2, 3, 4, 5], [1, 0, 1, 1, 1]
    assert_allclose(dropout.in_training(x, mask, 0.8, ORIGINAL), [1, 0, 3, 4, 5])
    assert_allclose(dropout.at_inference(x, 0.8, ORIGINAL), [0.8, 1.6, 2.4, 3.2, 4.0])
    assert_allclose(dropout.in_training(x, mask, 0.8, KERAS), [1.25, 0, 3.75, 5, 6.25])
    assert_allclose(dropout.at_inference(x, 0.8, KERAS), x)
    assert_allclose(dropout.convert([0.8], 0.8, KERAS, ORIGINAL), [1])


@pytest.mark.parametrize("seed", range(10))
def test_a_converted_network_gives_equal_outputs(seed):
    rng = np.random.default_rng(seed)
    keep, x = rng.uniform(0.05, 1), rng.normal(size=(7, 5))
    weights, biases = rng.normal(size=(3, 5, 5)), rng.normal(size=(3, 5))
    masks = dropout.draw_mask((3, 7, 5), keep, rng)

    def compute_outputs(weights, form):
        training = inference = x
        for w, bias, mask in zip(weights, biases, masks, strict=True):
            training = np.tanh(dropout.in_training(training, mask, keep, form) @ w + bias)
            inference = np.tanh(dropout.at_inference(inference, keep, form) @ w + bias)
        return training, inference

    for source, target in itertools.permutations(Form):
        converted = dropout.convert(weights, keep, source, target)
        assert_allclose(
            compute_outputs(converted, target), compute_outputs(weights, source), atol=1e-12
        )


@pytest.mark.parametrize("form", Form)
def test_expected_loss_is_the_mean_over_every_mask(form):
    (x, y), w, keep = make_regression(rows=6, features=3), np.array([0.5, -1.0, 2.0]), 0.7
    mean = sum(
        np.prod(np.where(mask, keep, 1 - keep))
        * np.sum((y - dropout.in_training(x, mask, keep, form) @ w) ** 2)
        for mask in itertools.product([0, 1], repeat=3)
    )
    assert dropout.expected_loss(x, y, w, keep, form) == pytest.approx(mean)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("form", Form)
def test_training_with_real_masks_reaches_the_closed_form(form, optimizer):
    x, y = make_regression()
    path = dropout.train(x, y, 0.6, form, rate=0.01, steps=3000, optimizer=optimizer)
    solution = dropout.solve(x, y, 0.6, form)
    assert_allclose(path[1500:].mean(axis=0), solution, atol=0.01)
    assert np.abs(solution - dropout.solve(x, y, 1, form)).max() > 0.03


@pytest.mark.parametrize(("optimizer", "power"), [("sgd", 2), ("adam", 1)])
def test_the_forms_take_one_path_only_if_the_rate_is_rescaled(optimizer, power):
    (x, y), keep = make_regression(), 0.5

    def trace_weights(form, rate, epsilon):
        w = dropout.train(
            x, y, keep, form, rate=rate, steps=50, optimizer=optimizer, epsilon=epsilon
        )
        return dropout.convert(w, keep, form, KERAS)

    reference = trace_weights(KERAS, 0.01, 1e-7)
    assert_allclose(trace_weights(ORIGINAL, 0.01 / keep**power, 1e-7 * keep), reference, atol=1e-12)
    assert np.abs(trace_weights(ORIGINAL, 0.01, 1e-7) - reference).max() > 0.05


def test_keeping_everything_is_least_squares_even_with_a_column_of_zeros():
    x, y = make_regression()
    x[:, 1] = 0
    assert_allclose(dropout.solve(x, y, 1, KERAS), np.linalg.lstsq(x, y)[0], atol=1e-12)


@pytest.mark.parametrize("keep", [0, -0.1, 1.5, float("nan")])
def test_keep_must_be_a_probability(keep):
    with pytest.raises(ValueError, match="keep must be above 0"):
        dropout.at_inference([1], keep, KERAS)
