"""model=custom: a user's function as ordinary Tune trials."""

from pathlib import Path

import pandas as pd
import pytest

import sweep
from sweep.__main__ import main
from sweep.errors import InputError, RunError

pytestmark = pytest.mark.usefixtures("function_ray")
EXAMPLES = Path(__file__).parents[2] / "examples"
SOURCE = """
import os
from pathlib import Path

from beside import BEST


def bowl(config):
    if config["x"] > 0.8:
        raise KeyError("too far")
    if config["x"] < 0.1:
        return {"gain": float("nan")}
    return {"gain": -((config["x"] - BEST) ** 2), "marker": len(Path("marker").read_text())}


def curve(config):
    for step in range(1, 10):
        yield config["x"] + 1 / step


def broken(config):
    return {"los": 1}


def fatal(config):
    return config["x"] if config["x"] < 0.7 else os._exit(1)
"""


@pytest.fixture
def build_overrides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)
    Path("beside.py").write_text("BEST = 0.4")
    Path("marker").write_text("abc")
    space = "space.x={type:float,low:0,high:1}"
    return lambda name: [
        "model=custom",
        f"model.function=mine.py:{name}",
        space,
        "compute.workers=1",
    ]


def test_failures_are_recorded_and_the_search_avoids_them(build_overrides):
    settings = {"search": "zoom", "metric": "gain", "mode": "max", "finalists": 1, "out": "run"}
    result = sweep.run(*build_overrides("bowl"), trials=20, **settings)
    trials = result.trials

    assert (trials["status"] == "failed").equals(trials["x"] > 0.8)
    assert (trials["status"] == "diverged").equals(trials["x"] < 0.1)
    assert trials["error"].dropna().str.contains("KeyError: 'too far'").all()
    assert set(trials["marker"].dropna()) == {3}
    assert result.winner["x"] == pytest.approx(0.4, abs=0.1)
    assert "trials failed; the first with: KeyError" in result.answer[-1]
    assert result.report.exists() and result.summary["test"]["loss"] is None
    pd.testing.assert_frame_equal(pd.read_parquet("run/trials.parquet"), trials)
    with pytest.raises(InputError, match="no model"):
        result.predict(trials)

    Path("mine.py").write_text(SOURCE + "# edited")
    with pytest.raises(InputError, match=r"model\.source was"):
        sweep.run(*build_overrides("bowl"), trials=20, **settings)


@pytest.mark.usefixtures("without_report")
def test_asha_stops_poor_trials_but_never_a_finalist(build_overrides):
    trials = sweep.run(*build_overrides("curve"), search="random", trials=24, finalists=2).trials
    final = trials["stage"] == "final"
    assert set(trials["reports"][final]) == {9}
    assert {2, 9} <= set(trials["reports"][~final])
    assert trials["val_loss"].to_numpy() == pytest.approx(trials["x"] + 1 / trials["reports"])


@pytest.mark.usefixtures("without_report")
def test_a_function_that_always_fails_stops_the_run_and_shows_why(build_overrides):
    with pytest.raises(RunError, match=r"(?s)first 5 trials all failed.*number for 'loss'"):
        sweep.run(*build_overrides("broken"), out="run")
    assert "number for 'loss'" in sweep.open_run("run").stored.error
    with pytest.raises(InputError, match="did you mean 'bowl'"):
        sweep.run(*build_overrides("bwol"))


@pytest.mark.usefixtures("without_report")
def test_a_function_that_kills_its_worker_fails_alone(build_overrides):
    trials = sweep.run(*build_overrides("fatal"), search="grid", trials=3, finalists=0).trials
    assert list(trials.sort_values("x")["status"]) == ["ok", "ok", "failed"]
    assert trials["error"].dropna().item().endswith("exited with status 1")


@pytest.mark.usefixtures("without_report")
def test_multirun_creates_a_directory_for_each_combination(build_overrides, capsys):
    exit_code = main(
        [
            "-m",
            *build_overrides("curve"),
            "search=random",
            "seed=0,1",
            "trials=2",
            "finalists=0",
            "out=all",
        ]
    )
    seeds = sorted(
        sweep.open_run(directory).stored.settings["seed"] for directory in Path("all").iterdir()
    )
    assert (exit_code, seeds) == (0, [0, 1])
    assert sorted(directory.name[:7] for directory in Path("all").iterdir()) == [
        "seed=0-",
        "seed=1-",
    ]
    assert capsys.readouterr().out.count("Winner") == 2


@pytest.mark.usefixtures("without_report")
def test_the_digits_example(tmp_path):
    overrides = ["model=custom", f"model.function={EXAMPLES / 'digits.py'}:train", "space=digits"]
    overrides += [
        "space.epochs=2",
        "space.dense_dropout=0.1",
        "space.conv_dropout.values=[0.0,0.5]",
    ]
    settings = {"search": "grid", "trials": 2, "finalists": 0, "compute": {"workers": 1}}
    trials = sweep.run(*overrides, config_dir=EXAMPLES / "conf", out=tmp_path, **settings).trials
    assert sorted(trials["conv_dropout"]) == [0, 0.5]
    assert (trials["val_accuracy"] > 0.7).all()
