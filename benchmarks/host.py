"""The host's cost of training, with a simulated GPU. These figures are not GPU measurements.

The trainer's real host code runs on four threads. Each device program is replaced by a sleep, which
for a training step is interpolated from measured step times. Compilation, Ray and the driver are
left out, so the busy fraction is an upper bound for a whole command.

    python -m benchmarks.host [table] [survey]
"""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.commands import run_benchmarks
from sweep.data.rows import Rows
from sweep.metrics.scores import Task
from sweep.training import costs
from sweep.training.folds import Folds
from sweep.training.layers import build_layers
from sweep.training.network import Network, Shape
from sweep.training.plan import plan_packs
from sweep.training.table import DeviceTable, Programs
from sweep.training.trials import train_pack

# One member's step at batch 128, by its number of weights; JAX on an H200 (docs/performance.md).
_MEASURED_WEIGHT_COUNTS = [5 * width**2 for width in (16, 64, 128, 256, 512, 1024)]
_MEASURED_STEP_SECONDS = np.array([0.69, 1.26, 2.9, 7.7, 24, 72]) * 1e-6
_SLOT_COUNT = 4


class SimulatedTable(DeviceTable):
    """A table whose programs sleep, one at a time, and return made-up arrays of the true sizes."""

    def __init__(self, folds: Folds) -> None:
        super().__init__(Task("binary"), folds)
        self.busy_seconds = 0.0
        self._device_lock = threading.Lock()
        self._max_block_values = 1 << 27
        self._thread_state = threading.local()
        self._simulated_programs: dict[Shape, Programs] = {}

    def precompile(self, pack: object) -> None:
        pass

    def get_programs(self, shape: Shape) -> Programs:
        return self._simulated_programs[shape]

    def add_shape(self, shape: Shape) -> None:
        layers = build_layers(shape, self.columns)
        weights = tuple(
            tuple(np.ones((shape.size, *size), np.float32) for size in layer.shapes)
            for layer in layers
        )
        weight_count = sum(layer.cost.weights for layer in layers)
        step_seconds = shape.size * np.interp(
            weight_count, _MEASURED_WEIGHT_COUNTS, _MEASURED_STEP_SECONDS
        )
        noise = np.random.default_rng(0).standard_normal(self.scored_rows.indices.shape[1])
        noise = noise.astype(np.float32)

        def train_steps(state: Any, _: Any, __: Any, start: Any, stop: Any) -> Any:
            seconds = (int(stop) - int(start)) * step_seconds
            with self._device_lock:
                time.sleep(seconds)
                self.busy_seconds += seconds
            self._thread_state.step = int(stop)
            return state

        def predict_logits(_: Any, __: Any, ___: Any, rows: Any) -> np.ndarray:
            # The predictions improve up to step 1,000, and then overfit.
            error = 0.3 + abs(np.log(self._thread_state.step / 1000)) / 4
            logits = self.folds.rows.x[rows, 0] + np.float32(error) * noise[: rows.shape[1]]
            return np.tile(logits, (shape.size // len(logits), 1))[:, :, None]

        self._simulated_programs[shape] = Programs(
            lambda _: (weights, weights), train_steps, predict_logits, lambda *_: weights
        )


def build_folds(row_count: int, feature_count: int, fold_count: int, is_ensemble: bool) -> Folds:
    """Return a made-up table with four numeric columns, and folds that hold out a fifth."""
    rng, rows = np.random.default_rng(0), np.arange(row_count)
    x = rng.standard_normal((row_count, feature_count), np.float32)
    x[:, 4:] = x[:, 4:] > 0
    y = (x[:, 0] + rng.logistic(size=row_count) > 0).astype(np.float32)
    splits = tuple((rows[rows % 5 != fold], rows[rows % 5 == fold]) for fold in range(fold_count))
    return Folds(Rows(x, y), splits, is_ensemble)


def measure_training(label: str, folds: Folds, networks: Sequence[Network]) -> None:
    """Print the host's CPU time for each trial and fold, and the simulated device's busy time."""
    table = SimulatedTable(folds)
    packs = plan_packs(
        dict(enumerate(networks)), costs.Problem.from_folds(folds, 1), costs.build_gpu_model(1e10)
    )
    for shape in {pack.shape for pack in packs}:
        table.add_shape(shape)
    for fold in range(len(folds.splits)):
        table.inputs.build_settings(networks[0], fold)  # the forests are fitted once in a run
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(_SLOT_COUNT) as slots:
        list(slots.map(lambda pack: len(train_pack(table, pack)), packs))
    seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    print(
        f"{label}: {len(networks)} trials in {seconds:.1f} s; "
        f"{1000 * cpu_seconds / len(networks) / len(folds.splits):.2f} ms of host CPU time "
        f"for each trial and fold; the simulated device is {table.busy_seconds / seconds:.0%} busy"
    )


def benchmark_table(_: Path) -> None:
    """The default space on a table of the size of Telco churn."""
    networks = [
        Network(
            (256,) * 3,
            (0.2,) * 3,
            seed=seed,
            epochs=int(epochs),
            activation="silu",
            connections="residual",
            scaling="robust",
            frequencies=16,
            input_scale_rate=20,
            relevance=0.4,
            output_init="zero",
            schedule="cosine",
            keep_epoch="best",
        )
        for seed, epochs in enumerate(np.geomspace(8, 200, 160))
    ]
    measure_training("table", build_folds(5634, 45, 5, is_ensemble=True), networks)


def benchmark_survey(_: Path) -> None:
    """The paper's survey on a table of the size of Cleveland."""
    widths = 2 ** np.random.default_rng(0).uniform(3, 10, 2000)
    networks = [Network((int(width),) * 6, (0.5,) * 6) for width in widths]
    measure_training("survey", build_folds(303, 13, 1, is_ensemble=False), networks)


if __name__ == "__main__":
    run_benchmarks(benchmark_table, benchmark_survey)
