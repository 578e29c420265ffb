"""Extract the table from a file's rows, skipping titles, blank rows, headers and footers."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data.read.header import HeaderPosition, Row
from sweep.data.read.numbers import infer_unit, parse_numbers
from sweep.data.read.table import Table, deduplicate_names, format_position_name
from sweep.data.read.text import Cells, sample_cells, strip_text, to_bool_array
from sweep.errors import InputError
from sweep.reporting.phrases import format_count

_HEAD_ROWS = 200
_HEAD_CELLS = 100_000
_FOOTER_ROWS = 20
_TOTAL_LABELS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "average"}
_TOTAL_TOLERANCE = 2e-3  # The cells may have been rounded after the total was computed.


@dataclass(frozen=True)
class Layout:
    """How to locate the table in a file. Only prediction sets the optional fields."""

    find_header: Callable[[list[Row]], HeaderPosition]
    every_row: bool = False  # Keep rows of empty cells.
    labels: Collection[str] = ()  # Lowercase labels. A row that starts with one is not a footer.
    sheet: str | None = None  # The preferred sheet, if the workbook has it.
    code_pages: tuple[str, ...] = ()  # Restricts the detection of non-Unicode encodings.


def extract_table(grid: Table, field_counts: np.ndarray, layout: Layout) -> Table:
    """Name the columns of `grid`, which has every row of a file, and keep only its data rows."""
    is_empty = _match_rows(grid, [""] * len(grid.columns))
    filled = np.flatnonzero(~is_empty)
    if not len(filled):
        raise InputError(f"{grid.source} is empty")
    head = _get_rows(grid, filled[: min(_HEAD_ROWS, max(40, _HEAD_CELLS // len(grid.columns)))])
    header, start = layout.find_header(head)
    kept, repeats = ~is_empty, np.zeros_like(is_empty)
    kept[filled[:start]] = False
    if header is None:
        width = int(np.bincount(field_counts[kept]).argmax())
        names = tuple(map(format_position_name, range(width)))
    else:
        width = int(field_counts[filled[header]])
        names = deduplicate_names(head[header][:width])
        repeats = kept & _match_rows(grid, head[header]) & (width > 1)
    kept &= ~repeats
    footer, warnings = _find_footer(replace(grid, kept=kept), field_counts, width, layout)
    kept[footer], min_fields = False, min(width, 2)
    for cells in grid.columns[width:]:
        if len(rows := np.flatnonzero(kept & to_bool_array(pc.not_equal(_to_text(cells), "")))):
            raise InputError(
                f"row {rows[0] + 1} of {grid.source} has {field_counts[rows[0]]} fields, not "
                f"{width}; quote any value that contains the delimiter, or set dataset.delimiter"
            )
    # A trailing delimiter adds a last column with no name and no values.
    while header is not None and width > 1 and grid.columns[width - 1].null_count == len(kept):
        width -= 1
    if len(short := np.flatnonzero(kept & (field_counts < width))):
        warnings += (
            f"Fewer than {width} fields in {format_count(len(short), 'row')} (first: row "
            f"{short[0] + 1}); the last columns are taken as missing there.",
        )
    # For prediction, a row of empty cells is data. So is a blank line in a single column.
    indices = np.arange(len(kept))
    is_interior = indices < np.flatnonzero(kept).max(initial=0)
    is_empty &= layout.every_row & (indices > (filled[start - 1] if start else -1))
    has_cells = (field_counts >= min_fields) | (is_interior & (min_fields == 1))
    added = is_empty & has_cells & (is_interior | (not footer))
    counts = (
        ("Skipped", repeats.sum(), "repeat", "of the header"),
        ("Skipped", start - (header is not None), "row", "of titles or units above the data"),
        ("Skipped", len(footer), "row", "of totals or notes below the data"),
        ("Kept", added.sum(), "row", "of empty cells"),
        ("Skipped", (is_empty & is_interior & ~added).sum(), "blank line", "among the rows"),
    )
    return replace(
        grid,
        names=names[:width],
        columns=grid.columns[:width],
        kept=kept | added,
        has_header=header is not None,
        units=tuple(head[start - 1][:width]) if header == start - 2 else (),
        notes=tuple(
            f"{verb} {format_count(n, noun)} {rest}." for verb, n, noun, rest in counts if n
        ),
        warnings=grid.warnings + warnings,
    )


def _to_text(cells: Cells) -> Cells:
    return strip_text(cells).fill_null("")


def _get_rows(grid: Table, indices: np.ndarray) -> list[Row]:
    first, last = int(indices[0]), int(indices[-1])
    columns = [_to_text(cells[first : last + 1].take(indices - first)) for cells in grid.columns]
    return list(zip(*(cells.to_pylist() for cells in columns), strict=True))


def _match_rows(grid: Table, row: Row) -> np.ndarray:
    is_equal = grid.kept.copy()
    for cells, value in zip(grid.columns, row, strict=True):
        if is_equal.any():
            is_equal[is_equal] = to_bool_array(pc.equal(_to_text(cells.filter(is_equal)), value))
    return is_equal


def _find_footer(
    grid: Table, field_counts: np.ndarray, width: int, layout: Layout
) -> tuple[list[int], tuple[str, ...]]:
    """Return the indices of trailing totals and remarks, and a warning about a wrong total."""
    indices = np.flatnonzero(grid.kept)[-_FOOTER_ROWS:]
    if len(indices) < 2:
        return [], ()
    candidates: dict[int, Row | None] = {}  # By index: a row with a total label, or None.
    for index, row in zip(indices[:0:-1], _get_rows(grid, indices)[:0:-1], strict=True):
        first = next(cell for cell in row if cell)
        has_gap = not grid.kept[indices[0] : index].all() and (" " in first or not layout.every_row)
        is_remark = width > 2 and not any(row[1:]) and not first[0].isdigit()
        is_remark = is_remark and (field_counts[index] < width or has_gap)
        if first.lower() in layout.labels or not (is_remark or _get_label(row) in _TOTAL_LABELS):
            break
        candidates[int(index)] = None if is_remark else row
    warnings: tuple[str, ...] = ()
    for start in sorted(candidates):
        above = grid.kept & (np.arange(len(grid.kept)) < start)
        footer = [index for index in candidates if index >= start]
        if all(_is_total(row, grid, above) for row in map(candidates.get, footer) if row):
            return footer, warnings
        if row := candidates[start] or ():
            position, label = next((n, cell) for n, cell in enumerate(row) if cell)
            if to_bool_array(pc.equal(_to_text(grid.columns[position]), label)).sum() == 1:
                warnings = (
                    f"Row {start + 1} says {label!r}, but its numbers are not the totals of the "
                    "rows above, so it is read as data; delete it if it is not.",
                )
    return [], warnings


def _get_label(row: Row) -> str:
    return next(cell for cell in row if cell).lower().rstrip(":")


def _is_total(row: Row, grid: Table, above: np.ndarray) -> bool:
    """Return whether every number in `row` is the mean, sum or count of the numbers `above`."""
    matches: dict[int, bool] = {}
    for position in (n for n, cell in enumerate(row) if re.search(r"\d", cell)):
        cell, cells = row[position], grid.columns[position].filter(above)
        unit = infer_unit(sample_cells(cells))
        for decimal, mark in (("point", "."), ("comma", ",")):
            total = parse_numbers(pa.chunked_array([[cell]]), decimal, unit).values[0]
            if matches.get(position) or np.isnan(total):
                continue
            values = parse_numbers(cells, decimal, unit).values
            if len(values := values[np.isfinite(values)]):
                others = [] if _get_label(row) == "average" else [values.sum(), len(values)]
                rounding = 0.5 * 10.0 ** -len(re.sub(r"\D", "", cell.partition(mark)[2]))
                is_close = np.isclose(total, [values.mean(), *others], _TOTAL_TOLERANCE, rounding)
                matches[position] = bool(is_close.any())
    return above.sum() > 1 and bool(matches) and all(matches.values())
