"""Choose between a split by time and a random split, and apply it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sweep.data import limits
from sweep.data.columns.column import to_comparable
from sweep.data.columns.selection import ColumnSelection
from sweep.data.load import LoadedTable
from sweep.data.settings import SplitSettings
from sweep.data.split.duplicates import find_duplicates
from sweep.data.split.groups import Groups, find_groups
from sweep.data.split.partition import VALIDATION, Partition, partition_rows, shuffle_rows
from sweep.data.split.time import compute_time_ranks, describe_time, is_chronological, split_by_time
from sweep.errors import InputError

# A resumed run keeps the rules of its format. Format 1 never infers a split by time and keeps all
# duplicates together. Format 2 does not use the target to find copies.
SPLIT_FORMAT = 3


@dataclass(frozen=True)
class RowSplit:
    partition: Partition
    folds: int  # 0 for a single validation set.
    groups: Groups
    duplicates: np.ndarray  # An ID for each row, shared by rows with identical features.
    time_ranks: np.ndarray | None
    is_plain: bool  # Format 1 gives this split too, so the fingerprint omits it.
    notes: list[str]
    warnings: list[str]

    @property
    def outside_test(self) -> np.ndarray:
        return np.delete(np.arange(len(self.duplicates)), self.partition.test)


def split_table(
    loaded: LoadedTable,
    selection: ColumnSelection,
    split: SplitSettings,
    shared_folds: Callable[[int], int] | None,
    version: int,
) -> RowSplit:
    """Split the rows by the rules of the split format `version`. See `prepare` for the rest."""
    assignments, visible = loaded.assignments, loaded.is_visible | (version == 1)
    has_validation = assignments is not None and not split.folds and VALIDATION in assignments
    if has_validation and loaded.time:
        raise InputError("split.time has nothing to split: split.column names the validation rows")
    duplicates = find_duplicates(to_comparable(column.values) for column in selection.columns)
    groups = find_groups(loaded, selection.columns, duplicates, split, version)
    infers_time = split.infers_time and version > 1
    dates = [c for c in selection.columns if c.spec.kind == "date"] + loaded.other_dates
    dates = [column for column in dates if infers_time and is_chronological(column.values)]
    time = loaded.time or next(iter(dates), None)
    ranks = compute_time_ranks(time, loaded.groups) if time else None

    def build_partition(settings: SplitSettings) -> Partition:
        if time and ranks is not None:
            return split_by_time(time, ranks, assignments, settings)
        order = shuffle_rows(loaded.target, groups.ids, np.flatnonzero(visible), settings.seed)
        # Oversized groups go last, so that they train instead of filling the test set.
        order = order[np.argsort(groups.is_oversized[order], kind="stable")]
        reserved = groups.is_oversized[order].sum()
        reserved *= len(order) - reserved >= limits.MIN_ROWS_WITH_TEST
        return partition_rows(order, groups.ids, assignments, settings, reserved=reserved)

    if shared_folds and not split.folds and not has_validation:
        outside = np.concatenate(build_partition(split).folds[0])
        # Forward folds validate on only half of the rows.
        units, divisor = (groups.ids, 1) if ranks is None else (ranks, 2)
        count = min(shared_folds(len(outside)), len(pd.unique(units[outside])) // divisor)
        split = replace(split, folds=count if count > 1 else 0)
    partition, warnings = build_partition(split), list(groups.warnings)
    (train, validation), ids = partition.folds[0], groups.overall_ids
    if count := np.isin(ids[np.r_[validation, partition.test]], ids[train]).sum():
        warnings.append(
            f"{'The split by time' if time else 'split.column'} leaves {count:,} validation or "
            "test rows with a copy or a group member in training, which inflates the scores."
        )
    is_plain = bool(groups.is_plain and not time and (visible.all() or has_validation))
    notes = [describe_time(time, partition, bool(loaded.time))] if time else groups.notes
    return RowSplit(partition, split.folds, groups, duplicates, ranks, is_plain, notes, warnings)
