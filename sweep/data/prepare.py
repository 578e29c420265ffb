"""Turn settings into encoded rows: the entry point for training."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sweep.data import diagnostics, limits
from sweep.data.columns.dates import compute_century_end
from sweep.data.columns.parser import ColumnParser
from sweep.data.columns.selection import ColumnSelection, select_columns
from sweep.data.describe import describe_rows, describe_table
from sweep.data.encode import features
from sweep.data.encoding import Encoding, Rule, encode_labels
from sweep.data.fingerprint import hash_split, hash_values
from sweep.data.load import LoadedTable, load_table
from sweep.data.read.typed import as_frame
from sweep.data.rows import Fold, Rows
from sweep.data.settings import DatasetSettings, SplitSettings, check_data_settings
from sweep.data.split.strategy import SPLIT_FORMAT, RowSplit, split_table
from sweep.errors import InputError

_RESUMED = "The stored run was started by an earlier version, and keeps that version's split."


@dataclass(frozen=True)
class PreparedData:
    """Encoded rows. `train` is the exported model's training set, encoded by `encoding`.

    Under cross-validation, `train` is every row outside `test`. If the folds share one encoding,
    `folds` is empty, and `fold_indices` has each fold's training and validation indices into
    `train`.
    """

    folds: tuple[Fold, ...]
    train: Rows
    test: Rows
    test_groups: np.ndarray
    encoding: Encoding
    counts: dict[str, int]
    fingerprint: str
    description: list[str]
    warnings: list[str]
    train_groups: np.ndarray
    fold_indices: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    test_time_ranks: np.ndarray | None = None  # If `by_time`: the rank of each row's time.

    @property
    def task(self) -> str:
        return self.encoding.task

    @property
    def by_time(self) -> bool:
        return self.test_time_ranks is not None


@dataclass(frozen=True)
class _Plan:
    selection: ColumnSelection
    row_split: RowSplit
    max_levels: int
    fingerprint: str
    is_legacy: bool


def prepare_data(
    dataset: DatasetSettings,
    split: SplitSettings,
    frame: Any = None,
    shared_folds: Callable[[int], int] | None = None,
    get_split_format: Callable[[str], int | None] | None = None,
) -> PreparedData:
    """Read, split and encode a table.

    Args:
        dataset: The table and its format.
        split: The split settings.
        frame: An in-memory table that replaces the file.
        shared_folds: Requests one encoding for all folds. Maps the number of rows outside the test
            set to a default number of folds; 0 is a single validation set.
        get_split_format: Maps a fingerprint to the split format of the stored run that would be
            resumed with it, if there is one. Such a run keeps its split.
    """
    check_data_settings(dataset, split)
    loaded, parsers = load_table(dataset, split, None if frame is None else as_frame(frame))
    plan = _choose_plan(loaded, parsers, split, shared_folds, get_split_format)
    del parsers
    pa.default_memory_pool().release_unused()
    selection, row_split, is_shared = plan.selection, plan.row_split, shared_folds is not None
    columns, target, partition = selection.columns, loaded.target, row_split.partition
    outside, groups = row_split.outside_test, row_split.groups.ids
    _check_learnable(loaded, row_split, is_shared)

    # The last training set is the exported model's.
    subsets = [train for train, _ in partition.folds] + [partition.train] * bool(row_split.folds)
    trainings = [
        features.build_training_rows(rows, target, groups, is_shared, row_split.time_ranks)
        for rows in ([outside] if is_shared else subsets)
    ]
    encoded_rows = len(target.values) * len(trainings)
    is_named = loaded.named is not None
    rules = [features.fit_rules(columns, each, plan.max_levels, is_named) for each in trainings]
    width = max(1, *(sum(len(rule.suffixes) for rule in each) for each in rules))
    limits.check_limit(encoded_rows * width, limits.ENCODED_NUMBERS, "numbers once encoded")
    encoding = _build_encoding(loaded, selection, dataset, rules[-1], trainings[-1].rows, width)
    y = ((target.values - encoding.target_mean) / encoding.target_scale).astype(np.float32)
    weights = loaded.weights
    if weights is not None:
        weights = (weights / weights[outside].mean()).astype(np.float32)

    def encode_rows(fitted: int, rows: np.ndarray | features.TrainingRows) -> Rows:
        indices = rows.rows if isinstance(rows, features.TrainingRows) else rows
        x = features.encode_features(columns, rules[fitted], rows, width)
        return Rows(x, y[indices], None if weights is None else weights[indices])

    folds = tuple(
        Fold(encode_rows(fold, trainings[fold]), encode_rows(fold, validation))
        for fold, (_, validation) in enumerate(() if is_shared else partition.folds)
    )
    counts = {
        "train": len(partition.train),
        "validation": sum(len(validation) for _, validation in partition.folds),
        "test": len(partition.test),
    }
    return PreparedData(
        folds=folds,
        train=encode_rows(-1, trainings[-1]) if row_split.folds or is_shared else folds[0].train,
        test=encode_rows(-1, partition.test),
        test_groups=groups[partition.test],
        encoding=encoding,
        counts=counts,
        fingerprint=plan.fingerprint,
        description=[
            *describe_table(loaded, selection, encoding),
            describe_rows(counts, row_split.folds, width),
            *row_split.notes,
            *([_RESUMED] if plan.is_legacy and not loaded.named else []),
        ],
        warnings=[
            *loaded.table.warnings,
            *target.warnings,
            *selection.warnings,
            *row_split.warnings,
            *diagnostics.check_target_leakage(columns, target, row_split),
            *diagnostics.check_rare_classes(target, partition),
        ],
        train_groups=groups[trainings[-1].rows],
        fold_indices=tuple(
            (outside.searchsorted(train), outside.searchsorted(validation))
            for train, validation in (partition.folds if is_shared else ())
        ),
        test_time_ranks=None
        if row_split.time_ranks is None
        else row_split.time_ranks[partition.test],
    )


def _choose_plan(
    loaded: LoadedTable,
    parsers: list[ColumnParser],
    split: SplitSettings,
    shared_folds: Callable[[int], int] | None,
    get_split_format: Callable[[str], int | None] | None,
) -> _Plan:
    """Select columns and split rows. Types are inferred again without the test rows."""
    known = loaded.is_visible
    initial = select_columns(parsers, loaded.roles, loaded.named, known)

    def build_plan(version: int, is_legacy: bool) -> _Plan:
        row_split = split_table(loaded, initial, split, shared_folds, version)
        rows, selection, is_shared = known.copy(), initial, shared_folds is not None
        rows[row_split.partition.test] = False
        if version > 1 and (rows != known).any():
            selection = select_columns(parsers, loaded.roles, loaded.named, rows)
        size, columns = len(rows) * (1 if is_shared else row_split.folds + 1), selection.columns
        max_levels = overall_levels = features.compute_max_levels(columns, size, slice(None))
        if version > 1 or not is_legacy:
            max_levels = features.compute_max_levels(columns, size, row_split.outside_test)
        fingerprint = hash_values(loaded, columns)
        if is_shared or not row_split.is_plain or max_levels != overall_levels:
            fingerprint = hash_split(fingerprint, row_split, is_shared, max_levels)
        return _Plan(selection, row_split, max_levels, fingerprint, is_legacy)

    if get_split_format and not (shared_folds or loaded.time):
        stored_format = get_split_format(hash_values(loaded, initial.columns))
        if stored_format == 1:
            return build_plan(1, is_legacy=True)
    plan = build_plan(1 if loaded.named and not loaded.time else SPLIT_FORMAT, is_legacy=False)
    if get_split_format and plan.row_split.groups.is_changed:
        legacy = build_plan(2, is_legacy=True)
        plan = legacy if get_split_format(legacy.fingerprint) == 2 else plan
    may_leak = initial.time_like and split.infers_time and plan.row_split.time_ranks is None
    if may_leak and not (get_split_format and get_split_format(plan.fingerprint)):
        name = initial.time_like[0]
        raise InputError(
            f"the rows are sorted by {name!r}, which may be a time. If it is, set "
            f"split.time={name!r} to hold out the latest rows; otherwise set split.time=none"
        )
    return plan


def _check_learnable(loaded: LoadedTable, row_split: RowSplit, is_shared: bool) -> None:
    target, partition = loaded.target, row_split.partition
    train = partition.train if row_split.time_ranks is None else partition.folds[0][0]
    if np.ptp(target.values[train]) == 0:
        other = "another split" if row_split.time_ranks is None else "split.time=none"
        raise InputError(
            f"the {len(train):,} training rows all have one value of {target.name!r}; "
            f"more rows or {other} are needed"
        )
    if (weights := loaded.weights) is None:
        return
    train_sets, validation_sets = zip(*partition.folds, strict=True)
    # An ensemble's folds are scored together, so a single fold may have zero weight.
    subsets = (
        partition.test,
        *train_sets,
        *([np.concatenate(validation_sets)] if is_shared else validation_sets),
    )
    if any(len(rows) and not weights[rows].any() for rows in subsets):
        raise InputError("dataset.weight is 0 in all the training, validation or test rows")
    if np.ptp(target.values[train][weights[train] > 0]) == 0:
        raise InputError(f"dataset.weight leaves only one class or value of {target.name!r}")


def _build_encoding(
    loaded: LoadedTable,
    selection: ColumnSelection,
    dataset: DatasetSettings,
    rules: tuple[Rule, ...],
    train: np.ndarray,
    width: int,
) -> Encoding:
    table, target = loaded.table, loaded.target
    positions = () if table.has_header else table.names
    is_scaled = target.task == "regression"
    # Rows to predict can have two-digit years even if the training rows had none.
    specs = [
        replace(column.spec, last_year=compute_century_end(column.values[train]))
        if column.spec.kind == "date" and not column.spec.last_year
        else column.spec
        for column in selection.columns
    ]
    return Encoding(
        task=target.task,
        target=target.name,
        classes=target.classes,
        target_mean=float(target.values[train].mean()) if is_scaled else 0.0,
        target_scale=float(target.values[train].std()) if is_scaled else 1.0,
        width=width,
        readings=tuple(specs),
        rules=rules,
        positions=loaded.named.columns if loaded.named else positions,
        text_encoding=None if table.code_page else dataset.encoding,
        code_pages=(table.code_page,) if table.code_page else (),
        delimiter=dataset.delimiter,
        columns=table.names,
        units=table.units,
        form=table.form,
        sheet=dataset.sheet,
        **encode_labels(target.labels),
    )
