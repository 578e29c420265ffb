"""Category labels: which spellings are equivalent, and which strings mean a missing value."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data.columns.column import Column
from sweep.data.encoding import ColumnParseSpec
from sweep.data.read.table import TYPED, RawColumn
from sweep.data.read.text import (
    MISSING_MARKERS,
    Cells,
    as_text,
    factorize,
    format_values,
    is_in,
    match_regex,
    normalize_text,
    strip_text,
    to_bool_array,
)
from sweep.reporting.phrases import format_list

# Missing-value markers that are also names, for example of a region or a hypothesis.
_AMBIGUOUS_MARKERS = ("na", "n/a", "nan", "null")
_CASE_INSENSITIVE = ("y", "n", "t", "f", "m", "no", "ok", "on", "yes", "true", "false")
# A spelling with fewer rows, or a smaller fraction of its label's rows, is probably a typo.
_MIN_ROWS = 3
_MIN_FRACTION = 0.1
_MAX_COMPARED_SPELLINGS = 2_000


@dataclass(frozen=True)
class Labels:
    codes: np.ndarray  # Indices into `keys`, or -1 for a missing cell.
    keys: Cells

    def count_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes[rows] + 1, minlength=len(self.keys) + 1)[1:]

    def map_keys(self, keys: Cells) -> "Labels":
        """Replace the keys. Labels with equal keys merge, and a null key is missing."""
        merged, keys = factorize(keys)
        return Labels(np.append(merged, np.int32(-1))[self.codes], keys)


def extract_spellings(cells: Cells) -> Labels:
    """Return a label for each unique cell."""
    codes, unique = factorize(cells)
    if pa.types.is_floating(cells.type):  # Arrow would format a long code as 1e+12.
        text = [None if n != n else repr(n + 0.0).removesuffix(".0") for n in unique.to_pylist()]
        return Labels(codes, pa.chunked_array([text], pa.string()))
    return Labels(codes, as_text(unique))


def normalize_labels(spellings: Labels, spec: ColumnParseSpec) -> Labels:
    """Merge spellings. "cased" ignores spacing and a final "." or ".0"; "merged" also case."""
    if spec.spelling == "exact":
        keys = strip_text(pc.utf8_normalize(spellings.keys, "NFC"))
        return spellings.map_keys(pc.if_else(pc.equal(keys, ""), None, keys))
    keys = normalize_text(spellings.keys, tuple(set(MISSING_MARKERS) - set(spec.literal)))
    keys = pc.replace_substring_regex(keys, r"\s\s+|[\t\r\n]", " ")
    keys = pc.replace_substring_regex(keys, r"^(-?\d+)[.,]0+$|^(.*[^.])\.$", r"\1\2")
    return spellings.map_keys(keys if spec.spelling == "cased" else pc.utf8_lower(keys))


def infer_labels(raw: RawColumn, spellings: Labels, rows: np.ndarray, mode: str | None) -> Column:
    """Merge spellings as `mode` (`dataset.labels`) says, or else as the mask `rows` implies."""
    name, is_typed, warnings = raw.name, raw.table.form == TYPED, []
    literal = () if mode else _find_literal_markers(spellings, rows, is_typed)
    spec = ColumnParseSpec(name, "category", spelling=mode or "cased", literal=literal)
    labels = normalize_labels(spellings, spec)
    if mode:
        return Column(spec, labels.codes, labels.keys)
    if literal and not is_typed:
        warnings.append(f"'NA' is a code in {name!r}; dataset.labels=merged makes it missing.")
    lowercase = labels.map_keys(pc.utf8_lower(labels.keys))
    if cased := _find_case_sensitive(labels, lowercase, rows):
        warnings.append(
            f"{format_values(cased, 4)} in {name!r} differ only in case, and are kept distinct; "
            "dataset.labels=merged makes them one label."
        )
    else:
        spec, labels = replace(spec, spelling="merged"), lowercase
    notes: tuple[str, ...] = ()
    if len(labels.keys) < len(spellings.keys):
        after, before = (np.count_nonzero(each.count_rows(rows)) for each in (labels, spellings))
        if raw.is_categorical and after < before:
            warning = (
                f"Some categories of {name!r} resemble each other or missing values, and are kept "
                "as declared; dataset.labels=merged normalizes them."
            )
            return replace(infer_labels(raw, spellings, rows, "exact"), warnings=(warning,))
        notes = describe_merges(name, spellings, labels.codes, rows)
    return Column(spec, labels.codes, labels.keys, notes, tuple(warnings))


def describe_merges(
    name: str, spellings: Labels, codes: np.ndarray, rows: np.ndarray
) -> tuple[str, ...]:
    """Return a note that lists the spellings to which `codes` gives the same label."""
    padded = Labels(spellings.codes + 1, pa.chunked_array([[""], *spellings.keys.chunks]))
    groups = [
        " = ".join(map(repr, list(each)[:4])) for each in _group_spellings(padded, codes, rows)
    ]
    note = (
        f"One label in {name!r}: {format_list(groups, 3)}; "
        "dataset.labels=exact keeps them distinct."
    )
    return (note,) if groups else ()


def _find_literal_markers(spellings: Labels, rows: np.ndarray, is_typed: bool) -> tuple[str, ...]:
    """Return the markers that are labels: frequent ones in a typed table, or "NA" among codes."""
    text = strip_text(spellings.keys)
    lower = pc.ascii_lower(text)
    if not is_in(lower, _AMBIGUOUS_MARKERS).any():
        return ()
    counts = spellings.count_rows(rows)
    if is_typed:
        return tuple(m for m in _AMBIGUOUS_MARKERS if counts[is_in(lower, [m])].sum() >= _MIN_ROWS)
    others = (counts > 0) & to_bool_array(normalize_text(text).is_valid())
    codes = others & match_regex(text, "^[A-Z]{2,5}$") & ~is_in(lower, _CASE_INSENSITIVE)
    return ("na",) if counts[is_in(text, ["NA"])].any() and codes.sum() > 0.8 * others.sum() else ()


def _find_case_sensitive(cased: Labels, lowercase: Labels, rows: np.ndarray) -> list[str]:
    """Return spellings that differ only in case, and appear to be different labels."""
    if len(cased.keys) == len(lowercase.keys):
        return []
    is_only_label = np.count_nonzero(lowercase.count_rows(rows)) == 1
    for group in _group_spellings(cased, lowercase.codes, rows):
        key = next(iter(group)).lower()
        common = [s for s in group if group[s] >= max(_MIN_ROWS, _MIN_FRACTION * group.total())]
        # One word is often typed in these four cases, but not as both AaBb and aABb.
        mixed = [s for s in common if s not in (s.lower(), s.upper(), s.title(), s.capitalize())]
        is_code = len(re.findall(r"[^\W\d_]", key)) <= 2 and (len(common) > 1 or is_only_label)
        if key not in _CASE_INSENSITIVE and (len(mixed) > 1 or is_code):
            return list(group)
    return []


def _group_spellings(spellings: Labels, codes: np.ndarray, rows: np.ndarray) -> list[Counter[str]]:
    """For each label in `codes` that has several spellings, count the rows of each spelling."""
    counts, labels = spellings.count_rows(rows), np.zeros(len(spellings.keys) + 1, int)
    labels[spellings.codes] = codes + 1
    used = np.flatnonzero(counts)
    shared = used[np.bincount(labels[used])[labels[used]] > 1]
    shared = shared[np.argsort(-counts[shared], kind="stable")[:_MAX_COMPARED_SPELLINGS]]
    groups: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for index, text in zip(
        shared, strip_text(spellings.keys.take(shared)).to_pylist(), strict=True
    ):
        groups[labels[index]][text or ""] += int(counts[index])
    return [group for group in groups.values() if len(group) > 1]
