"""Select the feature columns and their types. No rule uses the target."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep.data.columns.column import Column
from sweep.data.columns.parser import MAX_CODE_COUNT, ColumnParser
from sweep.data.paper.datasets import NamedDataset, mask_zeros
from sweep.data.read.numbers import CURRENCIES
from sweep.data.read.text import match_regex, normalize_name
from sweep.data.split.time import is_chronological
from sweep.errors import InputError

_KINDS = {"dataset.numbers": "number", "dataset.categories": "category", "dataset.dates": "date"}
_ENTITIES = "patient|customer|client|user|member|employee|student|subject|order|record|case|serial"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|idx|key|row|no\.?|#|unnamed:? \d+)$)"
    rf"|(?i:({_ENTITIES})[\W_]?(id|no|nr|number)\.?$)|[a-z]I[Dd]$"
)
# Years, spreadsheet serial dates, YYYYMM, and Unix times in seconds down to nanoseconds.
_TIME_RANGES = [(1900, 2100), (25_000, 55_000), (190_000, 210_000)]
_TIME_RANGES += [(10 ** (8 + digits), 3 * 10 ** (9 + digits)) for digits in (0, 3, 6, 9)]
# One number with a currency, a decimal mark or a space-separated suffix, and short affixes.
_QUANTITY = rf"^\PN{{0,4}}([{CURRENCIES}] ?\d[\d.,]*|\d+[.,]\d[\d.,]*|^\d+ ?[\pL\pS])\PN{{0,8}}$"


@dataclass(frozen=True)
class ColumnSelection:
    columns: list[Column]  # Sorted by name, so that their order in the file is irrelevant.
    excluded: dict[str, str]  # The reason, by column name.
    notes: list[str]
    warnings: list[str]
    time_like: list[str]  # Sorted numeric columns that may be years, serial dates or Unix times.


def select_columns(
    parsers: list[ColumnParser], roles: dict[int, str], named: NamedDataset | None, rows: np.ndarray
) -> ColumnSelection:
    """Parse the features, inferring types from the mask `rows`.

    `roles` maps a column position to the setting that names the column.
    """
    columns, excluded, notes, warnings, time_like = [], {}, list[str](), [], []
    for position, parser in enumerate(parsers):
        name, role = parser.raw.name, roles.get(position, "")
        if role and role not in _KINDS:
            excluded.update({} if role == "dataset.target" else {name: role})
            continue
        column = parser.parse_column(rows, _KINDS.get(role))
        if not role:
            if (
                _has_time_values(column)
                and not _ID_NAME.search(name)
                and is_chronological(column.values)
            ):
                time_like.append(name)
            keys = column.keys[:1000]
            if len(keys) > 2 * MAX_CODE_COUNT and match_regex(keys, _QUANTITY).mean() > 0.5:
                warnings.append(
                    f"Column {name!r} has quantities such as {keys[0].as_py()!r} that cannot be "
                    "parsed as numbers; write them in one unit, or list it in dataset.categories."
                )
            if reason := _get_exclusion_reason(column, rows):
                excluded[name] = reason
                # Merging spellings can make a column constant, which the notes then explain.
                notes.extend(column.notes if reason == "constant" else ())
                continue
            is_code = _ID_NAME.search(name) and _is_integer(column, rows)
            column = parser.as_labels(rows) if is_code else mask_zeros(named, column)
        columns.append(column)
        notes.extend(column.notes)
        warnings.extend(column.warnings)
    if not columns:
        reasons = "; ".join([f"{name}: {reason}" for name, reason in excluded.items()][:6])
        raise InputError(
            f"no column is left to learn from ({reasons or 'there is only the target'}); "
            "dataset.numbers=[NAME] or dataset.categories=[NAME] keeps one"
        )
    columns.sort(key=lambda column: (normalize_name(column.spec.name), column.spec.name))
    return ColumnSelection(columns, excluded, notes, warnings, time_like)


def _has_time_values(column: Column) -> bool:
    values = column.values
    return column.spec.kind == "number" and any(
        not ((values < low) | (values > high)).any() for low, high in _TIME_RANGES
    )


def _get_exclusion_reason(column: Column, rows: np.ndarray) -> str:
    values = column.values[rows]
    filled = values[values >= 0] if column.is_category else values[~np.isnan(values)]
    if not len(filled):
        return "empty"
    span = np.ptp(filled) + 1
    # A single value among missing cells is an indicator, not a constant.
    if filled.min() == filled.max() and len(filled) == len(values):
        return "constant"
    if column.is_category:
        is_text = np.count_nonzero(np.bincount(filled)) > max(MAX_CODE_COUNT, len(filled) / 2)
        return "free text or ids" if is_text else ""
    is_named = _ID_NAME.search(column.spec.name)
    # The rows outside `rows` leave gaps in a row counter.
    is_dense = len(filled) <= span <= 1.1 * (len(filled) + len(rows) - len(values))
    may_be_counter = is_dense and len(filled) > max(MAX_CODE_COUNT, len(values) / 2)
    if not (is_named or may_be_counter) or not _is_integer(column, rows):
        return ""
    count = len(pd.unique(filled))
    return "ids" if (count > len(filled) / 2 if is_named else count == len(filled)) else ""


def _is_integer(column: Column, rows: np.ndarray) -> bool:
    return column.spec.kind == "number" and not (column.values[rows] % 1 > 0).any()
