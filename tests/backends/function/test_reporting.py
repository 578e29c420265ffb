import ctypes
import math
import os
import signal
import sys

import pytest

from sweep.backends.function.messages import StepReport, TrialExit
from sweep.errors import TrialPruned


def report_by_method(config, trial):
    try:
        for step in range(trial.step, 3):
            trial.report({"loss": 10 - step})
    finally:
        print("cleanup")
    return config["x"]


def report_by_yield(config, trial):
    try:
        for step in range(trial.step, 3):
            yield 10 - step
    finally:
        print("cleanup")
    return config["x"]


@pytest.mark.parametrize("function", [report_by_method, report_by_yield])
def test_reports_results_pruning_and_resuming(start_worker, function):
    worker = start_worker(function)
    assert worker.run_trial(None) == TrialExit("ok", {"val_loss": 8, "reports": 3})
    assert worker.reports == [StepReport(step, {"val_loss": 11 - step}) for step in (1, 2, 3)]
    assert worker.run_trial(0) == TrialExit("ok", {"val_loss": 0, "reports": 3})
    assert worker.run_trial(prune_step=2) == TrialExit("pruned", {"val_loss": 9, "reports": 2})
    assert worker.log_path.read_text() == "cleanup\n" * 3
    assert worker.run_trial(math.inf) == TrialExit("diverged", {"reports": 3})
    worker.run_trial(step=2, last_metrics={"val_loss": 9})
    assert worker.reports == [StepReport(3, {"val_loss": 8})]
    resumed_exit = worker.run_trial(None, step=3, last_metrics={"val_loss": 8})
    assert (resumed_exit, worker.reports) == (TrialExit("ok", {"val_loss": 8, "reports": 3}), [])


def test_steps_count_from_one_if_the_function_cannot_have_resumed(start_worker):
    def train(config, trial):
        if config["x"]:
            trial.report(1)
            return trial.step
        return 5

    worker = start_worker(train)
    assert worker.run_trial(1, step=4).metrics == {"val_loss": 1, "reports": 1}
    assert worker.run_trial(0, step=4).metrics == {"val_loss": 5, "reports": 1}


@pytest.mark.parametrize(
    ("member", "is_prunable"), [("step", True), ("folder", False), ("seed", True)]
)
def test_a_restarted_trial_is_pruned_only_if_its_step_is_known(start_worker, member, is_prunable):
    def train(config, trial):
        getattr(trial, member)
        trial.report(1)

    worker = start_worker(train)
    worker.run_trial(step=2)
    assert [report.is_prunable for report in worker.reports] == [is_prunable]
    worker.run_trial()
    assert worker.reports == [StepReport(1, {"val_loss": 1}, is_prunable=True)]


def test_the_spelling_of_the_metric_is_part_of_the_identity(start_worker):
    def train(config):
        return {"loss": 1, "val_loss": 2}

    first, second = (start_worker(train, f"metric={name}") for name in ("loss", "val_loss"))
    assert first.identity != second.identity


def test_swallowed_pruning_is_raised_again(start_worker):
    def train(config, trial):
        for step in range(3):
            try:
                trial.report(step)
            except TrialPruned:
                print("pruned")
        return -1

    worker = start_worker(train)
    assert worker.run_trial(prune_step=1) == TrialExit("pruned", {"val_loss": 0, "reports": 1})
    assert worker.log_path.read_text() == "pruned\n" * 3


def test_function_prunes_itself(start_worker):
    def train(config):
        yield from range(config["x"])
        raise TrialPruned

    worker = start_worker(train)
    assert worker.run_trial(0) == TrialExit("pruned", {"reports": 0})
    assert worker.run_trial(2) == TrialExit("pruned", {"val_loss": 1, "reports": 2})


def test_invalid_report_fails_the_trial_even_if_caught(start_worker):
    def train(config, trial):
        try:
            trial.report(config["x"])
        except ValueError:
            return 1

    worker = start_worker(train)
    for report in ("high", None, [1, 2], {"accuracy": 1}, {"loss": "0.5"}):
        trial_exit = worker.run_trial(report)
        assert trial_exit.status == "failed"
        assert f"but gave {report!r}" in trial_exit.error


def test_failures_name_their_cause(start_worker):
    def train(config):
        match config["x"]:
            case "segfault":
                ctypes.string_at(0)
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "kill_server":
                os.kill(os.getppid(), signal.SIGKILL)
                signal.pause()
            case "os_exit":
                os._exit(3)
            case "sys_exit":
                sys.exit(4)
            case "surrogate":
                raise ValueError(os.fsdecode(b"caf\xe9"))
        return 1

    worker = start_worker(train)
    for cause, expected_texts, is_retryable in [
        ("segfault", ["SIGSEGV", "in train", __file__], False),
        ("kill", ["SIGKILL"], True),
        ("kill_server", ["SIGKILL"], True),
        ("os_exit", ["status 3"], False),
        ("sys_exit", ["SystemExit: 4", __file__, "sys.exit(4)"], False),
        ("surrogate", ["ValueError: caf\\udce9"], False),
    ]:
        trial_exit = worker.run_trial(cause)
        assert (trial_exit.status, trial_exit.is_retryable) == ("failed", is_retryable)
        assert all(text in trial_exit.error for text in expected_texts)
        assert "Traceback" not in trial_exit.error or trial_exit.error.count("File ") == 1
        assert worker.compute_losses(None) == [1]


def test_python_and_native_output_is_appended_to_the_log(start_worker):
    def train(config):
        print("python")
        os.write(2, b"descriptor\n")
        ctypes.CDLL(None).printf(b"native\n")
        return 1

    worker = start_worker(train)
    worker.compute_losses(1, 2)
    assert worker.log_path.read_text() == "python\ndescriptor\nnative\n" * 2


def test_unclosed_files_are_flushed(start_worker, write_module, tmp_path):
    write_module("journal", "file = open('journal.txt', 'a')\nfile.write('import ')")

    def train(config):
        import journal

        journal.file.write("trial ")
        journal.other_file = (tmp_path / "other.txt").open("a")
        return journal.other_file.write("trial ")

    start_worker(train).compute_losses(1, 2)
    assert (tmp_path / "journal.txt").read_text() == "import trial trial "
    assert (tmp_path / "other.txt").read_text() == "trial trial "
