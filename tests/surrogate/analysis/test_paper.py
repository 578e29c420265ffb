"""The paper's analyses, on trials whose trough is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from surrogate.analysis import linear, logistic
from surrogate.analysis.holdout import AnalysisNotApplicableError, split_folds
from surrogate.analysis.inverse import find_conflicting_pair, fit_inverse
from surrogate.analysis.networks import fit_paper_network


def make_trials(count, seed=0):
    """The trough is dropout = 0.08 * log2(units), and its two walls mirror each other."""
    rng = np.random.default_rng(seed)
    units, dropout = np.floor(2 ** rng.uniform(3, 10, count)), rng.random(count)
    return units, dropout, 0.3 + np.abs(dropout - 0.08 * np.log2(units))


@pytest.mark.parametrize("seed", range(10))
def test_folds_hold_each_trial_out_once_and_are_stratified(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(rng.integers(5, 200)) < 0.2
    splits = split_folds(len(labels), labels)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(len(labels)))
    assert all(sorted([*fitted, *held]) == list(range(len(labels))) for fitted, held in splits)
    assert np.ptp([labels[held].sum() for _, held in splits]) <= 1


def test_lines_find_the_trough_and_err_more_at_looser_thresholds():
    lines = linear.fit_lines(*make_trials(2000))
    assert [line.trials for line in lines.by_percentile.values()] == [100, 200, 300, 400, 500]
    for line in [*lines.by_percentile.values(), *lines.by_cost]:
        assert line.slope == pytest.approx(0.08, abs=0.005)
        # The selected trials lie evenly within (threshold - 0.3) of the trough.
        assert line.error == pytest.approx((line.threshold - 0.3) / 2, rel=0.15)
    assert len(lines.by_cost) >= 4


def test_a_lines_error_is_on_held_out_trials():
    units, dropout = 2.0 ** np.arange(3, 8), np.array([0, 0, 0, 0, 1.0])
    line = linear.fit_line(units, dropout, np.zeros(5), threshold=1)
    assert line.error > 1.5 * np.abs(line.predict_dropout(units) - dropout).mean()


def test_a_range_like_the_papers_gives_its_thresholds():
    thresholds = linear.compute_cost_thresholds(np.linspace(0.54, 0.58, 401))
    assert thresholds == [k / 1000 for k in range(540, 551)]


def test_a_boundary_is_scikit_learns():
    units, dropout, cost = make_trials(300)
    cost += np.random.default_rng(1).normal(0, 0.1, 300)
    boundary = logistic.fit_boundary(units, dropout, cost, percentile=25, degree=3)
    scaled = StandardScaler().fit_transform(np.column_stack([np.log2(units), dropout]))
    x = PolynomialFeatures(3).fit_transform(scaled)
    model = LogisticRegression(C=1 / logistic.RIDGE, fit_intercept=False, tol=1e-10, max_iter=9999)
    expected = model.fit(x, cost <= boundary.threshold).predict_proba(x)[:, 1]
    assert_allclose(boundary.predict_probability(units, dropout), expected, atol=1e-3)


def test_boundaries_separate_a_trough_and_not_noise():
    units, dropout, cost = make_trials(400)
    boundaries = logistic.fit_boundaries(units, dropout, cost)
    assert [(b.percentile, b.degree) for b in boundaries] == [(10, 2), (10, 3), (25, 2), (25, 3)]
    assert all(b.accuracy > 0.95 for b in boundaries)
    shuffled = logistic.fit_boundaries(units, dropout, np.random.default_rng(1).permutation(cost))
    assert all(b.accuracy <= b.majority + 0.01 for b in shuffled)


def test_the_inverse_network_cannot_distinguish_the_two_sides_of_the_trough():
    units, dropout, cost = make_trials(1000)
    inverse = fit_inverse(units, dropout, cost, 1.2 - cost)
    forward = fit_paper_network(units, dropout, cost)
    assert inverse.error > 2 * forward.error
    assert forward.error < forward.constant_error / 3
    low, high = inverse.conflicting_pair
    assert abs(cost[low] - cost[high]) < 0.01
    assert abs(np.log2(units[low] / units[high])) < 0.25
    assert dropout[low] < 0.08 * np.log2(units[low]) < dropout[high]


def test_a_true_function_has_no_clash():
    units, dropout, _ = make_trials(500)
    assert (
        find_conflicting_pair(np.column_stack([np.log2(units), dropout**2 + dropout]), dropout)
        is None
    )


@pytest.mark.parametrize("analysis", [linear.fit_lines, logistic.fit_boundaries, fit_paper_network])
def test_too_few_trials_are_refused_with_the_count(analysis):
    with pytest.raises(
        AnalysisNotApplicableError, match=r"at least \d+ survey trials; there are 8\."
    ):
        analysis(*make_trials(8))


def test_degenerate_trials_are_refused():
    units, dropout, cost = make_trials(100)
    with pytest.raises(AnalysisNotApplicableError, match="one width"):
        linear.fit_lines(np.full(100, 8), dropout, cost)
    with pytest.raises(AnalysisNotApplicableError, match="one cost"):
        logistic.fit_boundaries(units, dropout, np.ones(100))
