"""Normalize string columns and detect missing-value markers."""

import re
import unicodedata
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.reporting.phrases import format_list

Cells: TypeAlias = pa.ChunkedArray

MISSING_MARKERS = (
    *("", "?", "na", "n/a", "nan", "null", "<na>", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
# These can be labels in a string column, so they mean "missing" only among numbers or dates.
_PLACEHOLDERS = ("-", "--", "–", "—", ".", "..", "...", "none", "nat", "n.a.", "missing")
MISSING_NUMBER_MARKERS = MISSING_MARKERS + _PLACEHOLDERS
_SAMPLE_SIZE = 1_000
_PADDING = " \t\r\n\0\xa0\u200b\ufeff"


def is_typed_number(cells: Cells) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


def is_typed_date(cells: Cells) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def as_text(cells: Cells) -> Cells:
    """Cast to the strings that a CSV file would contain."""
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    return cells.cast(pa.string())


def strip_text(cells: Cells) -> Cells:
    """Cast to strings, and strip surrounding whitespace and quotes."""
    text = pc.utf8_trim(as_text(cells), _PADDING)
    # A space after the delimiter prevents the CSV parser from removing the quotes.
    if pc.any(pc.starts_with(text, '"')).as_py():
        text = pc.replace_substring_regex(text, r'^"\s*([^"]*?)\s*"$', r"\1")
    return text


def normalize_text(cells: Cells, missing: tuple[str, ...] = MISSING_MARKERS) -> Cells:
    """Return stripped NFKC strings, with null for each marker in `missing`."""
    text = as_text(cells)
    if pc.all(pc.string_is_ascii(text)).as_py() is False:
        text = pc.utf8_normalize(text, "NFKC")
    text = strip_text(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(missing, pa.string())), None, text)


def sample_cells(cells: Cells, rows: np.ndarray | None = None) -> Cells:
    """Return an evenly spaced sample of the non-missing cells in the mask `rows`, normalized."""
    mask = np.ones(len(cells), bool) if rows is None else rows.copy()
    if cells.null_count > len(cells) // 2:
        mask &= to_bool_array(cells.is_valid())
    if len(indices := np.flatnonzero(mask)) > _SAMPLE_SIZE:
        mask[:] = False
        mask[indices[np.linspace(0, len(indices) - 1, _SAMPLE_SIZE).astype(int)]] = True
    # Arrow recompiles a regular expression for every chunk.
    sample = pa.chunked_array([cells.filter(mask).combine_chunks()])
    return normalize_text(sample, MISSING_NUMBER_MARKERS).drop_null()


def to_bool_array(mask: Cells) -> np.ndarray:
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def is_in(cells: Cells, values: Sequence[str]) -> np.ndarray:
    return to_bool_array(pc.is_in(cells, pa.array(values, pa.string())))


def match_regex(cells: Cells, pattern: str) -> np.ndarray:
    """Return a mask of the cells that contain `pattern`. Only strings can match."""
    if not pa.types.is_string(cells.type):
        return np.zeros(len(cells), bool)
    return to_bool_array(pc.match_substring_regex(cells, pattern))


def factorize(cells: Cells) -> tuple[np.ndarray, Cells]:
    """Return each cell's code (-1 for null), and the unique values in order of appearance."""
    if not len(cells):  # For some types, Arrow cannot combine zero chunks.
        return np.zeros(0, np.int32), cells
    encoded = cells.dictionary_encode().combine_chunks()
    return encoded.indices.fill_null(-1).to_numpy(), pa.chunked_array([encoded.dictionary])


def format_values(values: Sequence[str], limit: int) -> str:
    return format_list([repr(value) for value in values], limit)


def normalize_name(name: str) -> str:
    """Remove case, spaces, underscores and hyphens from a column name."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())
