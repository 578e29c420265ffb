"""Match the labels of a new table to the training labels."""

import re
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pyarrow as pa

from sweep.data.columns.column import Column
from sweep.data.columns.labels import Labels, extract_spellings, normalize_labels
from sweep.data.encoding import CategoryRule, ColumnParseSpec
from sweep.data.new_rows.options import ParseOptions
from sweep.data.read.table import TYPED, RawColumn
from sweep.data.read.text import format_values, is_in, is_typed_number
from sweep.reporting.phrases import format_count

_BOOLEANS = {"false": 0, "no": 0, "true": 1, "yes": 1}
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d{1,3})?")
_MIDNIGHT = re.compile(r"[ t]00:00(:00(\.0+)?)?$")
# Fewer rows than this may all have new labels by chance.
_MIN_ROWS = 5


def read_new_labels(
    raw: RawColumn,
    spec: ColumnParseSpec,
    rule: CategoryRule,
    form: str | None,
    options: ParseOptions,
) -> Column:
    """Map labels to their training keys. `form` is the training table's."""
    known, notes = rule.scored or rule.levels, []
    labels = _match_known_keys(raw, normalize_labels(extract_spellings(raw.cells), spec), known)
    # pandas reads NA and None as nulls. If training had no missing values, a null is that label.
    null_like = [key for key in known if key.lower() in ("none", *spec.literal)]
    if null_like and form not in (None, TYPED) and (empty := labels.codes < 0).any():
        cells, label = f"{format_count(empty.sum(), 'empty cell')} in {spec.name!r}", null_like[0]
        if len(null_like) == 1 and "" not in known:
            keys = pa.chunked_array([*labels.keys.chunks, null_like], pa.string())
            labels = Labels(np.where(empty, len(labels.keys), labels.codes), keys).map_keys(keys)
            notes.append(f"{cells}: taken as {label!r}, as pandas reads that label as a null.")
        elif raw.table.form == TYPED:
            notes.append(f"{cells}: taken as missing, but pandas also reads {label!r} as a null.")
    is_new = ~is_in(labels.keys, known)
    new = np.append(is_new, False)[labels.codes]
    all_new = is_new.all() and len(is_new) > 1 and new.sum() >= _MIN_ROWS
    if all_new and not (rule.scored or options.new_labels):
        raw.reject(
            new,
            f"and none of its labels is a training label ({format_values(known, 4)}); spell them "
            "as in training, or accept them with --new-labels",
        )
    if new.any():
        examples = format_values(labels.keys.filter(is_new).to_pylist(), 3)
        notes.append(
            f"{format_count(new.sum(), 'row')} with a label in {spec.name!r} that is new to the "
            f"model, or was too rare to learn: {examples}."
        )
    return Column(spec, labels.codes, labels.keys, tuple(notes))


def _match_known_keys(raw: RawColumn, labels: Labels, known: tuple[str, ...]) -> Labels:
    """Map other spellings of a known value to its key: 7 to "007", and 1 to "True"."""
    keys, is_numeric = labels.keys.to_pylist(), is_typed_number(raw.cells)
    if not is_numeric and set(known).issuperset(keys):
        return labels
    is_boolean = all(_get_canonical_value(key, True) in (0, 1) for key in known if key)
    by_value = defaultdict(list)
    for key in filter(None, known):
        by_value[_get_canonical_value(key, is_boolean)].append(key)
    for index, key in enumerate(keys):
        matches = by_value.get(_get_canonical_value(key, is_boolean), ())
        if len(matches) == 1:
            keys[index] = matches[0]
        elif matches and is_numeric:
            raw.reject(
                labels.codes == index,
                f"which may be the label {matches[0]!r} or {matches[1]!r}; read the column as "
                "text, or predict from the file",
            )
    return labels.map_keys(pa.chunked_array([keys], pa.string()))


def _get_canonical_value(key: str, is_boolean: bool) -> Decimal | int | str:
    """Return the value that remains of a label after a spreadsheet or pandas has parsed it."""
    if is_boolean and key.lower() in _BOOLEANS:
        return _BOOLEANS[key.lower()]
    if _NUMBER.fullmatch(number := key.removesuffix("%")):
        return Decimal(number.replace(",", ".")) / (1 if number == key else 100)
    return _MIDNIGHT.sub("", key)
