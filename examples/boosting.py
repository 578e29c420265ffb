"""Tune LightGBM on scikit-learn's digits, and prune poor trials every ten boosting rounds.

python -m sweep --config-dir examples/conf space=boosting trials=30 finalists=2 \\
    model=custom model.function=examples/boosting.py:train
"""

from typing import Any

import lightgbm
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

ROUNDS_PER_REPORT = 10


def train(config: dict[str, Any], trial: Any) -> None:
    x, x_val, y, y_val = train_test_split(*load_digits(return_X_y=True), random_state=0)
    checkpoint = trial.folder / "model.txt"
    finished_rounds = trial.step * ROUNDS_PER_REPORT  # not 0 after an interruption

    def report_progress(environment: lightgbm.callback.CallbackEnv) -> None:
        if (environment.iteration + 1) % ROUNDS_PER_REPORT == 0:
            environment.model.save_model(checkpoint)
            trial.report({"loss": environment.evaluation_result_list[0][2]})

    parameters = {name: config[name] for name in ("learning_rate", "num_leaves", "seed")}
    if finished_rounds < config["rounds"]:
        lightgbm.train(
            parameters | {"objective": "multiclass", "num_class": 10, "verbosity": -1},
            lightgbm.Dataset(x, y),
            config["rounds"] - finished_rounds,
            valid_sets=[lightgbm.Dataset(x_val, y_val)],
            init_model=checkpoint if finished_rounds else None,
            callbacks=[report_progress],
        )
