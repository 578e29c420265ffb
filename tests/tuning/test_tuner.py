"""The loop: no barrier, pruning, and resuming, on a simulated backend."""

import json
import random
from collections import Counter

import pytest

from surrogate.pruning import AshaPruner
from sweep.errors import RunError
from sweep.storage.history import RunHistory
from sweep.storage.journal import iter_reports, read_history
from sweep.storage.table import build_reports_table
from sweep.tuning.stoppers import check_initial_failures
from tests.tuning.simulation import Interrupted, SimulatedBackend, run_search

STEP_COUNT = 9
FUNCTION = ["model=custom", "model.function=f.py:f", "space.x={type:float,low:0,high:1}"]


def compute_curve(trial):
    """Every trial overfits, so a pruned one has a better last loss than any that completes."""
    loss = abs(trial.config["x"] - 0.3) + random.Random(trial.seed).random() / 2
    return [{"val_loss": loss + step} for step in range(STEP_COUNT)]


def run_curve_search(path, *overrides, score=compute_curve, **options):
    backend = SimulatedBackend(score, pruner=AshaPruner(), **options)
    history, summary = run_search(
        path, [*FUNCTION, "trials=30", "finalists=1", *overrides], backend
    )
    return history, summary, backend


@pytest.mark.parametrize("searcher", ["zoom", "optuna", "random"])
def test_no_worker_is_idle_until_the_budget_is_spent(tmp_path, searcher):
    _, _, backend = run_curve_search(tmp_path / "a", f"search={searcher}", "finalists=0")
    # Only the last trials, one on each of the other workers, leave a worker idle.
    assert not any(backend.idle_counts[: -3 * (STEP_COUNT + 2)])
    assert sorted(backend.completed) == list(range(30))


@pytest.mark.parametrize("finalists", [0, 2])
@pytest.mark.parametrize("searcher", ["zoom", "optuna", "random"])
def test_a_pruned_trial_never_wins_and_a_finalist_is_never_pruned(tmp_path, searcher, finalists):
    history, summary, _ = run_curve_search(
        tmp_path / "a", f"search={searcher}", f"finalists={finalists}"
    )
    assert summary["trials"]["pruned"] > 0
    for trial in summary["best"]["trials"] + [row["trial"] for row in history.get_final_rows()]:
        assert history.results[trial]["status"] == "ok"
        assert history.results[trial]["reports"] == STEP_COUNT


def test_a_synchronous_search_repeats_on_any_workers_and_after_interruptions(tmp_path):
    expected, summary, _ = run_curve_search(tmp_path / "a", "synchronous=true", worker_count=1)
    assert summary["trials"]["pruned"] > 0
    for seed, count in enumerate([3, 9, 1, 11]):
        with pytest.raises(Interrupted):
            run_curve_search(tmp_path / "b", "synchronous=true", stop_after=count, seed=seed)
    resumed, _, _ = run_curve_search(tmp_path / "b", "synchronous=true", worker_count=7)
    assert json.dumps(resumed.get_search_rows()) == json.dumps(expected.get_search_rows())


@pytest.mark.parametrize("searcher", ["zoom", "optuna", "grid"])
def test_a_journal_cut_at_any_line_resumes_with_each_trial_and_report_once(tmp_path, searcher):
    path, rng = tmp_path / "a", random.Random(0)
    overrides = (f"search={searcher}", "trials=14")
    run_curve_search(path, *overrides)
    for _ in range(3):
        lines = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"".join(lines[: rng.randrange(len(lines))]))
        kept = read_history(path).results
        history, _, _ = run_curve_search(path, *overrides)

        records = [json.loads(line) for line in path.read_bytes().splitlines()]
        recorded = [one["trial"] for record in records for one in record.get("results", ())]
        assert sorted(recorded) == list(range(14 + 5))
        assert kept.items() <= history.results.items()
        steps = Counter(build_reports_table(iter_reports(path))["trial"])
        assert steps == {trial: result["reports"] for trial, result in history.results.items()}


def test_a_started_trial_is_continued_when_the_goal_changes(tmp_path):
    with pytest.raises(Interrupted):
        run_curve_search(tmp_path / "a", stop_after=5)
    unfinished = read_history(tmp_path / "a").last_reports.keys()
    history, _, _ = run_curve_search(tmp_path / "a", "trials=12")
    assert unfinished and unfinished <= history.results.keys()
    assert len(history.get_search_rows()) == 12


@pytest.mark.parametrize("searcher", ["zoom", "grid"])
def test_a_small_space_is_not_cycled_through(tmp_path, searcher):
    space = "space.x={values:[0.1,0.3,0.5]}"
    history, summary, _ = run_curve_search(
        tmp_path / "a", space, f"search={searcher}", "finalists=0"
    )
    assert sorted(row["x"] for row in history.get_search_rows()) == [0.1, 0.3, 0.5]
    assert (summary["stop_reason"], summary["trials"]["planned"]) == ("exhausted", 3)
    _, summary, _ = run_curve_search(tmp_path / "a", space, f"search={searcher}", "finalists=1")
    assert (summary["stop_reason"], len(history.get_search_rows())) == ("exhausted", 3)


@pytest.mark.parametrize(
    ("statuses", "is_stopped"),
    [
        (dict.fromkeys(range(5), "failed"), True),
        (dict.fromkeys(range(1, 9), "failed"), False),  # trial 0 is still running
        (dict.fromkeys(range(5), "failed") | {5: "ok"}, False),
    ],
)
def test_initial_failures_count_by_trial_number(statuses, is_stopped):
    history = RunHistory(results={n: {"status": s, "error": "cause"} for n, s in statuses.items()})
    try:
        check_initial_failures(history)
    except RunError as error:
        assert is_stopped and str(error).endswith("cause")
    else:
        assert not is_stopped
