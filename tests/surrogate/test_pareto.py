import math

import numpy as np
import pytest

from surrogate import Axis, Space, Zoom, ZoomSearch
from surrogate.pareto import front, undominated

SPACE = Space((Axis("x", "float", 0, 1), Axis("y", "float", 0, 1), Axis("z", "float", 0, 1)))


@pytest.mark.parametrize("objectives", [1, 2, 3])
def test_the_front_is_what_nothing_dominates(objectives):
    rng = np.random.default_rng(objectives)
    for _ in range(30):
        losses = rng.choice([0, 1, 2, 3, 4, np.nan, -np.inf], (20, objectives))
        rows = {tuple(row) for row in losses if np.isfinite(row).all()}
        best = [a for a in rows if not any(a != b and all(np.less_equal(b, a)) for b in rows)]
        assert list(map(tuple, losses[undominated(losses)])) == sorted(best)


def test_repeats_count_at_their_mean_and_outsiders_not_at_all():
    space = Space((Axis("n", "int", 0, 3),))
    configs = [{"n": n} for n in (0, 0, 1, 2, 2, 3, 9)]
    losses = [[0, 5], [4, 5], [1, 5], [0, 0], [math.nan, 0], [3, 1], [-1, -1]]
    assert front(space, configs, losses) == [2, 5]


def test_the_zoom_spreads_its_trials_along_the_front():
    searcher = ZoomSearch(SPACE, ["score", "size"], ["max", "min"], budget=60)
    searcher.set_search_properties("size", "min", {})  # as Tune does when given one metric
    for done in range(0, 60, 10):
        asked = {str(i): searcher.suggest(str(i)) for i in range(done, done + 10)}
        for name, c in asked.items():
            score = c["x"] ** 0.5 - (c["y"] - 0.3) ** 2 - (c["z"] - 0.6) ** 2
            searcher.on_trial_complete(name, {"score": score, "size": 1e4 * c["x"]}, c["y"] > 0.9)
    found = searcher.front()
    close = [
        e["config"]["x"] for e in found if e["config"]["x"] ** 0.5 - e["metrics"]["score"] < 0.02
    ]
    # One random trial in sixteen is so close.
    assert len(close) >= 20
    assert np.histogram(close, bins=4, range=(0, 1))[0].min() >= 1
    assert [e["metrics"]["size"] for e in found] == sorted(1e4 * e["config"]["x"] for e in found)[
        ::-1
    ]


@pytest.mark.parametrize(
    "losses",
    [
        lambda c: [c["x"], c["x"]],
        lambda c: [c["x"], 1],
        lambda c: [c["x"], -c["x"], c["y"]],
        lambda c: [c["x"], c["y"]] if c["z"] < 0.1 else math.nan,
    ],
    ids=["agreeing", "constant", "three", "mostly failing"],
)
def test_odd_fronts_do_not_stall_the_zoom(losses):
    zoom = Zoom(SPACE, budget=30)
    while trials := zoom.ask_many(10):
        for trial in trials:
            zoom.tell(trial, losses(zoom.configs[trial]))
    assert len(set(map(repr, zoom.configs))) == 30
    assert zoom.front_trials()


def make_zoom_with_losses(*losses):
    zoom = Zoom(SPACE)
    for loss in losses:
        zoom.tell(zoom.ask(), loss)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: make_zoom_with_losses([1, 2], math.nan, 3), r"loss \(3\) must have 2"),
        (lambda: ZoomSearch(SPACE, ["a", "b"], "min"), "one for each metric"),
        (lambda: ZoomSearch(SPACE, ["a", "a"], ["min", "max"]), "distinct"),
        (
            lambda: ZoomSearch(SPACE, ["a", "b"], ["min", "max"]).set_search_properties(
                "b", "min", {}
            ),
            "Tune's mode",
        ),
    ],
)
def test_objectives_that_do_not_match_are_refused(act, message):
    with pytest.raises(ValueError, match=message):
        act()
