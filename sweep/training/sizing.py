"""What `auto` means: folds, widths, batch size and epochs for a table, a device and a time."""

import math
from typing import Any

import numpy as np

from sweep.training.costs import DeviceCostModel, Problem
from sweep.training.network import Extras

_EXTRAS, _DEPTH = Extras(robust=True, frequencies=16, scaled=True), 3  # of a typical trial
_LONGEST_TRIAL_COUNT = 10  # trials of the maximum length that should fit in the time
_MIN_STEPS = 150
_PROFILING_SECONDS_PER_VALUE = 5e-6  # for one row and one feature that a forest tries
# By the maximum number of rows.
_BATCH_SIZES = {1500: 64, 30_000: 128, 200_000: 256, 2_000_000: 512, math.inf: 1024}


def choose_fold_count(rows: int) -> int:
    """With more folds a network sees more rows, but a large table does better with more trials."""
    return 10 if rows <= 2000 else 5 if rows <= 50_000 else 0


def estimate_profiling_seconds(problem: Problem) -> float:
    """Estimate the CPU time of all folds' forests and quantiles, which precede the first trial."""
    tried_features = min(problem.columns.features / 2, 100)
    work = min(min(max(problem.train_rows), 5000) * tried_features, 250_000)
    return len(problem.train_rows) * work * _PROFILING_SECONDS_PER_VALUE


def choose_sizes(
    problem: Problem,
    device: DeviceCostModel,
    slot_count: int,
    seconds: float,
    can_disable_embedding: bool = False,
) -> dict[str, Any]:
    """Return the values of `auto` for `seconds` of training on `slot_count` parallel slots."""
    row_count = max(problem.train_rows)
    batch_size = next(size for max_rows, size in _BATCH_SIZES.items() if row_count <= max_rows)
    steps = problem.count_steps_per_epoch(batch_size)
    # Noisy tables are learnt in a few hundred steps, and exact ones go on gaining for thousands.
    min_epochs, max_epochs = max(8, _MIN_STEPS / steps), min(max(200, 6000 / steps), 1000)
    trial_seconds = seconds * min(slot_count / _LONGEST_TRIAL_COUNT, 0.3)

    def count_affordable_epochs(units: int, extras: Extras) -> float:
        cost = problem.compute_cost(np.full(_DEPTH, units), extras)
        adam_seconds = steps * device.seconds_per_weight * cost.weights
        return trial_seconds / float(row_count * device.estimate_row_seconds(cost) + adam_seconds)

    extras = _EXTRAS
    # On a wide table the embedding is most of the cost, and a few steps with it learn nothing.
    if can_disable_embedding and count_affordable_epochs(64, extras) * steps < _MIN_STEPS:
        extras = extras._replace(frequencies=0)
    # Longer training gains more than width does, so a network is wide only if both fit.
    required_epochs = {256: max_epochs, 128: min(min_epochs, 50_000 / steps), 64: 0}
    units = next(
        units
        for units, epochs in required_epochs.items()
        if count_affordable_epochs(units, extras) >= epochs
    )
    high = min(count_affordable_epochs(units, extras), max_epochs)
    return {
        "units": {"low": units, "high": units},
        "epochs": {"low": math.ceil(min(min_epochs, high / 4)), "high": math.ceil(high)},
        "batch_size": batch_size,
        "frequencies": extras.frequencies,
        "round_size": max(10, 5 * slot_count) if device.kind == "cpu" else 32 * slot_count,
    }
