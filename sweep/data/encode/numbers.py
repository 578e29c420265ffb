"""Encode numbers and dates as features."""

from collections.abc import Iterator

import numpy as np

from sweep.data.encoding import CYCLES, NumberRule, Tail

MIN_EXAMPLES = 3
# A value this many spreads from the median would compress the others when they are scaled.
_HEAVY_TAIL = 8
_QUANTILE_ROWS = 50_000


def fit_number(values: np.ndarray, is_date: bool, plain: bool) -> NumberRule:
    """Fit a rule to the training values. With `plain`, it only imputes and standardizes."""
    missing = np.isnan(values)
    seen = values[~missing] if not missing.all() else np.zeros(1)
    median = float(np.median(seen))
    filled = np.where(missing, median, values)
    if plain:
        return NumberRule(median, *_compute_moments(filled))
    minimum, maximum = float(seen.min()), float(seen.max())
    span = maximum - minimum
    sample = seen[:: 1 + len(seen) // _QUANTILE_ROWS]
    return NumberRule(
        median,
        *_compute_moments(filled),
        bounds=(minimum - span, maximum + span),
        marks_missing=bool(missing.sum() >= MIN_EXAMPLES),
        tail=_fit_tail(filled, sample, median),
        periods=tuple(p for p in CYCLES if is_date and span > p / 2 and np.ptp(sample % p)),
    )


def _fit_tail(filled: np.ndarray, sample: np.ndarray, median: float) -> Tail | None:
    low, high = np.quantile(sample, [0.1, 0.9])
    others = np.abs(sample[sample != median] - median)
    # A column that is mostly one value has its spread in the others.
    spread = (high - low) / 2 or (np.median(others) if len(others) else 0.0)
    if not spread or np.abs(filled - median).max() <= _HEAVY_TAIL * spread:
        return None
    origin, width = median, float(spread)
    if filled.min() >= 0 and high - median > 2 * (median - low):
        # Positive, right-skewed values such as prices need a logarithm with its origin at zero.
        origin, width = 0.0, float(np.quantile(sample[sample > 0], 0.1))
    return Tail(origin, width, *_compute_moments(np.arcsinh((filled - origin) / width)))


def encode_number(rule: NumberRule, values: np.ndarray) -> Iterator[np.ndarray]:
    missing = np.isnan(values)
    filled = np.where(missing, rule.median, values)
    clipped = np.clip(filled, *rule.bounds) if rule.bounds else filled
    yield (clipped - rule.mean) / rule.deviation
    if rule.marks_missing:
        yield missing
    if tail := rule.tail:
        yield (np.arcsinh((clipped - tail.origin) / tail.width) - tail.mean) / tail.deviation
    for period in rule.periods:
        angle = (filled % period * (2 * np.pi / period)).astype(np.float32)
        yield np.sin(angle) * ~missing
        yield np.cos(angle) * ~missing


def _compute_moments(values: np.ndarray) -> tuple[float, float]:
    # Rounding leaves a constant column with a tiny deviation, which must not be divided by.
    deviation = float(values.std()) if values.min() < values.max() else 0.0
    return float(values.mean()), deviation or 1.0
