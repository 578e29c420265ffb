"""The benchmark's tables, and the one way that predictions on them are scored."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

# zoomsweep's defaults may be tuned on these. The others are reported separately.
TUNING_TABLES = (
    "diabetes",
    "churn",
    "magic",
    "steel_plates",
    "concrete",
    "abalone",
    "bike_sharing",
)
_MIN_PROBABILITY = 1e-15


@dataclass(frozen=True)
class BenchmarkTable:
    name: str
    task: str  # binary, multiclass or regression
    x: pd.DataFrame
    y: np.ndarray  # the target, or each row's position in `classes`
    test_x: pd.DataFrame
    classes: tuple[str, ...]

    @property
    def text_columns(self) -> list[str]:
        return list(self.x.select_dtypes(exclude="number").columns)


@dataclass(frozen=True)
class FitResult:
    """A method's predictions for the test rows, whose targets it never receives."""

    predictions: np.ndarray  # [test row] for a number, [test row, class] for probabilities
    backend: str
    details: dict[str, Any] = field(default_factory=dict)


def read_tasks(directory: Path) -> dict[str, str]:
    """Each table's task, with the untouched half first."""
    index = pd.read_csv(directory / "index.csv")
    pairs = zip(index["table"], index["task"], strict=True)
    return dict(sorted(pairs, key=lambda pair: pair[0] in TUNING_TABLES))


def load_table(directory: Path, name: str) -> tuple[BenchmarkTable, np.ndarray]:
    """Return the table `name` and, separately, the targets of its test rows."""
    task = read_tasks(directory)[name]
    x = pd.read_parquet(directory / f"{name}.parquet")
    y, is_test = x.pop("target").to_numpy(), x.pop("is_test").to_numpy()
    classes: tuple[str, ...] = ()
    if task != "regression":
        labels, y = np.unique(y, return_inverse=True)
        classes = tuple(map(str, labels))
    train, test = (x[rows].reset_index(drop=True) for rows in (~is_test, is_test))
    return BenchmarkTable(name, task, train, y[~is_test], test, classes), y[is_test]


def compute_test_loss(predictions: np.ndarray, y: np.ndarray) -> float:
    """RMSE for numbers, cross-entropy for probabilities."""
    predictions = predictions.astype(np.float64)
    if predictions.ndim == 1:
        return float(np.sqrt(np.mean((predictions - y) ** 2)))
    return float(-np.log(np.maximum(predictions[np.arange(len(y)), y], _MIN_PROBABILITY)).mean())
