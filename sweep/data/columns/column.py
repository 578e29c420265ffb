"""A parsed column, and the checks that training and prediction share."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sweep.data.encoding import ColumnParseSpec
from sweep.data.read.numbers import SYMBOLS, ParsedNumbers
from sweep.data.read.table import RawColumn
from sweep.data.read.text import Cells

_MAX_MAGNITUDE = 1e150  # The square of a much larger value overflows.


@dataclass(frozen=True)
class Column:
    spec: ColumnParseSpec
    values: np.ndarray  # float64 with NaN for missing, or indices into `keys` with -1 for missing.
    keys: Cells = field(default_factory=lambda: pa.chunked_array([], pa.string()))
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def is_category(self) -> bool:
        return self.spec.kind == "category"


def to_comparable(values: np.ndarray) -> np.ndarray:
    """Return an array in which equal values, including NaN and -0.0, have equal bits."""
    if values.dtype.kind == "i":
        return values.astype(np.int64)
    return np.where(np.isnan(values), np.inf, values + 0.0)


def reject_infinite(raw: RawColumn, values: np.ndarray) -> None:
    raw.reject(np.abs(values) > _MAX_MAGNITUDE, "but values must be finite; replace or remove it")


def get_unit_symbol(raw: RawColumn, numbers: ParsedNumbers, advice: str) -> str:
    """Return the currency or percent symbol of `numbers`, or "". Reject a mix of symbols."""
    candidates = SYMBOLS[1:] if numbers.symbols.any() else ()
    symbol, *others = [each for each in candidates if numbers.has_symbol(each).any()] or [""]
    if others:
        other = raw.describe_cell(numbers.has_symbol(others[0]))
        raw.reject(numbers.has_symbol(symbol), f"and {other}, which is in another unit; {advice}")
    return symbol
