"""The cost model of a pack on a device. It affects only the plan and the first time estimate."""

import timeit
from dataclasses import dataclass

import numpy as np

from sweep.process.threads import limit_to_one_thread
from sweep.training.folds import Columns, Folds
from sweep.training.layers import build_layers, build_layers_from_parts
from sweep.training.layers.layer import Cost
from sweep.training.network import Extras, Network

# Weights, both moments and the gradient in float32, and the chunk's result beside its input.
_BYTES_PER_WEIGHT = 32
_BYTES_PER_ACTIVATION = 12
_REFERENCE_CORE_FLOPS = 90e9  # float32 operations a second
_MAX_CACHED_WIDTH = 256  # a wider kernel no longer fits a core's own cache


@dataclass(frozen=True)
class DeviceCostModel:
    """One slot of a worker, which trains one pack at a time. Times are in seconds."""

    kind: str
    max_pack_bytes: float
    seconds_per_product: float  # a weight and a row, forward and backward
    seconds_per_weight: float  # Adam
    seconds_per_activation: float
    seconds_per_layer: float  # the fixed cost of a step, for each layer
    seconds_per_pack: float
    compile_seconds: float  # seconds for one kind of step
    sizes: tuple[int, ...]  # trials in a pack
    compile_stall_fraction: float = 1.0  # of a compilation, during which the device is idle

    @property
    def seconds_per_program(self) -> float:
        return self.compile_seconds * self.compile_stall_fraction

    def estimate_row_seconds(self, cost: Cost) -> np.ndarray:
        return (
            self.seconds_per_product * cost.weights + self.seconds_per_activation * cost.activations
        )

    def pad_width(self, width: int) -> int:
        """Round `width` up to a multiple of the vector registers' size."""
        if self.kind == "cpu" and width > _MAX_CACHED_WIDTH:
            # Rows of an odd number of cache lines spread over all of the cache's sets.
            return -(-(width - 16) // 32) * 32 + 16
        step = 8 if width <= 32 else 16 if width <= 512 else 32
        return -(-width // step) * step


def build_cpu_model() -> DeviceCostModel:
    """Return the cost model of one core, which is fastest on packs that fit in its cache."""
    return DeviceCostModel(
        "cpu",
        max_pack_bytes=4e6,
        seconds_per_product=6 / 80e9,
        seconds_per_weight=1.0e-9,
        seconds_per_activation=1.6e-9,
        seconds_per_layer=3e-6,
        seconds_per_pack=0.015,
        compile_seconds=1.5,
        sizes=(1, 2, 4, 8, 16, 32),
    )


def estimate_prediction_seconds(network: Network, columns: Columns) -> float:
    """Estimate the time to predict one row in NumPy, by a formula that load cannot affect."""
    costs = [layer.cost for layer in build_layers(network, columns)]
    return sum(3e-11 * cost.weights + 4e-9 * cost.activations for cost in costs)


def measure_core_speed() -> float:
    """Measure a core's matrix multiplication rate, relative to that of the cost model."""
    square = np.ones((256, 256), np.float32)
    with limit_to_one_thread():
        seconds = min(timeit.repeat(lambda: square @ square, number=1, repeat=30))
    return float(np.clip(2 * len(square) ** 3 / seconds / _REFERENCE_CORE_FLOPS, 0.25, 4))


def build_gpu_model(free_bytes: float) -> DeviceCostModel:
    """Return the cost model of a data-centre GPU. Packs above 2 GB are no faster per member."""
    sizes = (1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512)
    # The host compiles for one slot while the others' packs train.
    return DeviceCostModel(
        "gpu",
        max_pack_bytes=min(free_bytes, 2e9),
        seconds_per_product=6 / 200e12,
        seconds_per_weight=1.2e-11,
        seconds_per_activation=2e-11,
        seconds_per_layer=2e-5,
        seconds_per_pack=0.02,
        compile_seconds=1.6,
        sizes=sizes,
        compile_stall_fraction=0.2,
    )


@dataclass(frozen=True)
class Problem:
    """The size of the table."""

    columns: Columns
    train_rows: tuple[int, ...]  # of each fold
    validation_rows: int = 0

    @staticmethod
    def from_folds(folds: Folds, outputs: int) -> "Problem":
        train, validation = zip(*((len(a), len(b)) for a, b in folds.splits), strict=True)
        return Problem(folds.describe_columns(outputs), train, max(validation))

    def count_steps_per_epoch(self, batch: int) -> int:
        """Return the number of steps in an epoch."""
        return -(-max(self.train_rows) // batch)

    def compute_cost(self, widths: np.ndarray, extras: Extras) -> Cost:
        """Return the cost of one trial, with all its folds, for widths [..., layer]."""
        layers = build_layers_from_parts(
            extras, list(np.moveaxis(widths, -1, 0)), "any", self.columns
        )
        totals = map(sum, zip(*(layer.cost for layer in layers), strict=True))
        return Cost(*(len(self.train_rows) * total for total in totals))

    def estimate_trial_bytes(self, cost: Cost, batch: int) -> np.ndarray:
        scored_row_count = len(self.train_rows) * (max(self.train_rows) + self.validation_rows)
        step = _BYTES_PER_ACTIVATION * batch * cost.activations
        return (
            _BYTES_PER_WEIGHT * cost.weights
            + step
            + 4 * scored_row_count * (self.columns.outputs + 1)
        )
