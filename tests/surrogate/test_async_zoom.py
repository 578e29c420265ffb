"""ZoomSearch with an executor. The tests decide when each fit finishes."""

import heapq
import itertools
import pickle
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import pytest
from ray import tune
from ray.tune.search import Searcher

from surrogate import Axis, Space, ZoomSearch

SPACE = {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)}


class ManualExecutor(Executor):
    def __init__(self):
        self.pending, self.call_count = [], 0

    def submit(self, function, *args):
        assert not self.pending
        self.pending.append((future := Future(), function, args))
        self.call_count += 1
        return future

    def run_pending(self):
        while self.pending:
            future, function, args = self.pending.pop()
            future.set_result(function(*args))


def compute_loss(config):
    return (config["x"] - 0.3) ** 2 + (config["y"] - 0.7) ** 2


def run_instant_trials(searcher, wait, objective=compute_loss):
    configs = []
    while (config := searcher.suggest(trial := str(len(configs)))) != Searcher.FINISHED:
        if config is None:
            wait()
            continue
        configs.append(config)
        searcher.on_trial_complete(trial, {"loss": objective(config), "size": -config.get("x", 0)})
    return configs


@pytest.mark.parametrize("worker_count", [4, 64])
def test_a_free_worker_never_waits_when_trials_outlast_a_fit(worker_count):
    executor, rng = ManualExecutor(), np.random.default_rng(0)
    budget = 30 + 2 * worker_count
    running, configs, now, fit_end = [], [], 0.0, 0.0
    searcher = ZoomSearch(SPACE, "loss", "min", budget, executor=executor, clock=lambda: 1e6 * now)
    for trial in range(budget):
        if len(running) == worker_count:
            now, finished = heapq.heappop(running)
            if now > fit_end:
                executor.run_pending()
                fit_end = now + 0.5
            searcher.on_trial_complete(str(finished), {"loss": compute_loss(configs[finished])})
        configs.append(searcher.suggest(str(trial)))
        assert isinstance(configs[-1], dict)
        heapq.heappush(running, (now + rng.uniform(2, 16), trial))
    assert len({tuple(config.values()) for config in configs}) == budget
    assert compute_loss(searcher.recommend()) < 0.005


def test_instant_trials_wait_for_about_one_fit_a_round():
    executor = ManualExecutor()
    searcher = ZoomSearch(SPACE, "loss", "min", budget=60, executor=executor, clock=lambda: 0)
    assert len(run_instant_trials(searcher, executor.run_pending)) == 60
    assert 5 <= executor.call_count <= 8
    assert compute_loss(searcher.recommend()) < 1e-3


@pytest.mark.parametrize(("trial_seconds", "fit_counts"), [(0, range(1, 3)), (1e6, range(5, 31))])
def test_short_trials_limit_the_fits_to_one_a_round(trial_seconds, fit_counts):
    executor, trial = ManualExecutor(), 0
    searcher = ZoomSearch(
        SPACE, "loss", "min", 41, executor=executor, clock=lambda: trial * trial_seconds
    )
    for trial in range(40):
        if trial == 25:
            executor.call_count = 0
        loss = compute_loss(searcher.suggest(str(trial)))
        for step in range(1, 4):
            executor.run_pending()
            searcher.on_trial_result(str(trial), {"loss": loss, "training_iteration": step})
        searcher.on_trial_complete(str(trial), {"loss": loss})
    assert executor.call_count in fit_counts


def test_a_warm_start_is_fitted_first_and_serves_a_large_batch():
    executor = ManualExecutor()
    searcher = ZoomSearch(SPACE, "loss", "min", budget=1000, executor=executor)
    for x, y in np.random.default_rng(0).random((50, 2)):
        searcher.add_evaluated_point({"x": x, "y": y}, compute_loss({"x": x, "y": y}))
    assert searcher.suggest("0") is None
    executor.run_pending()
    configs = [searcher.suggest(str(trial)) for trial in range(500)]
    assert len({tuple(config.values()) for config in configs}) == 500
    assert np.median([compute_loss(config) for config in configs]) < 0.1


@pytest.mark.parametrize("level_count", [1, 3, 15])
@pytest.mark.parametrize("objective", [lambda config: config["x"], lambda _: 1.0])
def test_a_finite_space_is_tried_once_and_then_the_search_ends(level_count, objective):
    space = Space(
        (
            Axis("x", "int", 1, level_count),
            Axis("y", "choice", values=("a", "b", "c"), when={"x": [1]}),
        )
    )
    executor = ManualExecutor()
    searcher = ZoomSearch(space, "loss", "min", executor=executor)
    configs = run_instant_trials(searcher, executor.run_pending, objective)
    assert len(configs) == len({tuple(config.values()) for config in configs}) == level_count + 2


def test_without_an_executor_a_small_space_repeats_only_its_best():
    searcher = ZoomSearch({"x": tune.randint(0, 6)}, "loss", "min", budget=30)
    configs = run_instant_trials(searcher, None, lambda config: abs(config["x"] - 2))
    assert {config["x"] for config in configs[10:]} == {2}


def test_several_objectives_on_a_real_thread():
    with ThreadPoolExecutor(1) as executor:
        searcher = ZoomSearch(SPACE, ["loss", "size"], ["min", "min"], 30, executor=executor)
        configs = run_instant_trials(searcher, lambda: executor.submit(int).result())
    assert len(configs) == 30
    assert searcher.region is not None
    assert len(searcher.front()) > 3


def test_a_state_saved_during_a_fit_continues_with_or_without_an_executor(tmp_path):
    searcher = ZoomSearch(SPACE, "loss", "min", budget=25, executor=ManualExecutor())
    for trial in itertools.count():
        if (config := searcher.suggest(f"early {trial}")) is None:
            break
        searcher.on_trial_complete(f"early {trial}", {"loss": compute_loss(config)})
    searcher.save(tmp_path / "state")
    executor = ManualExecutor()
    restored = ZoomSearch(executor=executor)
    restored.restore(tmp_path / "state")
    assert len(run_instant_trials(restored, executor.run_pending)) == 25 - trial
    assert executor.call_count
    unpickled = pickle.loads(pickle.dumps(searcher))
    assert len(run_instant_trials(unpickled, lambda: None)) == 25 - trial
