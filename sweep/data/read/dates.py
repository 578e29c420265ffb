"""Parse dates and times as seconds since 1970, in UTC."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data.encoding import DAY
from sweep.data.read.text import (
    MISSING_NUMBER_MARKERS,
    Cells,
    factorize,
    is_typed_date,
    match_regex,
    normalize_text,
)

DAY_OR_MONTH_FIRST = r"^\W*\d\d?\D"
DOTTED = r"^\W*\d\d?\."
_OFFSET = r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)\s*$"
_ISO = r"^\d{4}-\d\d(-\d\d([T ]\d\d:.*)?)?$"
_DATE_LIKE = r"^(\d{1,4}[-/. ]+\w+[-/. ,]+\d|[A-Za-z]{3,9}[-/. ]+\d|\d\d?:\d\d|\d{8}$)"
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
# %y precedes %Y, which would parse "24" as the year 24.
_DATE_FORMATS = {
    "dmy": ("%d %m %y", "%d %m %Y"),
    "mdy": ("%m %d %y", "%m %d %Y"),
    "any": ("%d %b %y", "%d %b %Y", "%b %d %y", "%b %d %Y", "%Y %m %d", "%Y %b %d", "%b %Y", ""),
}
_YEAR_1000 = -970 * 365.25 * DAY


@dataclass(frozen=True)
class ParsedDates:
    values: np.ndarray  # NaN for a missing or invalid cell.
    invalid: np.ndarray
    short: np.ndarray  # A mask of the two-digit years.

    def resolve_century(self, last_year: int) -> np.ndarray:
        """Return the values, with two-digit years in the 100 years that end with `last_year`."""
        values = self.values.copy() if self.short.any() else self.values
        months = values[self.short].astype("datetime64[s]").astype("datetime64[M]")
        moved = months + 1200 * ((last_year - get_years(values[self.short])) // 100)
        values[self.short] += (moved.astype("datetime64[s]") - months).astype(float)
        return values


def parse_dates(cells: Cells, order: str) -> ParsedDates:
    """Parse `cells`. `order`, "dmy" or "mdy", applies to dates such as 3/4/2024."""
    if is_typed_date(cells):
        none = np.zeros(len(cells), bool)
        return ParsedDates(_to_seconds(cells.to_numpy()), none, none)
    codes, text = factorize(normalize_text(cells, MISSING_NUMBER_MARKERS))
    seconds, short = np.full(len(text) + 1, np.nan), np.zeros(len(text) + 1, bool)
    if (is_iso := match_regex(text, _ISO)).any():
        iso = text.filter(is_iso).to_pandas()
        times = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce")
        seconds[np.flatnonzero(is_iso)] = _to_seconds(times.dt.tz_localize(None).to_numpy())
    pending = np.flatnonzero(~is_iso)
    pending = pending[match_regex(text.take(pending), _DATE_LIKE)]
    text = pc.replace_substring_regex(text.take(pending), r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3")
    text = pc.utf8_trim_whitespace(
        pc.replace_substring_regex(text, r"(:\d\d)\.\d+|[-/., ]+", r"\1 ")
    )
    for date, time in product(_DATE_FORMATS[order or "dmy"] + _DATE_FORMATS["any"], _TIME_FORMATS):
        if not len(pending) or not date + time:
            continue
        parsed = pc.strptime(text, (date + time).strip(), "s", error_is_null=True)
        if parsed.null_count < len(parsed):
            values = parsed.cast(pa.int64()).cast(pa.float64()).to_numpy()
            is_valid = values > _YEAR_1000
            seconds[pending[is_valid]], short[pending[is_valid]] = values[is_valid], "%y" in date
            pending, text = pending[~is_valid], text.filter(~is_valid)
    return ParsedDates(seconds[codes], np.isnan(seconds[codes]) & (codes >= 0), short[codes])


def has_utc_offset(cells: Cells) -> np.ndarray:
    return match_regex(cells, _OFFSET) | bool(getattr(cells.type, "tz", None))


def get_years(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64) + 1970


def _to_seconds(times: np.ndarray) -> np.ndarray:
    return (times.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
