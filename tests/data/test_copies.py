"""Copied records stay on one side of the split, and stored runs keep their split."""

import numpy as np
import pandas as pd
import pytest

from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings


def prepare_table(table, fold_count=None, get_split_format=None, **split):
    shared_folds = None if fold_count is None else lambda _: fold_count
    dataset = DatasetSettings("file", target="y")
    return prepare_data(dataset, SplitSettings(**split), table, shared_folds, get_split_format)


def build_records(features, task, record_count=100):
    random = np.random.default_rng(0)
    customers = random.permutation(record_count)
    columns = {
        "numeric id": {"customer": customers, "x": random.normal(size=record_count).round(2)},
        "string id": {"name": [f"p{n}" for n in customers], "age": customers % 7},
        "only an id": {"customer": customers},
        "codes": {name: random.integers(3, size=record_count) for name in "abcde"},
    }[features]
    y = random.integers(2, size=record_count) if task == "binary" else random.random(record_count)
    return pd.DataFrame(columns).assign(y=y)


def prepare_with_record_ids(records, copy_counts, **keywords):
    """Return the record IDs of each subset. They are carried by the row weights."""
    table = records.assign(w=1.0 + np.arange(len(records))).loc[records.index.repeat(copy_counts)]
    dataset = DatasetSettings("file", target="y", weight="w")
    table = table.sample(frac=1, random_state=0)
    result = prepare_data(dataset, SplitSettings(), table, **keywords)
    if result.folds:
        subsets = (result.train, result.folds[0].validation, result.test)
        return [set(rows.weight) for rows in subsets]
    validations = [set(result.train.weight[validation]) for _, validation in result.fold_indices]
    return [*validations, set(result.test.weight)]


def assert_disjoint(subsets):
    assert all(subsets) and sum(map(len, subsets)) == len(set().union(*subsets))


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("features", ["numeric id", "string id", "only an id", "codes"])
@pytest.mark.parametrize("copy_counts", [3, 15, 200, np.arange(100) % 30 + 5], ids=np.size)
def test_copies_never_straddle_the_split(copy_counts, features, task):
    assert_disjoint(prepare_with_record_ids(build_records(features, task), copy_counts))


@pytest.mark.parametrize("shared_folds", [None, lambda _: 5])
@pytest.mark.parametrize("copy_counts", [[60] * 12, [500] + [1] * 99], ids=["few", "dominant"])
def test_oversized_groups_of_copies_stay_whole(copy_counts, shared_folds):
    records = build_records("numeric id", "binary", len(copy_counts))
    assert_disjoint(prepare_with_record_ids(records, copy_counts, shared_folds=shared_folds))


def test_a_copied_subset_of_chance_duplicates_stays_together_and_every_level_trains():
    random = np.random.default_rng(0)
    records = pd.DataFrame({"shop": [f"s{n % 30}" for n in range(600)], "y": random.random(600)})
    assert_disjoint(prepare_with_record_ids(records, [4] * 30 + [1] * 570))
    assert len(prepare_table(pd.concat([records] * 3)).encoding.rules[0].levels) == 30


@pytest.mark.parametrize("positive_rates", [(0.3, 0.7), (0.05, 0.95), (0.02, 0.05)])
def test_chance_duplicates_with_a_noisy_target_are_split_individually(positive_rates):
    shop = np.arange(600) % 30
    y = np.random.default_rng(0).random(600) < np.array(positive_rates)[shop % 2]
    result = prepare_table(pd.DataFrame({"shop": [f"s{n}" for n in shop], "y": y}))
    assert len(set(result.test_groups)) == 120


def test_a_small_lookup_table_trains_on_every_combination():
    a, b = np.random.default_rng(0).integers(2, size=(2, 200))
    result = prepare_table(pd.DataFrame({"a": a, "b": b, "y": a ^ b}))
    assert len(np.unique(result.train.x, axis=0)) == 4


@pytest.mark.parametrize(
    ("record_count", "fold_count", "fingerprint", "checksum"),
    [
        (100, None, "22097a7cd3a05cb6", 23216),
        (100, 5, "9005e92fbf454516", 23216),
        (12, None, "189d56836555bb22", 350),
    ],
)
def test_a_format_2_run_keeps_its_split(record_count, fold_count, fingerprint, checksum):
    """`fingerprint` and `checksum` were computed by the last version that wrote format 2."""
    table = pd.concat([build_records("numeric id", "binary", record_count)] * 15)
    assert not prepare_table(table, fold_count, {}.get).fingerprint.startswith(fingerprint)
    resumed = prepare_table(table, fold_count, lambda key: {fingerprint: 2}.get(key[:16]))
    assert resumed.fingerprint.startswith(fingerprint)
    assert resumed.test.y @ np.arange(len(resumed.test.y)) == checksum
