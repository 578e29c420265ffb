"""`KerasCallback`, in a trial that runs in this process."""

import shutil

import keras
import numpy as np
import pytest

import sweep
from sweep.backends.function.messages import TrialRequest
from sweep.backends.function.report_parser import ReportParser
from sweep.backends.function.trial_context import TrialContext
from sweep.metrics.metric import Metric
from sweep.trial import Trial

X = np.linspace(-1, 1, 16, dtype="float32").reshape(8, 2)


class Interruption(BaseException):
    pass


class StopAfterSecondEpoch(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        self.model.stop_training = epoch == 1


def start_trial(directory, losses, interrupted_step=None, pruned_step=None):
    """Continue after `losses`, and append to it. An interruption keeps the last report's files."""

    def send_report(report):
        losses.append(report.metrics["val_loss"])
        if report.step == interrupted_step:
            raise Interruption
        return report.step == pruned_step

    directory.mkdir(exist_ok=True)
    request = TrialRequest(Trial(0, 0, {}), len(losses), directory, directory / "log", {})
    return TrialContext(request, ReportParser((Metric("loss", "min"),)), send_report)


def fit_model(trial, epochs, model=None, callbacks=(), **options):
    if model is None:
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.layers.Dense(1)])  # built only by its first batch
        model.compile(keras.optimizers.Adam(0.1), "mse", run_eagerly=True)
    options = {"validation_data": (X, X[:, :1]), "shuffle": False, "verbose": 0} | options
    callbacks = [*callbacks, sweep.KerasCallback(trial)]
    return model.fit(X, X[:, :1], epochs=epochs, callbacks=callbacks, **options)


def train_in_two_phases(trial):
    first = fit_model(trial, 9, callbacks=[StopAfterSecondEpoch()])
    return first.history["val_loss"] + fit_model(trial, 2, first.model).history["val_loss"]


def test_a_trial_interrupted_at_any_epoch_gives_the_same_curve_and_history(tmp_path):
    expected = []
    assert train_in_two_phases(start_trial(tmp_path, expected)) == expected
    assert len(set(expected)) == 4
    for step in range(1, 5):
        shutil.rmtree(tmp_path)
        losses = []
        with pytest.raises(Interruption):
            train_in_two_phases(start_trial(tmp_path, losses, interrupted_step=step))
        assert train_in_two_phases(start_trial(tmp_path, losses)) == losses
        assert losses == pytest.approx(expected)


def test_pruning_ends_fit_and_keeps_the_weights(tmp_path):
    with pytest.raises(sweep.TrialPruned):
        fit_model(start_trial(tmp_path, losses := [], pruned_step=2), 9)
    assert len(losses) == 2 and (tmp_path / "model.weights.h5").exists()


def test_training_and_validation_losses_never_share_a_curve(tmp_path):
    fit = fit_model(start_trial(tmp_path, losses := []), 5, validation_freq=2)
    assert losses == fit.history["val_loss"] and len(losses) == 2
    fit = fit_model(start_trial(tmp_path, losses := []), 2, validation_data=None)
    assert losses == fit.history["loss"][-1:]
