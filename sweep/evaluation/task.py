"""The task that a prepared table poses."""

import numpy as np

from sweep.data.prepare import PreparedData
from sweep.metrics.scores import Task

_AFFIRMATIVE = ("1", "1.0", "true", "yes")


def build_task(data: PreparedData) -> Task:
    encoding = data.encoding
    if data.task == "binary":
        return Task("binary", positive=choose_positive_class(encoding.classes, data.train.y))
    outputs = len(encoding.classes) or 1
    return Task(data.task, outputs, mean=encoding.target_mean, scale=encoding.target_scale)


def choose_positive_class(classes: tuple[str, ...], y: np.ndarray) -> int:
    """Return the second class if its name is affirmative, or else the rarer class.

    Alphabetical order would make "stayed" the positive class beside "churned".
    """
    return int(classes[1].casefold() in _AFFIRMATIVE or y.mean() <= 0.5)
