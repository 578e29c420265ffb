"""A Gaussian process with a Matérn 5/2 kernel, for few trials.

n rows, f features, g groups of features that share a length scale. The parameters are the logs of
the groups' inverse squared lengths, of the signal's variance and of the noise's.
"""

from functools import cache
from typing import Any

import numpy as np

PRIOR_SQUARED_LENGTH = 2.0  # the expected squared length scale, for each group
MIN_NOISE = 1e-10


class GaussianProcess:
    """Fitted to x [n, f], of about unit scale, and y [n]. `groups` [f] numbers each feature's."""

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray,
        *,
        noise: float,
        noise_log_deviation: float,
        row_variances: np.ndarray | float = 0.0,
        start: np.ndarray | None = None,
    ) -> None:
        """`noise` is the prior noise, as a fraction of y's variance.

        `noise_log_deviation` is the prior deviation of its logarithm. `row_variances` is each
        row's additional noise, in the same unit. `start` is the
        `parameters` of a fit to similar data, from which a few iterations suffice.
        """
        from scipy.optimize import minimize

        self._x, self._shift, self._scale = x, y.mean(), y.std() or 1.0
        self._y = (y - self._shift) / self._scale
        self._row_variances = row_variances
        self._groups = np.equal.outer(groups, np.unique(groups)).astype(float)
        count = self._groups.shape[1]
        self._squared_differences = np.square(x[:, None] - x) @ self._groups
        # Lengths grow with the dimension, as distances do (Hvarfner, Hellsten and Nardi, 2024).
        self._prior_means = np.log([*[1 / (PRIOR_SQUARED_LENGTH * count)] * count, 1, noise])
        self._prior_deviations = np.array([*[2.0] * count, 1.5, noise_log_deviation])
        bounds = [(-12, 6)] * count + [(-4, 8), (np.log(MIN_NOISE), 1)]
        options = {"maxiter": 30 if start is None else 3, "ftol": 1e-4}
        start = self._prior_means if start is None else start
        with limit_blas_threads():
            result = minimize(
                self._compute_negative_log_posterior,
                start,
                jac=True,
                bounds=bounds,
                options=options,
            )
            self._compute_negative_log_posterior(result.x)
        self.parameters = result.x

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation, less the noise, in y's units."""
        covariances = self._compute_kernel(x, self._x)
        with limit_blas_threads():
            variance = self._signal - np.square(covariances @ self._inverse_cholesky.T).sum(axis=1)
            mean = self._shift + self._scale * covariances @ self._weights
        return mean, self._scale * np.sqrt(np.maximum(variance, 0))

    @property
    def leave_one_out_errors(self) -> np.ndarray:
        """Each row's error when it is predicted from the others, in y's units."""
        return self._scale * self._weights / np.square(self._inverse_cholesky).sum(axis=0)

    def _compute_kernel(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        r = cdist(a * self._inverse_lengths, b * self._inverse_lengths) * 5**0.5
        return self._signal * (1 + r + r * r / 3) * np.exp(-r)

    def _compute_negative_log_posterior(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Set the parameters, and return their negative log posterior and its gradient."""
        from scipy.linalg.lapack import dtrtri

        rates, (self._signal, noise) = np.exp(parameters[:-2]), np.exp(parameters[-2:])
        self._inverse_lengths = np.sqrt(self._groups @ rates)
        kernel = self._compute_kernel(self._x, self._x)
        diagonal = noise + 1e-12 * self._signal + self._row_variances
        lower = np.linalg.cholesky(kernel + diagonal * np.eye(len(kernel)))
        self._inverse_cholesky = dtrtri(lower, lower=True)[0]
        inverse = self._inverse_cholesky.T @ self._inverse_cholesky
        self._weights = inverse @ self._y
        covariance_gradient = (inverse - np.outer(self._weights, self._weights)) / 2
        r = np.sqrt(5 * self._squared_differences @ rates)
        slope = -5 / 6 * self._signal * (1 + r) * np.exp(-r)
        length_gradient = (
            np.tensordot(covariance_gradient * slope, self._squared_differences, 2) * rates
        )
        gradient = np.array(
            [
                *length_gradient,
                (covariance_gradient * kernel).sum(),
                noise * covariance_gradient.trace(),
            ]
        )
        z_scores = (parameters - self._prior_means) / self._prior_deviations
        cost = (self._y @ self._weights + z_scores @ z_scores) / 2 + np.log(lower.diagonal()).sum()
        return cost, gradient + z_scores / self._prior_deviations


def limit_blas_threads() -> Any:
    """Return a context with one BLAS thread. On small matrices, more only compete with trials."""
    return _get_blas_controller().limit(limits=1)


@cache
def _get_blas_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
