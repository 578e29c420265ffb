"""Find the rows that must stay on one side of the split: copies, and the rows of a group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep.data.columns.column import Column
from sweep.data.load import LoadedTable
from sweep.data.settings import SplitSettings
from sweep.data.split.duplicates import are_chance_duplicates, find_copies, is_lookup_table

# A group above this fraction of the smallest subset would unbalance it, unless it is tiny anyway.
_MAX_GROUP_FRACTION = 0.25
_SMALL_GROUP_ROWS = 4


@dataclass(frozen=True)
class Groups:
    ids: np.ndarray  # Numbered in order of appearance. Hidden rows share no ID with visible ones.
    overall_ids: np.ndarray  # The same, grouping all rows together.
    is_oversized: np.ndarray  # Rows of a group of copies that is oversized, but stays whole.
    is_plain: bool  # Format 1 has the same groups.
    is_changed: bool  # Format 2 can have other groups.
    notes: list[str]
    warnings: list[str]


def find_groups(
    loaded: LoadedTable,
    columns: list[Column],
    duplicates: np.ndarray,
    split: SplitSettings,
    version: int,
) -> Groups:
    """Group the rows by the rules of the split format `version`."""
    indices = np.arange(len(duplicates))
    rows = indices if version == 1 else indices[loaded.is_visible]
    plain_copies = copies = indices if split.twins == "apart" else duplicates
    repeat_count, records = len(indices) - int(duplicates.max()) - 1, None
    checks_target = version > 2 and repeat_count and not is_lookup_table(columns, rows)
    is_auto = version > 1 and split.twins == "auto"
    if is_auto and are_chance_duplicates(columns, duplicates, rows):
        records = find_copies(duplicates, loaded.target, rows) if checks_target else None
        copies = indices if records is None else records
    # A row with no value for `split.group` is a group by itself.
    explicit = indices if loaded.groups is None else loaded.groups
    explicit = np.where(explicit < 0, -1 - indices, explicit)
    # An oversized group stays whole only if all its rows have the same value in `keys`.
    keys = loaded.target.values if checks_target else indices
    overall, is_oversized, dissolved = _join_groups(copies, explicit, keys, split)
    ids = overall + len(indices)
    if len(rows) < len(indices):
        ids[rows] = _join_groups(copies[rows], explicit[rows], keys[rows], split)[0]
    is_unchanged = copies is plain_copies and not is_oversized.any()
    plain = overall if is_unchanged else _join_groups(plain_copies, explicit, indices, split)[0]
    is_plain = np.array_equal(*(pd.factorize(each[rows])[0] for each in (ids, plain)))

    outcome = "Copies stay on one side; split.twins=apart splits them"
    if split.twins == "apart":
        outcome = "split.twins=apart splits them, which inflates the scores"
    elif dissolved:
        outcome = f"{dissolved:,} rows are in oversized groups, and are split individually"
    elif copies is indices:
        outcome = "Chance explains them, so they are split individually; see split.twins=together"
    text = [f"Rows with duplicate features: {repeat_count:,}. {outcome}."] if repeat_count else []
    notes, warnings = ([], text) if split.twins == "apart" or dissolved else (text, [])
    is_changed = records is not None or bool(is_oversized.any())
    ids = pd.factorize(ids)[0]
    return Groups(ids, overall, is_oversized, is_plain, is_changed, notes, warnings)


def _join_groups(
    copies: np.ndarray, explicit: np.ndarray, keys: np.ndarray, split: SplitSettings
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return merged group IDs, the oversized rows that stay grouped, and the count of the rest."""
    copies, explicit = pd.factorize(copies)[0], pd.factorize(explicit)[0]
    if copies.max() + 1 == len(copies):
        return explicit, np.zeros(len(copies), bool), 0
    ids = copies if explicit.max() + 1 == len(copies) else merge_groupings(copies, explicit)
    validation = (1 - split.test) / split.folds if split.folds else split.validation
    limit = _MAX_GROUP_FRACTION * min(validation, split.test or 1) * len(ids)
    limits = np.maximum(max(_SMALL_GROUP_ROWS, limit), np.bincount(explicit)[explicit])
    is_large = np.bincount(ids)[ids] > limits
    if not is_large.any():
        return ids, is_large, 0
    dissolved = is_large & (pd.Series(keys).groupby(ids).transform("nunique").to_numpy() > 1)
    ids = pd.factorize(np.where(dissolved, -1 - explicit, ids))[0]
    return ids, is_large & ~dissolved, int(dissolved.sum())


def merge_groupings(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the finest grouping that keeps the groups of both together."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and rarely needed.

    size = len(first)
    links = coo_array((np.ones(size), (first, size + second)), shape=(2 * size, 2 * size))
    return pd.factorize(csgraph.connected_components(links, directed=False)[1][first])[0]
