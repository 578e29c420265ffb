"""The objective of a run, and its column in the trials table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sweep.metrics.registry import METRICS
from sweep.trial import FIXED_COLUMNS, METRIC_COLUMNS

METRIC_MODES = {name: metric.mode for name, metric in METRICS.items()}
SIZE_METRIC = "parameters"  # an objective that is not a score
# The columns and journal keys that the run writes itself. A reported key gets the prefix instead.
RESERVED_COLUMNS = frozenset(
    {*FIXED_COLUMNS, "networks", "files_in"} - {*METRIC_COLUMNS, SIZE_METRIC}
)
RENAMED_PREFIX = "reported_"


def get_metric_column(name: str) -> str:
    """Return the column of trials.parquet for the metric `name` of a user function."""
    if name in RESERVED_COLUMNS:
        return RENAMED_PREFIX + name
    return f"val_{name}" if f"val_{name}" in METRIC_COLUMNS else name


@dataclass(frozen=True)
class Metric:
    """One objective.

    Attributes:
        name: The metric's name, without a `val_` prefix if it is a built-in name.
        mode: `min` or `max`.
        is_built_in: Whether the built-in trainer computes it, rather than a user function.
        report_key: The name as the user spelled it, such as `val_loss`. None if not given.
    """

    name: str
    mode: str
    is_built_in: bool = False
    report_key: str | None = field(default=None, compare=False)

    def get_report_keys(self) -> tuple[str, ...]:
        """Return the keys of a function's report that may hold this metric, by precedence."""
        if self.column != f"val_{self.name}":
            return (self.name,)
        if self.report_key is None:
            return (self.column, self.name)
        return tuple(dict.fromkeys((self.report_key, self.column)))

    @property
    def column(self) -> str:
        """The column of trials.parquet that holds the metric."""
        is_scored = self.is_built_in and self.name != SIZE_METRIC
        return f"val_{self.name}" if is_scored else get_metric_column(self.name)

    @property
    def sign(self) -> int:
        """The factor that turns the metric into a value to minimize."""
        return 1 if self.mode == "min" else -1

    def compute_loss(self, row: Mapping[str, Any]) -> float:
        """Return the trial's metric times `sign`, or NaN unless its status is `ok`."""
        return self.sign * row.get(self.column, math.nan) if row["status"] == "ok" else math.nan

    def compute_search_loss(self, row: Mapping[str, Any]) -> float:
        """Return the value that the search minimizes: the loss plus an overconfidence penalty."""
        return self.compute_loss(row) + (
            row.get("overconfidence", 0.0) if self.name == "loss" else 0.0
        )
