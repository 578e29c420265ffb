"""Each hyperparameter's importance: Sobol indices of the surrogate's variance over the space."""

from dataclasses import dataclass

import numpy as np

from surrogate.analysis.holdout import AnalysisNotApplicableError, require_min_count
from surrogate.analysis.surface import Surface

SAMPLES = 4096


@dataclass(frozen=True)
class Importance:
    """Fractions from 0 to 1. An interaction counts in the total of each hyperparameter in it."""

    name: str
    first_order: float
    total: float


def compute_importances(surface: Surface) -> list[Importance]:
    """The most important first.

    The variance is that of the squeezed metric, or a few huge losses would decide it.
    """
    from scipy.stats import sobol_indices

    space = surface.space
    require_min_count(len(space.axes), 2, "hyperparameters that vary")
    a, b = map(space.snap_points, np.random.default_rng(0).random((2, SAMPLES, len(space.axes))))
    at_a, at_b = surface.predict_transformed(a), surface.predict_transformed(b)
    if np.var([at_a, at_b]) < 1e-12:
        raise AnalysisNotApplicableError("The surrogate predicts the same value everywhere.")
    # For each axis, the points `a` with that coordinate taken from `b`.
    at_ab = [surface.predict_transformed(np.where(mask, b, a)) for mask in np.eye(a.shape[1])]
    samples = {"f_A": at_a[None], "f_B": at_b[None], "f_AB": np.array(at_ab)[:, None]}
    indices = sobol_indices(func=samples, n=SAMPLES)
    totals = np.minimum(indices.total_order, 1)
    first_orders = np.clip(indices.first_order, 0, totals)
    results = map(Importance, space.names, first_orders.tolist(), totals.tolist())
    return sorted(results, key=lambda importance: -importance.total)
