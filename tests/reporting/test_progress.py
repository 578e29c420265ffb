import time

import pytest

from sweep.events import TrialsCompleted
from sweep.metrics.metric import Metric
from sweep.reporting.progress import ProgressReporter
from sweep.storage.journal import Journal
from sweep.trial import TrialResult
from sweep.tuning.time_budget import TimeBudget
from tests.tuning.simulation import SimulatedBackend


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ({}, "survey 1/20 trials (then 10 more), best validation RMSE 0.5"),
        ({"open_ended": True}, "survey 1 trial, best validation RMSE 0.5"),
        ({"trials": {"survey": 2000}, "planned": 2010}, "survey 1/20 trials (then 10 more)"),
    ],
)
def test_progress_counts_the_trials_that_will_run(tmp_path, goal, expected, capsys):
    journal, progress = Journal(tmp_path / "journal"), ProgressReporter(Metric("loss", "min"))
    journal.append_record(
        "goal", goal={"trials": {"survey": 20}, "planned": 30} | goal, supersedes=False
    )
    trials = [{"number": k, "seed": 0, "config": {}} for k in range(20)]
    journal.append_record(
        "proposed", round=0, phase="survey", stage="survey", region=None, trials=trials
    )
    if "trials" in goal:  # as a grid of 20 points does
        journal.append_record("exhausted", phase="survey", trials=20)
    progress.set_metric_label("regression")
    progress.start_search(journal.history, SimulatedBackend(None), TimeBudget(time.monotonic()))
    result = TrialResult(0, "ok", {"val_loss": 0.5})
    journal.append_record("completed", results=[result.journal_record], shape=None, seconds=1.0)
    progress.handle_events([TrialsCompleted([result])], pending_count=19)
    assert capsys.readouterr().err.startswith(expected)
