"""Reports, pruning, checkpoints, logs and resources of a function, on a real Ray."""

import os
import signal
import time
from pathlib import Path

import pytest
import threadpoolctl

import sweep
from sweep.errors import InputError, RunError
from sweep.storage import files
from sweep.storage.journal import read_history
from tests.runs import command

pytestmark = pytest.mark.usefixtures("function_ray", "without_report")
UNIT_INTERVAL = {"x": {"type": "float", "low": 0, "high": 1}}
ONE_WORKER = {"compute": {"workers": 1}, "finalists": 0, "quiet": True}
CHECKPOINTING_SOURCE = """
import time
from pathlib import Path

def train(config, trial):
    state = trial.folder / "state"
    assert (state.read_text() if trial.step else "") == "x" * trial.step
    print("start at", trial.step)
    for step in range(trial.step, 6):
        with state.open("a") as file:
            file.write("x")
        if step == 3 and Path("block").exists():
            Path("blocked").touch()
            time.sleep(300)
        trial.report(config["x"] + 1 / (step + 1))
"""
CHECKPOINTING_SCRIPT = """
echo "start at $2" >&2
for step in $(seq "$2" 5); do
    sleep 1
    printf x >> "$1/state"
    if [ "$step" = 3 ] && [ -e block ]; then touch blocked; sleep 300; fi
    echo '{"loss": 1}'
done
"""
FUNCTION = "model.function=model.py:train"
PROGRAM = "model.command=sh model.sh {trial.folder} {trial.step}"


def test_a_pruned_trial_gets_an_exception_and_keeps_its_curve_files_and_log():
    def train(config, trial):
        try:
            for epoch in range(9):
                trial.report({"loss": config["x"] + epoch, "done": 1, "step": -epoch})
        except sweep.TrialPruned:
            (trial.folder / "pruned").touch()
            raise
        finally:
            os.write(2, f"reports {trial.step}".encode())

    settings = {"search": "random", "trials": 20, **ONE_WORKER}
    result = sweep.run(model=train, space=UNIT_INTERVAL, **settings)
    trials, curves = result.trials, result.curves
    assert set(trials["status"]) == {"ok", "pruned"}
    assert trials["reports"].eq(9).equals(trials["status"] == "ok")
    assert trials["reports"][result.summary["best"]["trials"][0]] == 9
    for row in trials.itertuples():
        directory = result.stored.folder / files.get_trial_path(row.trial)
        assert (directory / "pruned").exists() == (row.status == "pruned")
        assert (directory / "output.log").read_text() == f"reports {row.reports:g}"
        curve = curves[curves["trial"] == row.trial]
        assert list(curve["step"]) == list(range(1, int(row.reports) + 1))
        assert list(curve["val_loss"]) == [row.x + epoch for epoch in range(len(curve))]
        assert curve["elapsed_seconds"].is_monotonic_increasing
    assert not (result.stored.folder / files.CHECKPOINTS).exists()
    unpruned = sweep.run("model.asha=false", model=train, space=UNIT_INTERVAL, **settings)
    assert set(unpruned.trials["reports"]) == {9}


def test_a_killed_trial_continues_from_its_last_report_with_those_files():
    def train(config, trial):
        if not trial.step:
            (trial.folder / "nested").mkdir()
            (trial.folder / "nested/constant").write_bytes(b"c" * 9_000_000)
            (trial.folder / "deleted").touch()
        starts = sorted(path.name for path in trial.folder.iterdir()), trial.step
        for step in range(trial.step, 4):
            (trial.folder / "state").write_text(str(step))
            (trial.folder / "deleted").unlink(missing_ok=True)
            if step == 2 and not Path("killed").exists():
                (trial.folder / "uncommitted").touch()
                Path("killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            trial.report({"loss": step, "start": str(starts)})
        (trial.folder / "output.log").write_text("saved by the function")

    result = sweep.run(model=train, space={"x": 1}, **ONE_WORKER)
    assert list(result.curves["val_loss"]) == [0, 1, 2, 3]
    assert result.trials["start"].item() == str((["nested", "state"], 2))
    assert (result.files / "nested/constant").read_bytes() == b"c" * 9_000_000
    assert (result.files / "state").read_text() == "3"
    assert (result.files / "output.log").read_text() == "saved by the function"


@pytest.mark.parametrize(
    ("model", "stop"),
    [
        (FUNCTION, signal.SIGKILL),
        (FUNCTION, signal.SIGINT),
        pytest.param(PROGRAM, signal.SIGKILL, marks=pytest.mark.slow),
        pytest.param(PROGRAM, signal.SIGINT, marks=pytest.mark.slow),
    ],
)
def test_a_stopped_command_resumes_a_trial_from_its_checkpoint(model, stop):
    Path("model.py").write_text(CHECKPOINTING_SOURCE)
    Path("model.sh").write_text(CHECKPOINTING_SCRIPT)
    Path("block").touch()
    arguments = ["model=custom", model, "space.x=1", "out=run"]
    process = command.start_command(*arguments)
    command.wait_until(Path("blocked").exists)
    children = command.list_descendants(process)
    os.kill(process.pid, stop)
    command.wait_for_exit(process)
    command.wait_until(lambda: not command.filter_running(children), 20)
    assert read_history(Path("run", files.JOURNAL)).last_reports[0].step == 3

    Path("block").unlink()
    result = sweep.run(*arguments, quiet=True)
    assert list(result.curves["step"]) == [1, 2, 3, 4, 5, 6]
    assert (result.files / "state").read_text() == "x" * 6
    log = (result.files / "output.log").read_text()
    assert log.replace('{"loss": 1}\n', "") == "start at 0\nstart at 3\n"


def test_a_run_of_a_function_is_reused_only_if_it_is_named():
    def run(optimum, **settings):
        Path("optimum").write_text(str(optimum))
        space = {"x": {"values": [1, 2]}}
        return sweep.run(model=train, space=space, **ONE_WORKER, **settings)

    def train(config):
        return abs(config["x"] - int(Path("optimum").read_text()))

    first, second = run(1), run(2)
    assert (first.winner["x"], second.winner["x"]) == (1, 2)
    journal = (second.stored.folder / files.JOURNAL).read_bytes()
    assert run(2, out=second.stored.folder).winner["x"] == 2
    assert (second.stored.folder / files.JOURNAL).read_bytes() == journal


def test_a_failed_run_keeps_its_reasons_until_the_corrected_one_replaces_it():
    with pytest.raises(RunError, match="ZeroDivisionError"):
        sweep.run(model=lambda config: 1 / 0, space=UNIT_INTERVAL, out="run", **ONE_WORKER)
    failed = sweep.open_run("run")
    assert "first 5 trials all failed" in failed.stored.error
    assert (
        failed.trials["error"].str.contains("ZeroDivisionError").all() and len(failed.trials) == 5
    )
    result = sweep.run(model=lambda config: 1, space={"x": 1}, out="run", **ONE_WORKER)
    assert (list(result.trials["status"]), result.stored.error) == (["ok"], None)
    assert [path.name for path in Path("run/trials").iterdir()] == ["0"]


def test_resources_set_the_thread_pools_and_the_number_of_concurrent_trials():
    def train(config):
        import numpy  # noqa: F401

        start = time.time()
        time.sleep(0.3)
        pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        threads = int(os.environ["OMP_NUM_THREADS"])
        return {"loss": start, "end": time.time(), "threads": threads, "pool": max(pools)}

    model = {"function": train, "resources": {"cpu": 3, "memory": "10MB"}}
    trials = sweep.run(model=model, space=UNIT_INTERVAL, trials=3, finalists=0, quiet=True).trials
    assert set(trials["threads"]) == {3} and set(trials["pool"]) == {min(3, os.cpu_count())}
    assert (trials["val_loss"][1:].to_numpy() > trials["end"][:-1].to_numpy()).all()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("cpu=0", r"cpu \(0\) must be a whole number, or a fraction"),
        ("gpu=1.5", r"gpu \(1.5\) must be a whole number"),
        ("gpu=-1", r"gpu \(-1\) must be"),
        ("cpu=many", "model.resources.cpu: Value 'many'"),
        ("memory=4", r"memory \(4\) must be a size"),
        ("gpus=1", "did you mean 'resources.gpu'"),
        ("cpu=5", r"cpu \(5\) exceeds the 4 of the largest node"),
        ("gpu=0.5", "gpu is 0.5, but no NVIDIA GPU"),
        ("memory=900TB", r"memory \(900000 GB\) exceeds the .* GB of the largest node"),
    ],
)
def test_a_bad_resource_request_is_refused(override, message):
    with pytest.raises(InputError, match=message):
        sweep.run(f"model.resources.{override}", model=lambda config: 1, space=UNIT_INTERVAL)
