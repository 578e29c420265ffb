"""Constraints and stop rules, on a simulated backend."""

import math
import random

import pytest

from surrogate.pruning import AshaPruner
from sweep.config.run_config import build_run_config
from sweep.errors import InputError
from sweep.metrics.constraints import is_feasible, mark_feasibility, parse_constraint
from tests.tuning.simulation import Interrupted, SimulatedBackend, run_search

FUNCTION = ["model=custom", "model.function=f.py:f", "trials=50", "finalists=2"]
FUNCTION += [f"space.{name}={{type:float,low:0,high:1}}" for name in "xy"]
SIZE_LIMIT = "constraints=[size<=0.6]"


def compute_metrics(trial):
    """The loss is least at (0.9, 0.9); within size <= 0.6, it is 0.72 at (0.3, 0.3)."""
    x, y = trial.config["x"], trial.config["y"]
    return [{"val_loss": (x - 0.9) ** 2 + (y - 0.9) ** 2, "size": x + y, "cost": abs(x - y)}]


def run_function(path, *overrides, score=compute_metrics, **options):
    return run_search(
        path / "journal", FUNCTION + list(overrides), SimulatedBackend(score, **options)
    )


@pytest.mark.parametrize("is_synchronous", [False, True])
def test_the_zoom_stays_near_the_feasible_region_and_finds_its_best(tmp_path, is_synchronous):
    history, summary = run_function(tmp_path, SIZE_LIMIT, f"synchronous={is_synchronous}")
    rows = history.get_search_rows()
    assert [row["feasible"] for row in rows] == [row["size"] <= 0.6 for row in rows]
    assert sum(row["feasible"] for row in rows[20:]) >= 15  # random points: 5.4
    assert sum(summary["best"]["config"].values()) <= 0.6
    assert summary["best"]["score"] < 0.75


@pytest.mark.parametrize("searcher", ["optuna", "random", "paper_zoom"])
def test_the_winner_of_any_searcher_is_feasible(tmp_path, searcher):
    _, summary = run_function(tmp_path, SIZE_LIMIT, f"search={searcher}", "trials=25")
    assert sum(summary["best"]["config"].values()) <= 0.6


def test_the_front_is_feasible(tmp_path):
    objectives = ["metric=[loss,cost]", "mode=[min,min]", "trials=25"]
    _, summary = run_function(tmp_path, SIZE_LIMIT, *objectives)
    assert summary["front"]
    assert all(sum(point["config"].values()) <= 0.6 for point in summary["front"])


def test_an_infeasible_trial_never_causes_a_feasible_one_to_be_pruned(tmp_path):
    def compute_curve(trial):
        [metrics] = compute_metrics(trial)
        return [metrics | {"val_loss": metrics["val_loss"] + 1 / step} for step in range(1, 10)]

    history, summary = run_function(
        tmp_path, SIZE_LIMIT, "search=random", score=compute_curve, pruner=AshaPruner()
    )
    feasible = [row for row in history.get_search_rows() if row["feasible"]]
    best = min(feasible, key=lambda row: (row["x"] - 0.9) ** 2 + (row["y"] - 0.9) ** 2)
    assert best["status"] == "ok" and summary["trials"]["pruned"] > 0


def test_a_winner_is_feasible_on_every_seed(tmp_path):
    def add_noise(trial):
        [metrics] = compute_metrics(trial)
        return [metrics | {"size": metrics["size"] + random.Random(trial.seed).gauss(0, 0.05)}]

    history, summary = run_function(tmp_path, SIZE_LIMIT, "trials=30", score=add_noise)
    rows = history.get_search_rows() + history.get_final_rows()
    assert any(finalist["out"] for finalist in summary["finalists"])
    assert all(row["feasible"] for row in rows if row["x"] == summary["best"]["config"]["x"])


def test_there_is_no_winner_until_the_constraint_is_relaxed(tmp_path):
    history, summary = run_function(tmp_path, "constraints=[size<0]", "trials=15")
    assert summary["best"] is None and not summary["finalists"]
    smallest = min(history.get_search_rows(), key=lambda row: row["size"])
    assert summary["nearest"]["trials"] == [smallest["trial"]]
    history, summary = run_function(tmp_path, "constraints=[size<1]", "trials=15")
    assert len(history.get_search_rows()) == 15 and sum(summary["best"]["config"].values()) < 1


def test_a_constraint_on_a_missing_metric_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"'sise'; did you mean 'size'"):
        run_function(tmp_path, "constraints=[sise<1]", "trials=2")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b <= 1", [True, True, False]),
        ("a b<1", [True, False, False]),
        (" a b >= 1e0 ", [False, True, True]),
        ("a b > +1.", [False, False, True]),
    ],
)
def test_operators(text, expected):
    constraints = [parse_constraint(text)]
    assert [is_feasible({"a b": value}, constraints) for value in (0, 1.0, 2)] == expected
    assert not any(is_feasible(row, constraints) for row in ({}, {"a b": "1"}, {"a b": math.nan}))


def test_a_returned_key_named_feasible_is_kept():
    row = mark_feasibility({"size": 2, "feasible": 1.0}, [parse_constraint("size < 1")])
    assert row == {"size": 2, "reported_feasible": 1.0, "feasible": False}


@pytest.mark.parametrize("text", ["size", "size = 1", "size <= big", "<= 1", "0 < size < 1", "x<1"])
def test_an_invalid_constraint_is_refused(text):
    with pytest.raises(InputError, match="constraints: "):
        build_run_config([*FUNCTION, f"constraints=['{text}']"])


@pytest.mark.parametrize("searcher", ["zoom", "random", "survey"])
def test_the_search_stops_at_a_feasible_target(tmp_path, searcher):
    overrides = [f"search={searcher}", SIZE_LIMIT, "stop.target=1.0", "trials=500"]
    history, summary = run_function(tmp_path, *overrides)
    rows = history.get_search_rows()
    first = next(row["trial"] for row in rows if row["feasible"] and row["val_loss"] <= 1.0)
    assert summary["stop_reason"] == "target" and len(rows) <= first + 10
    assert summary["best"]["retrained"]


def test_no_improvement_counts_from_the_best_trial_and_survives_resuming(tmp_path):
    def compute_loss(trial):
        return [{"val_loss": float(abs(trial.number - 6))}]

    options = {"score": compute_loss, "worker_count": 1}
    overrides = ["search=random", "finalists=0"]
    with pytest.raises(Interrupted):
        run_function(tmp_path, *overrides, "stop.no_improvement=5", stop_after=9, **options)
    history, summary = run_function(tmp_path, *overrides, "stop.no_improvement=5", **options)
    assert (len(history.results), summary["stop_reason"]) == (12, "no_improvement")
    history, summary = run_function(tmp_path, *overrides, **options)
    assert (len(history.results), summary["stop_reason"]) == (50, "trials")


@pytest.mark.parametrize("seed", range(4))
def test_the_winner_is_on_the_front_despite_noise(tmp_path, seed):
    def add_noise(trial):
        rng = random.Random(trial.seed)
        return [{"val_loss": rng.random(), "cost": rng.random()}]

    objectives = ["metric=[loss,cost]", "mode=[min,min]", "search=random", f"seed={seed}"]
    _, summary = run_function(tmp_path, *objectives, score=add_noise)
    assert summary["best"]["scores"] in [point["scores"] for point in summary["front"]]
