"""A local surrogate around the best trial, whose minimum a surrogate of ranks cannot resolve."""

import numpy as np

from surrogate.models.gaussian_process import GaussianProcess
from surrogate.space.space import Space

MIN_TRIAL_COUNT, MAX_TRIAL_COUNT = 10, 80
MAX_EXACT_ERROR = 0.15  # as a fraction of the median gap to the best loss


class LocalSurrogate:
    """A Gaussian process of the raw losses of the trials nearest to the best one.

    `is_exact` says that those trials predict each other so well that they have next to no noise.
    """

    def __init__(self, space: Space, points: np.ndarray, losses: np.ndarray) -> None:
        self._space, self._best = space, points[losses.argmin()]
        self._origin = space.compute_features(self._best[None])
        x = space.compute_features(points) - self._origin
        near = np.lexsort((losses, np.linalg.norm(x, axis=1)))[
            : min(MAX_TRIAL_COUNT, 8 + 6 * space.free_axis_count)
        ]
        self._radius = np.sqrt(np.square(x[near]).mean()) or 1.0
        gaps = losses[near] - losses.min()
        gaps /= gaps.max() or 1.0
        self._process = GaussianProcess(
            x[near] / self._radius, gaps, space.feature_axes, noise=1e-3, noise_log_deviation=8
        )
        inner = slice(len(near) // 2)
        errors = np.abs(self._process.leave_one_out_errors[inner])
        # The best trial must be predicted too, or a single outlier would make the rest look exact.
        self.is_exact = bool(
            max(np.median(errors), errors[0]) < MAX_EXACT_ERROR * np.median(gaps[inner])
        )

    def sample_near_minimum(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The predicted minimum, then points around it that improve the next prediction."""
        center = self._best
        for step in self._radius / 4 * 0.6 ** np.arange(16):
            samples = self._sample_around(center, step, 64, rng)
            x = (self._space.compute_features(samples) - self._origin) / self._radius
            center = samples[self._process.predict(x)[0].argmin()]
        return self._sample_around(
            center, np.sqrt(np.square(center - self._best).mean()), count, rng
        )

    def _sample_around(
        self, center: np.ndarray, step: float, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """`center` itself, and random moves from it along the ordered axes."""
        moves = (
            step * rng.normal(size=(count, len(center))) * [a.is_ordered for a in self._space.axes]
        )
        moves[:1] = 0
        return self._space.snap_points(center + moves)


def fit_local_surrogate(
    space: Space, points: np.ndarray, losses: np.ndarray
) -> LocalSurrogate | None:
    """None if there is no continuous axis to polish, or there are too few finite losses."""
    finite = np.isfinite(losses)
    if np.isfinite(space.size) or finite.sum() < MIN_TRIAL_COUNT:
        return None
    return LocalSurrogate(space, points[finite], losses[finite])
