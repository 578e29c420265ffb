"""Parse the numbers and dates of a new table, whose format can differ from the training table's.

An option or the stored spec resolves an ambiguous cell, or else it is rejected. Other rows can
cause a rejection, but never change a value.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data.columns.column import Column, get_unit_symbol, reject_infinite
from sweep.data.encoding import ColumnParseSpec, NumberRule
from sweep.data.new_rows.options import ParseOptions
from sweep.data.read.dates import DAY_OR_MONTH_FIRST, DOTTED, has_utc_offset, parse_dates
from sweep.data.read.numbers import ParsedNumbers, parse_numbers, subtract_origin
from sweep.data.read.table import TYPED, WORKBOOK, RawColumn
from sweep.data.read.text import Cells, is_in, match_regex, normalize_text
from sweep.reporting.phrases import format_count

_OTHER = {"point": "comma", "comma": "point", "dmy": "mdy", "mdy": "dmy"}
_THOUSANDS_OR_DECIMALS = r"\d[.,]\d{3}(\D|$)"


def get_expected_decimal(spec: ColumnParseSpec, trained_form: str | None, form: str) -> str | None:
    """Return the training mark, unless a different delimiter suggests a different locale."""
    if trained_form in (None, form) or form in (TYPED, WORKBOOK):
        return spec.decimal
    return "point" if form == "," else None


def read_new_numbers(
    raw: RawColumn,
    spec: ColumnParseSpec,
    rule: NumberRule,
    expected: str | None,
    is_contradicted: bool,
    options: ParseOptions,
) -> Column:
    """Parse numbers. `is_contradicted` means that some column has an unexpected decimal mark."""
    cells, notes = _mask_invalid_tokens(raw.cells, spec)
    mark = options.decimal or expected or spec.decimal
    first, other = parse_numbers(cells, mark, spec.unit), np.full(len(cells), np.nan)
    retry = first.invalid | match_regex(cells, _THOUSANDS_OR_DECIMALS)
    other[retry] = parse_numbers(cells.filter(retry), _OTHER[mark], spec.unit).values
    needs_other, ambiguous = first.invalid & ~np.isnan(other), np.abs(first.values - other) > 0
    values = np.where(needs_other, other, first.values)
    if not options.decimal:
        if expected is None:
            values[ambiguous] = _choose_in_range(rule, values, other)[ambiguous]
        elif is_contradicted or needs_other.any():
            values[ambiguous] = np.nan
        raw.reject(
            ambiguous & np.isnan(values),
            "where the mark may be for decimals or thousands; specify it with --decimal comma "
            "or --decimal point",
        )
    if (invalid := first.invalid & ~needs_other).any():
        tokens = pc.ascii_lower(normalize_text(cells.filter(invalid)))
        unit = f" in {spec.unit}" if spec.unit else ""
        values[invalid] = pc.index_in(tokens, pa.array(["false", "true"])).to_numpy()
        raw.reject(invalid & np.isnan(values), f"which is not a number{unit}")
    if spec.symbol is not None:
        numbers = ParsedNumbers(values, invalid, first.symbols)
        values = _convert_to_trained_unit(raw, spec, rule, numbers, options.percent)
    reject_infinite(raw, values)
    values = subtract_origin(cells, values, spec.origin) if spec.origin else values
    return Column(spec, np.where(spec.zero_is_missing & (values == 0), np.nan, values), notes=notes)


def _convert_to_trained_unit(
    raw: RawColumn,
    spec: ColumnParseSpec,
    rule: NumberRule,
    numbers: ParsedNumbers,
    percent: str | None,
) -> np.ndarray:
    symbol = get_unit_symbol(raw, numbers, "write them in one unit")
    if symbol and spec.symbol not in ("", symbol):
        raw.reject(numbers.has_symbol(symbol), f"but the training numbers were in {spec.symbol}")
    values, signed, formatted = numbers.values, numbers.has_symbol("%"), raw.has_percent_format
    bare = ~signed & ~formatted
    # Each cell as percentage points and as a fraction, if it is a percentage.
    points = np.where(formatted, values * 100, values)
    fraction = np.where(signed, values / 100, values)
    if spec.is_fraction:
        return np.where(bare & (percent == "points"), values / 100, fraction)
    if spec.symbol == "%":
        ambiguous, unsigned, resolved = bare, "this table", points
        points, fraction = values, values * 100
    else:
        # The bounds lie one training range beyond either end, so fractions stay within 3.
        had_fractions = rule.bounds is not None and max(map(abs, rule.bounds)) <= 3
        ambiguous = signed if had_fractions else ~bare
        unsigned, resolved = "the training table", values
    in_range = _choose_in_range(rule, points, fraction)
    chosen = {"points": points, "fraction": fraction, None: in_range}[percent]
    raw.reject(
        ambiguous & np.isnan(chosen) & ~np.isnan(values),
        f"and {unsigned} has no % sign there; specify whether it writes 15% as 15 or as 0.15 with "
        "--percent points or --percent fraction",
    )
    return np.where(ambiguous, chosen, resolved)


def read_new_dates(raw: RawColumn, spec: ColumnParseSpec, options: ParseOptions) -> Column:
    cells, notes = _mask_invalid_tokens(raw.cells, spec)
    last_year = options.last_year or spec.last_year
    order = options.date_order or spec.date_order or "dmy"
    first = parse_dates(cells, order)
    has_order = match_regex(cells, DAY_OR_MONTH_FIRST).any()
    second = parse_dates(cells, _OTHER[order]) if has_order else first
    values, other = (dates.resolve_century(last_year or 2068) for dates in (first, second))
    needs_other, ambiguous = first.invalid & ~second.invalid, np.abs(values - other) > 0
    if options.date_order:
        raw.reject(needs_other, f"which is not a date in the order {order}")
    elif ambiguous.any():
        # Dots in place of slashes, or the reverse, suggest another locale's order.
        dots_differ = spec.date_dots is not None and match_regex(cells, DOTTED) != spec.date_dots
        raw.reject(
            ambiguous & (dots_differ | needs_other.any() | (not spec.date_order)),
            "which may have the day or the month first; specify it with --date-order dmy or "
            "--date-order mdy",
        )
        if not (second.invalid & ~first.invalid).any():
            notes += (
                f"No date in {spec.name!r} shows its order, so {raw.describe_cell(ambiguous)} "
                f"is read {'day' if order == 'dmy' else 'month'} first, as in training; "
                f"--date-order {_OTHER[order]} reads it the other way.",
            )
    raw.reject(first.invalid & second.invalid, "which is not a date")
    if not last_year:
        raw.reject(first.short | second.short, "whose century is unknown; specify --last-year")
    values = np.where(needs_other, other, values)
    if spec.needs_offset:
        raw.reject(
            ~has_utc_offset(cells) & ~np.isnan(values),
            "which has no time zone, though the training dates had; add its offset, as in "
            "2024-01-31 14:30+01:00",
        )
    return Column(spec, values, notes=notes)


def _mask_invalid_tokens(cells: Cells, spec: ColumnParseSpec) -> tuple[Cells, tuple[str, ...]]:
    """Replace the tokens that were missing values in training with nulls, and add a note."""
    if not spec.strays or not (strays := is_in(normalize_text(cells), spec.strays)).any():
        return cells, ()
    note = (
        f"{format_count(strays.sum(), 'token')} in {spec.name!r}: taken as missing, as in training."
    )
    return pc.if_else(strays, None, cells), (note,)


def _choose_in_range(rule: NumberRule, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return whichever of two interpretations alone lies near the training values, or NaN."""
    low, high = rule.bounds or (rule.mean - 10 * rule.deviation, rule.mean + 10 * rule.deviation)
    fits, other_fits = ((low <= values) & (values <= high) for values in (first, second))
    chosen = np.where(fits == other_fits, np.nan, np.where(fits, first, second))
    return np.where(first == second, first, chosen)
