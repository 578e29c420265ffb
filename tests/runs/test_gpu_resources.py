"""A function's use of GPUs, on a Ray that declares one. No real GPU is touched."""

import os
import time
from pathlib import Path

import pytest

import sweep
from tests.runs.worker_pool import start_ray_with_forked_workers


@pytest.fixture(scope="module", autouse=True)
def _ray_with_a_declared_gpu():
    with start_ray_with_forked_workers(cpus=2, gpus=1):
        yield


def train(config, trial):
    """Waits until both trials have started, and so fails unless they run at once."""
    Path(f"started{trial.number}").touch()
    deadline = time.monotonic() + 120
    while len(list(Path().glob("started*"))) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return {"loss": config["x"], "devices": f"[{os.environ['CUDA_VISIBLE_DEVICES']}]"}


def train_with_jax(config):
    if config["x"] < 0:
        import jax  # noqa: F401
    return {"loss": config["x"], "devices": f"[{os.environ['CUDA_VISIBLE_DEVICES']}]"}


@pytest.mark.usefixtures("without_report")
@pytest.mark.parametrize(
    ("model", "worker_count", "devices"),
    [
        ({"function": train}, 2, "[]"),
        ({"function": train, "resources": {"gpu": 0.5}}, 2, "[0]"),
        ({"function": train_with_jax}, 1, "[0]"),
    ],
)
def test_only_a_function_that_needs_the_gpu_is_limited_by_it(model, worker_count, devices):
    result = sweep.run(model=model, space={"x": {"values": [1, 2]}}, finalists=0, quiet=True)
    assert result.summary["environment"]["workers"] == worker_count
    assert list(result.trials["devices"]) == [devices] * 2
