"""Parse a training column as numbers, dates or categories. docs/data.md has the rules."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from sweep.data.columns.column import Column, get_unit_symbol, reject_infinite
from sweep.data.columns.dates import infer_date_order, infer_last_year
from sweep.data.columns.labels import extract_spellings, infer_labels
from sweep.data.encoding import ColumnParseSpec
from sweep.data.read.dates import (
    DAY_OR_MONTH_FIRST,
    DOTTED,
    ParsedDates,
    get_years,
    has_utc_offset,
    parse_dates,
)
from sweep.data.read.numbers import ParsedNumbers, infer_unit, parse_numbers, subtract_origin
from sweep.data.read.table import RawColumn
from sweep.data.read.text import (
    is_typed_date,
    is_typed_number,
    match_regex,
    normalize_text,
    sample_cells,
    strip_text,
)
from sweep.data.settings import DatasetSettings
from sweep.reporting.phrases import format_count

MAX_CODE_COUNT = 10
MAX_CLASS_LIKE_VALUES = 20
MAX_EXACT_INTEGER = 2**53
_MIN_VALID_FRACTION = 0.95
_MAX_PLACEHOLDERS = 3
_MAX_INVALID_TOKENS = 1_000
# By delimiter, the separators that can mean either decimals or thousands, as in "1,234".
_AMBIGUOUS_SEPARATORS = {";": r"\d[.,]\d{3}", "\t": r"\d,\d{3}", "|": r"\d,\d{3}"}
_UNIT_ADVICE = "write them in one unit, or list the column in dataset.categories or dataset.ignore"


class ColumnParser:
    """Parses all rows of a column, with a type that is inferred from the mask `rows`.

    Types are inferred before the split and again without the test rows, so parsing is cached.
    An `as_` method returns None if the type does not fit, or raises if `strict` is set.
    """

    def __init__(self, raw: RawColumn, dataset: DatasetSettings, decimal: str | None) -> None:
        self.raw, self._dataset, self._decimal = raw, dataset, dataset.decimal or decimal
        self._mark = mark = self._decimal or "point"
        self._numbers = cache(lambda unit: parse_numbers(raw.cells, mark, unit))
        self._dates = cache(lambda order: parse_dates(raw.cells, order))
        self._order = cache(lambda: dataset.date_order or infer_date_order(raw))
        self.spellings = cache(lambda: extract_spellings(raw.cells))

    def parse_column(self, rows: np.ndarray, kind: str | None) -> Column:
        """Parse as `kind`, or else as the first type that fits."""
        if kind == "category" or (not kind and self.raw.is_categorical):
            return self.as_labels(rows)
        if kind != "date" and (numbers := self.as_numbers(rows, bool(kind))):
            if not self.has_collisions(numbers.values):
                return numbers
            if np.nanmax(np.abs(numbers.values)) >= MAX_EXACT_INTEGER:
                origin = int(np.nanmin(numbers.values))
                values = subtract_origin(self.raw.cells, numbers.values, origin)
                numbers = replace(numbers, spec=replace(numbers.spec, origin=origin), values=values)
            # Repeated values that are still merged are codes.
            labels, count = self.as_labels(rows), pd.Series(numbers.values).nunique()
            return labels if not kind and count < len(labels.keys) <= len(rows) / 2 else numbers
        if dates := self.as_dates(rows, bool(kind)):
            return dates
        # Free text will be excluded, and merging its spellings is slow.
        spellings = self.spellings()
        counts = spellings.count_rows(rows)
        if np.count_nonzero(counts) > max(10_000, 0.75 * counts.sum()):
            spec = ColumnParseSpec(self.raw.name, "category")
            return Column(spec, spellings.codes, spellings.keys)
        return self.as_labels(rows)

    def has_collisions(self, values: np.ndarray) -> bool:
        """Return whether `values` merge different cells: 2**62 and 2**62 + 1, or 3.1 and 3.10."""
        has_few = len(pd.unique(values[:200])) <= MAX_CLASS_LIKE_VALUES
        has_zeros = has_few and match_regex(sample_cells(self.raw.cells), r"\.\d*[1-9]0+$").any()
        if not (has_zeros or (np.abs(values) >= MAX_EXACT_INTEGER).any()):
            return False
        text = strip_text(self.raw.cells)
        mask = match_regex(text, r"^-?\d{16,}$|^\d+\.\d*[1-9]0*$")
        return len(text.filter(mask).unique()) > len(pd.unique(values[mask]))

    def as_labels(self, rows: np.ndarray) -> Column:
        return infer_labels(self.raw, self.spellings(), rows, self._dataset.labels)

    def as_numbers(self, rows: np.ndarray, strict: bool = False) -> Column | None:
        raw, cells, unit = self.raw, self.raw.cells, ""
        # Sampling is slow, and unnecessary if the first cells are plain numbers.
        if not is_typed_number(cells) and np.isnan(parse_numbers(cells[:5], "point").values).any():
            unit = infer_unit(sample := sample_cells(cells, rows))
            if not strict and parse_numbers(sample, self._mark, unit).invalid.all():
                return None
        numbers = self._numbers(unit)
        if not self._is_valid(numbers, rows, strict):
            return None
        pattern = _AMBIGUOUS_SEPARATORS.get(raw.table.form)
        if pattern and not self._decimal and match_regex(sample_cells(cells, rows), pattern).any():
            raw.reject(
                match_regex(cells, pattern),
                "where the mark may be for decimals or thousands; set dataset.decimal=comma or "
                "dataset.decimal=point",
            )
        values, symbol = numbers.values, get_unit_symbol(raw, numbers, _UNIT_ADVICE)
        spec = ColumnParseSpec(raw.name, "number", self._mark, unit, symbol=symbol)
        if symbol in ("", "%") and raw.has_percent_format.any():
            spec = replace(spec, symbol="%", is_fraction=True)
            values = np.where(numbers.has_symbol("%"), values / 100, values)
        elif symbol == "%" and (unsigned := numbers.has_symbol("") & (values != 0)).any():
            reason = f"and {raw.describe_cell(unsigned)}, which may be a percentage or a fraction"
            raw.reject(numbers.has_symbol("%"), f"{reason}; {_UNIT_ADVICE}")
        return self._record_invalid(Column(spec, values), numbers.invalid)

    def as_dates(self, rows: np.ndarray, strict: bool = False) -> Column | None:
        raw, cells, dataset = self.raw, self.raw.cells, self._dataset
        sample = sample_cells(cells, rows)
        is_invalid = (parse_dates(sample, order).invalid.all() for order in ("dmy", "mdy"))
        if not (strict or is_typed_date(cells)) and all(is_invalid):
            return None
        dates = self._dates(order := self._order() or "")
        if not self._is_valid(dates, rows, strict):
            return None
        if self._order() is None:
            raw.reject(
                np.nan_to_num(dates.values) != np.nan_to_num(self._dates("mdy").values),
                "which may have the day or the month first; set dataset.date_order=dmy or "
                "dataset.date_order=mdy, or list the column in dataset.categories",
            )
        last_year = dataset.last_year or infer_last_year(raw, dates, rows)
        dots = np.unique(match_regex(cells.filter(match_regex(cells, DAY_OR_MONTH_FIRST)), DOTTED))
        is_zoned = has_utc_offset(sample).all() and not match_regex(sample, r"(Z|\+00:?0*)$").all()
        spec = ColumnParseSpec(
            raw.name,
            "date",
            date_order=order,
            date_dots=bool(dots[0]) if len(dots) == 1 and not dataset.date_order else None,
            needs_offset=bool(is_zoned and (has_utc_offset(cells) | np.isnan(dates.values)).all()),
            last_year=last_year,
        )
        column = Column(spec, dates.resolve_century(last_year))
        if len(years := get_years(column.values[dates.short])) and not dataset.last_year:
            note = f"Two-digit years in {raw.name!r} are {years.min()} to {years.max()}"
            column = replace(column, notes=(f"{note}; dataset.last_year overrides this.",))
        return self._record_invalid(column, dates.invalid)

    def _is_valid(
        self, parsed: ParsedNumbers | ParsedDates, rows: np.ndarray, strict: bool
    ) -> bool:
        if not (invalid := parsed.invalid & rows).any():
            return True
        tokens = normalize_text(self.raw.cells.filter(invalid)).unique()
        valid = parsed.values[rows & ~np.isnan(parsed.values)]
        if not len(valid) or len(tokens) > _MAX_INVALID_TOKENS:
            kind = "date" if isinstance(parsed, ParsedDates) else "number"
            self.raw.reject(invalid & strict, f"which is not a {kind}")
            return False
        if strict or len(valid) >= _MIN_VALID_FRACTION * (len(valid) + invalid.sum()):
            return True
        return len(tokens) <= _MAX_PLACEHOLDERS and len(pd.unique(valid)) > MAX_CODE_COUNT

    def _record_invalid(self, column: Column, invalid: np.ndarray) -> Column:
        reject_infinite(self.raw, column.values)
        if not invalid.any():
            return column
        warning = (
            f"Not a {column.spec.kind}, so taken as missing: "
            f"{format_count(invalid.sum(), 'cell')}; "
            f"column {self.raw.name!r} has {self.raw.describe_cell(invalid)}."
        )
        tokens = tuple(normalize_text(self.raw.cells.filter(invalid)).unique().to_pylist())
        return replace(column, spec=replace(column.spec, strays=tokens), warnings=(warning,))
