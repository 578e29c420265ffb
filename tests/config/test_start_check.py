"""`search.start` must lie in the space."""

import pytest

from sweep.config.overrides import format_override
from sweep.config.run_config import build_run_config
from sweep.config.start import extend_sizes_to_start
from sweep.errors import InputError


def read_checked_request(overrides, start=None):
    start_overrides = [format_override("search.start", start)] if start else []
    return build_run_config([*overrides.split(), *start_overrides])


@pytest.mark.parametrize(
    ("overrides", "config", "message"),
    [
        ("", {"dropout": 7.0}, r"start\[1\]\.dropout must be a number from 0.0 to 1.0, not 7.0"),
        ("", {"units": 8.5}, "an integer from 8 to 1023"),
        ("", {"units": True}, "an integer from 8 to 1023"),
        ("", {"unit": 8}, "no such name; did you mean 'units'"),
        ("", {"epochs": 3}, "must be 150, not 3"),
        ("space.units.step=8", {"units": 9}, "in steps of 8"),
        ("space.activation={values:[relu,elu]}", {"activation": "tanh"}, r"\['relu', 'elu'\]"),
        ("dataset=file space.units.high=64", {"units": 65}, "from auto to 64"),
        ("dataset=file", {"batch_size": 64}, "set space.batch_size=64"),
    ],
)
def test_a_value_outside_the_space_is_rejected_with_its_bounds(overrides, config, message):
    with pytest.raises(InputError, match=message):
        read_checked_request(overrides, [{"dropout": 0}, config])


def test_the_built_in_list_is_accepted_in_any_space():
    run_config = read_checked_request(
        "dataset=file space.dropout.high=0.01 ~space.relevance epochs=3"
    )
    assert len(run_config.settings.search["start"]) == 8
    sizes = {"epochs": {"low": 20, "high": 30}}
    assert extend_sizes_to_start(sizes, run_config.settings.search) == sizes


def test_auto_bounds_extend_to_the_start():
    run_config = read_checked_request("dataset=file", [{"units": 16}, {"epochs": 900}])
    sizes = {"units": {"low": 96, "high": 192}, "epochs": {"low": 8, "high": 32}}
    sizes |= {"batch_size": 256, "round_size": 4}
    space = run_config.resolve_sizes(extend_sizes_to_start(sizes, run_config.settings.search)).space
    assert (space.get_extreme_values("units"), space.get_extreme_values("epochs")) == (
        (16, 192),
        (8, 900),
    )
