from dataclasses import replace

import numpy as np
import pytest

from sweep.data.rows import Rows
from sweep.errors import InputError
from sweep.evaluation.prediction_intervals import (
    IntervalModel,
    fit_interval_model,
    measure_coverage,
)


def sample_rows(row_count, seed):
    """The noise grows tenfold with the first of eight features. The prediction is always 0."""
    rng = np.random.default_rng(seed)
    x = rng.random((row_count, 8), np.float32)
    return Rows(x, rng.normal(size=row_count) * (0.1 + 0.9 * x[:, 0]))


def fit_model(rows, groups=None):
    count = len(rows.y)
    return fit_interval_model(rows, np.arange(count), np.zeros((count, 1)), groups)


def compute_covered(model, rows):
    scales = model.predict_scales(rows.x, np.zeros((len(rows.y), 1)))
    return np.abs(rows.y) <= scales * model.get_multiplier(0.9)


TEST = sample_rows(10_000, seed=100)


@pytest.mark.parametrize("seed", range(3))
def test_intervals_cover_all_rows_and_the_noisiest_third(seed):
    model = IntervalModel.from_bytes(fit_model(sample_rows(1500, seed)).to_bytes())
    covered = compute_covered(model, TEST)
    assert 0.87 <= covered.mean() <= 0.93
    assert covered[TEST.x[:, 0] > 2 / 3].mean() >= 0.82
    [reported] = [
        entry
        for entry in measure_coverage(model, TEST, np.zeros((10_000, 1)), target_scale=1)
        if entry["level"] == 0.9
    ]
    assert reported["covered"] == pytest.approx(covered.mean())
    assert reported["thirds"][2]["width"] > 2 * reported["thirds"][0]["width"]


def test_copies_of_a_row_do_not_narrow_the_intervals():
    rows, groups = sample_rows(300, 0), np.arange(300).repeat(20)
    model = fit_model(Rows(rows.x[groups], rows.y[groups]), groups)
    assert compute_covered(model, TEST).mean() >= 0.87


def test_rows_without_weight_do_not_count():
    rows, weight = sample_rows(2000, 0), np.arange(2000) % 2.0
    model = fit_model(replace(rows, y=np.where(weight, rows.y, 100), weight=weight))
    assert 0.87 <= compute_covered(model, TEST).mean() <= 0.93


def test_exact_predictions_get_no_width():
    model = fit_model(replace(sample_rows(50, 0), y=np.zeros(50)))
    assert model.get_multiplier(0.9) == 0


@pytest.mark.parametrize("level", [0, 1, 90, "0.9", np.nan, 0.96])
def test_an_unattainable_level_is_refused(level):
    with pytest.raises(InputError, match="20 validation rows" if level == 0.96 else "between"):
        fit_model(sample_rows(20, 0)).get_multiplier(level)
