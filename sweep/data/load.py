"""Load a table with its target, and the columns that weight and split its rows."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from sweep.data import limits
from sweep.data.columns.column import Column
from sweep.data.columns.parser import ColumnParser
from sweep.data.columns.target import Target, read_target
from sweep.data.encoding import ColumnParseSpec
from sweep.data.paper.datasets import NAMED_DATASETS, NamedDataset, read_named_dataset
from sweep.data.read.dates import parse_dates
from sweep.data.read.header import find_header
from sweep.data.read.layout import Layout
from sweep.data.read.numbers import infer_decimal_mark
from sweep.data.read.source import read_table
from sweep.data.read.table import RawColumn, Table, find_name
from sweep.data.read.text import as_text, match_regex
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.data.split.partition import TEST, parse_assignments
from sweep.data.split.time import is_chronological
from sweep.errors import InputError, suggest_names
from sweep.reporting.phrases import format_count

_ROW_ROLES = ("dataset.weight", "split.column", "split.group")


@dataclass(frozen=True)
class LoadedTable:
    """Everything about a table except its features."""

    table: Table  # Without its cells, to release their memory.
    named: NamedDataset | None
    roles: dict[int, str]  # By column position, the setting that names the column.
    target: Target
    weights: np.ndarray | None
    assignments: np.ndarray | None
    groups: np.ndarray | None
    time: Column | None
    other_dates: list[Column]  # Dates that can order the rows, but are not date features.

    @property
    def is_visible(self) -> np.ndarray:
        """Excludes the test rows of `split.column`, which must not influence the other rows."""
        return np.full(len(self.table), self.assignments is None or self.assignments != TEST)


def load_table(
    dataset: DatasetSettings, split: SplitSettings, frame: pd.DataFrame | None
) -> tuple[LoadedTable, list[ColumnParser]]:
    """Read `frame`, or else the table that `dataset` names. Also return each column's parser."""
    named = NAMED_DATASETS.get(dataset.name) if frame is None else None
    table = read_named_dataset(named, dataset) if named else _read_user_table(dataset, frame)
    shape = f"{format_count(len(table), 'row')} and {format_count(len(table.names), 'column')}"
    table = replace(table, notes=(f"Read {shape} from {table.source}.", *table.notes))
    target_name = named.columns[-1] if named and dataset.target is None else dataset.target
    roles = _resolve_roles(table, replace(dataset, target=target_name), split)
    _check_row_count(table, split, "")
    # A column whose decimal mark is ambiguous gets the mark of most other columns.
    marks = [infer_decimal_mark(RawColumn(table, n).cells) for n in range(len(table.names))]
    marks = [m or (max(("point", "comma"), key=marks.count) if any(marks) else None) for m in marks]
    raw = RawColumn(table, next(iter(roles)))
    target = read_target(ColumnParser(raw, dataset, marks[raw.position]), dataset)
    table = table.drop_rows(np.isnan(target.values), "with no target")
    _check_row_count(table, split, " with a target")
    parsers = [ColumnParser(RawColumn(table, n), dataset, mark) for n, mark in enumerate(marks)]
    by_role, rows = {role: parsers[n] for n, role in roles.items()}, np.ones(len(table), bool)
    weight, assignment, group = map(by_role.get, _ROW_ROLES)
    weights = None
    if weight:
        weights = weight.parse_column(rows, "number").values
        weight.raw.reject(~(weights >= 0), "but dataset.weight must be a number of 0 or more")
    loaded = LoadedTable(
        replace(table, columns=(), get_typed_values=None),
        named,
        roles,
        replace(target, values=target.values[~np.isnan(target.values)]),
        weights,
        assignments=parse_assignments(assignment.raw) if assignment else None,
        groups=group.as_labels(rows).values if group else None,
        time=_parse_time(table, parsers, roles, split.time),
        other_dates=_find_other_dates(table, parsers, roles) if split.infers_time else [],
    )
    return loaded, parsers


def _read_user_table(dataset: DatasetSettings, frame: pd.DataFrame | None) -> Table:
    layout = Layout(partial(find_header, has_header=dataset.header, target=dataset.target or ""))
    if frame is not None:
        return read_table(frame, dataset, layout)
    if dataset.path is None:
        raise InputError("dataset=file needs dataset.path, the table to read")
    table = read_table(Path(dataset.path), dataset, layout)
    if len(table.names) < 2:
        raise InputError(f"{table.source} has one column; if it has more, set dataset.delimiter")
    if not table.has_header and dataset.header is None:
        warning = "The first row looks like data, so the file was read with no header."
        return replace(table, warnings=(*table.warnings, warning))
    return table


def _resolve_roles(table: Table, dataset: DatasetSettings, split: SplitSettings) -> dict[int, str]:
    """Map column positions to the settings that name them, with the target first."""
    if dataset.target is None:
        raise InputError(
            f"dataset.target must name the column to predict; {suggest_names('', table.names)}"
        )
    values = (dataset.target, dataset.weight, split.column, split.group)
    names = list(zip(("dataset.target", *_ROW_ROLES), values, strict=True))
    for key in ("ignore", "numbers", "categories", "dates"):
        names += [(f"dataset.{key}", name) for name in getattr(dataset, key)]
    roles: dict[int, str] = {}
    for setting, name in (pair for pair in names if pair[1] is not None):
        first = roles.setdefault(position := find_name(str(name), table.names, setting), setting)
        if first != setting and not (first in _ROW_ROLES and setting == "dataset.ignore"):
            raise InputError(f"{table.names[position]!r} cannot be in both {first} and {setting}")
    return roles


def _parse_time(
    table: Table, parsers: list[ColumnParser], roles: dict[int, str], name: str | None
) -> Column | None:
    if name is None or name.lower() == "none":
        return None
    raw, rows = table.find_column(name, "split.time"), np.ones(len(table), bool)
    parser, role = parsers[raw.position], roles.get(raw.position)
    if role == "dataset.target":
        raise InputError(f"split.time cannot be the target, {raw.name!r}")
    column = None if role == "dataset.dates" else parser.as_numbers(rows)
    if not (column := column or parser.as_dates(rows)):
        raw.reject(rows, "but split.time must contain dates or numbers")
    return column


def _find_other_dates(
    table: Table, parsers: list[ColumnParser], roles: dict[int, str]
) -> list[Column]:
    """Parse a date index, the ignored columns, and numbers such as 20240131."""
    columns: list[Column | None] = []
    if table.index is not None:
        values = parse_dates(table.index, "").values[table.kept]
        columns.append(Column(ColumnParseSpec("index", "date"), values))
    for position, parser in enumerate(parsers):
        role, first = roles.get(position), table.columns[position][table.kept.argmax() :][:1]
        is_compact = match_regex(as_text(first), r"^(19|20)\d{6}$").any()
        if role == "dataset.ignore" or (not role and is_compact):
            try:
                columns.append(parser.as_dates(np.ones(len(table), bool)))
            except InputError:  # An ambiguous ignored column matters only if it orders the rows.
                options = (parse_dates(parser.raw.cells, order) for order in ("dmy", "mdy"))
                if any(is_chronological(dates.values) for dates in options):
                    raise
    return [column for column in columns if column]


def _check_row_count(table: Table, split: SplitSettings, qualifier: str) -> None:
    minimum = limits.MIN_ROWS_WITH_TEST if split.test else limits.MIN_ROWS
    if len(table) < minimum:
        raise InputError(
            f"too few rows: {table.source} has {len(table)}{qualifier}; the minimum is {minimum}"
        )
