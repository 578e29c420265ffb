"""Read DataFrames and Parquet files, which declare column names, types and nulls."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data import limits
from sweep.data.read.table import Table, deduplicate_names, format_position_name
from sweep.data.read.text import Cells, is_typed_date, is_typed_number
from sweep.errors import InputError

_TABLE_TYPES = "a DataFrame, a 2-D array, a list of records or a dictionary of columns"


def as_frame(table: Any) -> pd.DataFrame:
    """Convert any supported in-memory table. The columns of an array are numbered from 0."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pa.Table):  # By default, integers with nulls would be rounded to floats.
        return table.to_pandas(integer_object_nulls=True)
    if hasattr(table, "to_pandas"):
        return as_frame(table.to_pandas())
    if isinstance(table, np.ndarray):
        is_table = table.ndim == (1 if table.dtype.names else 2)
    elif isinstance(table, list | tuple):
        is_table = all(isinstance(row, Mapping | list | tuple | np.ndarray) for row in table)
    else:
        is_table = isinstance(table, Mapping)
    if not is_table:
        hint = "; give a file as dataset.path" if isinstance(table, str | os.PathLike) else ""
        shape = f" of shape {np.shape(table)}" if isinstance(table, np.ndarray | pd.Series) else ""
        raise InputError(
            f"a table must be {_TABLE_TYPES}, not a {type(table).__name__}{shape}{hint}"
        )
    try:
        return pd.DataFrame(table).infer_objects()
    except (ValueError, TypeError) as error:
        raise InputError(f"a table must be {_TABLE_TYPES}: {error}") from error


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet  # Slow to import, and only this format needs it.

    try:
        with path.open("rb") as handle:
            file = pyarrow.parquet.ParquetFile(handle)
            limits.check_shape(file.metadata.num_rows, len(file.schema_arrow))
            stored = file.read()
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
    unnamed = [name for name in stored.column_names if name.startswith("__index_level_")]
    index = next(filter(is_typed_date, stored.select(unnamed).columns), None)
    stored = stored.drop_columns(unnamed)
    # Parquet stores a Categorical of numbers as plain numbers, with its type in the metadata.
    metadata = (stored.schema.pandas_metadata or {}).get("columns", ())
    declared = {column["name"] for column in metadata if column["pandas_type"] == "categorical"}
    is_categorical = (f.name in declared or pa.types.is_dictionary(f.type) for f in stored.schema)

    def get_typed_values(position: int, rows: np.ndarray) -> pd.Series:
        frame = stored.select([position]).take(rows).to_pandas()
        return frame.reset_index()[stored.column_names[position]]  # It may be the index.

    return Table(
        deduplicate_names(stored.column_names),
        [_simplify_type(cells) for cells in stored.columns],
        np.ones(stored.num_rows, bool),
        path.name,
        categorical=frozenset(np.flatnonzero(list(is_categorical))),
        index=index,
        get_typed_values=get_typed_values,
    )


def from_frame(frame: pd.DataFrame) -> Table:
    limits.check_shape(*frame.shape)
    is_dated = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    has_header = list(frame.columns) != list(range(frame.shape[1]))
    return Table(
        deduplicate_names([str(n) if has_header else format_position_name(n) for n in frame]),
        [_simplify_type(_from_series(series)) for _, series in frame.items()],
        np.ones(len(frame), bool),
        "a DataFrame",
        has_header=has_header,
        categorical=frozenset(n for n, dtype in enumerate(frame.dtypes) if dtype == "category"),
        index=_from_series(frame.index.to_series()) if is_dated else None,
        get_typed_values=lambda position, rows: frame.iloc[rows, position],
    )


def _from_series(series: pd.Series) -> Cells:
    dtype = series.cat.categories.dtype if series.dtype == "category" else series.dtype
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    elif isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    elif isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
        series = series.astype(str)
    try:
        cells = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # Objects of several types.
        cells = pa.array(series.astype(str), from_pandas=True)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _simplify_type(cells: Cells) -> Cells:
    """Keep numbers, booleans and dates. Convert durations to seconds, and the rest to strings."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _simplify_type(cells.cast(kind.value_type))
    if (pa.types.is_decimal(kind) and kind.scale) or pa.types.is_float16(kind):
        return cells.cast(pa.float64())
    if is_typed_number(cells) or is_typed_date(cells) or pa.types.is_boolean(kind):
        return cells
    if pa.types.is_duration(kind):
        microseconds = cells.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # Lists, records and raw bytes.
        return pa.chunked_array([list(map(_format_cell, cells.to_pylist()))], pa.string())


def _format_cell(cell: object) -> str | None:
    if isinstance(cell, bytes):  # Arrow decodes valid UTF-8 in the same way.
        return cell.decode(errors="backslashreplace")
    return None if cell is None else str(cell)
