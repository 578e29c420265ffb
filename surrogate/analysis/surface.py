"""The surrogate that people see: a metric, in its own units, anywhere in the space."""

from dataclasses import dataclass, replace

import numpy as np

from surrogate.analysis.holdout import require_min_count
from surrogate.models import mlp
from surrogate.space.space import Space

MIN_TRIALS = 10


@dataclass(frozen=True)
class LogGapScale:
    """A log scale of the distance from the best value: 0 at the best, and larger is worse.

    It is nearly linear for gaps under `unit`, so the trough keeps its shape beside huge losses.
    """

    best: float
    unit: float
    sign: int  # 1 if lower values are better, -1 if higher ones are

    @staticmethod
    def from_values(values: np.ndarray, sign: int, quantile: float) -> "LogGapScale":
        """The scale whose unit is that quantile of the values' gaps."""
        best = sign * float(np.min(sign * values))
        gaps = np.abs(values - best)
        return LogGapScale(best, float(np.quantile(gaps, quantile) or gaps.mean() or 1), sign)

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.log1p(np.maximum(self.sign * (values - self.best), 0) / self.unit)

    def inverse_transform(self, squeezed: np.ndarray) -> np.ndarray:
        return self.best + self.sign * self.unit * np.expm1(squeezed)


@dataclass(frozen=True)
class Surface:
    """Points are [n, d] in the space's unit cube. Predictions stay within the values seen."""

    space: Space
    gap: LogGapScale
    worst: float  # squeezed
    fitted: mlp.Fitted

    def predict_transformed(self, points: np.ndarray) -> np.ndarray:
        return np.clip(self.fitted.predict(self.space.compute_features(points)), 0, self.worst)

    def predict(self, points: np.ndarray) -> np.ndarray:
        return self.gap.inverse_transform(self.predict_transformed(points))

    def predict_members(self, points: np.ndarray) -> np.ndarray:
        """Each network's own prediction, [member, n]."""
        members = self.fitted.predict_members(self.space.compute_features(points))
        return self.gap.inverse_transform(np.clip(members, 0, self.worst))


def fit_surface(space: Space, points: np.ndarray, values: np.ndarray, sign: int = 1) -> Surface:
    """A value that is not finite, a diverged trial's, counts as the worst one seen."""
    finite = np.isfinite(values)
    require_min_count(len(space.axes), 1, "hyperparameter that varies")
    require_min_count(int(finite.sum()), MIN_TRIALS, "trials with a score")
    gap = LogGapScale.from_values(values[finite], sign, 0.5)
    worst = float(gap.transform(values[finite]).max())
    target = np.where(finite, gap.transform(values), worst)
    # With few trials, many steps or a light penalty let the networks learn the seeds' noise.
    preset = replace(
        mlp.DISPLAY,
        steps=min(mlp.DISPLAY.steps, 300 + 2 * len(values)),
        penalty=float(np.clip(1 / len(values), mlp.DISPLAY.penalty, 10 * mlp.DISPLAY.penalty)),
    )
    return Surface(space, gap, worst, mlp.fit(space.compute_features(points), target, preset))


def build_slice_grid(anchor: np.ndarray, positions: dict[int, np.ndarray]) -> np.ndarray:
    """Every combination of `positions` on their axes, with the other axes held at `anchor`.

    The last axis given changes fastest.
    """
    mesh = np.meshgrid(*positions.values(), indexing="ij")
    points = np.tile(np.asarray(anchor, float), (mesh[0].size, 1))
    for axis, column in zip(positions, mesh, strict=True):
        points[:, axis] = column.ravel()
    return points
