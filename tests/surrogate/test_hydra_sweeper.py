"""`hydra/sweeper=zoom`, from the command line of a small application."""

import runpy
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import sweep
from hydra_plugins.zoomsweep_sweeper.sweeper import _catch_exit
from sweep.reporting.reporter import ReportBuilder

ROOT = Path(__file__).parents[2]
APP = """
import os
import sys
import hydra
from hydra.core.hydra_config import HydraConfig

@hydra.main(version_base="1.3", config_path=".", config_name="config")
def main(c):
    if c.answer == "modules":
        return print({"numpy", "surrogate"} & set(sys.modules))
    number = HydraConfig.get().job.num
    if str(number) == os.environ.get("INTERRUPTED_JOB"):
        raise KeyboardInterrupt
    with open("jobs.txt", "a") as file:
        print(number, file=file)
    if c.answer == "failures" and number < 6:
        if number < 2:
            sys.exit(number)
        return [None, float("nan"), float("-inf"), "text"][number - 2]
    if c.x > 8:
        raise RuntimeError("too far")
    loss = (c.x - 3) ** 2
    return {"loss": loss, "failures": loss, "both": [-loss, c.x]}.get(c.answer)

main()
"""


@pytest.fixture
def run_app(tmp_path, monkeypatch):
    """Return a function that runs a sweep in this process, and returns its exit status."""
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "config.yaml").write_text(
        "defaults: [{optimiser: sgd}, _self_]\nx: 0\nanswer: loss\nmomentum: unused\n"
    )
    (tmp_path / "optimiser").mkdir()
    for name in ("sgd", "adam"):
        (tmp_path / "optimiser" / f"{name}.yaml").write_text(f"name: {name}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def run(*overrides, has_report=False):
        arguments = ["app.py", "-m", "hydra/sweeper=zoom", "hydra.sweep.dir=out", *overrides]
        arguments += ["hydra/job_logging=none", "hydra/hydra_logging=none"]
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", arguments)
            patch.setattr(sys, "orig_argv", [sys.executable, *arguments])
            if not has_report:
                for name in ("on_search_end", "write_report"):
                    patch.setattr(ReportBuilder, name, lambda self: None)
            try:
                runpy.run_path(str(tmp_path / "app.py"), run_name="__main__")
            except SystemExit as error:
                return error.code
        return 0

    return run


def read_results(path):
    return yaml.safe_load(Path(path).read_text())


def test_the_documented_sweep_survives_failed_jobs_and_leaves_a_report(run_app):
    page = (ROOT / "docs/hydra.md").read_text()
    command = next(line for line in page.splitlines() if line.startswith("python app.py"))
    overrides = [word.replace("optimizer", "optimiser") for word in shlex.split(command)[4:]]
    assert run_app(*overrides, "answer=failures", has_report=True) == 0
    results = read_results("out/optimization_results.yaml")
    assert results["best_params"]["x"] == pytest.approx(3, abs=0.2)
    job = read_results(f"out/{results['best_job']}/.hydra/config.yaml")
    assert (job["x"] - 3) ** 2 == results["best_value"]
    run = sweep.open_run("out/zoomsweep")
    assert run.winner == results["best_params"]
    assert len(run.trials) == len(list(Path("out").glob("*/.hydra"))) == 40
    assert set(run.trials["status"][:6]) == {"failed"}
    endings = ["sys.exit(0)", "sys.exit(1)", "not None", "not nan", "not -inf", "not 'text'"]
    assert all(map(str.endswith, run.trials["error"], endings))
    assert "sys.exit(1)" in run.report.read_text()


def test_every_kind_of_sweep_a_condition_and_two_objectives(run_app, tmp_path):
    status = run_app(
        *("hydra.sweeper.trials=12", "hydra.sweeper.mode=[max,min]", "answer=both"),
        *("+hydra.sweeper.params.x='range(6,-1,-2)'", "optimiser=glob(*)"),
        *("momentum=range(0.1,0.35,0.1)", "+hydra.sweeper.when.momentum={optimiser:[sgd]}"),
        *("+rate=tag(log,interval(1e-6,1e-5))", "+units=int(interval(1,2))"),
        "+odd=null,[1,2],'a, b','1',{a:1},inf",
        *("+model.rate=1,2", "+model_rate=3,4", "+seed=5,6"),
    )
    assert status == 0
    jobs = [read_results(path) for path in tmp_path.glob("out/*/.hydra/config.yaml")]
    assert {job["x"] for job in jobs} == {0, 2, 4, 6}
    assert {repr(job["odd"]) for job in jobs} == {
        "None",
        "[1, 2]",
        "'a, b'",
        "'1'",
        "{'a': 1}",
        "inf",
    }
    assert {repr(job["units"]) for job in jobs} == {"1", "2"}
    for job in jobs:
        assert (
            job["momentum"]
            in {"sgd": (0.1, 0.2, 0.3), "adam": ["unused"]}[job["optimiser"]["name"]]
        )
        assert 1e-6 <= float(job["rate"]) <= 1e-5
    solutions = read_results(tmp_path / "out/optimization_results.yaml")["solutions"]
    assert [one["values"] for one in solutions] == [[-1, 2], [-9, 0]]
    trials = sweep.open_run("out/zoomsweep").trials.set_index("trial")
    for solution in solutions:
        job = read_results(tmp_path / f"out/{solution['job']}/.hydra/config.yaml")
        values = [job["model"]["rate"], job["model_rate"], job["seed"]]
        assert [solution["params"][key] for key in ("model.rate", "model_rate", "seed")] == values
        assert list(trials.loc[solution["job"], ["model_rate", "model_rate_", "seed_"]]) == values
        assert solution["params"]["odd"] == job["odd"]


def test_a_resumed_sweep_equals_an_uninterrupted_one_and_repeats_no_job(run_app, monkeypatch):
    overrides = ("hydra.sweeper.trials=14", "x=interval(-8,8)")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as interrupt:
        patch.setenv("INTERRUPTED_JOB", "12")
        run_app(*overrides, "hydra.sweep.dir='a b/${now:%H%M%S%f}'")
    [directory] = Path("a b").glob("*/zoomsweep")
    assert len(sweep.open_run(directory).trials) == 12
    command = shlex.split(interrupt.value.__notes__[0].partition(": ")[2])
    for _ in range(2):
        assert run_app(*command[3:]) == 0
        assert Path("jobs.txt").read_text().split() == list(map(str, range(14)))
    assert run_app(*overrides) == 0
    expected = sweep.open_run("out/zoomsweep").trials
    assert sweep.open_run(directory).trials.equals(expected)
    assert run_app(*overrides, "hydra.sweeper.trials=16") == 0
    assert Path("jobs.txt").read_text().split()[28:] == ["14", "15"]


def test_a_changed_application_does_not_resume(run_app, capsys):
    overrides = ("hydra.sweeper.trials=2", "x=1,2")
    assert run_app(*overrides) == 0
    stored = Path("out/multirun.yaml").read_text()
    assert run_app(*overrides, "x=1,3") == run_app(*overrides, "momentum=1") == 1
    for name, old, new in [("config.yaml", "unused", "used"), ("app.py", "- 3", "- 4")]:
        original = Path(name).read_text()
        Path(name).write_text(original.replace(old, new))
        assert run_app(*overrides) == 1
        Path(name).write_text(original + "# a comment\n")
    assert capsys.readouterr().err.count("choose another hydra.sweep.dir") == 4
    assert Path("out/multirun.yaml").read_text() == stored
    assert run_app(*overrides) == 0
    assert Path("jobs.txt").read_text().split() == ["0", "1"]


@pytest.mark.parametrize(
    ("overrides", "message", "job_count"),
    [
        ("x=1", "nothing varies", 0),
        ("x=interval(2,1)", "x=interval(2,1): low (2.0) must not exceed high (1.0)", 0),
        ("y=1,2", "Could not override 'y'", 0),
        ("optimiser=sgd,adma", "Could not find 'optimiser/adma'", 0),
        ("x=0,1 answer=none", "must return a finite number", 10),
        ("x=9,10 hydra.sweeper.trials=2", "RuntimeError: too far", 2),
    ],
)
def test_an_invalid_sweep_names_the_cause(run_app, capsys, overrides, message, job_count):
    assert run_app(*overrides.split()) == 1
    assert message in capsys.readouterr().err
    assert len(list(Path("out").glob("*/.hydra"))) == job_count
    assert run_app("x=1,2", "hydra.sweeper.trials=1") == 0


def test_an_exit_on_a_signal_or_on_ctrl_c_ends_the_sweep():
    def exit_on_interrupt(config):
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt:
            sys.exit(1)

    previous_handler = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(1))
    try:
        for task in (exit_on_interrupt, lambda config: signal.raise_signal(signal.SIGUSR1)):
            with pytest.raises(SystemExit):
                _catch_exit(task)(None)
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)


def test_other_applications_import_nothing_heavy(run_app):
    command = [sys.executable, "app.py", "answer=modules"]
    assert subprocess.check_output(command, text=True) == "set()\n"
