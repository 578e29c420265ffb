"""Parse date strings inside the graph, as seconds since 1970 in UTC."""

import re
from typing import Any

import numpy as np

from sweep.data.encoding import DAY, ColumnParseSpec
from sweep.data.read.text import MISSING_NUMBER_MARKERS
from sweep.export.strings import append_text, as_constant, find_tokens, match_pattern
from sweep.export.tracing import Tensor, look_up

_TIME = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_OFFSET = r"[-+]\d\d:\d\d"


def describe_date_format(spec: ColumnParseSpec) -> str:
    """Return an example of the strings that `parse_dates` accepts."""
    return "ISO 8601, such as " + (
        "2024-01-31T14:30:00+01:00" if spec.needs_offset else "2024-01-31 or 2024-01-31 14:30:00"
    )


def parse_dates(text: Any, spec: ColumnParseSpec) -> Any:
    """Parse dates that have the year first, or are numeric in the training order, or are times.

    Any other string makes the graph fail, with an error that names the column.
    """
    markers = "|".join(map(re.escape, (*MISSING_NUMBER_MARKERS, *spec.strays)))
    is_missing = match_pattern(text, rf"\s*(?i:{markers})\s*")
    separator = {True: r"\.", False: "[-/]", None: "[-/.]"}[spec.date_dots]
    year_pattern = r"\d\d(\d\d)?" if spec.last_year else r"\d{4}"
    year_last = rf"\d\d?{separator}\d\d?{separator}{year_pattern}"
    date = r"\d{4}[-/.]\d\d?[-/.]\d\d?" + f"|{year_last}" * bool(spec.date_order)
    time = rf"[T ]{_TIME} ?(Z|{_OFFSET})"
    pattern = (
        f"({date}){time}" if spec.needs_offset else rf"({date})({time}?)?|\d{{4}}-\d\d|{_TIME}"
    )
    is_valid = match_pattern(text, rf"\s*({pattern})\s*")

    text = np.where(is_valid, text, as_constant("1970-01-01"))
    # As in `predict`, a time alone is on 1900-01-01.
    first, second, third = _extract_numbers(text, r"\d+([-/.]\d+){1,2}", "1900-01-01", r"\d+", 1)
    is_time = match_pattern(text, rf"\s*{_TIME}\s*")
    is_year_last = match_pattern(text, rf"\s*{year_last}([T\s].*)?")
    year = np.where(is_year_last, third, first)
    year = np.where(year < 100, spec.last_year - (spec.last_year - year) % 100, year)
    month = np.where(is_year_last, first, second) if spec.date_order == "mdy" else second
    day = np.where(is_year_last, second if spec.date_order == "mdy" else first, third)
    year, month, day = (np.where(is_time, a, b) for a, b in ((1900, year), (1, month), (1, day)))
    days = _count_days(year, month) + day - 1
    is_valid &= (month >= 1) & (month <= 12) & (day >= 1) & (days < _count_days(year, month + 1))

    hours, minutes, seconds = _extract_numbers(text, _TIME, "0:00", r"[\d.]+", 0)
    offset_hours, offset_minutes, _ = _extract_numbers(text, _OFFSET, "+00:00", r"\d+", 0)
    sign = np.where(match_pattern(text, r".*-\d\d:\d\d\s*"), -1.0, 1.0)
    minutes = hours * 60 + minutes - sign * (offset_hours * 60 + offset_minutes)
    # ONNX cannot raise an error, but an index out of range fails with its node's name.
    message = f"column {spec.name!r} has an invalid date; write it in {describe_date_format(spec)}"
    zero = look_up(np.zeros(1), (~(is_valid | is_missing)).astype(np.int64), message)
    return np.where(is_missing, np.nan, days * DAY + minutes * 60 + seconds + zero)


def _extract_numbers(
    text: Tensor, pattern: str, default: str, number_pattern: str, padding: int
) -> list[Any]:
    """Return three numbers from the first match of `pattern`, or else from `default`."""
    match = find_tokens(append_text(text, f" {default}"), pattern)[:, 0]
    tokens = find_tokens(append_text(match, f" {padding}"), number_pattern, 3)
    return [tokens[:, index].astype(np.float64) for index in range(3)]


def _count_days(year: Any, month: Any) -> Any:
    """Return the days from 1970-01-01 to a month's first day. Years start in March here."""
    year, month = year - (month <= 2), (month + 9) % 12
    leap_days = np.floor(year / 4) - np.floor(year / 100) + np.floor(year / 400)
    return 365 * year + leap_days + np.floor((153 * month + 2) / 5) - 719_468
