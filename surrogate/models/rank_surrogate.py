"""The zoom's surrogate: networks and a Gaussian process, fitted to rank-like scores."""

from dataclasses import replace

import numpy as np

from surrogate.models.gaussian_process import GaussianProcess
from surrogate.models.local_surrogate import LocalSurrogate, fit_local_surrogate
from surrogate.models.mlp import ZOOM, Ensemble
from surrogate.space.space import Space

MASKED_MEMBER_COUNT = 2  # members that are not trained on a given trial
SHRINK_FRACTION = 0.2
ROUND_STEPS = 80
# An estimated loss is biased towards the mean, so its error is worse than independent noise.
ESTIMATE_VARIANCE_FACTOR = 5
HALF_WEIGHT_VARIANCE = 0.2  # of an estimated loss that the networks weight half as much as a final
MAX_PROCESS_ROWS = 256  # up to this many trials, a Gaussian process gives half of each prediction


def compute_gaussian_ranks(losses: np.ndarray) -> np.ndarray:
    """Normal quantiles in the losses' order. Ties share one, and NaN and infinities come last."""
    from scipy.special import ndtri

    losses = np.where(np.isfinite(losses), losses, np.inf)
    _, group, sizes = np.unique(losses, return_inverse=True, return_counts=True)
    return ndtri((np.cumsum(sizes) - sizes / 2) / len(losses))[group]


def compute_scores(losses: np.ndarray) -> np.ndarray:
    """What the surrogate learns: half rank, half the log of the gap to the best loss.

    Ranks alone discard the size of a gap, and raw losses are dominated by outliers.
    """
    ranks, finite = compute_gaussian_ranks(losses), np.isfinite(losses)
    if not finite.any() or not (gaps := losses[finite] - losses[finite].min()).any():
        return ranks
    logs = np.log(gaps + max(np.quantile(gaps, 0.25), 1e-3 * np.median(gaps[gaps > 0])))
    sizes = np.full(len(losses), logs.max())
    sizes[finite] = logs
    return (ranks + (sizes - sizes.mean()) / sizes.std()) / 2


class RankSurrogate:
    """Predicts a point's score. Each fit starts from the one before."""

    def __init__(self, space: Space, rng: np.random.Generator, is_rolling: bool = False) -> None:
        self._space, self._rng, self._is_rolling = space, rng, is_rolling
        width = space.compute_features(np.empty((0, len(space.axes)))).shape[1]
        # The more axes, the sparser the trials, and the smoother the networks must be.
        sparsity = float(np.clip(space.free_axis_count / 2, 1, 5))
        gain = (ZOOM.first_gain or 1) / sparsity**0.5
        preset = replace(ZOOM, penalty=ZOOM.penalty * sparsity**0.8, first_gain=gain)
        self._ensemble = Ensemble(width, preset, rng)
        self._row_masks = np.empty((ZOOM.predict_members, 0), bool)  # [member, trial]
        self._losses = np.empty(0)
        self._process: GaussianProcess | None = None
        self._exact_scores: dict[
            bytes, float
        ] = {}  # tried points' own scores, if they have no noise
        self.local_surrogate: LocalSurrogate | None = None

    def fit(
        self,
        trials: np.ndarray,
        points: np.ndarray,
        losses: np.ndarray,
        variances: np.ndarray | None = None,
    ) -> None:
        """Update the fit, unless the losses are those of the previous call.

        Args:
            trials: Each row's trial number, so that a trial stays hidden from the same members.
            points: [row, axis].
            losses: [row], NaN for a failure.
            variances: [row], the uncertainty of losses that are estimated from partial curves.
        """
        if np.array_equal(losses, self._losses, equal_nan=True):
            return
        n = len(losses)
        variances = np.zeros(n) if variances is None else ESTIMATE_VARIANCE_FACTOR * variances
        new_count = max(0, trials.max() + 1 - self._row_masks.shape[1])
        order = self._rng.random((ZOOM.predict_members, new_count)).argsort(axis=0)
        self._row_masks = np.hstack([self._row_masks, order >= MASKED_MEMBER_COUNT])
        # Many new trials, as after a survey, need a fit to convergence; a round's need few steps.
        steps = ROUND_STEPS * np.clip(n / ZOOM.batch, 1, 2)
        steps = max(steps, min(4 * (n - len(self._losses)), 2 * ZOOM.steps))
        self._ensemble.shrink_to_initial(SHRINK_FRACTION * min(1, (ZOOM.batch / n) ** 2))
        x, y = self._space.compute_features(points), compute_scores(losses)
        weights = self._row_masks[:, trials] / (1 + variances / HALF_WEIGHT_VARIANCE)
        self._ensemble.train(x, y, self._rng, int(steps), weights)
        self._losses = losses
        self._process = self._fit_process(x, y, variances)
        is_final = variances == 0
        self.local_surrogate = fit_local_surrogate(self._space, points[is_final], losses[is_final])
        self._exact_scores = {}
        if self.local_surrogate and self.local_surrogate.is_exact:
            self._exact_scores = dict(
                zip(map(_get_point_key, points[is_final]), y[is_final], strict=True)
            )
        finite = np.flatnonzero(np.isfinite(losses))
        order = finite[losses[finite].argsort()]
        self._score_to_loss = y[order], losses[order]

    def _fit_process(
        self, x: np.ndarray, y: np.ndarray, variances: np.ndarray
    ) -> GaussianProcess | None:
        axes = self._space.feature_axes
        if len(y) > MAX_PROCESS_ROWS or not len(axes):
            return None
        start = self._process.parameters if self._process and self._is_rolling else None
        return GaussianProcess(
            x, y, axes, noise=0.05, noise_log_deviation=2, row_variances=variances, start=start
        )

    def convert_to_losses(self, predicted: np.ndarray) -> np.ndarray:
        """Scores in the units of the losses; below the best, at the slope of the best quarter."""
        y, losses = self._score_to_loss
        k = len(y) // 4
        slope = (losses[k] - losses[0]) / max(y[k] - y[0], 1e-9)
        return np.interp(predicted, y, losses) + slope * np.minimum(predicted - y[0], 0)

    def compute_boundary_score(self, loss: float) -> float:
        """Return the score that separates the fitted losses up to `loss` from the larger ones."""
        y, losses = self._score_to_loss
        if loss < losses[0]:
            return float(y[0] - 1)
        # Halfway between the two neighbors, since the losses may be tied or far apart.
        index = np.searchsorted(losses, loss, side="right")
        return float(y[index - 1 : index + 1].mean())

    def predict_members(self, points: np.ndarray) -> np.ndarray:
        """[n, d] -> [members, n]."""
        return self.predict(points)[0]

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The members' scores, and the Gaussian process's standard deviation if there is one."""
        x, deviation = self._space.compute_features(points), None
        members = self._ensemble.predict(x)
        if self._process:
            mean, deviation = self._process.predict(x)
            members = (members + mean) / 2
        if self._exact_scores:
            observed = np.array(
                [self._exact_scores.get(_get_point_key(point), np.nan) for point in points]
            )
            members = np.where(np.isnan(observed), members, observed)
        return members, deviation


def _get_point_key(point: np.ndarray) -> bytes:
    return point.round(12).tobytes()
