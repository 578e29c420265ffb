"""Partition the rows, stratified by the target and never through a group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep.data.columns.labels import extract_spellings, normalize_labels
from sweep.data.columns.target import Target
from sweep.data.encoding import ColumnParseSpec
from sweep.data.read.table import RawColumn
from sweep.data.settings import SplitSettings
from sweep.errors import InputError

TEST, VALIDATION, TRAIN = range(3)
_ASSIGNMENTS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_REGRESSION_STRATA = 10


@dataclass(frozen=True)
class Partition:
    """Sorted row indices. A fold is (training rows, validation rows)."""

    folds: tuple[tuple[np.ndarray, np.ndarray], ...]
    train: np.ndarray
    test: np.ndarray


def parse_assignments(raw: RawColumn) -> np.ndarray:
    labels = normalize_labels(extract_spellings(raw.cells), ColumnParseSpec(raw.name, "category"))
    values = [_ASSIGNMENTS.get(key, -1) for key in labels.keys.to_pylist()]
    assignments = np.array([*values, -1])[labels.codes]
    raw.reject(assignments < 0, "but split.column must contain train, validation or test")
    if not (assignments == TRAIN).any():
        raise InputError(f"split.column: no row of {raw.name!r} says train")
    return assignments


def partition_rows(
    order: np.ndarray,
    groups: np.ndarray,
    assignments: np.ndarray | None,
    split: SplitSettings,
    forward: bool = False,
    reserved: int = 0,
) -> Partition:
    """Take the test rows from the front of `order`, and then the validation rows.

    `assignments` holds the values of `split.column`. With `forward`, the latest rows are in front,
    and each fold trains only on rows that are earlier than its validation rows. The last `reserved`
    rows do not count toward the sizes of the subsets.
    """
    if assignments is not None:
        test, rest = np.flatnonzero(assignments == TEST), order[assignments[order] != TEST]
    else:
        sizes = [split.test * (len(order) - reserved)]
        test, rest = _cut_order(order, groups, sizes) if split.test else (order[:0], order)
    if split.folds:
        # Forward folds validate on the later half, so that none trains on only a few rows.
        size = (len(rest) - reserved) / split.folds / (2 if forward else 1)
        cuts = range(1, split.folds + 1 if forward else split.folds)
        validations = _cut_order(rest, groups, [size * k for k in cuts])[: split.folds]
    elif assignments is not None and (assignments == VALIDATION).any():
        validations = [np.flatnonzero(assignments == VALIDATION)]
    else:
        size = split.validation * (len(order if assignments is None else rest) - reserved)
        validations = _cut_order(rest, groups, [size])[:1]
    rest = np.sort(rest)
    folds: list[tuple[np.ndarray, np.ndarray]] = []
    for validation in validations:
        source = folds[-1][0] if forward and folds else rest
        folds.append((source[~np.isin(source, validation, kind="table")], np.sort(validation)))
    train = rest if split.folds else folds[0][0]
    return Partition(tuple(reversed(folds) if forward else folds), train, np.sort(test))


def shuffle_rows(target: Target, groups: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Return `rows` in a random order in which groups are contiguous and strata evenly spread."""
    y, groups = target.values[rows], pd.factorize(groups[rows])[0]
    if target.task == "regression":
        count = int(np.clip(len(y) // 20, 1, _REGRESSION_STRATA))
        y = np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)
    strata = y.astype(np.int64)
    # NumPy never changes RandomState's stream, so a run can be resumed after an upgrade.
    random = np.random.RandomState(seed)
    sizes = np.bincount(groups)
    # A group belongs to its rarest stratum, whose even spread matters most.
    by_rarity = np.argsort(-np.bincount(strata)[strata], kind="stable")
    group_strata = np.empty(len(sizes), np.int64)
    group_strata[groups[by_rarity]] = strata[by_rarity]
    position = np.empty(len(sizes))
    for stratum in np.unique(group_strata):
        members = random.permutation(np.flatnonzero(group_strata == stratum))
        ends = sizes[members].cumsum()
        position[members] = 1 - (ends - sizes[members] / 2) / ends[-1]
    return rows[np.lexsort((groups, position[groups]))]


def _cut_order(order: np.ndarray, groups: np.ndarray, targets: list[float]) -> list[np.ndarray]:
    """Cut `order` at the group boundaries nearest to `targets`, leaving no subset empty."""
    boundaries = np.flatnonzero(np.diff(groups[order])) + 1
    cuts = []
    for done, count in enumerate(targets):
        usable = boundaries[: max(0, len(boundaries) - (len(targets) - done - 1))]
        if not len(usable):
            raise InputError(
                f"too few rows or groups to split: {len(np.unique(groups)):,} groups in "
                f"{len(groups):,} rows; change split.folds, split.test, split.group or split.twins"
            )
        chosen = np.abs(usable - np.ceil(round(count, 6))).argmin()
        cuts.append(usable[chosen])
        boundaries = boundaries[chosen + 1 :]
    return np.split(order, cuts)
