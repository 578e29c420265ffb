"""Apply a stored encoding to raw rows: the entry point for prediction."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sweep.data.columns.column import Column
from sweep.data.encode.features import encode_features
from sweep.data.encoding import CategoryRule, Encoding
from sweep.data.new_rows.labels import read_new_labels
from sweep.data.new_rows.options import ParseOptions
from sweep.data.new_rows.values import get_expected_decimal, read_new_dates, read_new_numbers
from sweep.data.read.header import find_known_header
from sweep.data.read.layout import Layout
from sweep.data.read.numbers import infer_decimal_mark
from sweep.data.read.source import read_table
from sweep.data.read.table import TYPED, RawColumn, Table, format_position_name, match_name
from sweep.data.read.text import normalize_name
from sweep.data.settings import DatasetSettings
from sweep.errors import InputError, suggest_names


@dataclass(frozen=True)
class ParsedRows:
    table: Table
    columns: list[Column]
    notes: list[str]


def encode_table(encoding: Encoding, table: Path | pd.DataFrame, **options: Any) -> np.ndarray:
    """Encode raw rows for `model.keras`.

    Args:
        encoding: The run's encoding.
        table: A file's path, or a DataFrame.
        **options: The parsing options of `python -m sweep.predict`, such as `decimal="comma"`.

    Returns:
        float32 features of shape [row, encoding.width].

    Raises:
        InputError: If a column is missing, or a cell cannot be parsed.
    """
    rows = read_rows(encoding, table, ParseOptions(**options))
    return encode_features(rows.columns, encoding.rules, np.arange(len(rows.table)), encoding.width)


def read_rows(encoding: Encoding, source: Path | pd.DataFrame, options: ParseOptions) -> ParsedRows:
    file = DatasetSettings(
        sheet=options.sheet,
        encoding=options.encoding or encoding.text_encoding,
        delimiter=options.delimiter or encoding.delimiter,
    )
    table = _assign_names(read_table(source, file, _build_layout(encoding)), encoding)
    raws = [RawColumn(table, _find_position(s.name, table, encoding)) for s in encoding.readings]
    stored = list(zip(raws, encoding.readings, encoding.rules, strict=True))
    is_contradicted = any(
        infer_decimal_mark(raw.cells)
        not in (None, get_expected_decimal(spec, encoding.form, table.form))
        for raw, spec, _ in stored
        if spec.kind == "number"
    )
    columns = []
    for raw, spec, rule in stored:
        if isinstance(rule, CategoryRule):
            columns.append(read_new_labels(raw, spec, rule, encoding.form, options))
        elif spec.kind == "date":
            columns.append(read_new_dates(raw, spec, options))
        else:
            mark = get_expected_decimal(spec, encoding.form, table.form)
            columns.append(read_new_numbers(raw, spec, rule, mark, is_contradicted, options))
    notes = [note for column in columns for note in column.notes]
    return ParsedRows(table, columns, [*table.notes, *table.warnings, *notes])


def _build_layout(encoding: Encoding) -> Layout:
    find_header = partial(
        find_known_header,
        names=[spec.name for spec in encoding.readings],
        by_position=bool(encoding.positions),
        units=dict(zip(encoding.columns, encoding.units, strict=False)),
    )
    rules = [rule for rule in encoding.rules if isinstance(rule, CategoryRule)]
    labels = {key.lower() for rule in rules for key in rule.scored or rule.levels}
    labels |= {name.lower() for name in encoding.classes}
    return Layout(find_header, True, labels, encoding.sheet, encoding.code_pages)


def _assign_names(table: Table, encoding: Encoding) -> Table:
    """Give a table with no header, such as an array, the training table's column names."""
    names = encoding.positions or (encoding.columns if table.form == TYPED else ())
    if table.has_header or not names:
        return table
    if len(table.names) == len(names) - 1:
        names = tuple(name for name in names if name != encoding.target)
    elif len(table.names) != len(names):
        raise InputError(
            f"{table.source} has {len(table.names)} columns and none of the run's column names; "
            f"with no header it needs all {len(names)}, or all but the target"
        )
    return replace(table, names=names)


def _find_position(name: str, table: Table, encoding: Encoding) -> int:
    """Find a column, ignoring case and spacing unless they distinguish two training columns."""
    trained = encoding.columns or (encoding.target, *(spec.name for spec in encoding.readings))
    if encoding.columns and f"{name} (2)" in table.names and f"{name} (2)" not in trained:
        raise InputError(f"{table.source} has two columns called {name!r}; remove one")
    if name in table.names:
        return table.names.index(name)
    # A DataFrame's numbered columns keep their numbers when one is dropped or moved.
    numbered = [format_position_name(int(n)) if n.isdecimal() else n for n in table.names]
    position = match_name(name, numbered if encoding.positions else table.names)
    if position is not None and list(map(normalize_name, trained)).count(normalize_name(name)) == 1:
        return position
    suggestion = suggest_names(name, [other for other in table.names if other not in trained])
    hint = f"; {suggestion}" if suggestion.endswith("?") else ""
    raise InputError(f"{table.source} has no column {name!r}, which the model needs{hint}")
