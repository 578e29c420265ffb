"""The two forms of dropout, and what they do to linear regression."""

from enum import Enum
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike


class Form(Enum):
    """Where the factor goes that keeps a value's mean the same in training and at inference."""

    SCALE_AT_INFERENCE = "scale at inference"  # the original
    SCALE_IN_TRAINING = "scale in training"  # Keras's, and the pack trainer's


def draw_mask(shape: tuple[int, ...], keep: float, rng: np.random.Generator) -> np.ndarray:
    """True for each value that survives.

    Args:
        shape: The mask's shape.
        keep: The probability that a value survives: 1 minus the dropout rate.
        rng: The random generator.
    """
    _validate_keep(keep)
    return rng.random(shape) < keep


def in_training(x: ArrayLike, mask: ArrayLike, keep: float, form: Form) -> np.ndarray:
    """What the next layer receives in training.

    Args:
        x: The inputs, [row, feature].
        mask: True for each value that survives.
        keep: The probability that a value survives: 1 minus the dropout rate.
        form: The form of dropout.
    """
    return np.asarray(x) * np.asarray(mask) * (_get_mean_factor(keep, form) / keep)


def at_inference(x: ArrayLike, keep: float, form: Form) -> np.ndarray:
    """What the next layer receives at inference: the mean of `in_training` over masks.

    Args:
        x: The inputs, [row, feature].
        keep: The probability that a value survives: 1 minus the dropout rate.
        form: The form of dropout.
    """
    return np.asarray(x) * _get_mean_factor(keep, form)


def convert(w: ArrayLike, keep: float, source: Form, target: Form) -> np.ndarray:
    """Weights that give, under `target`, the outputs that `w` gives under `source`.

    Convert each weight matrix that follows a dropout. Biases stay as they are.

    Args:
        w: The weights that follow the dropout.
        keep: The probability that a value survives: 1 minus the dropout rate.
        source: The form that `w` was trained under.
        target: The form to convert to.
    """
    return np.asarray(w) * (_get_mean_factor(keep, source) / _get_mean_factor(keep, target))


def expected_loss(x: np.ndarray, y: np.ndarray, w: np.ndarray, keep: float, form: Form) -> float:
    """The sum of squared errors in training, averaged over all masks.

    Args:
        x: The inputs, [row, feature].
        y: The targets, [row].
        w: The weights that follow the dropout.
        keep: The probability that a value survives: 1 minus the dropout rate.
        form: The form of dropout.
    """
    v = convert(w, keep, form, Form.SCALE_IN_TRAINING)
    return float(np.sum((y - x @ v) ** 2) + _compute_penalty(x, keep) @ v**2)


def solve(x: np.ndarray, y: np.ndarray, keep: float, form: Form) -> np.ndarray:
    """The weights with the least `expected_loss`; the shortest, if several tie.

    Args:
        x: The inputs, [row, feature].
        y: The targets, [row].
        keep: The probability that a value survives: 1 minus the dropout rate.
        form: The form of dropout.
    """
    # Ridge regression as least squares on extra rows, which copes with a column of zeros.
    rows = np.vstack([x, np.diag(np.sqrt(_compute_penalty(x, keep)))])
    v = np.linalg.lstsq(rows, np.concatenate([y, np.zeros(x.shape[1])]))[0]
    return convert(v, keep, Form.SCALE_IN_TRAINING, form)


def train(
    x: np.ndarray,
    y: np.ndarray,
    keep: float,
    form: Form,
    *,
    rate: float,
    steps: int,
    optimizer: Literal["sgd", "adam"] = "sgd",
    epsilon: float = 1e-7,
    seed: int = 0,
) -> np.ndarray:
    """Linear regression from zero weights, with a fresh mask at each full-batch step.

    Returns the weights after every step, [step, feature]. A seed gives both forms the same masks.

    Args:
        x: The inputs, [row, feature].
        y: The targets, [row].
        keep: The probability that a value survives: 1 minus the dropout rate.
        form: The form of dropout.
        rate: The learning rate.
        steps: The number of steps.
        optimizer: "sgd" or "adam".
        epsilon: Adam's epsilon.
        seed: The seed of the masks.
    """
    if optimizer not in ("sgd", "adam"):
        raise ValueError(f"optimizer must be 'sgd' or 'adam', not {optimizer!r}")
    rng = np.random.default_rng(seed)
    w, mean, square = np.zeros((3, x.shape[1]))
    path = np.empty((steps, x.shape[1]))
    for step in range(1, steps + 1):
        inputs = in_training(x, draw_mask(x.shape, keep, rng), keep, form)
        update = 2 * inputs.T @ (inputs @ w - y) / len(y)
        if optimizer == "adam":
            mean = 0.9 * mean + 0.1 * update
            square = 0.999 * square + 0.001 * update**2
            update = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + epsilon)
        w = path[step - 1] = w - rate * update
    return path


def _compute_penalty(x: np.ndarray, keep: float) -> np.ndarray:
    """Each weight's ridge penalty: the variance that scaled masks add to its column."""
    _validate_keep(keep)
    return (1 - keep) / keep * np.sum(x**2, axis=0)


def _get_mean_factor(keep: float, form: Form) -> float:
    _validate_keep(keep)
    return keep if Form(form) is Form.SCALE_AT_INFERENCE else 1.0


def _validate_keep(keep: float) -> None:
    if not 0 < keep <= 1:
        raise ValueError(f"keep must be above 0 and at most 1, not {keep}")
