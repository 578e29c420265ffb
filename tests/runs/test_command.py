"""The main job through the command line, with real Ray and real training."""

import io
import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.storage import files
from tests.runs import command

OVERRIDES = [
    *("dataset=cleveland", "trials=24", "search.zoom_trials=20", "finalists=2", "epochs=60"),
    *("space.units.high=16", "space.dropout.high=0.5", "space.depth=2"),
]
TRIAL_COUNT = 24 + 20 + 10
ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """An uninterrupted run in a new directory. Its sockets are traced if strace is installed."""
    home = tmp_path_factory.mktemp("home")
    trace = ["strace", "-fqq", "--seccomp-bpf", "-e", "trace=bind,connect,sendto", "-o", "trace"]
    process = command.start_command(
        *OVERRIDES, cwd=home, prefix=trace if shutil.which("strace") else ()
    )
    command.wait_until(
        lambda: list(home.glob(f"runs/*/{files.TRIALS}")) or process.poll() is not None
    )
    children = command.list_descendants(process)
    completed = command.wait_for_exit(process)
    assert completed.returncode == 0, completed.stderr
    [directory] = (home / "runs").iterdir()
    return directory, completed, children


def test_run_directory_contains_the_documented_files(finished_run):
    directory, _, _ = finished_run
    trials, summary = (
        pd.read_parquet(directory / files.TRIALS),
        files.read_json(directory / files.SUMMARY),
    )

    assert list(trials["trial"]) == list(range(TRIAL_COUNT))
    assert list(trials["stage"]) == ["survey"] * 24 + ["zoom"] * 20 + ["final"] * 10
    assert set(trials["status"]) == {"ok"}
    assert trials["parameters"].equals(trials["units"] ** 2 + 16 * trials["units"] + 1)
    means = trials[trials["stage"] == "final"].groupby(["units", "dropout"])["val_loss"].mean()
    best = summary["best"]
    assert means.idxmin() == (best["config"]["units"], best["config"]["dropout"])
    assert best["val_loss"] == pytest.approx(means.min())
    assert sum(summary["rows"].values()) == 303
    assert summary["test"]["loss"] < summary["baselines"]["constant"]["loss"]
    assert 0 < summary["timing"]["train_s"] < summary["timing"]["total_s"]
    assert "plotly" in (directory / files.REPORT).read_text()


def test_output_contains_only_the_result_and_progress(finished_run):
    directory, completed, _ = finished_run
    for expected_text in (
        "Winner: units=",
        "test rows",
        "a constant",
        "a linear model",
        "mallest network",
    ):
        assert expected_text in completed.stdout
    assert completed.stdout.endswith(f"Report: {directory / files.REPORT}\n")
    assert all(re.match(r"\w+ \d+/\d+ trials", line) for line in completed.stderr.splitlines())


def test_ray_stays_on_loopback_and_leaves_no_process(finished_run):
    directory, _, children = finished_run
    assert len(children) > 3
    command.wait_until(lambda: not command.filter_running(children), 10)
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    found = {a or b for a, b in ADDRESS.findall((directory.parents[1] / "trace").read_text())}
    assert "127.0.0.1" in {address.removeprefix("::ffff:") for address in found}
    assert found <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_plain_keras_in_a_fresh_process_gets_the_reported_scores(finished_run, tmp_path):
    directory, _, _ = finished_run
    data = prepare_data(DatasetSettings(), SplitSettings())
    parts = (data.test, data.folds[0].validation)
    np.savez(tmp_path / "rows", *(array for rows in parts for array in (rows.x, rows.y)))
    script = (
        "import json, sys, keras, numpy; model = keras.saving.load_model(sys.argv[1]);"
        "a = list(numpy.load(sys.argv[2]).values());"
        "print(json.dumps([model.evaluate(*a[i : i + 2], verbose=0) for i in (0, 2)]))"
    )
    arguments = [sys.executable, "-c", script, directory / files.MODEL, tmp_path / "rows.npz"]
    test, validation = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)

    summary = files.read_json(directory / files.SUMMARY)
    first_seed = pd.read_parquet(directory / files.TRIALS).iloc[summary["best"]["trials"][0]]
    assert test == pytest.approx([summary["test"]["loss"], summary["test"]["accuracy"]], rel=1e-5)
    assert validation[0] == pytest.approx(first_seed["val_loss"], rel=1e-5)


def test_a_finished_run_trains_nothing_and_another_identity_is_refused(finished_run):
    directory, first, _ = finished_run
    journal = (directory / files.JOURNAL).read_bytes()
    repeated = command.run_command(*OVERRIDES, "compute.cpus=1", cwd=directory.parents[1])
    other = command.run_command(*OVERRIDES, "seed=1", f"out={directory}")

    assert repeated.returncode == 0 and "already finished" in repeated.stdout
    assert first.stdout.endswith(repeated.stdout[repeated.stdout.index("Winner") :])
    assert other.returncode == 2 and "seed was 0 and is now 1" in other.stderr
    assert (directory / files.JOURNAL).read_bytes() == journal


def test_a_run_resumes_to_the_same_table_after_each_signal_and_a_full_disk(finished_run, tmp_path):
    directory, rng, journal_prefix = tmp_path / "run", random.Random(0), b""
    overrides = [*OVERRIDES, f"out={directory}"]
    for stop, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)):
        expected_count = command.count_trials(directory) + rng.randint(1, 4)
        process = command.start_command(*overrides)
        command.wait_until(lambda n=expected_count: command.count_trials(directory) >= n)
        children = command.list_descendants(process)
        time.sleep(rng.uniform(0, 0.03))
        # Ctrl-C goes to the whole group.
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        completed = command.wait_for_exit(process)
        assert completed.returncode == status, completed.stderr
        command.wait_until(lambda processes=children: not command.filter_running(processes), 20)
        if status == 130:
            assert "same command resumes" in completed.stderr and "sweep.report" in completed.stderr
            assert "Traceback" not in completed.stderr
            assert len(pd.read_parquet(directory / files.TRIALS)) == command.count_trials(directory)
        journal = (directory / files.JOURNAL).read_bytes()
        assert journal.startswith(journal_prefix)
        journal_prefix = journal[: journal.rfind(b"\n") + 1]

    # A file size limit simulates a full disk, and truncates the record that reaches it.
    process = command.start_command(*overrides)
    command.wait_until(
        lambda: b"environment" in (directory / files.JOURNAL).read_bytes()[len(journal_prefix) :]
    )
    size_limit = (directory / files.JOURNAL).stat().st_size + 50
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size_limit, size_limit))
    completed = command.wait_for_exit(process)
    assert completed.returncode == 1 and "same command resumes" in completed.stderr, (
        completed.stderr
    )

    assert command.run_command(*overrides).returncode == 0
    records = map(json.loads, (directory / files.JOURNAL).read_bytes().splitlines())
    recorded = [item["trial"] for record in records for item in record.get("results", ())]
    assert sorted(recorded) == list(range(TRIAL_COUNT))
    tables = [pd.read_parquet(item / files.TRIALS) for item in (directory, finished_run[0])]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_predict_gives_a_row_for_each_raw_row(finished_run, tmp_path):
    directory, _, _ = finished_run
    names = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal".split()  # noqa: SIM905
    rows = [
        [35, 0, 2, 120, 180, 0, 0, 190, 0, 0, 1, 0, 3],
        [67, 1, 4, 160, "?", 0, 2, 95, 1, 3, 2, 3, 7],
    ]
    pd.DataFrame(rows, columns=names)[names[::-1]].to_csv(tmp_path / "new.csv", index=False)
    completed = command.run_command(directory, tmp_path / "new.csv", module="sweep.predict")
    predictions = pd.read_csv(io.StringIO(completed.stdout))

    assert (completed.returncode, completed.stderr) == (0, "")
    assert list(predictions.columns) == ["prediction", "probability_0", "probability_1"]
    assert list(predictions["prediction"]) == [0, 1]
