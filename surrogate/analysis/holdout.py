"""Held-out trials, and the way an analysis declines to run."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

FOLDS = 5
MIN_TRIALS = 40  # leaves eight held-out trials; an error on fewer says little


class AnalysisNotApplicableError(Exception):
    """An analysis does not apply to these trials. The message is a sentence that says why."""


def try_analysis(analysis: Callable[..., T], *arguments: Any) -> T | AnalysisNotApplicableError:
    """An analysis's result, or its reason for having none."""
    try:
        return analysis(*arguments)
    except AnalysisNotApplicableError as reason:
        return reason


def require_min_count(count: int, least: int, what: str = "trials") -> None:
    if count < least:
        raise AnalysisNotApplicableError(f"It needs at least {least} {what}; there are {count}.")


def split_folds(
    count: int, labels: np.ndarray | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """(fitted, held-out) indices in random order. Each index is held out once.

    With `labels`, every fold has the labels in proportion.
    """
    order = np.random.default_rng(0).permutation(count)
    if labels is not None:
        order = order[np.argsort(labels[order], kind="stable")]
    fold = np.arange(count) % FOLDS
    return [(order[fold != k], order[fold == k]) for k in range(min(FOLDS, count))]


def split_holdout(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The one split on which all networks are scored, so that their errors compare."""
    require_min_count(count, MIN_TRIALS, "survey trials")
    return split_folds(count)[0]


def compute_mean_error(predicted: np.ndarray, actual: np.ndarray) -> float:
    return float(np.mean(np.abs(predicted - actual)))
