import numpy as np
import pandas as pd
import pytest

from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.evaluation.contributions import compute_contributions, summarize_contributions
from sweep.report.sections.predictions import iter_prediction_panels


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(201, 13)), columns=list("abcdefghijkly"))
    table["shop"] = rng.choice(["a", "b", "c"], 201, p=[0.2, 0.6, 0.2])
    return prepare_data(DatasetSettings("file", target="y"), SplitSettings(), table)


def predict_logits(x):
    """The last three features are the shops, the most frequent first."""
    return (3 * x[:, 0] + x[:, 1] * x[:, 2] + 2 * x[:, -1])[:, None]


def test_contributions_are_the_shapley_values(data):
    x, encoding = data.test.x, data.encoding
    medians = np.array([(r.median - r.mean) / r.deviation for r in encoding.rules[:3]])
    shift, middle = x[:, :3] - medians, (x[:, :3] + medians) / 2
    expected = np.zeros((len(x), 14))
    expected[:, :3] = shift * np.c_[np.full(len(x), 3), middle[:, 2], middle[:, 1]]
    expected[:, 12], expected[:, 13] = 2 * x[:, -1], 3 * medians[0] + medians[1] * medians[2]
    expected *= encoding.target_scale
    expected[:, 13] += encoding.target_mean
    actual = compute_contributions(encoding, predict_logits, x)
    assert np.abs(actual - expected).sum() < 0.03 * np.abs(expected).sum()  # they are sampled
    assert actual.sum(axis=1) == pytest.approx(expected.sum(axis=1), abs=1e-5)


def test_a_row_is_explained_alike_among_any_others_and_global_state_is_kept(data):
    def explain_rows(x):
        return compute_contributions(data.encoding, lambda x: x.max(1, keepdims=True), x)

    np.random.seed(1)  # noqa: NPY002
    assert explain_rows(data.test.x[:3])[2] == pytest.approx(explain_rows(data.test.x[2:3])[0])
    assert np.random.random() == np.random.RandomState(1).random()  # noqa: NPY002


def test_the_report_ranks_the_columns_unless_the_model_is_too_slow(data):
    summary = summarize_contributions(data.encoding, predict_logits, data.test.x, 1e-4)
    assert summary["columns"][0]["name"] == "a"
    first = summary["columns"][0]
    assert np.argsort(first["ranks"]).tolist() == np.argsort(first["values"]).tolist()
    [panel] = iter_prediction_panels({"contributions": summary}, "regression")
    assert panel.figure["data"][0]["x"] == first["values"]
    assert summarize_contributions(data.encoding, predict_logits, data.test.x, 1.0) is None
