from dataclasses import replace

import numpy as np
import pytest

from sweep.training.folds import Folds
from sweep.training.profile import FeatureProfile
from tests.training.tables import TASKS, make_fold


def compute_relevance(kind, data):
    return FeatureProfile(TASKS[kind], Folds.concatenate([data]), 0).relevance


@pytest.mark.parametrize("kind", TASKS)
def test_the_columns_that_make_the_target_are_the_relevant_ones(kind):
    values = compute_relevance(kind, make_fold(kind, train=400))
    assert values[:2].min() > 5 * values[2:].max() > 0


@pytest.mark.parametrize("kind", TASKS)
def test_only_training_rows_with_positive_weight_count(kind):
    data, other = make_fold(kind, train=200), make_fold(kind, train=200, seed=1)
    weight = (np.arange(200) % 2).astype(np.float32)

    def add_weights(y, validation):
        train = replace(data.train, y=y, weight=weight)
        return replace(data, train=train, validation=replace(validation, weight=weight[:30]))

    changed = np.where(weight > 0, data.train.y, other.train.y)
    np.testing.assert_array_equal(
        compute_relevance(kind, add_weights(data.train.y, data.validation)),
        compute_relevance(kind, add_weights(changed, other.validation)),
    )


@pytest.mark.parametrize("kind", TASKS)
def test_with_nothing_to_learn_from_all_columns_are_equal(kind):
    data = make_fold(kind)
    constant = replace(data, train=replace(data.train, y=np.zeros(40, np.float32)))
    for uninformative in (constant, make_fold(kind, train=3)):
        np.testing.assert_array_equal(compute_relevance(kind, uninformative), 1)
