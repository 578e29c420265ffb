import os
import pickle
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from random import uniform

import numpy as np
import psutil
import pytest

STATE = {"call_count": 0}
START_DAEMON = (
    "import os, time\nif pid := os.fork(): print(pid)\nelse: os.close(1); time.sleep(300)"
)


def start_daemon():
    """Return the id of an orphaned process in a new session."""
    command = [sys.executable, "-S", "-c", START_DAEMON]
    return int(subprocess.check_output(command, start_new_session=True))


def test_trials_share_no_state(start_worker, tmp_path):
    def train(config, weights):
        state = (STATE["call_count"], weights[0], os.environ["MODE"], Path.cwd())
        STATE["call_count"] += 1
        weights *= 0.5
        os.environ["MODE"] = "changed"
        os.chdir("/")
        return float(state == (0, 1, "initial", tmp_path))

    worker = start_worker(train, arguments={"weights": np.ones(2)}, environment={"MODE": "initial"})
    assert worker.compute_losses(1, 2, 3) == [1, 1, 1]


def test_only_seeded_generators_repeat(start_worker):
    unseeded, seeded = np.random.default_rng(), np.random.default_rng(0)

    def train(config):
        random_values = [random.random(), uniform(0, 1), np.random.rand(), unseeded.random()]  # noqa: NPY002
        random_values += [unseeded.spawn(1)[0].random()]
        random.seed(0)
        return {"loss": seeded.random() + uniform(0, 1), **dict(enumerate(random_values))}

    worker = start_worker(train)
    first, second = (worker.run_trial().metrics for _ in range(2))
    assert {key for key in first if first[key] == second[key]} == {"val_loss", "reports"}


def test_seeding_at_import_is_kept(start_worker, write_module):
    write_module("seeding", "import random, numpy\nrandom.seed(1)\nnumpy.random.seed(1)")

    def train(config):
        import seeding

        return seeding.random.random() + seeding.numpy.random.rand()

    expected = random.Random(1).random() + np.random.RandomState(1).rand()
    assert start_worker(train).compute_losses(1, 2) == [expected] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
@pytest.mark.parametrize("is_finished", [False, True])
def test_kill_ends_all_descendants(start_worker, is_finished):
    def train(config):
        child = subprocess.Popen(["sleep", "300"], start_new_session=True)
        yield {"loss": 0, "trial_pid": os.getpid(), "child": child.pid, "daemon": start_daemon()}

    worker = start_worker(train)
    process = worker.start_trial()
    metrics = process.receive(60).metrics
    pids = [int(metrics[key]) for key in ("trial_pid", "child", "daemon")]
    assert all(map(psutil.pid_exists, pids))
    assert process.receive(0.01) is None
    if is_finished:
        process.resume()
        assert process.receive(60).status == "ok"
    process.kill()
    process.kill()
    assert not any(map(psutil.pid_exists, pids))
    assert worker.compute_losses(1) == [0]


WORKER_SCRIPT = """
import pickle, sys
from sweep.backends.function.fork_server import ForkServer
from sweep.trial import Trial

server = ForkServer(pickle.load(sys.stdin.buffer), None, {})
directory = server.scratch_directory
process = server.start_trial(Trial(0, 0, {}), 0, directory / "trial", directory / "log")
process.receive(60)
process.resume()
print(directory, flush=True)
process.receive(300)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
@pytest.mark.parametrize("kills_children", [False, True])
def test_nothing_outlives_a_killed_worker(start_worker, kills_children):
    def train(config):
        yield start_daemon()
        time.sleep(300)

    command, pipe = [sys.executable, "-c", WORKER_SCRIPT], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as worker_process:
        pickle.dump(start_worker(train).objective, worker_process.stdin)
        worker_process.stdin.flush()
        scratch_directory = Path(worker_process.stdout.readline().decode().strip())
        child, supervisor, *descendants = psutil.Process(worker_process.pid).children(
            recursive=True
        )
        if kills_children:  # as a Ray worker does when it exits
            child.kill()
        worker_process.send_signal(signal.SIGKILL)
    assert len(descendants) == 3  # the server, the trial and the daemon
    deadline = time.monotonic() + 60
    while supervisor.is_running() and supervisor.status() != "zombie":
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert not any(process.is_running() for process in descendants)
    assert not scratch_directory.exists()
