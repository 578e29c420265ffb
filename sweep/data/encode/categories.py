"""Encode categories: one-hot for frequent levels, and target encoding for many levels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data.encode.numbers import MIN_EXAMPLES
from sweep.data.encoding import CategoryRule
from sweep.data.read.text import Cells

_MAX_SCORED_LEVELS = 100_000
_PRIOR_ROWS = (0.5, 100.0)


def fit_category(
    codes: np.ndarray, keys: Cells, outputs: np.ndarray, max_levels: int
) -> CategoryRule:
    """Fit a rule to the training rows. `outputs` is their standardized target, [output, row]."""
    bins, keys = codes + 1, _prepend_missing_key(keys)
    counts = np.bincount(bins, minlength=len(keys))
    seen = np.flatnonzero(counts)
    seen = seen[np.lexsort((pc.rank(keys.take(seen)).to_numpy(), -counts[seen]))]
    common = seen[counts[seen] >= MIN_EXAMPLES][:max_levels]
    levels = tuple(keys.take(common if len(seen) > 2 else seen).to_pylist())
    if len(seen) <= max_levels:
        return CategoryRule(levels, is_pair=len(seen) == 2)
    scored = seen[:_MAX_SCORED_LEVELS]
    effects = [_compute_effects(bins, output, len(keys))[scored].round(5) for output in outputs]
    return CategoryRule(
        levels,
        scored=tuple(keys.take(scored).to_pylist()),
        effects=tuple(tuple(each.tolist()) for each in effects),
    )


def encode_category(rule: CategoryRule, codes: np.ndarray, keys: Cells) -> np.ndarray:
    """float32 [feature, row]. A rare or unseen level is all zeros."""
    level = _look_up(codes, keys, rule.levels)
    if rule.is_pair:
        return np.array([[-1, 1, 0]], np.float32)[:, level]
    features = np.zeros((len(rule.suffixes), len(codes)), np.float32)
    rows = np.flatnonzero(level >= 0)
    features[level[rows], rows] = 1
    if rule.effects:
        effects = np.pad(rule.effects, ((0, 0), (0, 1)))
        features[len(rule.levels) :] = effects[:, _look_up(codes, keys, rule.scored)]
    return features


def compute_cross_fitted_effects(
    codes: np.ndarray, outputs: np.ndarray, blocks: np.ndarray, is_ordered: bool
) -> np.ndarray:
    """Return each training row's target encoding, computed from the rows of other blocks.

    A mean that included the row's own target would leak it. Rows that also validate use only
    earlier blocks (`is_ordered`): otherwise a network could subtract a row's mean from its level's
    mean, and recover the targets of the row's own block.
    """
    bins, size, effects = codes + 1, codes.max() + 2, np.empty(outputs.shape, np.float32)
    for block in range(blocks.max() + 1):
        in_block = blocks == block
        others = blocks < block if is_ordered else ~in_block
        for feature, output in enumerate(outputs):
            effects[feature, in_block] = _compute_effects(bins[others], output[others], size)[
                bins[in_block]
            ]
    return effects


def _compute_effects(bins: np.ndarray, output: np.ndarray, size: int) -> np.ndarray:
    """Return each level's mean, shrunk toward zero according to the intraclass correlation."""
    counts, sums = (
        np.bincount(bins, minlength=size),
        np.bincount(bins, output, size),
    )
    # `output` has unit variance, so this is the correlation between two rows of one level.
    correlation = (sums @ sums - output @ output) / max(1, counts @ (counts - 1))
    return sums / (counts + np.clip(1 / max(correlation, 1e-9) - 1, *_PRIOR_ROWS))


def _prepend_missing_key(keys: Cells) -> Cells:
    return pa.chunked_array([[""], *keys.chunks], pa.string())


def _look_up(codes: np.ndarray, keys: Cells, known: tuple[str, ...]) -> np.ndarray:
    indices = pc.index_in(_prepend_missing_key(keys), pa.array(known, pa.string()))
    return indices.fill_null(-1).to_numpy()[codes + 1]
