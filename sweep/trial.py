"""A trial, its result, and the columns of the trials table."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

Config = dict[str, Any]

LEADING_COLUMNS = ("trial", "stage", "round", "seed", "status")
METRIC_COLUMNS = ("train_loss", "val_loss", "val_accuracy", "val_auc")
_OTHER_COLUMNS = ("parameters", "best_epoch", "overconfidence", "reports", "error", "curve")
FIXED_COLUMNS = (*LEADING_COLUMNS, *METRIC_COLUMNS, *_OTHER_COLUMNS)


@dataclass(frozen=True)
class Trial:
    number: int
    seed: int
    config: Config


@dataclass(frozen=True)
class WeightSnapshot:
    """A trial's networks, one for each fold, after one epoch: a candidate for the ensemble."""

    epoch: str  # `last`, or `best` if that is an earlier epoch
    logits: "np.ndarray"  # out of fold, [row, output]
    weights: "tuple[tuple[np.ndarray, ...], ...]"  # by layer, each [fold, ...]


@dataclass(frozen=True)
class TrialResult:
    trial: int
    status: str  # ok, pruned, diverged or failed
    metrics: dict[str, Any] = field(default_factory=dict)  # by their columns in trials.parquet
    parameters: int | None = None
    best_epoch: int | None = None  # the epoch of the metrics, if one was selected
    error: str | None = None
    curve: list[list[float]] | None = None  # epoch, training loss, validation loss
    snapshots: tuple[WeightSnapshot, ...] = ()

    @property
    def journal_record(self) -> dict[str, Any]:
        """The result as a flat journal record, without None values or arrays."""
        fields = {k: v for k, v in vars(self).items() if k not in ("metrics", "snapshots")}
        return {name: value for name, value in fields.items() if value is not None} | self.metrics


def build_failed_result(trial: int, reason: str) -> TrialResult:
    return TrialResult(trial, "failed", error=reason)


def derive_seed(seed: int, index: int) -> int:
    """Return an independent 31-bit seed for each index."""
    import numpy as np  # not at the top, so that the command line starts quickly

    return int(np.random.SeedSequence([seed, index]).generate_state(1)[0] >> 1)
