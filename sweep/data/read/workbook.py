"""Read spreadsheets as the strings that a CSV export would contain."""

import re
import warnings
import zipfile
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from sweep.data import limits
from sweep.data.read.layout import Layout
from sweep.data.read.table import WORKBOOK, Table, find_name
from sweep.errors import InputError

_FIRST_ROWS = 300
# Formats 9 and 10 are Excel's own 0% and 0.00%.
_PERCENT_STYLE = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*%')
_LITERAL = re.compile(r'"[^"]*"|[\\_].')


def read_workbook(path: Path, sheet: str | None, layout: Layout) -> tuple[Table, np.ndarray]:
    """Return the rows of `sheet`, or of the largest visible sheet, and their field counts."""
    limits.check_limit(path.stat().st_size, limits.WORKBOOK_BYTES, "bytes")
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if sheet is None and layout.sheet:
                with suppress(InputError):
                    sheet = names[find_name(layout.sheet, names, "dataset.sheet")]
            candidates = [
                s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
            ]
            if sheet is not None:
                candidates = [names[find_name(sheet, names, "dataset.sheet")]]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in candidates)
            selected = max(sheets, key=lambda each: each.height * each.width)
            limits.check_shape(selected.height, selected.width)
            rows = selected.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    if not rows or selected.start is None:
        raise InputError(f"{path}: sheet {selected.name!r} is empty")
    columns = [
        pa.chunked_array([[_format_cell(row[position]) for row in rows]], pa.string())
        for position in range(selected.start[1], len(rows[0]))
    ]
    others = f" of {len(names)}; dataset.sheet selects another" if len(names) > 1 else ""
    source = f"{path.name} (sheet {selected.name!r}{others})"
    # Cell formats are slow to read, so training reads only those of the first rows.
    row_count = len(rows) if layout.every_row else min(len(rows), _FIRST_ROWS)
    percents: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(rows), bool))
    for row, position in _find_percent_cells(path, selected.name, row_count, len(rows[0])):
        percents[position - selected.start[1]][row] = isinstance(rows[row][position], int | float)
    table = Table((), columns, np.ones(len(rows), bool), source, WORKBOOK, percents=percents)
    return table, np.full(len(rows), len(columns))


def _find_percent_cells(path: Path, sheet: str, rows: int, columns: int) -> list[tuple[int, int]]:
    """Return the cells with a percent format, using openpyxl because Calamine omits formats."""
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    if not _PERCENT_STYLE.search(styles):
        return []
    import openpyxl  # Slow to import, and most workbooks do not need it.

    with (
        warnings.catch_warnings(action="ignore"),  # They concern saving the workbook.
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        return [
            (row, position)
            for row, cells in enumerate(book[sheet].iter_rows(1, rows, 1, columns))
            for position, cell in enumerate(cells)
            if "%" in _LITERAL.sub("", cell.number_format or "")
        ]


def _format_cell(cell: object) -> str | None:
    if not isinstance(cell, float):
        return str(cell) or None
    text = repr(cell).removesuffix(".0")
    # The point in 1.234 could be a thousands separator; in 1.2340 it cannot.
    return text + "0" if text[-4:-3] == "." and "e" not in text else text
