"""A time limit is kept or refused, with simulated workers."""

import os
import re
import time
from unittest import mock

import numpy as np
import pytest
import ray

import sweep
import sweep.pipeline
from benchmarks.commands import make_synthetic_frame
from benchmarks.simulated import SimulatedEnsemble, use_engine
from sweep.backends.pack.cpu_load import measure_slowdown
from sweep.backends.pack.messages import WeightFilter
from sweep.config.identity import compute_identity
from sweep.config.run_config import build_run_config
from sweep.errors import InputError
from sweep.metrics.metric import Metric
from sweep.objectives.ensemble import EnsembleObjective
from sweep.objectives.network import NetworkObjective
from sweep.storage import files
from sweep.storage.journal import read_history
from sweep.training import costs
from sweep.training.folds import Columns
from sweep.training.sizing import choose_sizes
from sweep.trial import TrialResult, WeightSnapshot
from sweep.tuning.time_budget import TimeBudget

TABLE = {"data": make_synthetic_frame(300, 13), "target": "y", "quiet": True}


@pytest.mark.parametrize("seed", range(20))
def test_deadlines_are_ordered_and_within_the_limit(seed):
    rng = np.random.default_rng(seed)
    has_finalists, retrains = map(bool, rng.integers(2, size=2))
    limit, trial_count = 10 ** rng.uniform(1.8, 4), int(10 ** rng.uniform(0, 4))
    clock = TimeBudget(time.monotonic(), limit, has_finalists, retrains, rng.uniform(0, 5), 2.0)
    assert clock.compute_phase_deadline(0.75, trial_count) < clock.compute_training_deadline(
        trial_count
    )
    assert (
        clock.compute_training_deadline(trial_count)
        < clock.first_result_deadline
        < clock.start_time + limit
    )


@pytest.mark.parametrize("expected", [2, 10])
def test_the_slowdown_is_wall_time_over_cpu_time(monkeypatch, expected):
    monkeypatch.setattr(time, "process_time", lambda: time.monotonic() / expected)
    assert measure_slowdown(thread_count=1) == pytest.approx(expected, rel=0.4)


@pytest.mark.parametrize(
    ("row_count", "column_count", "seconds", "expected"),
    [(1440, 3000, 45, 0), (1440, 3000, 3600, 16), (1440, 20, 15, 16), (500_000, 20, 45, 16)],
)
def test_the_embedding_is_off_where_it_leaves_too_few_steps(
    row_count, column_count, seconds, expected
):
    columns = Columns(column_count, 1, tuple(range(column_count)))
    problem = costs.Problem(columns, (row_count,) * (10 if row_count < 2000 else 1))
    assert (
        choose_sizes(problem, costs.build_cpu_model(), 2, seconds, True)["frequencies"] == expected
    )
    assert choose_sizes(problem, costs.build_cpu_model(), 2, seconds, False)["frequencies"] == 16


@pytest.mark.parametrize(("metric", "score"), [(("loss", "min"), 0.6), (("auc", "max"), 0.4)])
def test_only_trials_within_the_filter_return_their_weights(metric, score):
    metric = Metric(*metric, is_built_in=True)
    weight_filter = WeightFilter(metric, metric.sign * 0.5)
    snapshots = (WeightSnapshot("last", np.ones((3, 1)), ((np.ones(2),),)),)
    worse, better = (
        weight_filter.filter_result(TrialResult(0, "ok", {metric.column: v}, snapshots=snapshots))
        for v in (score, 1 - score)
    )
    assert better.snapshots is snapshots
    assert [(one.logits.size, one.weights) for one in worse.snapshots] == [(3, ())]


def test_a_run_stored_before_frequencies_was_auto_keeps_its_identity_and_space():
    run_config = build_run_config(["space=tabular"])
    stored_sizes = {"units": {"low": 64, "high": 64}, "epochs": {"low": 2, "high": 8}}
    stored_sizes |= {"batch_size": 64, "round_size": 10}
    assert compute_identity(run_config, "data", None)["space"]["frequencies"] == 16
    assert run_config.resolve_sizes(stored_sizes).space.constants["frequencies"] == 16


@pytest.mark.parametrize(("byte_count", "slowdown"), [(1_600_000_000, 1), (160_000_000, 8)])
def test_a_file_that_is_too_large_for_the_limit_is_refused_unread(
    tmp_path, monkeypatch, byte_count, slowdown
):
    monkeypatch.setattr("sweep.objectives.network.measure_slowdown", lambda **_: slowdown)
    with (path := tmp_path / "table.csv").open("wb") as file:
        file.truncate(byte_count)
    with pytest.raises(InputError, match=r"time_limit \(30s\) is too short.* \d+s or more"):
        sweep.run(dataset={"path": str(path)}, target="y", time_limit="30s", out=tmp_path / "run")


def test_a_limit_that_reading_has_used_up_is_refused_before_ray_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(NetworkObjective, "open_backend", None)
    run_config = build_run_config(["time_limit=30s", f"out={tmp_path}"])
    with pytest.raises(InputError, match=r"too short.* \d+s or more"):
        sweep.pipeline.execute_run(run_config, start_time=time.monotonic() - 25, quiet=True)


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_a_warm_start_whose_region_has_no_affordable_trial_is_refused_at_once(tmp_path):
    source, out = tmp_path / "source", tmp_path / "region"
    common = {"epochs": 100_000, "finalists": 0, "quiet": True}
    region = ("search=zoom", "space.units.low=1000", "space.units.high=1010", "time_limit=5m")
    with use_engine(speed=0.0):
        sweep.run("search=random", "space.units.high=900", trials=20, out=source, **common)
        with pytest.raises(InputError, match="no trial can finish") as error:
            sweep.run(*region, warm_start=source, out=out, **common)
    assert int(re.search(r"(\d+)s or more", str(error.value))[1]) > 300
    assert len(read_history(out / files.JOURNAL).rounds) == 1


@pytest.mark.usefixtures("local_ray")
def test_a_timed_run_exports_early_and_stores_only_useful_weights(tmp_path, monkeypatch):
    def record_export(self, model, threshold):
        result_counts.append(len(read_history(tmp_path / files.JOURNAL).results))
        write_model(self, model, threshold)

    def record_weights(self, name, snapshots):
        stored_names.append(name)
        add(self, name, snapshots)

    result_counts, write_model = [], NetworkObjective._write_model
    stored_names, add = [], sweep.storage.networks.NetworkStore.add_snapshots
    monkeypatch.setattr(NetworkObjective, "_write_model", record_export)
    monkeypatch.setattr("sweep.storage.networks.NetworkStore.add_snapshots", record_weights)
    monkeypatch.setattr("sweep.objectives.ensemble._MAX_WEIGHT_BYTES", 20 * 8000)
    with use_engine(SimulatedEnsemble, weight_count=1000):
        result = sweep.run(
            "search=random", trials=80, ensemble=2, time_limit="1h", out=tmp_path, **TABLE
        )
    assert result_counts[0] < result_counts[-1] == len(result.trials) == 80
    assert len(set(stored_names)) < 70
    assert result.summary["ensemble"]["members"]


def test_only_the_first_model_is_exported_close_to_the_deadline():
    run_config = build_run_config(["space=tabular", "synchronous=false"])
    objective = mock.Mock(_run_config=run_config, _weight_byte_count=0, _next_export_time=0.0)
    budget = TimeBudget(time.monotonic() - 20, 60, retrains_winner=False, export_seconds=15)
    EnsembleObjective.on_results(objective, None, budget)
    assert objective._backend.start_export.call_count == 1
    objective._next_export_time = time.monotonic()
    EnsembleObjective.on_results(objective, None, budget)
    assert objective._backend.start_export.call_count == 1


@pytest.mark.usefixtures("local_ray")
def test_workers_have_the_priority_of_the_driver_that_measures_the_slowdown():
    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)
