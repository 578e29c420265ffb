"""A space holds exactly the values that were given, and a path is never a URL."""

import enum
import random
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from surrogate.space.axis import Axis, is_same_value
from sweep.config.overrides import format_override
from sweep.config.run_config import build_run_config
from sweep.config.space import find_ambiguous_choices
from sweep.errors import InputError

FUNCTION_OVERRIDES = ["model=custom", "model.function=a.b"]
SCALARS = [0, 1, 0.0, 1.0, True, False, None, 2**70, 1e-300, 1e22, -0.1, "1", "1.0", "true", "null"]
SCALARS += ["", " a ", "a,b]", 'it\'s "x"', "a\\", "${seed}", "\\${seed}", "é\n", "{a: 1}"]


class Level(enum.IntEnum):
    LOW = 1


def parse_choices(values):
    run_config = build_run_config(
        [*FUNCTION_OVERRIDES, format_override("space.x", {"values": values})]
    )
    return list(run_config.space.get_extreme_values("x"))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.arange(1, 4), [1, 2, 3]),
        (np.array([0.5, 1], np.float32), [0.5, 1.0]),
        (np.array(["a b", "c"]), ["a b", "c"]),
        (np.array([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (range(2, 7, 2), [2, 4, 6]),
        (((8,), (8, 4)), [[8], [8, 4]]),
        (pd.Series([3, 1], index=["a", "b"]), [3, 1]),
        (pd.Series(["a", "b"], dtype="category"), ["a", "b"]),
        (pd.Index([True, False]), [True, False]),
        ([np.int8(1), np.float64(1), np.True_, np.array(2)], [1, 1.0, True, 2]),
    ],
)
def test_sequences_and_numpy_scalars_become_plain_choices(values, expected):
    assert repr(parse_choices(values)) == repr(expected)


def test_any_plain_choices_survive_composition_and_encoding():
    values = random.Random(0).sample(SCALARS, len(SCALARS))
    values += [[1], [1.0], [True]]
    assert repr(parse_choices(values)) == repr(values)
    for seed in range(200):
        subset = random.Random(seed).sample(values if seed % 2 else SCALARS[:4], 3)
        axis = Axis("x", "choice", values=tuple(subset))
        assert repr(axis.decode(axis.encode(subset))) == repr(subset)


@pytest.mark.parametrize(
    "values",
    [
        {1, 2},
        (k for k in range(2)),
        [np.tanh, len],
        [Path("a"), Path("b")],
        [Decimal("0.1"), 1],
        [Level.LOW, 2],
        [b"a", b"b"],
        [1j, 2],
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
        pd.DataFrame({"a": [1, 2]}),
    ],
)
def test_an_object_that_cannot_be_stored_is_rejected(values):
    with pytest.raises(InputError, match=r"space\.x\.values must hold numbers"):
        parse_choices(values)


def test_a_number_matches_a_choice_of_another_type_only_without_an_exact_match():
    assert Axis("x", "choice", values=(0.5, 2.0)).find_cell_index(2) == 1
    axis = Axis("x", "choice", values=(1.0, 1, True))
    assert [axis.find_cell_index(value) for value in (1.0, np.int64(1), np.True_)] == [0, 1, 2]
    assert not is_same_value({"x": 1}, {"x": 1.0})
    entries = {"a": [1, 1.0], "b": [1, 0.5], "c": [0, False]}
    entries = {name: {"type": "choice", "values": values} for name, values in entries.items()}
    assert find_ambiguous_choices(entries) == ["a", "c"]


def test_a_colon_in_a_path_is_not_a_url():
    assert build_run_config(["out=runs/12:30/a"]).settings.out.endswith("runs/12:30/a")


@pytest.mark.parametrize("depth", ["2", "{low:1,high:2}"])
def test_layers_beyond_the_depth_are_dropped_unless_an_override_names_them(depth):
    overrides = ["space=per_layer", f"space.depth={depth}"]
    layer_names = [name for name in build_run_config(overrides).entries if name[-1].isdigit()]
    assert layer_names == ["units_1", "units_2", "dropout_1", "dropout_2"]
    with pytest.raises(InputError, match="units_5 would have no effect"):
        build_run_config([*overrides, "space.units_5.high=64"])
