"""A program as a trial. Each trial's `x` is the shell script that it runs."""

import os
import sys
import time

import psutil
import pytest

from sweep.backends.function.messages import StepReport, TrialExit
from sweep.backends.function.process_tree import kill_session

REPORT = """report() { echo "{\\"loss\\": $1}"; }; """


@pytest.fixture
def worker(start_command_worker):
    return start_command_worker(["sh", "-c", REPORT + "{x}"])


def test_which_lines_are_reports(worker):
    lines = ["3", '{"level": "info"}', "{'loss': 9}", '{"loss": 2, "note": "é"}', "50%\r"]
    worker.log_path.with_name("lines").write_text("\n".join(lines))
    script = f"echo error >&2; cat '{worker.log_path.with_name('lines')}'; printf '{{\"loss\": 1}}'"
    assert worker.run_trial(script) == TrialExit("ok", {"val_loss": 1, "reports": 2})
    assert worker.reports[0] == StepReport(1, {"val_loss": 2, "note": "é"})
    before, separator, after = worker.log_path.read_bytes().decode().partition("error\n")
    assert separator and before + after == "\n".join(lines) + '{"loss": 1}'
    assert worker.compute_losses("echo 1; echo 2e-1; echo", "report 4; echo 5") == [0.2, 4]
    assert worker.compute_losses("head -c 3000000 /dev/urandom; echo; report 6") == [6]
    assert worker.run_trial("report NaN").status == "diverged"


def test_failures_name_their_cause(worker):
    for script, expected_text, is_retryable in [
        ("report 1; echo bad input >&2; exit 3", "exited with status 3: bad input", False),
        ("kill -SEGV $$", "signal 11", False),
        ("kill -KILL $$", "signal 9", True),
        ("""echo '{"lss": 1}'""", 'no report, which is a line of JSON such as {"loss"', False),
        ("report 1; report nan", "not valid JSON", False),
        ("report null", "must give a number for 'loss'", False),
    ]:
        trial_exit = worker.run_trial(script)
        assert (trial_exit.status, trial_exit.is_retryable) == ("failed", is_retryable)
        assert expected_text in trial_exit.error.splitlines()[-1]
    # A restarted command that cannot have resumed does not inherit the earlier score.
    assert worker.run_trial("true", step=2, last_metrics={"val_loss": 1}).status == "failed"


def test_a_pruned_program_gets_sigterm_and_no_child_outlives_a_trial(worker):
    script = "sleep 300 & trap 'echo cleanup; exit' TERM; report $$; wait"
    trial_exit = worker.run_trial(script, prune_step=1)
    assert trial_exit.status == "pruned" and worker.log_path.read_text().endswith("cleanup\n")
    [child_pid] = worker.compute_losses("trap '' TERM; sleep 300 & report $!")  # has the pipes
    assert not psutil.pid_exists(int(child_pid))

    process = worker.start_trial("report $$; exec sleep 300")
    program = psutil.Process(int(process.receive(60).metrics["val_loss"]))
    kill_session(os.getsid(program.pid))  # as on a system without subreapers
    assert "SIGKILL" in process.receive(60).error and not program.is_running()


def test_a_program_is_suspended_while_its_files_are_copied_and_resumes(start_command_worker):
    worker = start_command_worker(["sh", "-c", REPORT + "{x}", "{trial.folder}", "{trial.step}"])
    process = worker.start_trial('touch "$0/state"; report $$; exec sleep 300')
    program = psutil.Process(int(process.receive(60).metrics["val_loss"]))
    assert (worker.server.scratch_directory / "trials/0/state").exists()
    for is_stopped in (True, False):
        deadline = time.monotonic() + 60
        while (program.status() == psutil.STATUS_STOPPED) != is_stopped:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        if is_stopped:
            process.resume()
    resumed = {"step": 2, "last_metrics": {"val_loss": 7}}
    assert worker.run_trial('report "$1"', **resumed).metrics == {"val_loss": 2, "reports": 3}
    assert worker.run_trial("true", **resumed) == TrialExit("ok", {"val_loss": 7, "reports": 2})


def test_python_is_unbuffered_and_has_the_callers_import_path(start_command_worker, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "mine")
    script = """import json, os, sys, time
print(json.dumps({"loss": 1, "path": os.environ["PYTHONPATH"], "config": sys.argv[1]}))
time.sleep(300)"""
    worker = start_command_worker([sys.executable, "-S", "-c", script, "{config}"])
    metrics = worker.run_trial("a b", prune_step=1).metrics
    assert (metrics["path"], metrics["config"]) == ("mine", '{"x": "a b", "seed": 7}')
