"""`sweep.run(model=function)`, on a real Ray."""

import ctypes
import os
import re
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

import sweep
from sweep.errors import InputError
from tests.runs.command import filter_running, wait_until

pytestmark = pytest.mark.usefixtures("function_ray", "without_report")
GUIDE = Path(__file__).parents[2] / "docs/guides/your-model.md"
ONE_WORKER = {"compute": {"workers": 1}, "finalists": 0}


def test_the_guide(monkeypatch):
    run = sweep.run
    monkeypatch.setattr(sweep, "run", lambda **keys: run("compute.workers=1", **keys))
    names = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.S)), names)

    result, kept = names["result"], names["kept"]
    trials = pd.read_parquet(result.stored.folder / "trials.parquet")
    assert len(trials) == 30 and trials["gamma"].isna().equals(trials["kernel"] == "linear")
    assert ("gamma" in result.winner) == (result.winner["kernel"] == "rbf")
    assert result.summary["best"]["score"] > 0.9
    assert set(names["pruned"].trials["status"]) == {"ok", "pruned"}
    assert names["test_accuracy"] > 0.9 and len(names["predictions"]) == 5
    assert len(kept.test_rows.y) == kept.summary["rows"]["test"] == 114
    assert kept.files.name == str(kept.summary["best"]["trials"][0])


def test_a_timeout_or_crash_fails_only_that_trial(capsys, monkeypatch):
    monkeypatch.setattr("sweep.backends.function.backend._MIN_SILENT_SECONDS", 0.2)

    def train(config, trial):
        (trial.folder / "pid").write_text(str(os.getpid()))
        if trial.number == 1:
            Path("hung").write_text(str(os.getpid()))
            time.sleep(3600)
        if trial.number == 3:
            ctypes.string_at(0)
        return {"loss": config["x"], "note": f"trial {trial.number}", "at": trial.folder / "pid"}

    space = {"x": {"type": "float", "low": 0, "high": 1}}
    settings = {"space": space, "search": "random", "trials": 5, **ONE_WORKER}
    result = sweep.run("model.timeout=3s", model=train, **settings)
    trials = result.trials

    assert list(trials["status"]) == ["ok", "failed", "ok", "failed", "ok"]
    assert trials["error"][1].endswith("model.timeout is 3s")
    assert "segfault" in trials["error"][3].splitlines()[-1] and "in train" in trials["error"][3]
    assert "warning: trial 1 (x=" in capsys.readouterr().out
    assert not psutil.pid_exists(int(Path("hung").read_text()))
    assert trials["note"][4] == "trial 4"
    assert (result.stored.folder / trials["at"][4]).read_text().isdigit()


def test_under_a_time_limit_a_hang_is_ended_without_a_timeout(monkeypatch):
    monkeypatch.setattr("sweep.backends.function.backend._MIN_SILENT_SECONDS", 0.2)
    monkeypatch.setattr("sweep.tuning.time_budget.TimeBudget.max_trial_seconds", 2.0)

    def train(config, trial):
        Path(f"pid{trial.number}").write_text(str(os.getpid()))
        while trial.number == 1:
            time.sleep(1)
        return config["x"]

    space = {"x": {"values": [1, 2, 3]}}
    result = sweep.run(model=train, space=space, search="grid", time_limit="1h", **ONE_WORKER)
    assert list(result.trials["status"]) == ["ok", "failed", "ok"]
    assert "time_limit ended it" in result.answer[-1]
    pids = [int(path.read_text()) for path in Path().glob("pid*")]
    wait_until(lambda: not filter_running(p for p in psutil.process_iter() if p.pid in pids))


def test_two_objectives_with_a_helper_module_and_a_rerun_of_the_winner(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("costs.py").write_text("PRICE = 2")
    space = {
        "x": {"type": "float", "low": 0, "high": 1, "step": 0.05},
        "waste": {"values": [False, True], "when": {"kind": ["a"]}},
        "kind": {"values": ["a", None, [1, 2]]},
    }

    def train(config):
        from costs import PRICE

        return config["x"], PRICE * config["x"] ** 2 + config.get("waste", 0)

    settings = {"model": train, "metric": ["gain", "cost"], "mode": ["max", "min"]} | ONE_WORKER
    result = sweep.run(space=space, trials=24, out="run", **settings | {"finalists": 2})
    scores = [(point["scores"]["gain"], point["scores"]["cost"]) for point in result.front]
    assert len(scores) >= 6 and scores == sorted(scores, reverse=True)
    for gain, cost in result.trials[["gain", "cost"]].to_numpy():
        assert any(g >= gain - 1e-9 and c <= cost + 1e-9 for g, c in scores)
    ends = [result.front[0]["config"], result.front[-1]["config"]]
    assert [finalist["config"] for finalist in result.summary["finalists"]] == ends
    assert result.winner == ends[0]
    stored = pd.read_parquet("run/trials.parquet")
    assert set(stored["kind"].dropna()) == {"a", "[1, 2]"} and stored["kind"].isna().any()
    assert set(stored["waste"].dropna()) == {False, True}

    Path("costs.py").write_text("PRICE = 30")
    with pytest.raises(InputError, match=r"model\.helpers\.costs\.py was"):
        sweep.run(space=space, trials=24, out="run", **settings)
    [row] = sweep.run(space=result.winner, **settings).trials.itertuples()
    assert row.cost == pytest.approx(15 * scores[0][1])
    assert "costs" not in sys.modules
