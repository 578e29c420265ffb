"""Infer the day-month order and the century of a date column."""

from datetime import date

import numpy as np

from sweep.data.read.dates import DAY_OR_MONTH_FIRST, ParsedDates, get_years, parse_dates
from sweep.data.read.table import RawColumn
from sweep.data.read.text import match_regex, sample_cells

_MAX_YEARS_AHEAD = 20  # A two-digit year that would be further in the future is in the past.


def infer_date_order(raw: RawColumn) -> str | None:
    """Return "dmy" or "mdy"; "" if the order is irrelevant, and None if it is ambiguous."""
    cells = raw.cells.filter(match_regex(raw.cells, DAY_OR_MONTH_FIRST))
    for text in (sample_cells(cells), cells):
        dmy, mdy = parse_dates(text, "dmy"), parse_dates(text, "mdy")
        if dmy.invalid.sum() != mdy.invalid.sum():
            return "dmy" if dmy.invalid.sum() < mdy.invalid.sum() else "mdy"
    return "" if np.array_equal(dmy.values, mdy.values, equal_nan=True) else None


def infer_last_year(raw: RawColumn, dates: ParsedDates, rows: np.ndarray) -> int:
    """Return the latest year that a two-digit year of the column can mean, or 0 if it has none."""
    if not dates.short.any():
        return 0
    now = date.today().year
    values = dates.resolve_century(now + _MAX_YEARS_AHEAD)
    years = get_years(values[dates.short])
    if years.max() > now and years.min() < now - _MAX_YEARS_AHEAD:
        raw.reject(
            dates.short & (values == values[dates.short].max()),
            f"which may be in {years.max() - 100} or {years.max()}; set dataset.last_year to the "
            "latest year that the dates can have",
        )
    return compute_century_end(values[rows]) or now + _MAX_YEARS_AHEAD


def compute_century_end(dates: np.ndarray) -> int:
    """Return the last year of a 100-year window around `dates`, or 0 if none contains them."""
    if np.isnan(dates).all():
        return 0
    first, last = get_years(np.array([np.nanmin(dates), np.nanmax(dates)]))
    end = min(max((first + last + 100) // 2, date.today().year), first + 99)
    return int(end) if last <= end else 0
