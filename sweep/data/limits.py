"""Size limits, which are checked before a table can exhaust the memory."""

from sweep.errors import InputError

FILE_BYTES = 2_000_000_000
WORKBOOK_BYTES = 300_000_000
ROWS = 10_000_000
COLUMNS = 10_000
CELLS = 250_000_000
ENCODED_NUMBERS = 1_000_000_000
CLASSES = 1_000
MIN_ROWS = 10
MIN_ROWS_WITH_TEST = 20


def check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"the table is too large: it has {count:,} {unit}; the limit is {limit:,}")


def check_shape(rows: int, columns: int) -> None:
    check_limit(rows, ROWS, "rows")
    check_limit(columns, COLUMNS, "columns")
    check_limit(rows * columns, CELLS, "cells")
