"""The Keras callback for a function's trial. Importing it imports Keras."""

import json
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np

from sweep.backends.function.trial_context import TrialContext

_fit_counts: WeakKeyDictionary[TrialContext, int] = WeakKeyDictionary()


class KerasCallback(keras.callbacks.Callback):
    """Reports each epoch of `model.fit`, and lets an interrupted trial continue from its epoch.

    List it last among the callbacks. The weights and the optimizer's state are saved in
    `trial.folder` as `model.weights.h5`, and those of later calls of `fit` as `model_1.weights.h5`
    and so on. The state of other callbacks, such as the counter of `EarlyStopping`, is not saved.

    An epoch without validation is reported only if `metric` names a training metric, or if no
    epoch has validation and it is the last.

    Args:
        trial: The function's `trial` argument.
    """

    def __init__(self, trial: TrialContext) -> None:
        super().__init__()
        self._trial = trial

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        index = _fit_counts.get(self._trial, 0)
        _fit_counts[self._trial] = index + 1
        stem = self._trial.folder / (f"model_{index}" if index else "model")
        self._weights_path, self._state_path = Path(f"{stem}.weights.h5"), Path(f"{stem}.json")
        self._history: dict[str, list[Any]] = {}
        self._epochs: list[int] = []
        self._has_reported = bool(self._trial.step) and self._state_path.exists()
        if self._has_reported:
            self._restore_checkpoint()

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        self._epochs.append(epoch)
        for name, value in logs.items():
            self._history.setdefault(name, []).append(np.asarray(value).tolist())
        # Otherwise the training loss would stand in for the validation loss on the same curve.
        has_validation = any(name.startswith("val_") for name in logs)
        if has_validation or all(keys[0] in logs for keys in self._trial.objective_keys):
            self._save_checkpoint(is_finished=self.model.stop_training)
            self._has_reported = True
            self._trial.report(logs)

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        self.model._initial_epoch = None
        # `fit` returns this, and it must include the epochs before an interruption.
        self.model.history.history, self.model.history.epoch = self._history, self._epochs
        self._save_checkpoint(is_finished=True)  # EarlyStopping may have restored other weights
        if logs and not self._has_reported:
            self._trial.report(logs)

    def _save_checkpoint(self, is_finished: bool) -> None:
        self.model.save_weights(self._weights_path)
        state = {
            "is_finished": is_finished,
            "epochs": self._epochs,
            "history": self._history,
            "build_config": keras.saving.serialize_keras_object(self.model.get_build_config()),
        }
        self._state_path.write_text(json.dumps(state))

    def _restore_checkpoint(self) -> None:
        model, state = self.model, json.loads(self._state_path.read_text())
        if not model.built:
            model.build_from_config(keras.saving.deserialize_keras_object(state["build_config"]))
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        model.load_weights(self._weights_path)
        self._epochs, self._history = state["epochs"], state["history"]
        # Keras's own BackupAndRestore sets the first epoch in the same way.
        model._initial_epoch = (
            self.params["epochs"] if state["is_finished"] else self._epochs[-1] + 1
        )
