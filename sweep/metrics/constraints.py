"""Bounds on a function's metrics, which the winner must meet."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sweep.errors import InputError
from sweep.metrics.metric import RENAMED_PREFIX, RESERVED_COLUMNS, get_metric_column

FEASIBLE_COLUMN = "feasible"
_PATTERN = re.compile(
    r"\s*([^<>]*[^<>\s])\s*([<>])(=?)\s*([-+]?\.?\d[\d_]*\.?\d*(?:e[-+]?\d+)?)\s*", re.I
)


@dataclass(frozen=True)
class Constraint:
    name: str
    sign: int  # 1 for an upper bound, -1 for a lower one
    bound: float  # inclusive

    def compute_violation(self, row: Mapping[str, Any]) -> float:
        """Return how far the trial is beyond the bound: at most 0 within it, NaN if unknown."""
        is_column_name = self.name in row and self.name not in RESERVED_COLUMNS
        value = row.get(self.name if is_column_name else get_metric_column(self.name))
        return self.sign * (value - self.bound) if isinstance(value, int | float) else math.nan


def parse_constraint(text: str) -> Constraint:
    try:
        name, operator, equals, number = _PATTERN.fullmatch(text).groups()  # type: ignore[union-attr]
        sign, bound = 1 if operator == "<" else -1, float(number)
    except (AttributeError, ValueError):
        raise InputError(
            f"constraints: {text!r} must be a metric, one of <=, <, >= or >, and a number, "
            "as in 'size <= 0.6'"
        ) from None
    return Constraint(name, sign, bound if equals else math.nextafter(bound, -sign * math.inf))


def is_feasible(row: Mapping[str, Any], constraints: Sequence[Constraint]) -> bool:
    return all(constraint.compute_violation(row) <= 0 for constraint in constraints)


def mark_feasibility(row: dict[str, Any], constraints: Sequence[Constraint]) -> dict[str, Any]:
    """Return `row` with the column `feasible`, if there are constraints."""
    if not constraints:
        return row
    renamed = {RENAMED_PREFIX + k if k == FEASIBLE_COLUMN else k: v for k, v in row.items()}
    return renamed | {FEASIBLE_COLUMN: is_feasible(row, constraints)}
