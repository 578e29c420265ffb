"""Splits are stratified and keep groups whole."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

from sweep.data.columns.target import Target
from sweep.data.settings import DatasetSettings, SplitSettings, check_data_settings
from sweep.data.split.groups import merge_groupings
from sweep.data.split.partition import partition_rows, shuffle_rows
from sweep.errors import InputError


def build_target(values):
    return Target("y", "multiclass", np.asarray(values, float))


def split_rows(target, groups, assignments, split):
    order = shuffle_rows(target, groups, np.arange(len(groups)), split.seed)
    return partition_rows(order, groups, assignments, split)


def get_unique_rows(rows):
    return {row.tobytes() for row in rows.x}


@pytest.mark.parametrize("seed", range(30))
def test_subsets_cover_the_rows_and_keep_groups_whole(seed):
    random = np.random.default_rng(seed)
    count = random.integers(30, 400)
    groups = pd.factorize(random.integers(random.integers(10, 2 * count), size=count))[0]
    split = SplitSettings(test=random.choice([0, 0.2]), folds=random.choice([0, 3, 5]), seed=seed)
    partition = split_rows(build_target(random.integers(3, size=count)), groups, None, split)
    assert bool(len(partition.test)) == bool(split.test)
    for train, validation in partition.folds:
        subsets = [train, validation, partition.test]
        assert len(train) and len(validation)
        assert sorted(np.concatenate(subsets)) == list(range(count))
        assert sum(len(set(groups[side])) for side in subsets) == groups.max() + 1
    if split.folds:
        assert sorted(np.concatenate([validation for _, validation in partition.folds])) == list(
            partition.train
        )


@pytest.mark.parametrize("seed", range(5))
def test_every_subset_has_its_fraction_of_every_class(seed):
    y = np.random.default_rng(seed).choice(3, 500, p=[0.8, 0.17, 0.03])
    partition = split_rows(build_target(y), np.arange(500), None, SplitSettings(seed=seed))
    for part in (partition.test, partition.folds[0][1]):
        assert len(part) == 100
        np.testing.assert_allclose(np.bincount(y[part]), np.bincount(y) / 5, atol=1.5)


def test_an_80_20_split_is_scikit_learns():
    y = np.random.default_rng(0).permutation([0] * 164 + [1] * 139)
    partition = split_rows(build_target(y), np.arange(303), None, SplitSettings(test=0))
    _, expected = train_test_split(np.arange(303), test_size=0.2, random_state=0, stratify=y)
    assert list(partition.folds[0][1]) == sorted(expected)


@pytest.mark.parametrize("seed", range(10))
def test_connected_groups_match_a_plain_search(seed):
    first, second = (
        pd.factorize(c)[0] for c in np.random.default_rng(seed).integers(50, size=(2, 60))
    )
    linked = (first[:, None] == first) | (second[:, None] == second)
    reachable = np.linalg.matrix_power(linked, 60)
    ids = merge_groupings(first, second)
    np.testing.assert_array_equal(ids[:, None] == ids, reachable)


def test_duplicates_stay_together_by_default(people, prepare_table):
    copies = pd.concat([people] * 3).drop(columns="customer_id")
    together, separated = prepare_table(copies), prepare_table(copies, split={"twins": "apart"})
    assert not get_unique_rows(together.train) & get_unique_rows(together.test)
    assert len(set(together.test_groups)) == len(together.test.y) / 3
    assert get_unique_rows(separated.train) & get_unique_rows(separated.test)
    assert "split.twins=apart" in separated.warnings[0]


def test_chance_duplicates_are_split_individually(people, prepare_table):
    result = prepare_table(people[["active", "home town", "churn"]])
    assert result.counts == {"train": 48, "validation": 16, "test": 16}
    assert "individually" in result.description[-1]
    assert (
        "individually"
        in prepare_table(people[["active", "churn"]], split={"twins": "together"}).warnings[0]
    )


def test_split_group(people, prepare_table):
    result = prepare_table(people.assign(ward=np.arange(80) // 8), split={"group": "ward"})
    assert list(np.unique_counts(result.test_groups).counts) == [8, 8]
    assert "ward" not in [spec.name for spec in result.encoding.readings]
    with pytest.raises(InputError, match="too few rows or groups"):
        prepare_table(people, split={"group": "active"})


def test_split_column(people, prepare_table):
    def get_counts(subsets, **split):
        table = people.assign(side=subsets * 20)
        return tuple(prepare_table(table, split={"column": "side", **split}).counts.values())

    assert get_counts(["train", "Train ", "VALIDATION", "test"]) == (40, 20, 20)
    assert get_counts(["train", "train", "train", "test"]) == (48, 12, 20)
    assert get_counts(["train", "train", "val", "test"], folds=3) == (60, 60, 20)
    with pytest.raises(InputError, match="'spare' in row 3"):
        get_counts(["train", "test", "spare", "val"])


@pytest.mark.parametrize(
    ("dataset", "split", "key"),
    [
        ({"name": "clevland"}, {}, "did you mean 'cleveland'"),
        ({"task": "classify"}, {}, "dataset.task"),
        ({"encoding": "excel"}, {}, "dataset.encoding"),
        ({"delimiter": "tabs"}, {}, "dataset.delimiter"),
        ({}, {"validation": 0}, "split.validation"),
        ({}, {"validation": 0.5, "test": 0.5}, "split.validation"),
        ({}, {"test": float("nan")}, "split.test"),
        ({}, {"folds": 1}, "split.folds"),
        ({}, {"seed": -1}, "split.seed"),
    ],
)
def test_bad_settings_name_their_key(dataset, split, key):
    with pytest.raises(InputError, match=key):
        check_data_settings(DatasetSettings(**dataset), SplitSettings(**split))
