"""What a Tune callback sees of the tuner's events. tests/runs has Ray's loggers in a real run."""

import math

import pytest
from ray import tune

import sweep
from sweep.config.run_config import build_run_config
from sweep.errors import InputError
from sweep.events import TrialReported, TrialsCompleted, TrialsSkipped, TrialStarted
from sweep.storage.history import Round, RunHistory
from sweep.trial import Trial, TrialResult, build_failed_result
from sweep.tuning.tune_callbacks import CallbackDispatcher, build_callbacks

OVERRIDES = ["model=custom", "model.function=json.dumps", "space.x={values:[1,2]}"]


class Recorder(tune.Callback):
    def __init__(self, label=None):
        self.label, self.calls, self.results = label, [], []

    def on_trial_start(self, iteration, trials, trial, **info):
        self.calls.append(("start", trial.config["x"]))

    def on_trial_recover(self, iteration, trials, trial, **info):
        self.calls.append(("recover", trial.config["x"]))

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.calls.append((result["training_iteration"], result["loss"]))
        self.results.append(result)

    def on_trial_complete(self, iteration, trials, trial, **info):
        self.calls.append((trial.last_result["status"], trial.last_result["done"]))

    def on_trial_error(self, iteration, trials, trial, **info):
        self.calls.append(("error", str(trial.get_error())))

    def on_experiment_end(self, trials, **info):
        self.trials = trials


class Broken(tune.Callback):
    def on_trial_start(self, trial, **info):
        trial.config["sizes"].clear()
        raise ConnectionError("no server")


@pytest.fixture
def history():
    trials = [Trial(number, 7, {"x": number * 10, "sizes": [1]}) for number in range(5)]
    return RunHistory(
        rounds=[Round(0, "a", "zoom", trials[:2]), Round(1, "a", "final", trials[2:])]
    )


@pytest.fixture
def dispatch_events(history, tmp_path):
    run_config = build_run_config(OVERRIDES)

    def dispatch(*events, callbacks=()):
        recorder = Recorder()
        dispatcher = CallbackDispatcher([*callbacks, recorder], run_config, history, tmp_path)
        dispatcher.handle_events(events)
        dispatcher.close()
        return recorder

    return dispatch


def build_completion(status, **metrics):
    return TrialsCompleted([TrialResult(3, status, metrics)])


def test_each_started_trial_ends_once_and_no_result_is_repeated(dispatch_events):
    start, report = TrialStarted(3), TrialReported(3, 1, 0.1, {"val_loss": 5})
    for events, expected_calls in [
        ([build_completion("ok", val_loss=2, reports=1)], [(1, 2), ("ok", True)]),
        ([report, build_completion("pruned", val_loss=5, reports=1)], [(1, 5), ("pruned", True)]),
        ([report, build_completion("ok", val_loss=2, reports=1)], [(1, 5), (2, 2), ("ok", True)]),
        ([build_completion("diverged", reports=1)], [(1, math.nan), ("diverged", True)]),
        ([TrialsCompleted([build_failed_result(3, "why")])], [("error", "why")]),
        ([TrialsSkipped([3, 4])], [("error", "the search ended before the trial did")]),
        ([start], [("recover", 30), ("start", 30), ("error", "the run was interrupted")]),
    ]:
        assert dispatch_events(start, *events).calls == [("start", 30), *expected_calls]


def test_each_network_of_a_pack_is_a_trial(dispatch_events, tmp_path):
    results = [TrialResult(number, "ok", {"val_loss": number}, parameters=9) for number in (4, 1)]
    recorder = dispatch_events(TrialsCompleted(results))
    seen = [(r["config"]["x"], r["val_loss"], r["parameters"]) for r in recorder.results]
    assert seen == [(40, 4, 9), (10, 1, 9)]
    assert [(t.number, t.experiment_tag, t.status) for t in recorder.trials] == [
        (4, "final", "TERMINATED"),
        (1, "zoom", "TERMINATED"),
    ]
    assert not list(tmp_path.iterdir())


def test_metrics_have_their_reported_names_too(dispatch_events):
    metrics = {"loss": 1, "val_loss": 2, "val_accuracy": 3, "reported_error": 4, "done": 5}
    [result] = dispatch_events(TrialStarted(3), TrialReported(3, 1, 0.1, metrics)).results
    assert [result[name] for name in ("loss", "accuracy", "error", "done")] == [1, 3, 4, False]


def test_a_broken_callback_harms_neither_the_run_nor_another(dispatch_events, history, caplog):
    recorder = dispatch_events(TrialStarted(0), TrialStarted(1), callbacks=[Broken()])
    assert recorder.calls[:2] == [("start", 0), ("start", 10)]
    assert history.rounds[0].trials[0].config["sizes"] == [1]
    assert caplog.text.count("Broken.on_trial_start failed") == 1 and "no server" in caplog.text


def test_a_target_entry_is_instantiated_and_is_no_stored_override():
    entry = "{_target_: tests.tuning.test_tune_callbacks.Recorder, label: {a: ['${seed}']}}"
    run_config = build_run_config([*OVERRIDES, f"callbacks=[{entry}]"])
    [callback] = build_callbacks(run_config.settings.callbacks)
    assert callback.label == {"a": [0]} and type(callback.label) is dict
    assert run_config.overrides == OVERRIDES


@pytest.mark.parametrize(
    ("callbacks", "message"),
    [
        (Recorder(), "callbacks must be a list"),
        ([Recorder(), Recorder], r"callbacks\[1\] must be an instance.*not the class Recorder"),
        ([{"target": "a.b"}], "import path of one as _target_"),
        ([{"_target_": "ray.tune.Calback"}], "cannot create ray.tune.Calback"),
        ([{"_target_": "ray.tune.Callback", "size": 1}], "takes no arguments"),
    ],
)
def test_a_bad_entry_is_refused_before_anything_is_written(callbacks, message, tmp_path):
    with pytest.raises(InputError, match=message):
        sweep.run(model=lambda config: 1, space={"x": 1}, callbacks=callbacks, out=tmp_path / "a")
    assert not list(tmp_path.iterdir())
