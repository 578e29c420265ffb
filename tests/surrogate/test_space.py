import subprocess
import sys

import numpy as np
import pytest

from surrogate.space.space import Axis, Space

SPACE = Space(
    (
        Axis("dropout", "float", 0, 1),
        Axis("rate", "float", 1e-5, 0.3, log=True),
        Axis("units", "int", 8, 1024, log=True),
        Axis("depth", "int", -2, 3),
        Axis("momentum", "float", 0.05, 0.95, step=0.1),
        Axis("batch", "int", 16, 250, log=True, step=16),
        Axis("size", "choice", values=(64, 16, 32)),
        Axis("kind", "choice", values=("a", None, (1, 2), True, 1)),
        Axis("fixed", "float", 2, 2),
    )
)


def test_decoded_points_are_plain_contained_and_survive_encoding():
    points = np.random.default_rng(0).uniform(-0.2, 1.2, (500, len(SPACE.axes)))
    configs = SPACE.decode(points)
    assert all(map(SPACE.contains, configs))
    assert not any(isinstance(v, np.generic) for config in configs for v in config.values())
    np.testing.assert_allclose(SPACE.encode(configs), SPACE.snap_points(points), atol=1e-12)
    assert {c["momentum"] for c in configs} == {(5 + 10 * k) / 100 for k in range(10)}
    assert {c["batch"] for c in configs} == set(range(16, 241, 16))
    assert {c["rate"] for c in configs} > {1e-5, 0.3}


def test_a_log_int_axis_is_the_floor_of_a_log_uniform_draw():
    u = np.random.default_rng(0).random(1000)
    expected = np.floor(np.exp(np.log(8) + u * np.log(1025 / 8)))
    assert Axis("units", "int", 8, 1024, log=True).decode(u) == expected.tolist()


def test_numbers_beyond_the_bounds_extrapolate():
    space = Space((Axis("x", "float", 1, 100, log=True), Axis("n", "choice", values=(2, 4))))
    wide = [{"x": 1000, "n": 8, "other": 0}, {"x": 0, "n": 3}]
    np.testing.assert_allclose(space.encode(wide), [[1.5, 1.25], [-1, 0.5]])
    assert [(space.can_encode(c), space.contains(c)) for c in wide] == [(True, False)] * 2


def test_only_unordered_choices_are_one_hot():
    assert SPACE.compute_features(np.full((3, len(SPACE.axes)), 0.5)).shape == (3, 8 + 5)


def test_a_space_may_have_no_axes():
    space = Space(())
    assert space.decode(space.encode([{"a": 1}] * 2)) == [{}, {}]
    assert space.compute_features(np.empty((2, 0))).shape == (2, 0)


def test_bounds_reached():
    middle = SPACE.decode(np.full((1, len(SPACE.axes)), 0.5))[0]
    assert SPACE.find_bounds_reached(middle) == []
    edge = middle | {"dropout": 0.01, "units": 1000, "batch": 240, "size": 64}
    assert SPACE.find_bounds_reached(edge) == [
        ("dropout", "low"),
        ("units", "high"),
        ("batch", "high"),
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (("int", 64, 8), r"low \(64\) must not exceed high \(8\)"),
        (("float", 0, 1, True), r"low \(0\) must be above 0"),
        (("int", 1.5, 8), r"low \(1.5\) must be a whole number"),
        (("float", 0, float("inf")), r"high \(inf\) must be a finite number"),
        (("float", 0, 1, False, 0), r"step \(0\) must be above 0"),
        (("choice",), "must not be empty"),
        (("text",), "must be float, int or choice"),
    ],
)
def test_a_bad_axis_names_the_rule_and_the_value(fields, message):
    with pytest.raises(ValueError, match=message):
        Axis("x", *fields)


def test_the_core_imports_only_numpy():
    code = (
        "import sys, surrogate.searchers.zoom, surrogate.verdict, surrogate.searchers.paper_zoom;"
        "print({'ray', 'scipy', 'tensorflow', 'sweep'} & set(sys.modules));"
        "from surrogate import ZoomSearch;"
        "print({'tensorflow', 'sweep'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["set()", "set()"]
