"""Split by time: train on the earliest rows, and validate and test on the latest."""

import numpy as np
import pandas as pd

from sweep.data.columns.column import Column
from sweep.data.encoding import DAY
from sweep.data.settings import SplitSettings
from sweep.data.split.partition import Partition, partition_rows
from sweep.errors import InputError

# The fraction of date changes that must have one direction. This tolerates late entries.
_MIN_ORDERED_FRACTION = 0.95
_MIN_DATES = 5
_MAX_SINGLE_DATE_FRACTION = 0.25
_MIN_DATED_FRACTION = 0.9
_NEW_YEAR_1900 = -25_567 * DAY  # The date that strptime gives a time of day.


def is_chronological(dates: np.ndarray) -> bool:
    """Return whether `dates` ascend or descend, with enough different values for a split."""
    known = dates[~np.isnan(dates)]
    if len(known) < _MIN_DATED_FRACTION * len(dates) or known.max() - _NEW_YEAR_1900 < DAY:
        return False
    steps = np.diff(known)
    # A step across the whole span starts the next series, such as another shop's rows.
    steps = steps[np.abs(steps) < np.ptp(known)]
    forward, back = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if max(forward, back) < _MIN_ORDERED_FRACTION * (forward + back):
        return False
    counts = np.unique_counts(known).counts
    return len(counts) >= _MIN_DATES and counts.max() <= _MAX_SINGLE_DATE_FRACTION * len(dates)


def compute_time_ranks(column: Column, groups: np.ndarray | None) -> np.ndarray:
    """Rank the times, with missing ones first. A group's rows all get its latest time."""
    times = np.nan_to_num(column.values, nan=-np.inf)
    if groups is not None:
        latest = pd.Series(times).groupby(groups).transform("max").to_numpy()
        times = np.where(groups < 0, times, latest)
    return pd.factorize(times, sort=True)[0]


def split_by_time(
    column: Column, time_ranks: np.ndarray, assignments: np.ndarray | None, split: SplitSettings
) -> Partition:
    try:
        return partition_rows(
            np.argsort(-time_ranks, kind="stable"), time_ranks, assignments, split, forward=True
        )
    except InputError:
        raise InputError(
            f"{column.spec.name!r} has too few different times ({time_ranks.max() + 1:,}); "
            "lower split.folds, or shuffle the rows with split.time=none"
        ) from None


def describe_time(column: Column, partition: Partition, is_explicit: bool) -> str:
    spec, times = column.spec, column.values
    starts = []
    for name, rows in (("validation", partition.folds[0][1]), ("test", partition.test)):
        if len(known := times[rows][~np.isnan(times[rows])]):
            first = known.min()
            text = np.datetime64(int(first), "s") if spec.kind == "date" else f"{first:.15g}"
            starts.append(f"{name} from {str(text).removesuffix('T00:00:00')}")
    undated = np.count_nonzero(np.isnan(times))
    return (
        ("Split by" if is_explicit else "The rows are in the order of")
        + f" {spec.name!r}: the latest are held out, {', '.join(starts)}."
        + f" Rows with no time ({undated:,}) count as the earliest." * bool(undated)
        + " split.time=none shuffles them instead." * (not is_explicit)
    )
