"""The rows that a function gets as `data`. Needs only NumPy, since every worker imports it."""

from dataclasses import dataclass

import numpy as np

from sweep.data.rows import Rows


@dataclass(frozen=True)
class FunctionData:
    """All rows outside the test set, encoded as numbers, and their split.

    With `split.folds`, `train` and `validation` raise `ValueError`; use `folds`.

    Attributes:
        x: The features, [row, feature].
        y: An index into `classes`, or a regression target in its own units.
        weight: The row weights; None without `dataset.weight`.
        folds: Each fold's training and validation row indices, as scikit-learn's `cv` takes them.
        task: `binary`, `multiclass` or `regression`.
        features: A name for each column of `x`.
        classes: The class labels.
    """

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    folds: tuple[tuple[np.ndarray, np.ndarray], ...]
    task: str
    features: tuple[str, ...]
    classes: tuple[str, ...]

    @property
    def train(self) -> Rows:
        """The training rows."""
        return self._select_rows(0)

    @property
    def validation(self) -> Rows:
        """The validation rows."""
        return self._select_rows(1)

    def _select_rows(self, part_index: int) -> Rows:
        if len(self.folds) > 1:
            raise ValueError("with split.folds there is no single split: loop over data.folds")
        rows = self.folds[0][part_index]
        return Rows(self.x[rows], self.y[rows], None if self.weight is None else self.weight[rows])
