"""Conditions and several objectives, for every search that conf/search offers."""

import json
import math

import pytest

from sweep.config.compose import list_group_options
from sweep.config.run_config import build_run_config
from sweep.config.space import parse_space
from sweep.errors import InputError
from sweep.tuning.phases import build_phases
from sweep.tuning.searcher import Observation, SearcherAdapter

ENTRIES = {
    "kernel": {"type": "choice", "values": ["linear", "rbf"]},
    "gamma": {"type": "float", "low": 0.05, "high": 0.95, "step": 0.1, "when": {"kernel": ["rbf"]}},
    "layers": {"type": "choice", "values": [None, [8], [8, 4]]},
    "cache": {"type": "choice", "values": [200], "when": {"kernel": "rbf"}},
    "c": {"type": "float", "low": 0, "high": 1},
}


@pytest.mark.parametrize("objectives", [1, 2])
@pytest.mark.parametrize("search", list_group_options("search"))
def test_proposals_hold_only_active_values(search, objectives):
    space, phase = (
        parse_space(ENTRIES).varying,
        build_phases(build_run_config([f"search={search}"]))[-1],
    )
    row = {"kernel": "linear", "gamma": math.nan, "layers": [8], "c": 0.5, "trial": 0}
    observations, tried = [Observation(row, [1.0] * objectives)], []
    searcher = SearcherAdapter(phase, space, 30, 0, objectives, observations)
    assert searcher.accepts_observations or (search, objectives) == ("optuna", 2)
    while configs := searcher.suggest_configs(range(len(tried), len(tried) + 10)):
        for trial, config in enumerate(configs, len(tried)):
            loss = config["c"] if config["layers"] else math.nan
            searcher.tell_result(trial, Observation(config, [loss, -loss][:objectives]))
        tried += configs
    assert len(tried) >= 24
    assert json.loads(json.dumps(tried)) == tried
    assert all(map(space.contains, tried))
    assert {tuple(config) for config in tried} == {tuple(ENTRIES), ("kernel", "layers", "c")}


@pytest.mark.parametrize(
    ("kernel", "varying", "constants"),
    [
        ("linear", ("layers", "c"), {"kernel": "linear"}),
        ("rbf", ("gamma", "layers", "c"), {"kernel": "rbf", "cache": 200}),
    ],
)
def test_a_condition_on_a_constant_is_settled(kernel, varying, constants):
    space = parse_space(ENTRIES | {"kernel": kernel})
    assert (space.varying.names, space.constants) == (varying, constants)
    assert not any(axis.when for axis in space.varying.axes)


def test_any_configuration_is_a_space_with_nothing_to_vary():
    config = {"kernel": "rbf", "layers": [8, 4], "depth": None, "bias": True}
    space = parse_space(config)
    assert (space.varying.axes, space.build_config({})) == ((), config)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"when": {"kernal": "rbf"}}, "space.x.when: 'kernal' must be one of"),
        ({"when": {"kernel": ["rfb"]}}, "space.x never applies"),
        ({"when": "rbf"}, "space.x.when must be a mapping"),
        ({"step": 0}, "space.x.step must be above 0, not 0"),
        ({"step": 0.5}, "space.x.step must be a whole number"),
        ({"high": None}, "space.x.high must be a whole number, not None"),
    ],
)
def test_a_bad_entry_is_named(entry, message):
    with pytest.raises(InputError, match=message):
        parse_space(ENTRIES | {"x": {"type": "int", "low": 0, "high": 9} | entry})
