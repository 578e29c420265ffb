"""`param_distributions` as a search space."""

import numpy as np
import pytest
from scipy import stats

from sweep.search_cv.space import ParameterSpace


class LayerSizes:
    def rvs(self, random_state):
        return tuple(random_state.randint(1, 50, size=2).tolist())


def decode_positions(domain, positions):
    space = ParameterSpace({"p": domain}, np.random.RandomState(0))
    return [space.decode_config(c)["p"] for c in space.space.decode(positions[:, None])]


@pytest.mark.parametrize(
    ("distribution", "value_type"),
    [
        (stats.uniform(0, 10), float),
        (stats.loguniform(1e-5, 1), float),
        (stats.norm(3, 2), float),
        (stats.expon(scale=100), float),
        (stats.randint(2, 9), int),
        (stats.poisson(4), int),
        (stats.rv_discrete(values=([0.5, 2.5], [0.2, 0.8])), float),
    ],
)
def test_uniform_positions_follow_the_distribution(distribution, value_type):
    values = decode_positions(distribution, np.linspace(0, 1, 200))
    assert {type(value) for value in values} == {value_type} and np.isfinite(values).all()
    assert np.mean(values) == pytest.approx(distribution.mean(), rel=0.1)
    assert values[0] != 0 or value_type is int


def test_numbers_are_ordered_and_other_values_keep_their_identity():
    assert decode_positions([8, 0.5, 2], np.linspace(0, 1, 3)) == [0.5, 2, 8]
    values = [None, (1, 2), 1, True, {"a": 1}, np.eye(2), np.inf]
    decoded = decode_positions(values, np.linspace(0, 1, len(values)))
    assert list(map(id, decoded)) == list(map(id, values))


def test_a_distribution_needs_only_rvs():
    values = decode_positions(LayerSizes(), np.linspace(0, 1, 20))
    assert len(set(values)) == 20 and {len(value) for value in values} == {2}
