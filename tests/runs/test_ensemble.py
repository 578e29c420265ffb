"""The default for a user's table, with real training: an ensemble, kept, resumed and extended."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.backends.pack.backend import PackBackend
from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.storage import files
from sweep.training.sizing import choose_fold_count

pytestmark = pytest.mark.usefixtures("local_ray")
SMALL = {"target": "y", "epochs": 30, "space": {"units": 16, "depth": 1}, "quiet": True}
SMALL["search"] = {"round_size": 10}  # by default it follows the number of cores


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    a, b, shop = rng.normal(size=600), rng.normal(size=600), rng.choice(list("pqr"), 600)
    y = np.sin(3 * a) + b * (shop == "p") + 0.3 * rng.normal(size=600) > 1
    return pd.DataFrame({"a": a, "b": b, "shop": shop, "y": y})


@pytest.fixture(scope="module")
def first(frame, local_ray, tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    return sweep.run(data=frame, trials=10, metric="f1", ensemble=4, out=out, **SMALL)


def test_plain_keras_gets_the_reported_score_from_the_one_file(frame, first, tmp_path):
    summary, directory = first.summary, first.stored.folder
    members = summary["ensemble"]["members"]
    data = prepare_data(
        DatasetSettings("file", target="y"), SplitSettings(), frame, choose_fold_count
    )
    np.savez(tmp_path / "rows", data.test.x, data.test.y)
    script = (
        "import sys, keras, numpy; model = keras.saving.load_model(sys.argv[1]);"
        "print(model.evaluate(*numpy.load(sys.argv[2]).values(), verbose=0))"
    )
    arguments = [sys.executable, "-c", script, directory / files.MODEL, tmp_path / "rows.npz"]
    loss, _ = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)

    assert loss == pytest.approx(summary["test"]["loss"], rel=1e-4)
    assert loss < summary["baselines"]["linear"]["loss"]
    assert 1 <= len(members) <= 4 and sum(member["weight"] for member in members) == pytest.approx(
        1
    )
    assert summary["trials"]["final"] == 0
    kept = {path.name.split(".")[0] for path in directory.glob("networks/*.weights.npz")}
    assert len(kept) == len({member["trial"] for member in members})


def test_predictions_use_the_threshold_that_was_chosen(frame, first):
    threshold = first.summary["test"]["threshold"]
    predictions = first.predict(frame)
    assert threshold != 0.5
    assert predictions["prediction"].equals(predictions["probability_True"] >= threshold)


def test_test_labels_change_nothing_but_the_test_score(frame, tmp_path):
    sides = frame.assign(side=np.where(frame.index % 4, "train", "test"))
    flipped = sides.assign(y=sides["y"] ^ (sides["side"] == "test"))
    a, b = (
        sweep.run("split.column=side", data=table, trials=3, out=tmp_path / name, **SMALL)
        for name, table in (("a", sides), ("b", flipped))
    )
    pd.testing.assert_frame_equal(a.predict(frame), b.predict(frame), check_exact=True)
    assert a.summary["test"]["loss"] < b.summary["test"]["loss"]


@pytest.mark.slow
def test_a_stopped_run_has_a_model_and_resumes_to_the_same_one(frame, tmp_path, monkeypatch):
    def stop_in_the_second_round(backend, batch):
        if batch.trials[0].number:
            raise KeyboardInterrupt
        submit(backend, batch)

    settings, submit = {"data": frame, "trials": 13, **SMALL}, PackBackend.submit_batch
    uninterrupted = sweep.run(out=tmp_path / "whole", **settings)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:
        patch.setattr(PackBackend, "submit_batch", stop_in_the_second_round)
        sweep.run(out=tmp_path / "cut", **settings)
    notes = "\n".join(stop.value.__notes__)

    assert "add trials=10" in notes and "python -m sweep.predict" in notes
    assert (
        sweep.open_run(tmp_path / "cut").predict(frame)["prediction"] == frame["y"]
    ).mean() > 0.8
    resumed = sweep.run(out=tmp_path / "cut", **settings)
    pd.testing.assert_frame_equal(
        resumed.predict(frame), uninterrupted.predict(frame), check_exact=True
    )


@pytest.mark.slow
def test_a_warm_start_uses_trials_whose_weights_were_pruned(frame, first, tmp_path):
    source = first.stored.folder
    for path in source.glob("networks/*.weights.npz"):
        path.unlink()
    later = sweep.run(data=frame, target="y", warm_start=source, trials=1, out=tmp_path, quiet=True)
    members = later.summary["ensemble"]["members"]
    assert any(member["earlier"] for member in members)
    assert later.summary["test"]["loss"] < 1.1 * first.summary["test"]["loss"]


def test_dated_rows_export_networks_that_trained_on_the_latest(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    # The shop `new` opens in the last of the validation rows, where no forward fold trains.
    shop = np.where((np.arange(600) > 445) & (rng.random(600) < 0.5), "new", "old")
    day = pd.date_range("2020-01-01", periods=600)
    table = pd.DataFrame({"day": day, "x": x, "shop": shop, "y": x + 5 * (shop == "new")})
    result = sweep.run(data=table, trials=3, out=tmp_path, **SMALL | {"epochs": 60})
    assert result.summary["test"]["loss"] < result.summary["baselines"]["constant"]["loss"] * 0.75
