"""Read a DataFrame, or a file of any supported format, as a table."""

from pathlib import Path

import pandas as pd

from sweep.data import limits
from sweep.data.read.delimited import read_delimited
from sweep.data.read.layout import Layout, extract_table
from sweep.data.read.table import Table
from sweep.data.read.typed import from_frame, read_parquet
from sweep.data.read.workbook import read_workbook
from sweep.data.settings import DatasetSettings, check_file
from sweep.errors import InputError


def read_table(source: Path | pd.DataFrame, dataset: DatasetSettings, layout: Layout) -> Table:
    """Read `source`. `layout` locates the table in a text file or a workbook."""
    if isinstance(source, pd.DataFrame):
        return from_frame(source)
    path = check_file(source)
    limits.check_limit(path.stat().st_size, limits.FILE_BYTES, "bytes")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return read_parquet(path)
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return extract_table(*read_workbook(path, dataset.sheet, layout), layout)
        return extract_table(*read_delimited(path, dataset, layout), layout)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from error
