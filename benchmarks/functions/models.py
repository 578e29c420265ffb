"""Two real models that report a validation loss at each step, and log their completion."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

STEP_COUNT = 27
SPACES: dict[str, dict[str, dict[str, Any]]] = {
    "lightgbm": {
        "learning_rate": {"type": "float", "low": 0.003, "high": 1, "log": True},
        "num_leaves": {"type": "int", "low": 4, "high": 256, "log": True},
        "min_data_in_leaf": {"type": "int", "low": 2, "high": 500, "log": True},
        "feature_fraction": {"type": "float", "low": 0.1, "high": 1},
        "bagging_fraction": {"type": "float", "low": 0.3, "high": 1},
        "lambda_l2": {"type": "float", "low": 0.001, "high": 100, "log": True},
    },
    "keras": {
        "learning_rate": {"type": "float", "low": 1e-4, "high": 0.1, "log": True},
        "weight_decay": {"type": "float", "low": 1e-4, "high": 1, "log": True},
        "units": {"type": "int", "low": 8, "high": 256, "log": True},
        "depth": {"type": "int", "low": 1, "high": 4},
        "dropout": {"type": "float", "low": 0, "high": 0.7},
        "batch_size": {"type": "int", "low": 64, "high": 1024, "log": True},
    },
}


def train_lightgbm(
    config: dict[str, Any], arrays: tuple, report: Callable[[float], None], log: Path
) -> None:
    import lightgbm

    x, y, validation_x, validation_y = arrays
    fixed = {"objective": "binary", "bagging_freq": 1, "num_threads": 1, "verbose": -1}
    dataset = lightgbm.Dataset(x, y, params=config | fixed)
    booster = lightgbm.Booster(config | fixed, dataset)
    booster.add_valid(dataset.create_valid(validation_x, validation_y), "validation")
    for _ in range(STEP_COUNT):
        for _ in range(20):
            booster.update()
        report(loss := booster.eval_valid()[0][2])
    _log_completion(log, loss)


def train_keras(
    config: dict[str, Any], arrays: tuple, report: Callable[[float], None], log: Path
) -> None:
    import keras

    x, y, *validation = arrays
    keras.utils.set_random_seed(config["seed"])
    model = keras.Sequential([keras.Input(x.shape[1:])])
    for _ in range(config["depth"]):
        model.add(keras.layers.Dense(config["units"], activation="relu"))
        model.add(keras.layers.Dropout(config["dropout"]))
    model.add(keras.layers.Dense(1))
    optimizer = keras.optimizers.AdamW(config["learning_rate"], config["weight_decay"])
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True))
    callback = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: report(logs["val_loss"]))
    options = {"validation_data": validation, "validation_batch_size": 10_000, "verbose": 0}
    history = model.fit(x, y, config["batch_size"], STEP_COUNT, callbacks=[callback], **options)
    _log_completion(log, history.history["val_loss"][-1])


def _log_completion(log: Path, loss: float) -> None:
    with log.open("a") as file:
        file.write(f"{time.time()} {loss}\n")


MODELS = {"lightgbm": train_lightgbm, "keras": train_keras}
