import math

import numpy as np
import pytest

from surrogate import Axis, GridSearch, Space, Zoom, ZoomSearch
from surrogate.space.lattice import build_even_grid
from surrogate.verdict import rank

SPACE = Space(
    (
        Axis("shift", "float", 0, 1, when={"degree": [3, 4, 9]}),  # before what it depends on
        Axis("kernel", "choice", values=("linear", "rbf", "poly")),
        Axis("gamma", "float", 1e-4, 1, log=True, when={"kernel": ["rbf", "poly"]}),
        Axis("degree", "int", 2, 4, when={"kernel": "poly"}),
        Axis("layers", "choice", values=(None, [8], [8, 4]), when={"kernel": "rbf"}),
    )
)


def get_active_names(config):
    names = {"linear": [], "rbf": ["gamma", "layers"], "poly": ["gamma", "degree"]}
    return {"kernel", *names[config["kernel"]], *["shift"] * (config.get("degree", 0) > 2)}


@pytest.mark.parametrize("filler", [None, math.nan, 3, "junk"])
def test_an_inactive_axis_is_absent_and_does_not_distinguish_points(filler):
    points = np.random.default_rng(0).uniform(-0.1, 1.1, (300, 5))
    configs = SPACE.decode(points)
    assert all(set(config) == get_active_names(config) for config in configs)
    rows = [dict.fromkeys(SPACE.names, filler) | config for config in configs]
    assert all(map(SPACE.contains, rows))
    assert [SPACE.drop_inactive_values(row) for row in rows] == configs
    np.testing.assert_allclose(SPACE.encode(rows), SPACE.snap_points(points), atol=1e-12)
    linear = np.clip(points, 0, 1)[[config["kernel"] == "linear" for config in configs]]
    assert len(np.unique(SPACE.compute_features(linear), axis=0)) == 1


def test_an_active_axis_is_needed_and_null_may_be_stored_as_nan():
    assert SPACE.find_missing_names({"kernel": "poly", "degree": 3}) == ["shift", "gamma"]
    assert not SPACE.can_encode({"kernel": "rbf", "gamma": math.nan, "layers": None})
    rows = [{"kernel": "rbf", "gamma": 1, "layers": null} for null in (None, math.nan)]
    np.testing.assert_array_equal(*SPACE.encode(rows))
    assert SPACE.find_bounds_reached({"kernel": "linear", "gamma": 1}) == []
    assert SPACE.encode([]).shape == (0, 5)


@pytest.mark.parametrize("max_count", [1, 2, 7, 40, 300])
def test_a_grid_spends_nothing_on_inactive_axes(max_count):
    points = build_even_grid(SPACE, max_count)
    assert 0.7 * max_count <= len(np.unique(points, axis=0)) == len(points) <= max_count


def test_the_zoom_tries_each_point_once_and_finds_the_branch():
    def compute_loss(c):
        return 2 - (c["kernel"] == "poly") - c.get("shift", 0) + abs(c.get("gamma", 0) - 0.1)

    zoom = Zoom(SPACE, budget=40)
    while trials := zoom.ask_many(10):
        for trial in trials:
            zoom.tell(trial, compute_loss(zoom.configs[trial]))
    assert len(set(map(repr, zoom.configs))) == 40
    assert compute_loss(zoom.recommend()) < 0.15
    assert len(rank(SPACE, zoom.configs, zoom.losses)) == 40


@pytest.mark.parametrize("kind", [ZoomSearch, GridSearch])
def test_a_searcher_takes_a_space_as_it_is(kind):
    first = {"kernel": "linear", "gamma": 0.5}
    searcher = kind(SPACE, "loss", "min", points_to_evaluate=[first])
    configs = [searcher.suggest(str(i)) for i in range(10)]
    assert configs[0] == {"kernel": "linear"}
    assert all(set(config) == get_active_names(config) for config in configs)


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ({"kernal": "rbf"}, "'kernal' must be one of the space's"),
        ({"kernel": "rfb"}, r"x never applies: kernel is never in \['rfb'\]"),
        ({"kernel": "rbf", "degree": 3}, "disagree on kernel"),
        ({"gamma": 0.1}, "gamma is a continuous range"),
        ({"x": 1}, "must not go in a circle"),
        ("rbf", "must be a mapping"),
    ],
)
def test_a_bad_condition_is_refused(when, message):
    with pytest.raises(ValueError, match=message):
        Space((*SPACE.axes, Axis("x", "int", 0, 1, when=when)))
