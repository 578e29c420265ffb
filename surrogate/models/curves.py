"""Partial learning curves: a compact record of them, and estimates of their final losses.

A curve is kept only at the levels, a geometric sequence of steps, so its size is logarithmic.
"""

import bisect

import numpy as np

LEVEL_STEPS = sorted({round(3 ** (k / 4)) for k in range(80)})  # includes the default rungs
PRIOR_COUNT = 2.0  # the weight, in trials, of the prior that a trial keeps its distance to others
PRIOR_VARIANCE = 0.1  # of the change from one level to the next, relative to that between trials


def count_levels(step: int) -> int:
    """Return the number of levels up to and including `step`."""
    return bisect.bisect_right(LEVEL_STEPS, step)


def estimate_final_losses(curves: np.ndarray, finals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate where unfinished trials would end, from the trials that went further.

    From the deepest level backwards, the known or estimated final losses are regressed on the
    losses at the level. A level that predicts nothing thus gives the mean, with a high variance.

    Args:
        curves: [trial, level], NaN where a trial has no finite loss.
        finals: [trial], NaN where the final loss is to be estimated.

    Returns:
        The final losses, and the variance of each estimate as a fraction of the variance between
        trials (0 for a known loss). A trial with no finite loss at all stays NaN.
    """
    losses = np.column_stack([curves, finals])
    variances = np.zeros(len(finals))
    if not len(finite := losses[np.isfinite(losses)]):
        return finals, variances
    # On a logarithmic scale with an upper fence, diverged trials cannot dominate a regression.
    minimum = finite.min()
    gaps = finite[finite > minimum] - minimum
    offset = np.quantile(gaps, 0.25) if len(gaps) else 1.0
    logs = np.log1p((losses - minimum) / offset)
    logs = np.minimum(logs, 3 * max(np.nanquantile(logs, 0.75), 1))
    targets = logs[:, -1].copy()
    for column in logs.T[-2::-1]:
        is_known = np.isfinite(column) & np.isfinite(targets)
        is_new = np.isfinite(column) & ~is_known
        if not is_new.any():
            continue
        if not is_known.any():
            targets[is_new] = column[is_new]
            continue
        x, y = column[is_known], targets[is_known]
        spread = np.nanvar(column) + 1e-12
        x_centered, y_centered = x - x.mean(), y - y.mean()
        prior = PRIOR_COUNT * spread
        slope = (x_centered @ y_centered + prior) / (x_centered @ x_centered + prior)
        squared_error = np.square(y_centered - slope * x_centered).sum() + PRIOR_VARIANCE * prior
        targets[is_new] = y.mean() + slope * (column[is_new] - x.mean())
        variances[is_new] = squared_error / (len(x) - 1 + PRIOR_COUNT) + variances[is_known].mean()
    estimates = np.where(np.isnan(finals), minimum + offset * np.expm1(targets), finals)
    return estimates, variances / (np.nanvar(targets) + variances.mean() + 1e-12)
