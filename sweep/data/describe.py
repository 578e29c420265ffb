"""Describe the table and the use of each column, for printing before training."""

from collections import defaultdict

import numpy as np

from sweep.data.columns.parser import MAX_CLASS_LIKE_VALUES
from sweep.data.columns.selection import ColumnSelection
from sweep.data.columns.target import Target
from sweep.data.encoding import CategoryRule, ColumnParseSpec, Encoding, Rule
from sweep.data.load import LoadedTable
from sweep.reporting.phrases import format_count, format_list

_MAX_LISTED = 24
_OVERRIDE_HINT = (
    "To override: dataset.ignore=[NAME,...], dataset.numbers=[...], dataset.categories=[...], "
    "dataset.dates=[...], dataset.task=..., dataset.header=..."
)


def describe_table(
    loaded: LoadedTable, selection: ColumnSelection, encoding: Encoding
) -> list[str]:
    rules = zip(encoding.readings, encoding.rules, strict=True)
    uses = {spec.name: _describe_usage(spec, rule) for spec, rule in rules}
    used, excluded = defaultdict(list), defaultdict(list)
    for heading, entry in (uses[name] for name in loaded.table.names if name in uses):
        used[heading].append(entry)
    for name, reason in selection.excluded.items():
        excluded[f"Left out ({reason})"].append(name)
    columns = [*sorted(used.items()), *excluded.items()]
    return [
        *loaded.table.notes,
        *loaded.target.notes,
        _describe_target(loaded.target),
        *(f"{heading}: {format_list(entries, _MAX_LISTED)}" for heading, entries in columns),
        *selection.notes[:_MAX_LISTED],
        *([] if loaded.named else [_OVERRIDE_HINT]),
    ]


def _describe_usage(spec: ColumnParseSpec, rule: Rule) -> tuple[str, str]:
    """Return a column's heading in the description, and its entry under that heading."""
    if isinstance(rule, CategoryRule):
        heading = "Categories, with target means" if rule.scored else "Categories"
        return heading, f"{spec.name} ({len(rule.scored or rule.levels):,})"
    heading = "Dates" if spec.kind == "date" else "Numbers"
    if spec.kind == "number" and spec.decimal == "comma":
        heading += " (decimal comma)"
    details = {
        f"in {spec.unit}": spec.unit,
        f"in {spec.symbol}": spec.symbol,
        "0 is missing": spec.zero_is_missing,
        "gaps marked": rule.marks_missing,
        "long tail": rule.tail,
    }
    text = ", ".join(detail for detail, applies in details.items() if applies)
    return heading, spec.name + (f" ({text})" if text else "")


def _describe_target(target: Target) -> str:
    if target.task == "regression":
        span = f"from {target.values.min():g} to {target.values.max():g}"
        is_discrete = len(np.unique(target.values[:10_000])) <= MAX_CLASS_LIKE_VALUES
        hint = "; dataset.task=multiclass takes its values as classes" if is_discrete else ""
        return f"Target: {target.name}, regression, {span}{hint}"
    counts = np.bincount(target.values.astype(int))
    classes = [f"{name} ({count:,})" for name, count in zip(target.classes, counts, strict=True)]
    return f"Target: {target.name}, {target.task}: {format_list(classes, _MAX_LISTED)}"


def describe_rows(counts: dict[str, int], folds: int, width: int) -> str:
    rows = ", ".join(f"{count:,} {part}" for part, count in counts.items())
    if folds:
        rows = f"{counts['train']:,} in {folds} folds, {counts['test']:,} test"
    return f"Rows: {rows}; {format_count(width, 'feature')}."
