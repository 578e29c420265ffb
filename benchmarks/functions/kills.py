"""Kill a run of reporting, pruned and checkpointing trials at seeded moments."""

import json
import subprocess
import sys
from pathlib import Path

import sweep
from benchmarks.interruptions import kill_repeatedly
from sweep.storage import files

TRIAL_COUNT, STEP_COUNT = 150, 9
# The checkpoint has one character for each report, so a trial fails if it does not match its step.
SOURCE = f"""
import time

def train(config, trial):
    state = trial.folder / "state"
    first_step = trial.step
    assert (state.read_text() if state.exists() else "") == "x" * first_step
    for step in range(first_step, {STEP_COUNT}):
        with state.open("a") as file:
            file.write("x")
        time.sleep(0.03)
        loss = (config["x"] - 0.3) ** 2 + 1 / (step + 1)
        trial.report({{"loss": loss, "first_step": first_step}})
"""


def kill_and_resume(directory: Path, kill_count: int = 20) -> None:
    (directory / "model.py").write_text(SOURCE)
    run_directory = directory / "run"
    journal = run_directory / files.JOURNAL
    command = [
        *(sys.executable, "-m", "sweep", "model=custom", "space.x={type:float,low:0,high:1}"),
        *(f"model.function={directory}/model.py:train", f"out={run_directory}", "finalists=1"),
        f"trials={TRIAL_COUNT}",
    ]
    kill_repeatedly(command, journal, kill_count, max_results=6, max_delay=0.2, max_startup_delay=4)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _check_run(run_directory)


def _check_run(run_directory: Path) -> None:
    result, lines = sweep.open_run(run_directory), (run_directory / files.JOURNAL).read_bytes()
    records = [json.loads(line) for line in lines.splitlines()]
    recorded = [one["trial"] for record in records for one in record.get("results", ())]
    reports = [(one["trial"], one["step"]) for one in records if one["kind"] == "reported"]
    trials = result.trials
    states = [
        (run_directory / files.get_trial_path(n) / "state").read_text() for n in trials["trial"]
    ]
    checks = {
        "each trial is recorded once": sorted(recorded) == list(range(TRIAL_COUNT + 5)),
        "each report is recorded once": len(set(reports))
        == len(reports)
        == trials["reports"].sum(),
        "no trial has failed": set(trials["status"]) == {"ok", "pruned"},
        "the files match the reports": list(map(len, states)) == list(trials["reports"]),
    }
    if failed := [name for name, is_met in checks.items() if not is_met]:
        raise SystemExit(f"kills: it is not true that {', or that '.join(failed)}")
    print(
        f"kills: {len(trials)} trials, of which {trials['status'].eq('pruned').sum()} pruned and "
        f"{trials['first_step'].gt(0).sum()} continued from a checkpoint; {', '.join(checks)}"
    )
