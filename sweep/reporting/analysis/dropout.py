"""The best dropout for each width, and its uncertainty."""

from dataclasses import dataclass

import numpy as np

from surrogate.analysis.holdout import AnalysisNotApplicableError
from surrogate.analysis.reliability import Forecast
from surrogate.analysis.surface import Surface
from surrogate.analysis.trough import Trough, compute_min_tolerance, trace_trough
from sweep.reporting.analysis.searched import SearchedTrials, get_nested
from sweep.storage.run import Run


@dataclass(frozen=True)
class DropoutBand:
    """The best dropout for each width, with the range of rates that may be as good."""

    trough: Trough
    basis: str  # a noun phrase that names the source of the tolerance


def has_analysis_settings(run: Run) -> bool:
    """Return whether `analysis.width` and `analysis.dropout` are set."""
    return get_nested(run.settings, "analysis", "width") is not None


def get_width_and_dropout_names(run: Run) -> tuple[str, str]:
    """Return `analysis.width` and `analysis.dropout`, or else the built-in network's names."""
    if has_analysis_settings(run):
        return run.settings["analysis"]["width"], run.settings["analysis"]["dropout"]
    return "units", "dropout"


def find_width_and_dropout_axes(run: Run) -> tuple[int, int]:
    """Return the indices of the width's and the dropout's axes.

    Raises:
        AnalysisNotApplicableError: Unless both vary and are numeric, with positive widths.
    """
    width, dropout = get_width_and_dropout_names(run)
    numeric = {axis.name: j for j, axis in enumerate(run.space.axes) if axis.is_ordered}
    if not {width, dropout} <= set(numeric):
        raise AnalysisNotApplicableError(f"It needs {width} and {dropout} to be numbers that vary.")
    if run.space.axes[numeric[width]].decode(np.zeros(1))[0] <= 0:
        raise AnalysisNotApplicableError(f"It needs every value of {width} to be above 0.")
    return numeric[width], numeric[dropout]


def compute_best_dropout(
    searched: SearchedTrials, surface: Surface | AnalysisNotApplicableError, tolerance: float = 0.0
) -> Trough:
    """Return the surrogate's best dropout for each width, and the rates within `tolerance`."""
    units, dropout = find_width_and_dropout_axes(searched.run)
    if isinstance(surface, AnalysisNotApplicableError):
        raise surface
    for name in get_width_and_dropout_names(searched.run):
        if name not in searched.anchor:
            raise AnalysisNotApplicableError(f"The {searched.anchor_name} does not use {name}.")
    return trace_trough(surface, searched.anchor_point, units, dropout, tolerance)


def compute_dropout_band(
    searched: SearchedTrials,
    surface: Surface | AnalysisNotApplicableError,
    forecast: Forecast | AnalysisNotApplicableError,
) -> DropoutBand:
    """Return the best dropout, with the largest of three error estimates as its tolerance."""
    _, dropout = find_width_and_dropout_axes(searched.run)
    if isinstance(surface, AnalysisNotApplicableError):
        raise surface
    if isinstance(forecast, AnalysisNotApplicableError):
        raise forecast
    tolerances = {
        "the surrogate's usual error on good trials that it had not seen": (
            forecast.scatter(searched.metric.sign)
        ),
        "the standard deviation of the winner's score over seeds": get_nested(
            searched.run.summary, "best", "score_sd"
        )
        or 0.0,
    }
    if searched.winner is not None:
        basis = "the amount by which the surrogate underrates the winner"
        tolerances[basis] = compute_min_tolerance(surface, searched.anchor_point, dropout)
    basis = max(tolerances, key=tolerances.__getitem__)
    return DropoutBand(compute_best_dropout(searched, surface, tolerances[basis]), basis)
