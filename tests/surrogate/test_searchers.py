"""The searchers, driven by hand as Tune would drive them."""

import itertools
import json
import math
from functools import partial

import numpy as np
import pytest
from ray import tune
from ray.tune.search import Searcher

from surrogate import GridSearch, PaperZoomSearch, RandomSearch, ZoomSearch

SPACE = {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)}
EVERY = pytest.mark.parametrize(
    "make",
    [
        partial(ZoomSearch, budget=25),
        partial(PaperZoomSearch, schedule=(20, 5)),
        partial(RandomSearch, budget=25),
        partial(GridSearch, budget=25),
    ],
    ids=["zoom", "paper_zoom", "random", "grid"],
)
IDS = map(str, itertools.count())


def compute_quadratic_loss(config):
    return (config["x"] - 0.3) ** 2 + (config["y"] - 0.7) ** 2


def suggest_configs(searcher, max_count=10):
    asked = {}
    for trial_id in itertools.islice(IDS, max_count):
        if (config := searcher.suggest(trial_id)) in (None, Searcher.FINISHED):
            break
        asked[trial_id] = config
    return asked


def run_searcher(searcher, objective=compute_quadratic_loss, rounds=math.inf, order=list):
    tried = []
    while (rounds := rounds - 1) >= 0 and (asked := suggest_configs(searcher)):
        tried += asked.values()
        for trial_id in order(asked):
            searcher.on_trial_complete(trial_id, {"loss": objective(asked[trial_id])})
    return tried


@EVERY
def test_the_budget_is_spent_exactly_whatever_the_order_of_results(make):
    searcher = make(SPACE, "loss", "min")
    tried = run_searcher(searcher)
    assert len(tried) == 25
    assert searcher.suggest("more") == Searcher.FINISHED
    assert (
        run_searcher(
            make(SPACE, "loss", "max"), lambda c: -compute_quadratic_loss(c), order=reversed
        )
        == tried
    )
    assert run_searcher(make(SPACE, "loss", "min", seed=1)) != tried


@EVERY
def test_restore_is_exact_with_trials_running(make, tmp_path):
    searcher, restored = make(SPACE, "loss", "min"), make()
    run_searcher(searcher, rounds=1)
    running = suggest_configs(searcher, 4)
    searcher.save(tmp_path / "state")
    restored.restore(tmp_path / "state")
    searcher.recommend()
    for each in (searcher, restored):
        for trial_id, config in running.items():
            each.on_trial_complete(trial_id, {"loss": compute_quadratic_loss(config)})
    assert run_searcher(restored) == run_searcher(searcher)
    assert restored.regions == searcher.regions


@EVERY
@pytest.mark.parametrize("loss", [math.nan, -math.inf, None])
def test_when_every_trial_fails_nothing_is_recommended(make, loss):
    searcher = make(SPACE, "loss", "min")
    assert len(run_searcher(searcher, lambda _: loss)) == 25
    with pytest.raises(RuntimeError, match="none of 25 trials succeeded"):
        searcher.recommend()


@EVERY
def test_ties_and_one_value_ranges(make):
    searcher = make({"x": tune.uniform(2, 2), "n": tune.randint(3, 4), "k": 5}, "loss", "min")
    run_searcher(searcher, lambda _: 1.0)
    assert searcher.recommend() == {"x": 2, "n": 3, "k": 5}
    assert not searcher.has_signal()


def test_the_zoom_closes_in_on_a_mixed_space():
    space = SPACE | {"kind": tune.choice(list("abcdefgh")), "rate": tune.loguniform(1e-5, 1)}

    def compute_loss(c):
        return (
            compute_quadratic_loss(c)
            + 0.3 * (c["kind"] != "f")
            + (math.log10(c["rate"]) + 3) ** 2 / 25
        )

    searcher = ZoomSearch(space, "loss", "min")
    run_searcher(searcher, compute_loss)
    assert compute_loss(searcher.recommend()) < 0.005
    assert searcher.has_signal()
    assert len(json.loads(json.dumps(searcher.regions))) == 11
    assert "f" in searcher.region["bounds"]["kind"]


def test_failures_steer_the_zoom_away():
    searcher = ZoomSearch(SPACE, "loss", "max", budget=60)
    tried = run_searcher(
        searcher, lambda c: math.inf if c["x"] > 0.5 else -compute_quadratic_loss(c)
    )
    assert np.mean([c["x"] > 0.5 for c in tried[30:]]) < 0.2
    assert compute_quadratic_loss(searcher.recommend()) < 0.01


def test_an_error_outweighs_an_earlier_good_result():
    searcher = ZoomSearch(SPACE, "loss", "min")
    (crashed, _), (paused, config) = suggest_configs(searcher, 2).items()
    searcher.on_trial_result(crashed, {"loss": 0.0})
    searcher.on_trial_result(paused, {"loss": 1.0})
    searcher.on_trial_complete(crashed, error=True)
    searcher.on_trial_complete(paused)
    searcher.on_trial_complete("never suggested", {"loss": -1.0})
    assert (searcher.recommend(), searcher.recommend_trial_id()) == (config, paused)


def test_a_small_space_is_covered_before_anything_is_repeated():
    space = {"n": tune.randint(0, 6), "kind": tune.choice(["a", "b", "c"])}
    searcher = ZoomSearch(space, "loss", "min", budget=35)
    tried = run_searcher(searcher, lambda c: abs(c["n"] - 2) + (c["kind"] != "c"))
    assert len(tried) == 35
    assert len({tuple(c.values()) for c in tried[:18]}) == 18
    assert searcher.recommend() == {"n": 2, "kind": "c"}


def test_many_workers_are_kept_busy_and_warned_of(caplog):
    searcher = ZoomSearch(SPACE, "loss", "min", budget=60)
    early = suggest_configs(searcher, 24)
    for trial_id in list(early)[12:]:
        searcher.on_trial_complete(trial_id, {"loss": compute_quadratic_loss(early[trial_id])})
    assert not caplog.records
    late = suggest_configs(searcher, 36)
    assert len({tuple(c.values()) for c in (early | late).values()}) == 60
    assert caplog.text.count("running at once") == 1


def test_the_region_moves_out_of_a_warm_start_and_finds_the_bound():
    searcher = ZoomSearch(SPACE, "loss", "min", budget=50)
    for x, y in np.random.default_rng(0).uniform(0, 0.2, (30, 2)):
        searcher.add_evaluated_point({"x": x, "y": y}, (y - 0.5) ** 2 - x)
    assert searcher.region is None
    assert len(run_searcher(searcher, lambda c: (c["y"] - 0.5) ** 2 - c["x"])) == 50
    assert len(searcher.regions) == 5  # no Sobol round
    assert max(c["x"] for c in searcher.regions[0]["centres"]) < 0.2
    assert searcher.region["bounds"]["x"][0] > 0.5
    assert searcher.bounds_reached() == [("x", "high")]


def test_a_survey_handed_over_at_once_steers_the_first_round():
    searcher = ZoomSearch(SPACE, "loss", "min", budget=10)
    rng = np.random.default_rng(0)
    for config in suggest_configs(RandomSearch(SPACE, "loss", "min", budget=1000), 1000).values():
        searcher.add_evaluated_point(config, compute_quadratic_loss(config) + 0.02 * rng.normal())
    # Within the noise of the optimum; for blind draws the median is ten times that.
    assert np.median([compute_quadratic_loss(c) for c in run_searcher(searcher)]) < 0.02


def test_points_to_evaluate_come_first_and_rewards_are_free():
    points = [{"x": 0.3, "y": 0.7}, {"x": 0.1}]
    tried = run_searcher(ZoomSearch(SPACE, "loss", "min", budget=12, points_to_evaluate=points))
    assert (len(tried), tried[0], tried[1]["x"]) == (12, points[0], 0.1)
    warm = ZoomSearch(budget=1, points_to_evaluate=points[:1], evaluated_rewards=[0.0])
    warm.set_search_properties("loss", "min", SPACE)
    assert len(run_searcher(warm)) == 1
    assert warm.recommend() == points[0]


def test_paper_zoom_waits_for_each_round_and_nests_its_boxes():
    searcher = PaperZoomSearch(SPACE, "loss", "min")
    box = {"x": [0, 1], "y": [0, 1]}
    for size in (100, 10, 5):
        asked = suggest_configs(searcher, 1000)
        assert len(asked) == size
        if size < 100:
            outer, box = box, searcher.region["bounds"]
            assert all(outer[k][0] <= box[k][0] < box[k][1] <= outer[k][1] for k in box)
            assert box != outer
        for trial_id, config in asked.items():
            assert all(box[k][0] <= config[k] <= box[k][1] for k in box)
            searcher.on_trial_complete(trial_id, {"loss": compute_quadratic_loss(config)})
    assert compute_quadratic_loss(searcher.recommend()) < 0.01


def test_the_grid_is_even_and_skips_what_is_known():
    space = {"units": tune.lograndint(1, 17), "kind": tune.choice(["a", "b", "c"])}
    full = run_searcher(GridSearch(space, "loss", "min", budget=32), lambda _: 0)
    assert len({tuple(c.values()) for c in full}) == len(full) == 30
    assert {c["units"] for c in full} > {1, 16}
    again = GridSearch(space, "loss", "min", budget=32)
    for config in full[:7]:
        again.add_evaluated_point(config, 0)
    assert run_searcher(again, lambda _: 0) == full[7:]


def test_random_search_continues_from_a_warm_start_with_the_same_seed():
    whole = run_searcher(RandomSearch(SPACE, "loss", "min", budget=300))
    warm = RandomSearch(SPACE, "loss", "min", budget=20)
    for config in whole[:280]:
        warm.add_evaluated_point(config, 0)
    assert run_searcher(warm) == whole[280:]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: ZoomSearch(budget=-1), r"budget \(-1\)"),
        (lambda: ZoomSearch(round_size=0), r"round_size \(0\)"),
        (lambda: ZoomSearch(mode="least"), r"mode \('least'\)"),
        (lambda: PaperZoomSearch(schedule=()), "at least one round"),
        (lambda: ZoomSearch(mode="min").set_search_properties("a", "max", SPACE), "mode"),
        (lambda: ZoomSearch(metric="a").set_search_properties("b", "max", SPACE), "metric"),
        (
            lambda: ZoomSearch(SPACE).set_search_properties("a", "min", {"z": tune.uniform(0, 1)}),
            "not both",
        ),
        (lambda: ZoomSearch(SPACE, "a", "min", points_to_evaluate=[{"x": 2}]), r"x \(2\)"),
        (lambda: ZoomSearch(SPACE, "a", "min", points_to_evaluate=[{"z": 0}]), "z must be in"),
        (lambda: ZoomSearch(SPACE, "a", "min").add_evaluated_point({"x": 0}, 1), "must give y"),
    ],
)
def test_bad_arguments_and_conflicts_raise(act, message):
    with pytest.raises(ValueError, match=message):
        act()
