"""The example of docs/constraints.md, run as written."""

import re
from pathlib import Path

import pytest

import sweep

PAGE = (Path(__file__).parents[2] / "docs/constraints.md").read_text()


@pytest.mark.usefixtures("local_ray")
def test_the_example_stops_at_a_feasible_target_and_can_be_tightened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, names = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {"__name__": "__main__"}
    exec(code.replace("    out=", "    finalists=1,\n    out="), names)
    result = names["result"]
    assert sum(result.winner.values()) <= 0.6 and result.summary["stop_reason"] == "target"
    assert list(result.trials.feasible) == list(result.trials["size"] <= 0.6)

    exec(code.replace("<= 0.6", "< 0").replace("    out=", "    trials=5,\n    out="), names)
    result = sweep.open_run("runs/small")
    assert result.winner is None and not result.trials.feasible.any()
    assert "no winner" in result.answer[0] and "no winner" in result.report.read_text()
