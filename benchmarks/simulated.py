"""Workers that sleep for a pack's estimated time, to measure and test scheduling alone."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from ray import cloudpickle

from sweep.backends.pack import cpu_load
from sweep.backends.pack.engine import Engine, ProgressCallback
from sweep.backends.pack.messages import DeviceInfo, Job, Outcome, RetrainJob
from sweep.training.folds import Columns
from sweep.training.layers import count_parameters
from sweep.training.member import Member
from sweep.training.network import Network, Pack
from sweep.trial import TrialResult, WeightSnapshot


def simulate_result(trial: int, network: Network) -> TrialResult:
    """Return a noisy quadratic loss, so that a search has a minimum to find."""
    best = 0.1 * math.log2(network.widths[0]) - 0.1
    noise = np.random.default_rng([network.seed, trial]).normal(0, 0.01)
    loss = 0.4 + (network.dropouts[0] - best) ** 2 + noise
    scores = {"train_loss": loss / 2, "val_loss": loss, "val_accuracy": 1 / (1 + loss)}
    return TrialResult(trial, "ok", scores, count_parameters(network, Columns(13, 1)))


class LoggingEngine(Engine):
    log: Path | None = None  # gets "process start end" for each pack

    def train_pack(self, *arguments: Any) -> Outcome:
        start, outcome = time.time(), super().train_pack(*arguments)
        if self.log:
            with self.log.open("a") as file:
                file.write(f"{os.getpid()} {start} {time.time()}\n")
        return outcome


class SimulatedEngine(LoggingEngine):
    speed = 1.0  # seconds slept for each estimated second
    model = (Path(__file__).parents[1] / "tests/storage/released/format_1/model.keras").read_bytes()

    def load_backend(self) -> DeviceInfo:
        return DeviceInfo("a simulation", "pretend device", 0.0)

    def prepare_job(self, job: Job) -> None:
        """There is nothing to compile."""

    def run_pack(
        self, pack: Pack, on_progress: ProgressCallback, record_curves: bool
    ) -> list[TrialResult]:
        start, seconds = time.time(), pack.cost * self.speed
        while (left := start + seconds - time.time()) > 0:
            on_progress(1 - left / seconds)
            time.sleep(min(left, 0.2))
        return [simulate_result(*pair) for pair in zip(pack.trials, pack.networks, strict=True)]

    def retrain_model(self, job: RetrainJob, on_progress: ProgressCallback) -> bytes:
        return self.model


class SimulatedEnsemble(SimulatedEngine):
    """A GPU that trains a table of 13 columns at a fixed rate, with snapshots of the real size."""

    trials_per_second = 40.0
    weight_count = 720_000  # of one snapshot: five folds of three layers of 256 units

    def load_backend(self) -> DeviceInfo:
        return DeviceInfo("a simulation", "pretend device", 7e10)

    def run_pack(
        self, pack: Pack, on_progress: ProgressCallback, record_curves: bool
    ) -> list[TrialResult]:
        seconds = len(pack.trials) * self._config.slot_count / self.trials_per_second
        results = super().run_pack(replace(pack, cost=seconds), on_progress, record_curves)
        return [replace(result, snapshots=self._build_snapshots(result)) for result in results]

    def export_model(self, members: list[Member]) -> bytes:
        return self.model

    def _build_snapshots(self, result: TrialResult) -> tuple[WeightSnapshot, ...]:
        folds, rng = self._config.folds, np.random.default_rng(result.trial)
        signs = 2 * folds.rows.y[folds.validation_indices, None] - 1
        noise = rng.normal(0, 5 * result.metrics["val_loss"], (2, *signs.shape))
        last, best = (signs + noise).astype(np.float32)
        weights = np.ones((2, self.weight_count), np.float32)
        return WeightSnapshot("last", last, ((weights[0],),)), WeightSnapshot(
            "best", best, ((weights[1],),)
        )


@contextmanager
def use_engine(engine: type[Engine] = SimulatedEngine, **settings: object) -> Iterator[None]:
    """Runs started inside use this engine, with these class attributes."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    configured = type("Configured", (engine,), settings)
    with ExitStack() as stack:
        stack.enter_context(mock.patch("sweep.backends.pack.launch.Engine", configured))
        if issubclass(engine, SimulatedEngine):  # other processes do not slow a sleep down
            stack.enter_context(mock.patch.object(cpu_load, "measure_slowdown", return_value=1.0))
        yield
