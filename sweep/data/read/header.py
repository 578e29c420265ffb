"""Locate the header row, and the first data row, among the first rows of a file."""

import re
from collections.abc import Mapping, Sequence

from sweep.data.read.text import MISSING_NUMBER_MARKERS, normalize_name
from sweep.errors import InputError

Row = Sequence[str]
# The index of the header row (None if there is none) and of the first data row.
HeaderPosition = tuple[int | None, int]

_NUMERIC = re.compile(r"[-+−(]?[$€£¥₹]? ?[.,]?\d[\d\s.,:/+TZeE%)$€-]*")
_MAX_TITLE_ROWS = 50


def find_header(rows: list[Row], has_header: bool | None, target: str) -> HeaderPosition:
    """Skip titles, and take the row that names `target`, or else the first full row.

    Raises:
        InputError: If `has_header` is None and that row may be data.
    """
    counts = [sum(map(bool, row)) for row in rows]
    min_count = sorted(counts)[len(rows) * 3 // 4] / 2
    full = [index for index, count in enumerate(counts) if count > min_count][:_MAX_TITLE_ROWS]
    if has_header is False:  # Sparse data rows can precede the first full row.
        titles = [
            n for n in range(full[0]) if counts[n] < 2 and not _NUMERIC.fullmatch(max(rows[n]))
        ]
        return None, max(titles, default=-1) + 1
    is_position = target.isdecimal() and int(target) < len(rows[0])
    key = "" if is_position else normalize_name(target)
    named = [n for n in full if key and key in normalize_name("\0".join(rows[n])).split("\0")]
    # Export metadata or group names above the header have fewer cells than it.
    candidates = [index for index in named or full[:2] if _get_data_fraction(rows, index) < 0.5]
    index = max(candidates, key=counts.__getitem__) if candidates else (named or full)[0]
    # A target name such as 2020 identifies a header of numbers. A class label would repeat.
    is_named = named == [index] or (index in named and index in candidates)
    is_unknown = has_header is None and not is_named and len(rows[0]) > 1 and len(rows) > 2
    if is_unknown and _get_data_fraction(rows, index) > (0 if is_position else 0.5):
        is_numbered = list(rows[index][:3]) in (["0", "1", "2"], ["1", "2", "3"])
        if is_position and not is_numbered and _get_data_fraction(rows, index) > 0.5:
            return find_header(rows, False, target)
        raise InputError(
            f"the first row ({', '.join(rows[index])[:60]}) may be data, not a header: set "
            "dataset.header=false and give dataset.target as a 0-based position, or "
            "dataset.header=true"
        )
    return index, index + 1 + _is_units_row(rows, index + 1)


def find_known_header(
    rows: list[Row], names: Sequence[str], by_position: bool, units: Mapping[str, str]
) -> HeaderPosition:
    """Take the row with the most of `names`, and skip the next row if it equals `units`."""
    keys = {normalize_name(name) for name in names}
    matches = [len(keys & set(map(normalize_name, row))) for row in rows[:_MAX_TITLE_ROWS]]
    if not max(matches):
        return (None, 0) if by_position else (0, 1)
    index = matches.index(max(matches))
    known = {normalize_name(name): unit for name, unit in units.items()}
    below = zip(map(normalize_name, rows[index]), [*rows, ()][index + 1], strict=False)
    pairs = [(known[key], cell) for key, cell in below if key in known]
    has_units = any(cell for _, cell in pairs) and all(unit == cell for unit, cell in pairs)
    return index, index + 1 + has_units


def _get_data_fraction(rows: list[Row], index: int) -> float:
    """Return the fraction of a row's cells that are numbers, or recur in their column."""
    below = [row for row in rows[index + 1 :] if row != rows[index]]
    is_data = [
        bool(_NUMERIC.fullmatch(cell)) or any(row[position] == cell for row in below)
        for position, cell in enumerate(rows[index])
        if cell.lower() not in MISSING_NUMBER_MARKERS
    ]
    return sum(is_data) / max(1, len(is_data))


def _is_units_row(rows: list[Row], index: int) -> bool:
    """Return whether a row has no data cell, and has text above a numeric column."""
    if index + 1 >= len(rows) or _get_data_fraction(rows, index):
        return False
    for unit, *cells in zip(*rows[index:], strict=True):
        values = [cell for cell in cells if cell.lower() not in MISSING_NUMBER_MARKERS]
        is_numeric = sum(bool(_NUMERIC.fullmatch(cell)) for cell in values) > 0.8 * len(values)
        if is_numeric and unit.lower() not in MISSING_NUMBER_MARKERS:
            return True
    return False
