import os
import sys
import tempfile
import time
from pathlib import Path

import pytest

COUNTING_MODULE = """
import os
with open("imports.log", "a") as file:
    file.write("x")
MODE = int(os.environ.get("MODE", 0))
os.environ["SET_BY_IMPORT"] = "1"
"""


def count_imports(directory):
    return len((directory / "imports.log").read_text())


@pytest.mark.parametrize("is_library", [False, True])
def test_leading_import_runs_once(start_worker, write_module, tmp_path, is_library):
    write_module("counting", COUNTING_MODULE, is_library)

    def train(config):
        x = config["x"]
        import counting

        counting.MODE += x
        return counting.MODE + ("ray" in sys.modules)

    assert start_worker(train).compute_losses(1, 2, 3) == [1, 2, 3]
    assert count_imports(tmp_path) == 1


def import_after_assignment(config):
    start_time = time.time()
    os.environ["MODE"] = "3"
    import counting

    return counting.MODE * (time.time() >= start_time)


def import_after_setdefault(config):
    import os

    os.environ.setdefault("MODE", "3")
    from counting import MODE

    return MODE


@pytest.mark.parametrize(
    ("function", "environment", "expected_mode"),
    [
        (import_after_assignment, {"MODE": "4"}, 3),
        (import_after_setdefault, {"MODE": "4"}, 4),
        (import_after_setdefault, {}, 3),
    ],
)
def test_import_after_a_constant_variable_runs_once(
    start_worker, write_module, tmp_path, function, environment, expected_mode
):
    write_module("counting", COUNTING_MODULE)
    worker = start_worker(function, environment=environment)
    assert worker.compute_losses(1, 2, 3) == [expected_mode] * 3
    assert count_imports(tmp_path) == 1


def test_helper_sees_what_the_trial_did_before_the_import(start_worker, write_module):
    write_module("settings", "RATE = 0")
    write_module("model", "from settings import RATE")

    def train(config):
        import settings

        settings.RATE = config["x"]
        import model

        return model.RATE

    assert start_worker(train).compute_losses(1, 2, 3) == [1, 2, 3]


def import_with_mode(config):
    assert "counting" not in sys.modules
    assert not {"MODE", "SET_BY_IMPORT"} & os.environ.keys()
    if config["x"]:
        os.environ["MODE"] = str(config["x"])
    import counting

    assert os.environ["SET_BY_IMPORT"]
    return counting.MODE


def test_library_is_preloaded_with_the_variables_set_before_it(
    start_worker, write_module, tmp_path
):
    write_module("counting", COUNTING_MODULE, is_library=True)
    worker = start_worker(import_with_mode)
    assert worker.compute_losses(5, 5, 5, 5) == [5, 5, 5, 5]
    assert count_imports(tmp_path) == 2  # by the first trial, then by the server
    assert "counting" in worker.objective.imported_packages


@pytest.mark.parametrize("is_library", [False, True])
@pytest.mark.parametrize("modes", [[0, 0, 1, 0], [1, 2, 0, 1]])
def test_variables_may_differ_between_trials(start_worker, write_module, is_library, modes):
    write_module("counting", COUNTING_MODULE, is_library)
    assert start_worker(import_with_mode).compute_losses(*modes) == modes


UNSAFE_MODULES = {
    "thread": """
        from concurrent.futures import ThreadPoolExecutor
        executor = ThreadPoolExecutor(1)
        executor.submit(int).result()
        def read_value():
            return executor.submit(int, 1).result(timeout=20)
    """,
    "file_offset": """
        file = open(__file__, "rb", buffering=0)
        def read_value():
            return bool(file.read())
    """,
    "shared_memory": """
        import mmap
        memory = mmap.mmap(-1, 1)
        def read_value():
            memory[0] += 1
            return memory[0]
    """,
    "child_process": """
        import subprocess
        child = subprocess.Popen(["sleep", "300"])
        def read_value():
            return child.poll() is None
    """,
}


@pytest.mark.parametrize("is_library", [False, True])
@pytest.mark.parametrize("kind", UNSAFE_MODULES)
def test_module_that_cannot_be_forked_is_imported_by_each_trial(
    start_worker, write_module, kind, is_library
):
    write_module("unsafe", UNSAFE_MODULES[kind], is_library)

    def train(config):
        import unsafe

        return unsafe.read_value()

    assert start_worker(train).compute_losses(1, 2, 3) == [1, 1, 1]


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [("1 / 0", "ZeroDivisionError"), ("import ctypes; ctypes.string_at(0)", "SIGSEGV")],
)
def test_failing_import_fails_each_trial(start_worker, write_module, source, expected_text):
    write_module("broken", source)

    def train(config):
        import broken

        return broken.VALUE

    worker = start_worker(train)
    assert all(expected_text in worker.run_trial().error for _ in range(2))


def test_module_that_has_run_jax(start_worker, write_module):
    source = """
        import jax.numpy as jnp
        def compute():
            return float(jnp.ones(3).sum())
        compute()
    """
    write_module("native", source)

    def train(config):
        import native

        return native.compute()

    worker = start_worker(train)
    assert worker.compute_losses(1, 2) == [3, 3]


def test_tune_report_and_checkpoints(start_worker, tmp_path):
    from ray.tune import Checkpoint, get_checkpoint, report

    def train(config):
        checkpoint = get_checkpoint()
        start = int(Path(checkpoint.path, "step").read_text()) if checkpoint else 0
        for step in range(start + 1, 4):
            with tempfile.TemporaryDirectory() as directory:
                Path(directory, "step").write_text(str(step))
                report({"loss": -step}, checkpoint=Checkpoint.from_directory(directory))

    worker = start_worker(train)
    assert worker.run_trial(prune_step=2).metrics == {"val_loss": -2, "reports": 2}
    trials_directory = worker.server.scratch_directory / "trials"
    (trials_directory / "0").rename(trials_directory / "1")
    assert worker.run_trial(step=2).metrics == {"val_loss": -3, "reports": 3}
    assert len(worker.reports) == 1
