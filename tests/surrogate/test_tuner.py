"""The zoom in an ordinary Tuner."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import ConcurrencyLimiter, Repeater

from surrogate import Axis, Space, ZoomSearch

pytestmark = pytest.mark.usefixtures("local_ray")


def run(search, directory, space, steps=1, **settings):
    # Defined here so that it is pickled by value: the workers cannot import this module.
    class Bowl(tune.Trainable):
        def step(self):
            x = self.config["net"]["x"]
            if x == 1:
                raise RuntimeError("a trial that fails")
            score = -((x - 0.3) ** 2) - 1 / (self.iteration + 1)
            return {"score": score, "done": self.iteration + 1 == steps}

        def reset_config(self, config):
            return True

    return tune.Tuner(
        tune.with_resources(Bowl, {"cpu": 2}),
        param_space=space,
        tune_config=tune.TuneConfig(
            search_alg=search, num_samples=-1, reuse_actors=True, **settings
        ),
        run_config=tune.RunConfig(
            storage_path=str(directory),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()


def test_space_from_tune_with_asha_a_limiter_and_a_failure(tmp_path, caplog):
    space = {"net": {"x": tune.uniform(0, 1), "depth": 3}, "f": tune.choice([Fraction(1, 2)])}
    search = ZoomSearch(budget=20, round_size=5, points_to_evaluate=[{"net": {"x": 1.0}}])
    results = run(
        ConcurrencyLimiter(search, 2),
        tmp_path,
        space,
        steps=4,
        metric="score",
        mode="max",
        scheduler=ASHAScheduler(max_t=4, reduction_factor=2),
    )
    assert (len(results), results.num_errors) == (20, 1)
    finished = {r.metrics["trial_id"]: r for r in results if not r.error}
    assert min(r.metrics["training_iteration"] for r in finished.values()) < 4
    best = search.recommend()["net"]
    assert best == {"x": pytest.approx(0.3, abs=0.15), "depth": 3}
    assert finished[search.recommend_trial_id()].config == {"net": best, "f": Fraction(1, 2)}
    search_state = search._require_search()[1]
    pruned = {search._trial_ids[trial] for trial in search_state.pruned_trials}
    assert pruned == {key for key, r in finished.items() if r.metrics["training_iteration"] < 4}
    assert "placeholders" in caplog.text

    restored = ZoomSearch()
    restored.restore_from_dir(results.experiment_path)
    assert restored.recommend() == search.recommend()


def test_a_limiter_accepts_tuples_of_metrics_and_modes():
    search = ZoomSearch({"x": tune.uniform(0, 1)}, ("loss", "score"), ("min", "max"), budget=4)
    limiter = ConcurrencyLimiter(search, 2)
    assert (limiter.metric, limiter.mode) == (["loss", "score"], ["min", "max"])
    assert 0 <= limiter.suggest("0")["x"] <= 1


def test_space_from_the_constructor_with_a_repeater(tmp_path):
    search = ZoomSearch({"net": {"x": tune.uniform(0, 0.9)}}, "score", "max", budget=12)
    results = run(Repeater(search, 2), tmp_path, {"label": "constant"})
    assert list(Counter(r.config["net"]["x"] for r in results).values()) == [2] * 12
    assert search.region is not None


def test_a_conditional_space_with_two_objectives(tmp_path):
    def train(config):
        size = config.get("units", 0)
        tune.report({"accuracy": 1 - 1 / (2 + size), "size": size})

    model = Axis("model", "choice", values=("linear", "network"))
    units = Axis("units", "int", 1, 64, when={"model": "network"})
    search = ZoomSearch(Space((model, units)), ["accuracy", "size"], ["max", "min"], budget=12)
    results = tune.Tuner(
        train,
        tune_config=tune.TuneConfig(
            search_alg=search, metric="accuracy", mode="max", num_samples=-1, reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
    ).fit()
    configs = {result.metrics["trial_id"]: result.config for result in results}
    assert {entry["trial_id"]: entry["config"] for entry in search.front()} == configs
    assert search.front()[0]["config"] == results.get_best_result().config
    assert search.front()[-1]["config"] == {"model": "linear"}


def test_sample_from_is_refused_by_name(tmp_path):
    space = {"net": {"x": tune.sample_from(lambda: 0.5)}}
    with pytest.raises(ValueError, match="net/x: sample_from is not supported"):
        run(ZoomSearch(), tmp_path, space, metric="score", mode="max")


def test_the_surrogate_is_fitted_in_an_executor(tmp_path):
    with ThreadPoolExecutor(1) as executor:
        search = ZoomSearch(budget=25, round_size=5, executor=executor)
        space = {"net": {"x": tune.uniform(0, 0.9)}}
        results = run(search, tmp_path, space, steps=2, metric="score", mode="max")
    assert (len(results), results.num_errors) == (25, 0)
    assert search.region is not None
    assert search.recommend()["net"]["x"] == pytest.approx(0.3, abs=0.15)
