"""A table of named columns whose cells are not yet parsed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sweep.data.read.text import Cells, normalize_name
from sweep.errors import InputError, suggest_names
from sweep.reporting.phrases import format_count

# `Table.form` is one of these, or the delimiter of a text file.
TYPED, WORKBOOK = "typed", "workbook"


@dataclass(frozen=True)
class Table:
    """Arrow columns of strings, or of the types that a DataFrame or Parquet file declares."""

    names: tuple[str, ...]  # Empty until `extract_table` has found a file's header.
    columns: Sequence[Cells]
    kept: np.ndarray  # A mask of the data rows, so that dropping rows copies nothing.
    source: str
    form: str = TYPED
    has_header: bool = True
    categorical: frozenset[int] = frozenset()
    # By column position, a mask of the cells that a workbook formats as percentages.
    percents: Mapping[int, np.ndarray] = field(default_factory=dict)
    units: tuple[str, ...] = ()  # The skipped row of units.
    index: Cells | None = None  # A DataFrame's index, if it contains dates.
    code_page: str | None = None  # A text file's encoding, if it is one of `CODE_PAGES`.
    # Maps a column position and row indices to the values in their declared type.
    get_typed_values: Callable[[int, np.ndarray], pd.Series] | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(np.count_nonzero(self.kept))

    def find_column(self, name: str, setting: str) -> "RawColumn":
        return RawColumn(self, find_name(name, self.names, setting))

    def drop_rows(self, mask: np.ndarray, reason: str) -> "Table":
        if not mask.any():
            return self
        kept = self.kept.copy()
        kept[self.kept] = ~mask
        note = f"Left out {format_count(mask.sum(), 'row')} {reason}."
        return replace(self, kept=kept, notes=(*self.notes, note))


@dataclass(frozen=True)
class RawColumn:
    """One column of a table. Each `mask` parameter has an entry for each data row."""

    table: Table
    position: int

    @property
    def name(self) -> str:
        return self.table.names[self.position]

    @property
    def is_categorical(self) -> bool:
        return self.position in self.table.categorical

    @property
    def cells(self) -> Cells:
        cells, kept = self.table.columns[self.position], self.table.kept
        first = int(kept.argmax()) if len(kept) else 0
        return cells[first:] if kept[first:].all() else cells.filter(kept)

    @property
    def has_percent_format(self) -> np.ndarray:
        mask = self.table.percents.get(self.position)
        return np.zeros(len(self.table), bool) if mask is None else mask[self.table.kept]

    def describe_cell(self, mask: np.ndarray) -> str:
        """Describe the first cell in `mask`, with its 1-based row number."""
        row = int(np.flatnonzero(self.table.kept)[mask.argmax()])
        value = self.table.columns[self.position][row].as_py()
        return f"{'nothing' if value is None else repr(str(value)[:60])} in row {row + 1}"

    def reject(self, mask: np.ndarray, reason: str) -> None:
        """Raise `InputError` if `mask` selects any cell."""
        if mask.any():
            raise InputError(f"column {self.name!r} has {self.describe_cell(mask)}, {reason}")


def format_position_name(position: int) -> str:
    return f"column {position}"


def deduplicate_names(names: Sequence[str]) -> tuple[str, ...]:
    """Collapse whitespace, number repeated names, and name empty ones by position."""
    seen: Counter[str] = Counter()
    unique = []
    for position, raw in enumerate(names):
        name = base = " ".join(raw.split()) or f"unnamed {position}"
        while seen[name]:
            seen[base] += 1
            name = f"{base} ({seen[base]})"
        seen[name] += 1
        unique.append(name)
    return tuple(unique)


def match_name(name: str, names: Sequence[str]) -> int | None:
    """Return the index of the exact match, or of the only match after `normalize_name`."""
    if name in names:
        return names.index(name)
    key = normalize_name(name)
    matches = [index for index, other in enumerate(names) if normalize_name(other) == key]
    return matches[0] if len(matches) == 1 else None


def find_name(name: str, names: Sequence[str], setting: str) -> int:
    """Resolve the value of `setting` to an index. A name takes precedence over a position."""
    position = None if name.startswith("-") and name not in names else match_name(name, names)
    if position is not None:
        return position
    if not name.isdecimal():
        raise InputError(f"{setting}: there is no {name!r}; {suggest_names(name, names)}")
    if int(name) >= len(names):
        raise InputError(f"{setting}: positions run from 0 to {len(names) - 1}, not to {name}")
    return int(name)
