"""Runs the commands of docs/guides/paper.md, each made small, and the example of docs/report.md."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import sweep
from tests.report.synthetic import compute_optimal_dropout

ROOT = Path(__file__).parents[2]
SMALL = "trials=45 space.units.high=16 epochs=10 search.zoom_trials=0 finalists=0"


@pytest.mark.slow
def test_its_commands_run_and_give_what_it_says(tmp_path):
    guide = (ROOT / "docs" / "guides" / "paper.md").read_text()
    printed = []
    for command in re.findall(r"```sh\n(.*?)\n```", guide, re.DOTALL):
        _, option, module, *overrides = shlex.split(command)
        small = [] if module == "sweep.report" else SMALL.split()
        overrides = [*overrides, *small] if module == "sweep" else [*small, *overrides]
        completed_process = subprocess.run(
            [sys.executable, option, module, *overrides],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )
        assert completed_process.returncode == 0, completed_process.stderr
        printed.append(completed_process.stdout)
    assert "no test rows" in printed[0]
    page = (tmp_path / "runs" / "quick" / "report.html").read_text(encoding="utf-8")
    for title in ("A line through", "A boundary around", "Asking a network"):
        assert title in guide and f"<h3>{title}" in page
    assert pd.read_csv(tmp_path / "figures" / "linear.csv")["Slope"].notna().all()
    assert re.search(r"^linear_mae_25 +0\.\d+$", printed[-1], re.MULTILINE)
    assert (tmp_path / "runs" / "paper" / "cleveland" / "report.html").exists()


OWN_NETWORK = """
import math

def train(config):
    distance = config["p"] - (0.2 + 0.08 * (math.log2(config["hidden"]) - 3))
    for step in range(1, 10):
        yield 1.5 * distance**2 + 0.1 * (math.log10(config["rate"]) + 2.3) ** 2 + 1 / step
"""


@pytest.mark.slow
def test_the_example_for_an_own_network_finds_its_trough_despite_pruning(tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/report.md").read_text(), re.DOTALL)
    (tmp_path / "example.py").write_text(OWN_NETWORK + example)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, env=environment, check=True)
    result = sweep.open_run(next(tmp_path.rglob("run.json")).parent)
    assert result.summary["trials"]["pruned"] and result.summary["paper"]["trials"] == 60
    for key in ("best_dropout", "linear"):
        line = result.figures()[key].data[-1]
        assert abs(line.y - compute_optimal_dropout(line.x)).mean() < 0.08
