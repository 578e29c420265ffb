"""Convert a value that the function reports or returns to columns of the trials table."""

import math
import os
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep.backends.function.messages import Metrics, escape_surrogates
from sweep.metrics.metric import (
    RENAMED_PREFIX,
    RESERVED_COLUMNS,
    SIZE_METRIC,
    Metric,
    get_metric_column,
)
from sweep.trial import METRIC_COLUMNS


class InvalidReportError(ValueError):
    """A report or a return value has no number for an objective."""


@dataclass(frozen=True)
class ReportParser:
    """Assigns each reported value to its own column.

    Attributes:
        objectives: The metrics that every report must contain.
        hyperparameters: The names in the search space, which are columns too.
    """

    objectives: tuple[Metric, ...]
    hyperparameters: tuple[str, ...] = ()

    def parse(self, report: Any, directory: Path, stored_directory: str) -> Metrics:
        """Return the finite numbers and the text in `report`, by column.

        Args:
            report: A number, a sequence with a number for each objective, or a mapping.
            directory: The trial's temporary directory.
            stored_directory: Replaces `directory` in text, so that returned paths stay valid.

        Raises:
            InvalidReportError: `report` has no number for one of the objectives.
        """
        values: Metrics = {}
        for key, value in self._get_items(report):
            if isinstance(value, str | os.PathLike):
                value = escape_surrogates(str(value).replace(str(directory), stored_directory))
            elif (value := _convert_to_float(value)) is None:
                continue
            values[_find_unused_name(escape_surrogates(str(key)), values)] = value
        columns = self._assign_columns(values, report)
        return {
            column: value
            for column, key in columns.items()
            if isinstance(value := values[key], str) or math.isfinite(value)
        }

    def has_objectives(self, metrics: Metrics) -> bool:
        """Return whether every objective in the parsed `metrics` is finite."""
        return all(objective.column in metrics for objective in self.objectives)

    def _get_items(self, report: Any) -> Iterable[tuple[Any, Any]]:
        if isinstance(report, Mapping):
            return report.items()
        keys = [objective.get_report_keys()[0] for objective in self.objectives]
        is_sequence = isinstance(report, tuple | list) and len(report) == len(keys)
        return zip(keys, report if is_sequence else [report], strict=False)

    def _assign_columns(self, values: Metrics, report: Any) -> dict[str, str]:
        """Return the key of `values` for each column."""
        columns = {}
        for objective in self.objectives:
            keys = objective.get_report_keys()
            if isinstance(report, Mapping):  # a key with an invalid value is an error, not absent
                keys = tuple(key for key in keys if key in report) or keys[-1:]
            if not isinstance(values.get(keys[0]), float):
                raise InvalidReportError(
                    f"the function must give a number for {keys[0]!r}, "
                    f"but gave {_REPR.repr(report)}"
                )
            columns[objective.column] = keys[0]
        remaining_keys = [key for key in values if key not in columns.values()]
        unavailable = {*RESERVED_COLUMNS, *self.hyperparameters, *columns}
        for key in remaining_keys:
            is_text = isinstance(values[key], str)
            excluded = unavailable | {*METRIC_COLUMNS, SIZE_METRIC} if is_text else unavailable
            # No key is moved to the name of another key.
            column = get_metric_column(key)
            if column in values or column in excluded:
                column = key
            if column in excluded:
                column = _find_unused_name(key, {*excluded, *values})
            columns[column] = key
            unavailable.add(column)
        return columns


_REPR = reprlib.Repr()
_REPR.maxdict = _REPR.maxlist = _REPR.maxtuple = 20
_REPR.maxstring = _REPR.maxother = 100


def _convert_to_float(value: Any) -> float | None:
    if not hasattr(value, "__float__") or getattr(value, "ndim", 0) != 0:
        return None
    try:
        return float(value)
    except (TypeError, ValueError):  # such as a complex number or pandas.NA
        return None


def _find_unused_name(name: str, used_names: Mapping[str, Any] | set[str]) -> str:
    while name in used_names:
        name = RENAMED_PREFIX + name
    return name
