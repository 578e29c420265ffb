"""Match category labels inside the graph, whatever their case, spacing and Unicode form.

ONNX can lowercase only by a locale, and can neither trim nor normalize a string. So the graph maps
each character to its normal form, and looks up a 64-bit polynomial hash of the result.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data.encode.categories import encode_category
from sweep.data.encoding import CategoryRule, ColumnParseSpec
from sweep.data.new_rows.labels import read_new_labels
from sweep.data.new_rows.options import ParseOptions
from sweep.data.read.table import RawColumn, Table
from sweep.data.read.text import MISSING_MARKERS
from sweep.errors import InputError
from sweep.export.strings import append_text, find_tokens, map_values
from sweep.export.tracing import Tensor, look_up

_HASH_BASE, _HASH_MODULUS = 0x9E3779B97F4A7C15, 2**64
_WHITESPACE = "\t\r\n\0\xa0\u200b\ufeff"
_UNKNOWN_CHARACTER = "\U0010ffff"
_BOOLEANS = ("0", "1", "0.0", "1.0", "no", "yes", "false", "true")


def encode_labels(text: Tensor, spec: ColumnParseSpec, rule: CategoryRule, form: str | None) -> Any:
    """Return a category's features, [row, feature]. `form` is the training table's.

    Raises:
        InputError: If two of the column's labels would have one hash.
    """
    known, is_exact = rule.scored or rule.levels, spec.spelling == "exact"
    spellings = list(dict.fromkeys(_iter_spellings(known)))
    # The parser of `predict` decides what each spelling means.
    cells = pa.chunked_array([spellings], pa.string())
    raw = RawColumn(Table((spec.name,), [cells], np.ones(len(cells), bool), "ONNX"), 0)
    column = read_new_labels(raw, spec, rule, form, ParseOptions(new_labels=True))

    forms = _build_normal_forms(spec.spelling)
    rows: dict[str, int] = {}
    for index, (spelling, code) in enumerate(zip(spellings, column.values.tolist(), strict=True)):
        normal = spelling.translate(forms).strip(" ")
        row = rows.setdefault(normal if is_exact else re.sub(" +", " ", normal), code + 1)
        if row != code + 1 and index < len(known):
            raise InputError(
                f"column {spec.name!r} cannot be exported: ONNX would not distinguish its label "
                f"{spelling!r} from another, which differs only in whitespace or invisible marks"
            )
    # The first row is for a missing label, and the last for an unknown one.
    keys = pa.chunked_array([*column.keys.chunks, [None]], pa.string())
    features = encode_category(rule, np.arange(-1, len(keys)), keys).T
    hashes = _trace_hash(text, list(rows), forms, is_exact)
    indices = map_values(hashes, {_compute_hash(k): row for k, row in rows.items()}, len(keys))
    return look_up(features, indices)


def _iter_spellings(labels: Sequence[str]) -> Iterator[str]:
    """Yield the labels, and then other strings that the parser may take for one of them."""
    yield from labels
    for token in (*MISSING_MARKERS, *_BOOLEANS):
        yield from map("".join, product(*((c, c.upper()) for c in token)))
    for label in labels:
        yield from (f"{label}.", f'"{label}"', f'"{label}."')
        if number := re.fullmatch(r"0*(-?\d+(\.\d*?[1-9])?)0*", label):
            yield from (number[1], f"{label}.0", f"{label}.00", f"{label}.000", f"{label},0")
        elif date := re.fullmatch(r"(\d{4}-\d\d-\d\d)([ t]00:00.*)?", label):
            yield from (date[1], f"{date[1]} 00:00:00", f"{date[1]}T00:00:00")


@cache
def _build_normal_forms(spelling: str) -> dict[int, str]:
    """Map each code point that changes to its form. Decomposed forms need no context."""
    characters = [chr(code) for code in (*range(0xD800), *range(0xE000, 0x30000))]
    forms = pc.utf8_normalize(characters, "NFD" if spelling == "exact" else "NFKD")
    if spelling == "merged":
        forms = pc.utf8_normalize(pc.utf8_lower(pc.utf8_normalize(characters, "NFKC")), "NFKD")
    pairs = zip(characters, forms.to_pylist(), strict=True)
    changed = {ord(character): form for character, form in pairs if character != form}
    return changed | dict.fromkeys(map(ord, _WHITESPACE), " ")


def _compute_hash(text: str) -> int:
    value = 0
    for character in reversed(text):
        value = (value * _HASH_BASE + ord(character)) % _HASH_MODULUS
    return _to_signed(value)


def _to_signed(value: int) -> int:
    return value - _HASH_MODULUS * (value >= _HASH_MODULUS // 2)


def _trace_hash(
    text: Tensor, labels: Sequence[str], forms: Mapping[int, str], is_exact: bool
) -> Any:
    """Return `_compute_hash` of each string's normal form, if that is one of `labels`."""
    alphabet = set("".join(labels)) | {" "}
    table = {character: character for character in sorted(alphabet)} | {"": " "}
    table |= {chr(code): form for code, form in forms.items() if alphabet.issuperset(form)}
    entries = [*table.values(), _UNKNOWN_CHARACTER]
    # The space keeps a block of empty strings from having no characters at all.
    characters = find_tokens(append_text(text, " "), None)
    indices = map_values(characters, {c: index for index, c in enumerate(table)}, len(table))

    is_text = look_up(np.array([entry != " " for entry in entries], np.int64), indices)
    text_counts = np.cumsum(is_text, 1)
    is_inner = (text_counts > 0) & (text_counts < is_text.sum(1, keepdims=True))
    is_space_kept = is_inner.astype(np.int64)
    if not is_exact:  # Of consecutive spaces, keep the one that follows text.
        is_space_kept *= is_text.apply_operator("Pad", is_text.example, [0, 1, 0, -1])
    is_kept = np.maximum(is_text, is_space_kept)

    lengths = look_up(np.array([len(entry) for entry in entries]), indices) * is_kept
    max_length = max(map(len, labels))
    powers = [_to_signed(pow(_HASH_BASE, k, _HASH_MODULUS)) for k in range(max_length + 1)]
    offsets = np.minimum(np.cumsum(lengths, 1) - lengths, max_length)
    codes = look_up(np.array([_compute_hash(entry) for entry in entries]), indices) * is_kept
    # ONNX Runtime's ReduceSum would round these, but its CumSum wraps around.
    return np.cumsum(codes * look_up(np.array(powers), offsets), 1)[:, -1]
