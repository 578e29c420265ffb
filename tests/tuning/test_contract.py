"""One contract for every search that conf/search offers, and for a searcher named by _target_."""

import json
import math

import numpy as np
import pytest
from ray.tune.search import Searcher

from sweep.config.compose import list_group_options
from sweep.config.run_config import build_run_config
from sweep.tuning.phases import build_goal, is_goal_met
from tests.tuning.simulation import Interrupted, SimulatedBackend, run_search

SEARCHES = {name: [f"search={name}"] for name in list_group_options("search")}
BY_TARGET = ["search=zoom", "search._target_=ray.tune.search.optuna.OptunaSearch"]
each_search_and_target = pytest.mark.parametrize(
    "search", [*SEARCHES.values(), BY_TARGET], ids=[*SEARCHES, "by target"]
)
each_search = pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)


class StatelessSearcher(Searcher):
    """An unseeded searcher that does not implement `add_evaluated_point`."""

    def set_search_properties(self, metric, mode, config, **spec):
        self.domains = config
        return True

    def suggest(self, trial_id):
        return {name: domain.sample() for name, domain in self.domains.items()}

    def on_trial_complete(self, trial_id, result=None, error=False):
        pass


def compute_quadratic_loss(trial):
    noise = np.random.default_rng(trial.seed).normal(0, 0.002)
    return (
        (trial.config["dropout"] - 0.3) ** 2
        + 0.02 * math.log2(trial.config["units"] / 64) ** 2
        + noise
    )


def run_sweep(path, *overrides, loss=compute_quadratic_loss, stop_after=None):
    def score(trial):
        value = loss(trial)
        metrics = {"val_loss": value, "val_accuracy": -value, "overconfidence": float(value == 0)}
        return [metrics | {"parameters": trial.config["units"]}]

    backend = SimulatedBackend(score, stop_after=stop_after)
    history, sections = run_search(path, ["trials=25", "finalists=2", *overrides], backend)
    return history, sections, backend.completed


def serialize_rows(history):
    return json.dumps(history.get_search_rows() + history.get_final_rows())


@each_search_and_target
def test_uses_its_budget_inside_the_space_and_finds_the_minimum(tmp_path, search):
    history, summary, _ = run_sweep(tmp_path / "a", *search)
    rows, survey = history.get_search_rows(), "search=survey" in search

    assert [row["trial"] for row in rows] == list(range(45 if survey else 25))
    assert all(type(row["units"]) is int and 8 <= row["units"] <= 1023 for row in rows)
    assert all(0 <= row["dropout"] <= 1 and row["epochs"] == 150 for row in rows)
    stages = [row["stage"] for row in rows]
    assert stages == sorted(stages) and stages[0] == "survey"
    assert ("zoom" in stages) == (search[0] not in ("search=random", "search=grid"))
    seeds = [row["seed"] for row in rows + history.get_final_rows()]
    assert len(set(seeds)) == len(seeds) - (24 if survey else 0)
    assert len(history.get_final_rows()) == 10
    assert (
        summary["best"]["val_loss"] == min(item["val_loss"] for item in summary["finalists"]) < 0.08
    )


@each_search
def test_several_objectives_give_a_front_that_no_trial_beats(tmp_path, search):
    history, summary, _ = run_sweep(tmp_path / "a", *search, "metric=[loss,parameters]")
    points = [(item["scores"]["loss"], item["scores"]["parameters"]) for item in summary["front"]]
    losses, sizes = zip(*points, strict=True)
    assert len(points) > 1 and list(losses) == sorted(losses) and list(sizes) == sorted(sizes)[::-1]
    for row in history.get_search_rows():
        beats = (row["val_loss"] < loss and row["parameters"] <= size for loss, size in points)
        assert not any(beats) or any(
            row["units"] == final["units"] for final in history.get_final_rows()
        )
    assert summary["finalists"][-1]["parameters"] == min(
        row["units"] for row in history.get_search_rows()
    )


@each_search
def test_a_space_with_nothing_to_vary_trains_once(tmp_path, search):
    fixed = ("space.units=8", "space.dropout=0.1", "finalists=0")
    assert run_sweep(tmp_path / "a", *search, *fixed)[2] == [0]


def test_export_and_going_back_to_the_winner_search_no_further(tmp_path):
    first, _, _ = run_sweep(tmp_path / "a", "search=zoom")
    assert not is_goal_met(
        build_goal(build_run_config(["search=zoom", "trials=25", "export=3"])), first
    )
    assert run_sweep(tmp_path / "a", "search=zoom", "trials=30", "export=3")[2] == []
    assert run_sweep(tmp_path / "a", "search=zoom")[2] == []
    assert len(run_sweep(tmp_path / "a", "search=zoom", "trials=30")[0].get_search_rows()) == 30


@each_search
def test_resuming_at_any_point_gives_the_same_trials(tmp_path, search):
    uninterrupted, _, trained = run_sweep(tmp_path / "a", *search)
    for count in (0, 7, 3, 12, 6):
        with pytest.raises(Interrupted):
            run_sweep(tmp_path / "b", *search, stop_after=count)
    resumed, _, rest = run_sweep(tmp_path / "b", *search)
    assert serialize_rows(resumed) == serialize_rows(uninterrupted)
    assert len(rest) == len(trained) - 28


@each_search_and_target
def test_another_seed_gives_other_trials(tmp_path, search):
    a, b = (run_sweep(tmp_path / str(seed), *search, f"seed={seed}")[0] for seed in (0, 1))
    assert [row["val_loss"] for row in a.get_search_rows()] != [
        row["val_loss"] for row in b.get_search_rows()
    ]


@each_search
def test_more_trials_extend_the_run_and_supersede_the_finalists(tmp_path, search):
    first, _, _ = run_sweep(tmp_path / "a", *search)
    assert is_goal_met(build_goal(build_run_config([*search, "trials=20", "finalists=2"])), first)
    assert not is_goal_met(
        build_goal(build_run_config([*search, "trials=41", "finalists=2"])), first
    )
    second, _, trained = run_sweep(tmp_path / "a", *search, "trials=41")

    old, new = first.get_search_rows(), second.get_search_rows()
    assert new[: len(old)] == old
    assert len(new) == len(old) + 16 or ("search=grid" in search and len(new) > len(old))
    assert min(trained) == first.next_trial
    assert [row["round"] for row in second.get_final_rows()] == [second.rounds[-1].number] * 10


@each_search
def test_a_diverging_region_is_never_the_winner(tmp_path, search):
    def diverge_at_low_dropout(trial):
        return math.nan if trial.config["dropout"] < 0.4 else compute_quadratic_loss(trial)

    _, summary, _ = run_sweep(tmp_path / "a", *search, loss=diverge_at_low_dropout)
    assert summary["trials"]["diverged"] > 0
    assert summary["best"]["config"]["dropout"] >= 0.4


@each_search
def test_maximises_and_takes_choices_and_one_value_ranges(tmp_path, search):
    space = [
        "space.units.low=64",
        "space.units.high=64",
        "space.activation={values:[relu,tanh,elu]}",
    ]
    history, summary, _ = run_sweep(tmp_path / "a", *search, *space, "metric=accuracy")
    assert {row["units"] for row in history.get_search_rows()} == {64}
    assert len({row["activation"] for row in history.get_search_rows()}) > 1
    assert abs(summary["best"]["config"]["dropout"] - 0.3) < 0.15


@each_search
def test_a_space_with_nothing_to_vary_still_has_a_winner(tmp_path, search):
    _, summary, _ = run_sweep(
        tmp_path / "a", *search, "space.units=8", "space.dropout=0.5", "trials=3"
    )
    assert summary["best"]["config"] == {"units": 8, "dropout": 0.5, "epochs": 150}
    assert summary["trials"]["final"] == 5


def test_a_searcher_that_cannot_be_replayed_still_resumes_to_the_exact_count(tmp_path):
    search = ["search=zoom", f"search._target_={__name__}.StatelessSearcher"]
    with pytest.raises(Interrupted):
        run_sweep(tmp_path / "a", *search, stop_after=14)
    history, _, trained = run_sweep(tmp_path / "a", *search)
    assert (len(history.get_search_rows()), len(trained)) == (25, 11 + 10)


def test_a_finalist_that_diverges_on_one_seed_is_disqualified(tmp_path):
    def diverge_on_one_seed(trial):
        return (
            math.nan
            if trial.number == 27
            else -9.0
            if 25 <= trial.number < 30
            else compute_quadratic_loss(trial)
        )

    _, summary, _ = run_sweep(tmp_path / "a", "search=random", loss=diverge_on_one_seed)
    assert [item["out"] for item in summary["finalists"]] == [True, False]
    assert summary["best"]["trials"] == [30, 31, 32, 33, 34]


@pytest.mark.parametrize("count", [0, 3])
def test_other_finalists_replace_the_old_without_more_search(tmp_path, count):
    run_sweep(tmp_path / "a", "search=random")
    history, _, trained = run_sweep(tmp_path / "a", "search=random", f"finalists={count}")
    assert len(history.get_final_rows()) == len(trained) == 5 * count


def test_a_flat_objective_claims_no_gain_and_a_bound_is_named(tmp_path):
    _, flat, _ = run_sweep(
        tmp_path / "a", "search=zoom", loss=lambda t: np.random.default_rng(t.seed).random()
    )
    _, edge, _ = run_sweep(tmp_path / "b", "search=zoom", "trials=50", "space.units.high=20")
    assert not flat["signal"]
    assert edge["signal"]
    assert edge["widen"] == [{"key": "space.units.high", "bound": 20}]


@each_search
def test_an_overconfident_zero_loss_does_not_win(tmp_path, search):
    def reach_zero_loss(trial):
        return 0.0 if trial.config["dropout"] > 0.7 else compute_quadratic_loss(trial) + 0.1

    _, summary, _ = run_sweep(tmp_path / "a", *search, loss=reach_zero_loss)
    assert summary["best"]["config"]["dropout"] <= 0.7
