"""A user's tables and spaces through the Python API, with real training."""

import numpy as np
import pandas as pd
import pytest

import sweep
from benchmarks.simulated import use_engine
from sweep.errors import InputError

pytestmark = pytest.mark.usefixtures("local_ray")
SMALL = {"units": {"low": 4, "high": 16}, "depth": 1, "learning_rate": 0.02}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    size, color = rng.normal(size=300), rng.choice(["red", "green", "blue"], 300)
    kind = np.where(color == "red", "Ruby", np.where(size > 0, "=Big", "small"))
    price = 1000 + 200 * size + 300 * (color == "red") + rng.normal(0, 10, 300)
    return pd.DataFrame({"size": size, "colour": color, "kind": kind, "price": price})


def test_cross_validated_classification_and_its_warm_start(frame, tmp_path):
    table = frame.drop(columns="price")
    settings = {
        "data": table,
        "target": "kind",
        "split": {"folds": 3},
        "metric": "auc",
        "epochs": 30,
    }
    overrides = ("space=paper", "space.dropout.high=0.3", "finalists=1")
    first = sweep.run(
        *overrides, search="random", trials=6, space=SMALL, out=tmp_path / "a", **settings
    )

    assert first.summary["test"]["accuracy"] > 0.9
    assert first.summary["best"]["score"] == pytest.approx(first.trials["val_auc"].tail(5).mean())
    new = pd.DataFrame({"colour": ["red", "blue", "mauve"], "size": [0, 2, -2]}, index=[7, 8, 9])
    predictions = sweep.open_run(tmp_path / "a").predict(new)
    assert predictions["prediction"].to_dict() == {7: "Ruby", 8: "=Big", 9: "small"}
    assert predictions.iloc[:, 1:].sum(axis=1).to_numpy() == pytest.approx(1)
    assert first.figures()

    warm_settings = {"warm_start": tmp_path / "a", "trials": 3, "finalists": 0, "target": "kind"}
    second = sweep.run("space.units.high=12", data=table, out=tmp_path / "b", **warm_settings)
    assert list(second.trials["stage"]) == ["zoom"] * 3
    assert (len(second.stored.earlier), second.stored.metric.name) == (11, "auc")
    assert second.winner["units"] <= 12
    with pytest.raises(InputError, match="warm_start needs the same data"):
        sweep.run(data=table.iloc[1:], out=tmp_path / "c", **warm_settings)
    with pytest.raises(InputError, match="epochs was 30 and is now 5"):
        sweep.run(data=table, epochs=5, out=tmp_path / "c", **warm_settings)
    assert not (tmp_path / "c").exists()


def test_regression_is_scored_and_predicted_in_the_targets_units(frame, tmp_path):
    table = frame.drop(columns="kind")
    settings = {"data": table, "target": "price", "space": SMALL | {"dropout": 0}, "out": tmp_path}
    result = sweep.run("space=paper", search="grid", trials=3, finalists=0, **settings)

    error = np.sqrt(np.mean((result.predict(table)["prediction"] - table["price"]) ** 2))
    assert 8 < result.summary["test"]["loss"] < 30 < result.summary["baselines"]["constant"]["loss"]
    assert error == pytest.approx(result.summary["test"]["loss"], rel=0.4)
    assert result.trials["val_accuracy"].isna().all()
    with pytest.raises(InputError, match="needs classes"):
        sweep.run("space=paper", metric="accuracy", **settings)


def test_any_front_point_is_exported_and_layers_beyond_the_depth_are_omitted(frame, tmp_path):
    space = {"depth": {"low": 2, "high": 3}, "units_3": {"low": 2, "high": 16}, "units": 8}
    space["learning_rate"] = 0.01
    settings = {
        "data": frame.drop(columns="kind"),
        "target": "price",
        "epochs": 30,
        "out": tmp_path,
    }
    settings |= {"space": space, "metric": ["loss", "parameters"], "trials": 8, "finalists": 0}
    result = sweep.run("space=empty", "search=random", **settings)
    trials, smallest = result.trials, result.front[-1]

    assert trials["units_3"].isna().equals(trials["depth"] == 2)
    assert smallest["parameters"] == trials["parameters"].min()
    assert smallest["config"]["depth"] == 2 and "units_3" not in smallest["config"]
    other = trials[trials["parameters"] != result.summary["best"]["parameters"]].iloc[0]
    chosen = sweep.run("space=empty", "search=random", export=other["trial"], **settings)
    assert chosen.summary["best"]["parameters"] == other["parameters"]
    assert chosen.summary["test"]["loss"] != result.summary["test"]["loss"]
    pd.testing.assert_frame_equal(chosen.trials, trials)
    with pytest.raises(InputError, match="no finished trial 99"):
        sweep.run("space=empty", "search=random", export=99, **settings)


def test_a_failing_report_leaves_the_run_finished(tmp_path, monkeypatch, capsys):
    def raise_error(*_):
        raise ZeroDivisionError

    settings = {"search": "random", "trials": 4, "finalists": 0, "epochs": 1, "out": tmp_path}
    with monkeypatch.context() as patch, use_engine(speed=0.0):
        patch.setattr("sweep.report.page.write_report", raise_error)
        result = sweep.run(**settings)
    assert result.winner and not result.report.exists()
    assert "the run is finished, but its report failed" in capsys.readouterr().err
    assert sweep.run(**settings).report.exists()
    assert "already finished" in capsys.readouterr().out
