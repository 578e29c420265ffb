"""The output of `predict`. The stored example's network accepts any table of 13 numbers."""

import io
import json
import pickle
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sweep import ZoomClassifier, predict
from sweep.data.encoding import Encoding
from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.errors import InputError
from sweep.predict import Predictor
from sweep.storage import files
from sweep.storage.saved_model import SavedModel

EXAMPLE = Path(__file__).parents[1] / "storage" / "released" / "format_1"
MODEL = (EXAMPLE / files.MODEL).read_bytes()
X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 13))).add_prefix("x")


@pytest.mark.parametrize("csv", [False, True])
@pytest.mark.parametrize(
    "pair", [(0, 1), (-1, 1), (False, True), (0.5, 2.0), ("no", "yes"), ("007", "012")]
)
def test_labels_come_back_in_the_targets_type(pair, csv, prepare_table, save_file):
    table = X.assign(churn=pair * 20)
    encoding = prepare_table(save_file(table.to_csv(index=False)) if csv else table).encoding
    predicted = Predictor(encoding, MODEL)(X)["prediction"]
    assert set(predicted) == set(pair) and predicted.dtype == table.churn.dtype


DATES = pd.to_datetime(["2024-01-01", "2024-02-01"])
TYPED_LABELS = {
    "pd.cut": pd.cut([0.2, 0.7], [0, 0.5, 1]),
    "interval": pd.interval_range(0, 2),
    "timestamp": DATES,
    "zoned timestamp": DATES.tz_localize("Europe/Oslo"),
    "period": DATES.to_period("M"),
    "timedelta": pd.to_timedelta([1, 2], "D"),
    "date": [date(2024, 1, 1), date(2024, 2, 1)],
    "time": [time(9), time(17)],
    "decimal": [Decimal("0.10"), Decimal("0.25")],
    "large integer": [2**62, 2**62 + 1],
    "mixed": [1, "two"],
}


def build_typed_target(kind):
    return pd.Series(TYPED_LABELS[kind]).take([0, 1] * 20).reset_index(drop=True)


@pytest.mark.parametrize(
    ("kind", "as_parquet"),
    [*((kind, False) for kind in TYPED_LABELS), ("date", True), ("zoned timestamp", True)],
)
def test_stored_labels_keep_a_non_json_type(kind, as_parquet, prepare_table, tmp_path):
    source = table = X.assign(churn=build_typed_target(kind))
    if as_parquet:
        table.to_parquet(source := tmp_path / "t.parquet")
    stored = json.loads(json.dumps(prepare_table(source).encoding.to_json()))
    output = Predictor(Encoding.from_json(stored), MODEL)(X)
    assert set(output.prediction) == set(table.churn)
    is_second = output.iloc[:, 2] >= 0.5
    assert list(output.prediction == table.churn) == list(is_second == [False, True] * 20)


@pytest.mark.parametrize(
    "kind", [kind for kind in TYPED_LABELS if kind not in ("mixed", "decimal")]
)
def test_the_classifier_predicts_labels_in_the_targets_type(kind, monkeypatch):
    def fit_encoding_only(self, X, y, task, sample_weight):
        table = self._validate_table(X, reset=True).assign(y=y)
        encoding = prepare_data(
            DatasetSettings("file", target="y"), SplitSettings(), table
        ).encoding
        self.predictor_ = Predictor(encoding, MODEL)
        return self

    monkeypatch.setattr(ZoomClassifier, "_fit_table", fit_encoding_only)
    y = build_typed_target(kind)
    model = ZoomClassifier().fit(X, y)
    predicted = pd.Series(model.predict(X))
    assert set(predicted) == set(y)
    assert model.score(X, y) == (predicted == y).mean() > 0


@pytest.mark.parametrize("pair", [("0", "1"), (" <=50K", " >50K"), ("False", "True")])
def test_a_frames_text_labels_stay_as_they_were(pair, prepare_table):
    encoding = prepare_table(X.assign(churn=pair * 20)).encoding
    assert set(Predictor(encoding, MODEL)(X)["prediction"]) == set(pair)


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 20), (0, 1e41), (0, 1e-50)])
def test_the_predicted_error_is_the_scored_one_for_any_size(offset, scale, prepare_table):
    table = X.assign(churn=offset + scale * X.x0, side=["train", "test"] * 20)
    result, test = prepare_table(table, split={"column": "side"}), table[1::2]
    errors = SavedModel(MODEL).predict_logits(result.test.x)[:, 0] - result.test.y
    predicted = Predictor(result.encoding, MODEL)(test)["prediction"]
    np.testing.assert_allclose(
        (predicted - test.churn) / result.encoding.target_scale, errors, atol=1e-5
    )


def test_the_threshold_decides_and_a_predictor_pickles(prepare_table):
    encoding = replace(prepare_table(X.assign(churn=[0, 1] * 20)).encoding, threshold=0.3)
    output = pickle.loads(pickle.dumps(Predictor(encoding, MODEL)))(X)
    assert output.probability_1.between(0.3, 0.5).any()
    assert list(output.prediction) == list(output.probability_1 >= 0.3)


def test_arrays_records_and_blocks_give_the_frames_predictions(prepare_table, monkeypatch):
    predictor = Predictor(prepare_table(X.assign(churn=[0, 1] * 20)).encoding, MODEL)
    expected = predictor(X)
    monkeypatch.setattr(predict, "_BLOCK_NUMBERS", 100)
    for table in (X.to_numpy(), X.to_dict("records"), X.to_numpy().tolist()):
        pd.testing.assert_frame_equal(predictor(table), expected, atol=1e-6)
    assert list(predictor(X[:0]).columns) == list(expected.columns)
    with pytest.raises(InputError, match="needs all 14, or all but the target"):
        predictor(X.to_numpy()[:, 1:])


def test_kept_columns_come_first_with_their_index(prepare_table):
    predictor = Predictor(prepare_table(X.assign(churn=[0, 1] * 20)).encoding, MODEL)
    table = X.assign(id=range(40), prediction=0).set_axis([7] * 40)
    pd.testing.assert_frame_equal(
        predictor(table, keep=["ID", "x3"]).iloc[:, :2], table[["id", "x3"]]
    )
    for name, message in (("idd", "did you mean 'id'"), ("prediction", "already has")):
        with pytest.raises(InputError, match=message):
            predictor(table, keep=name)


def test_the_command_keeps_text_as_text_and_loads_no_backend(prepare_table, save_file, tmp_path):
    run_directory = shutil.copytree(EXAMPLE, tmp_path / "run")
    table = X.assign(x0=["a", "b"] * 20, churn=["=no", "@yes"] * 20)
    files.write_json(run_directory / files.ENCODING, prepare_table(table).encoding.to_json())
    ids = ["007", "=1+1", "x\r=2", "-5", None]
    new = table[:5].assign(x0=["a", "b", "c", "a", "a"], **{"+id": ids})
    script = (
        "import sys, sweep.predict as p; p.main();"
        "assert not {'keras', 'ray', 'scipy', 'hydra', 'plotly'} & set(sys.modules)"
    )
    arguments = [
        run_directory,
        save_file(new.to_csv(index=False, lineterminator="\r\n")),
        "--keep",
        "+id",
    ]
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        capture_output=True,
        cwd=EXAMPLE.parents[3],
        check=True,
    )
    output = pd.read_csv(io.BytesIO(process.stdout), dtype=str, keep_default_na=False)
    assert list(output.columns) == ["'+id", "prediction", "probability_=no", "probability_@yes"]
    assert list(output["'+id"]) == ["007", "'=1+1", "x\n=2", "-5", ""]
    assert set(output.prediction) <= {"'=no", "'@yes"}
    assert b"1 row with a label in 'x0' that is new" in process.stderr


def test_a_reader_that_stops_early_gets_no_error(tmp_path):
    [table] = (EXAMPLE.parents[3] / "sweep" / "data" / "heart").glob("*.csv")
    pd.concat([pd.read_csv(table)] * 20).to_csv(path := tmp_path / "new.csv", index=False)
    command = shlex.join([sys.executable, "-m", "sweep.predict", str(EXAMPLE), str(path)])
    process = subprocess.run(f"{command} | head -1", shell=True, capture_output=True, check=True)
    assert process.stdout.startswith(b"prediction,") and b"rror" not in process.stderr


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, True), ({"split": {"time": "none"}}, False)]
)
def test_an_estimator_validates_chronological_rows_by_time(settings, expected, monkeypatch):
    def stop_after_prepare(*arguments):
        raise InterruptedError(prepare_data(*arguments).by_time)

    monkeypatch.setattr("sweep.objectives.network.prepare_data", stop_after_prepare)
    table = X.assign(day=pd.date_range("2024", periods=len(X)))
    with pytest.raises(InterruptedError) as stopped:
        ZoomClassifier(settings=settings).fit(table, [0, 1] * 20)
    assert stopped.value.args == (expected,)


def test_contributions_add_up_to_the_probability(prepare_table):
    table = X.rename(columns={"x0": "base_value"})
    predictor = Predictor(prepare_table(table.assign(churn=[3, 7] * 20)).encoding, MODEL)
    rows = table[:3].set_axis(list("abc"))
    for label, name in ((None, "probability_7"), (3, "probability_3"), ("3", "probability_3")):
        contributions = predictor.explain(rows, label)
        assert list(contributions) == [*table, "base_value_"]
        pd.testing.assert_series_equal(
            contributions.sum(axis=1), predictor(rows)[name], check_names=False, atol=1e-6
        )
    assert predictor.explain(rows[:0]).shape == (0, 14)
    with pytest.raises(InputError, match="label 5 is not a class"):
        predictor.explain(rows, 5)
    with pytest.raises(InputError, match="already has a column 'x1'"):
        predictor.explain(rows, keep="x1")


@pytest.mark.parametrize(
    ("y", "message"), [([0, 1] * 20, "regression"), (X.x0**3, "intervals.npz")]
)
def test_an_interval_needs_a_calibrated_regression(y, message, prepare_table):
    with pytest.raises(InputError, match=message):
        Predictor(prepare_table(X.assign(churn=y)).encoding, MODEL)(X, interval=0.9)
