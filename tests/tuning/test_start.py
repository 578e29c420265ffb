"""`search.start`, for every search that conf/search offers."""

from dataclasses import replace

import pytest

from sweep.config.compose import list_group_options
from sweep.config.run_config import build_run_config
from sweep.errors import InputError
from sweep.tuning.phases import build_phases
from sweep.tuning.searcher import Observation, SearcherAdapter

# Outside the space, as the list that comes with space=tabular may be.
INITIAL_CONFIGS = [
    {"units": 64, "dropout": 0.25, "depth": 3},
    {"units": 5000, "activation": "elu"},
    {"units": 9000},
    {"depth": 2},
]


def build_searcher(search, observations=()):
    run_config = build_run_config([f"search={search}", "space.activation={values:[relu,tanh]}"])
    phase = replace(build_phases(run_config)[0], initial_configs=INITIAL_CONFIGS)
    return SearcherAdapter(phase, run_config.space.varying, 30, 0, observations=observations)


@pytest.mark.parametrize("search", list_group_options("search"))
def test_the_start_comes_first_fitted_to_the_space_and_only_once(search):
    first, clipped, *rest = build_searcher(search).suggest_configs(range(10))
    assert (first["units"], first["dropout"], clipped["units"]) == (64, 0.25, 1023)
    assert clipped["activation"] in ("relu", "tanh")
    assert rest[0]["units"] != 1023 or search == "grid"

    again = build_searcher(search, [Observation(first, [1.0])]).suggest_configs(range(10))
    assert again[0]["units"] == 1023
    assert all(config["dropout"] != 0.25 for config in again)


def test_start_configs_count_as_the_zooms_initial_trials():
    searcher = build_searcher("zoom")
    for trial, config in enumerate(searcher.suggest_configs(range(10))):
        searcher.tell_result(trial, Observation(config, [config["dropout"]]))
    assert searcher.region is None
    searcher.suggest_configs(range(10, 20))
    assert searcher.region is not None


def test_a_start_that_is_not_a_list_of_configurations_is_refused():
    with pytest.raises(InputError, match=r"search\.start must be a list"):
        build_run_config(["search=zoom", "++search.start={units:64}"])
