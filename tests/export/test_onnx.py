"""The ONNX file equals `predict`. ONNX Runtime runs it, and nothing is trained."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.errors import InputError
from sweep.export.__main__ import main
from sweep.export.model import build_onnx_model
from sweep.predict import Predictor
from sweep.storage.saved_model import _ACTIVATIONS

RELEASED = Path(__file__).parents[1] / "storage" / "released"
ROWS = 240


def build_predictor(table, activation="tanh", **settings):
    """Return the table's real encoding, with a random network that uses every feature."""
    table = pd.DataFrame(table)
    table = table if "y" in table else table.assign(y=np.sin(np.arange(len(table))))
    dataset = DatasetSettings("file", target="y", **settings)
    encoding = prepare_data(dataset, SplitSettings(test=0, time="none"), table).encoding
    outputs = len(encoding.classes) if encoding.task == "multiclass" else 1
    layers = [("InputLayer", None), ("Dense", activation), ("Dense", "linear"), ("Activation", "")]
    config = [
        {"class_name": kind, "config": {"name": str(index), "activation": function}}
        for index, (kind, function) in enumerate(layers)
    ]
    rng = np.random.default_rng(0)
    with h5py.File(weights := io.BytesIO(), "w") as file:
        for name, shape in (("1", (encoding.width, 8)), ("2", (8, outputs))):
            file[f"layers/{name}/vars/0"] = rng.normal(0, 0.4, shape).astype(np.float32)
            file[f"layers/{name}/vars"].attrs["name"] = name
    with zipfile.ZipFile(model := io.BytesIO(), "w") as archive:
        archive.writestr("config.json", json.dumps({"config": {"layers": config}}))
        archive.writestr("model.weights.h5", weights.getvalue())
    return Predictor(encoding, model.getvalue())


def run_onnx(model, table):
    onnx.checker.check_model(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(
        None, {each.name: np.asarray(table[each.name]) for each in session.get_inputs()}
    )


def assert_equal_outputs(predictor, table, model=None):
    table = pd.DataFrame(table)
    expected = predictor(table, quiet=True, new_labels=True)
    prediction, *probabilities = run_onnx(model or build_onnx_model(predictor), table)
    if probabilities:
        assert prediction.tolist() == expected["prediction"].tolist()
        np.testing.assert_allclose(probabilities[0], expected.iloc[:, 1:], atol=1e-5)
    else:
        tolerance = 1e-5 * predictor.encoding.target_scale
        np.testing.assert_allclose(prediction, expected["prediction"], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["format_1", "format_2"])
def test_the_command_exports_a_released_run(name, tmp_path):
    main([str(RELEASED / name), str(path := tmp_path / "model.onnx")])
    predictor, rng, table = Predictor.from_directory(RELEASED / name), np.random.default_rng(0), {}
    for spec, rule in zip(predictor.encoding.readings, predictor.encoding.rules, strict=True):
        if spec.kind == "category":
            table[spec.name] = rng.choice([*rule.levels, "", "unseen"], 5000)
            continue
        values = rng.normal(rule.mean, 3 * rule.deviation, 5000)
        values[::7], values[::11] = np.nan, 0
        dates = pd.to_datetime(values, unit="s") if spec.kind == "date" else None
        table[spec.name] = values if dates is None else dates.strftime("%Y-%m-%d").fillna("")
    for row_count in (0, 1, 5000):  # the last takes several blocks
        assert_equal_outputs(predictor, pd.DataFrame(table)[:row_count], onnx.load(path))


@pytest.mark.parametrize("activation", _ACTIVATIONS)
def test_numbers_with_missing_values_and_outliers(activation):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.lognormal(0, 2, ROWS), "b c": rng.standard_cauchy(ROWS)})
    table.iloc[::9] = np.nan
    predictor = build_predictor(table.assign(y=1.7e9 + rng.normal(size=ROWS)), activation)
    assert all(rule.tail and rule.marks_missing for rule in predictor.encoding.rules)
    assert_equal_outputs(predictor, pd.concat([table, table * -1e6]))


@pytest.mark.parametrize(
    "labels", [(0, 1), (False, True), (0.5, 2.0), ("no", "yes"), ("007", "b", "c"), (3, -1, 7)]
)
def test_predictions_have_the_targets_type_and_use_the_threshold(labels):
    table = {"a": np.random.default_rng(0).normal(size=ROWS), "y": np.resize(labels, ROWS)}
    predictor = build_predictor(table, task="binary" if len(labels) == 2 else "multiclass")
    predictor = replace(predictor, encoding=replace(predictor.encoding, threshold=0.45))
    assert_equal_outputs(predictor, table)


LABELS = [
    "New York",
    "Zürich",
    "МОСКВА",
    "ООО Ромашка",
    "ＡＢ",
    "m²",
    "서울",
    "Inc.",
    "7",
    "012",
    "",
]
SPELLINGS = [
    *("new  york", " NEW\tYORK ", "NewYork", "New Yor", "New York City", "Zu\u0308rich", "ZÜRICH"),
    *("Zurich", "москва\xa0", "ab", "m2", "inc", '"Inc."', "7.0", "12", "70", "N/A", "nUll", "?"),
    *(" ", "unseen", "😀", "x" * 300),
]


@pytest.mark.parametrize("mode", [None, "exact"])
@pytest.mark.parametrize("labels", [LABELS, ["True", "False"], ["Aa", "aA", "AA"]])
def test_labels_match_in_any_spelling(labels, mode):
    predictor = build_predictor({"a": np.resize(labels, ROWS)}, labels=mode)
    assert_equal_outputs(predictor, {"a": [*labels, *SPELLINGS, "1", "0", "yes", "aa"]})
    assert_equal_outputs(predictor, {"a": ["", ""]})


def test_many_labels_get_their_target_encoding():
    labels = [f"Shop {k}" for k in np.random.default_rng(0).integers(0, 200, 2000)]
    predictor = build_predictor({"a": labels})
    assert predictor.encoding.rules[0].effects
    assert_equal_outputs(predictor, {"a": [*labels, "Shop 200", "", "SHOP 3"]})


TIMES = pd.to_datetime(np.random.default_rng(0).uniform(-9e8, 1.8e9, ROWS).round(3), unit="s")


@pytest.mark.parametrize(
    "dates",
    [
        *map(TIMES.strftime, ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%MZ", "%Y-%m")),
        *map(TIMES.strftime, ("%d.%m.%Y", "%m/%d/%Y %H:%M", "%d-%m-%y", "%Y/%m/%d", "%H:%M:%S")),
        *(
            [time.isoformat() for time in TIMES.tz_localize("UTC").tz_convert(zone)]
            for zone in ("America/St_Johns", "Asia/Tokyo")
        ),
    ],
    ids=lambda dates: dates[0],
)
def test_dates_in_the_training_format(dates):
    table = {"when": [*dates, "", "", "NA"]}
    predictor = build_predictor(table, last_year=2030)
    assert predictor.encoding.readings[0].kind == "date"
    assert_equal_outputs(predictor, table)


@pytest.mark.parametrize("cell", ["soon", "2023-02-29", "2024-13-01", "3/4/2024", "3 Jan 2024"])
def test_an_unsupported_date_fails_by_column_name(cell):
    model = build_onnx_model(build_predictor({"when": TIMES}))
    with pytest.raises(Exception, match="column 'when' has an invalid date"):
        run_onnx(model, pd.DataFrame({"when": ["2024-02-29", cell]}))


@pytest.mark.parametrize(
    ("name", "values", "settings"),
    [
        ("prediction", np.arange(ROWS) / 7, {}),
        ("count", 2**62 + np.arange(ROWS) % 50, {"numbers": ["count"]}),
        ("city", np.resize(["a b", "a\tb", "c"], ROWS), {"labels": "exact"}),
    ],
)
def test_an_inexpressible_column_is_refused_by_name(name, values, settings):
    with pytest.raises(InputError, match=f"column '{name}' cannot be exported"):
        build_onnx_model(build_predictor({name: values}, **settings))


@pytest.mark.parametrize(
    ("run", "output", "message"),
    [
        ("format_2_function/run", "model.onnx", "tuned a function"),
        ("format_1", "model.keras", "must end in .onnx"),
        ("format_1", "missing/model.onnx", "cannot write"),
    ],
)
def test_bad_arguments_write_nothing(run, output, message, tmp_path):
    with pytest.raises(InputError, match=message):
        main([str(RELEASED / run), str(tmp_path / output)])
    assert not list(tmp_path.iterdir())
