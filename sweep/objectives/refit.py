"""`refit=true`: after the test rows are scored, train the chosen networks again on all rows."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sweep.config.mlp import to_network
from sweep.data.prepare import PreparedData
from sweep.data.rows import Rows
from sweep.errors import RunError
from sweep.storage import files
from sweep.storage.history import Row
from sweep.storage.saved_model import SavedModel
from sweep.training.folds import Folds
from sweep.training.member import Member
from sweep.trial import Trial
from sweep.tuning.time_budget import TimeBudget

if TYPE_CHECKING:
    from sweep.backends.pack.backend import PackBackend

_ENSEMBLE_TIME_FRACTION, _SINGLE_TIME_FRACTION = 0.3, 0.1
_EXPORT_SECONDS = 2.0
_SHRINK_FACTOR = 0.8


@dataclass(frozen=True)
class RefitMember:
    """A part of the scored model: a trial's row, the epoch to stop at, and its weight."""

    row: Row
    epoch: int | None = None  # None for the last
    weight: float = 1.0
    network_count: int = 1  # the scored model has one for each exported fold


def reserve_refit_time(time_budget: TimeBudget) -> TimeBudget:
    """Return a budget whose search ends early enough for `refit_model`."""
    if math.isinf(time_budget.limit_seconds):
        return time_budget
    fraction = _SINGLE_TIME_FRACTION if time_budget.retrains_winner else _ENSEMBLE_TIME_FRACTION
    seconds = fraction * time_budget.limit_seconds / time_budget.slowdown
    return replace(time_budget, export_seconds=time_budget.export_seconds + seconds)


def refit_model(
    backend: "PackBackend",
    data: PreparedData,
    members: Sequence[RefitMember],
    time_budget: TimeBudget,
    directory: Path,
) -> dict[str, Any]:
    """Replace the scored model by one trained on all rows, and return the summary's `refit`.

    The encoding, the threshold and the prediction intervals stay those of the scored model.

    Raises:
        RunError: If the training diverges.
    """
    rows = _concatenate_rows(data)
    folds = replace(Folds.from_training_rows(rows), are_averaged=bool(data.fold_indices))
    budget = replace(time_budget, export_seconds=_EXPORT_SECONDS, retrains_winner=False)
    deadline = budget.compute_training_deadline(0)

    # Short of time, the networks that add the least weight are the first to be omitted.
    copies = [(i, copy) for i, member in enumerate(members) for copy in range(member.network_count)]
    copies.sort(key=lambda pair: -members[pair[0]].weight / (2 * pair[1] + 1))
    trials = [
        Trial(number, members[i].row["seed"] + (copy << 32), members[i].row)
        for number, (i, copy) in enumerate(copies)
    ]
    cost_ratio = len(rows.y) / sum(backend.problem.train_rows)
    while (
        trials[1:] and time.monotonic() + backend.estimate_seconds(trials) * cost_ratio > deadline
    ):
        del trials[int(len(trials) * _SHRINK_FACTOR) :]

    networks = {trial.number: to_network(trial.config, trial.seed) for trial in trials}
    epochs = {n: members[copies[n][0]].epoch or network.epochs for n, network in networks.items()}
    results = backend.train_on_folds(folds, networks, epochs, deadline)
    weights = {result.trial: result.snapshots[0].weights for result in results if result.snapshots}
    owners = {number: copies[number][0] for number in sorted(weights)}
    counts = Counter(owners.values())
    if not counts:
        raise RunError("refit: the training on all rows diverged; set refit=false or another seed")
    factor = sum(member.weight for member in members) / sum(members[i].weight for i in counts)
    trained = [
        Member(networks[number], weights[number], factor * members[i].weight / counts[i])
        for number, i in owners.items()
    ]
    [model] = backend.export_models([trained], folds)
    if not np.isfinite(SavedModel(model).predict_logits(rows.x[:100])).all():
        raise RunError("refit: the model's output is not finite; set refit=false or another seed")
    files.copy_atomically(directory / files.MODEL, directory / files.SCORED_MODEL)
    files.write_atomically(directory / files.MODEL, model)
    return {
        "rows": len(rows.y),
        "networks": len(trained),
        "scored_networks": len(copies),
        "scored_model": files.SCORED_MODEL,
    }


def _concatenate_rows(data: PreparedData) -> Rows:
    """`data.train` lacks the validation rows only if they are a single set of their own."""
    parts = [data.train, *(fold.validation for fold in data.folds if fold.train is data.train)]
    parts.append(data.test)
    x, y = (np.concatenate([getattr(rows, name) for rows in parts]) for name in "xy")
    weights = [rows.weight for rows in parts if rows.weight is not None]
    return Rows(x, y, np.concatenate(weights) if weights else None)
