"""Hash a run's training data, so that trials on different rows are never mixed."""

import hashlib

import numpy as np

from sweep.data.columns.column import Column, to_comparable
from sweep.data.load import LoadedTable
from sweep.data.read.text import normalize_name
from sweep.data.split.strategy import RowSplit


def hash_values(loaded: LoadedTable, columns: list[Column]) -> str:
    """Hash the used values and their roles, independently of the file format."""
    target = loaded.target
    classes = [normalize_name(name).removesuffix(".0") for name in target.classes]
    digest = hashlib.sha256(repr((target.task, classes, loaded.named is not None)).encode())
    roles = {
        "y": target.values,
        "sides": loaded.assignments,
        "groups": loaded.groups,
        "weights": loaded.weights,
    }
    for name, values in roles.items():
        if values is not None:
            digest.update(name.encode() + to_comparable(values.astype(float)).tobytes())
    for column in columns:
        keys = column.keys.to_pylist()
        digest.update(repr((normalize_name(column.spec.name), column.spec.kind, keys)).encode())
        digest.update(to_comparable(column.values).tobytes())
    return digest.hexdigest()


def hash_split(values: str, row_split: RowSplit, is_shared: bool, max_levels: int) -> str:
    """Combine the hash `values` with each row's subset and the encoding parameters."""
    partition = row_split.partition
    assignments = np.zeros(len(row_split.duplicates), np.int64)
    for number, rows in enumerate((partition.test, *(held for _, held in partition.folds)), 1):
        assignments[rows] = number
    digest = hashlib.sha256(repr((values, is_shared, max_levels)).encode())
    for numbers in (assignments, row_split.groups.ids, row_split.time_ranks):
        digest.update(b"" if numbers is None else numbers.astype(np.int64).tobytes())
    return digest.hexdigest()
