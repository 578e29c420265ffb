"""Encoded rows, as the trainer takes them. Needs only NumPy."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Rows:
    """Encoded rows.

    Attributes:
        x: float32 [row, feature].
        y: [row], a class index or a regression target. The built-in trainer gets it standardized,
            and a function in its own units.
        weight: float32 [row], with a mean of 1 outside the test rows; None for equal weights.
    """

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None = None


@dataclass(frozen=True)
class Fold:
    """Training and validation rows, both encoded by rules fitted to the training rows."""

    train: Rows
    validation: Rows
