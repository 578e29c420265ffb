"""Prediction intervals for a regression, by normalized split conformal prediction.

A small forest predicts the size of a row's error. The validation errors, each divided by its
predicted size, give the multiplier for any coverage. All values are in standardized target units.
"""

import io
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any
from zipfile import BadZipFile

import numpy as np

from sweep.data.rows import Rows
from sweep.errors import InputError
from sweep.storage import files

_MAX_ROWS = 20_000
_MAX_WORK = 400_000  # rows times the features that a split tries, which takes about a second
_TREE_PAIR_COUNT = 16
_MAX_DEPTH = 9
_MAX_SPLIT_FEATURES = 200
_MIN_LEAF_ROWS = 10
_MIN_GROUPS = 10
_MIN_SCALE = 1e-9
_BLOCK_ROWS = 512  # so that a block's nodes stay in the cache
_REPORTED_LEVELS = (0.5, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class IntervalModel:
    """The forest as arrays of nodes, and the calibration scores. It needs only NumPy.

    Attributes:
        roots: [tree], the index of each tree's first node.
        features: [node], the feature that a node tests. The last one is the prediction.
        thresholds: [node], above which a row goes to the second child.
        children: [node, 2]. A leaf is its own child.
        scales: [node], the mean absolute error of the node's rows.
        scores: The validation errors divided by their scales, in ascending order.
        levels: The coverage that each of `scores` gives.
    """

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    scales: np.ndarray
    scores: np.ndarray
    levels: np.ndarray

    @staticmethod
    def from_bytes(stored: bytes) -> "IntervalModel":
        """Parse the result of `to_bytes`, or raise `InputError`."""
        try:
            with np.load(io.BytesIO(stored)) as arrays:
                return IntervalModel(**arrays)
        except (BadZipFile, EOFError, TypeError, ValueError):
            raise InputError(f"{files.INTERVALS} is damaged") from None

    def to_bytes(self) -> bytes:
        """Return the arrays as an .npz file."""
        np.savez_compressed(file := io.BytesIO(), **asdict(self))
        return file.getvalue()

    def get_multiplier(self, level: float) -> float:
        """Return the half-width, in scales, of intervals that cover the fraction `level` of rows.

        Raises:
            InputError: If `level` is not a fraction, or the validation rows are too few for it.
        """
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"interval must be between 0 and 1, such as 0.9, not {level!r}")
        if level > self.levels[-1]:
            raise InputError(
                f"interval ({level}) must not exceed {np.floor(self.levels[-1] * 1e5) / 1e5}, "
                f"since the model was calibrated on {len(self.levels):,} validation rows"
            )
        return float(self.scores[self.levels.searchsorted(level)])

    def predict_scales(self, x: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """Return the expected absolute error of each row of `x`, whose prediction is `logits`."""
        scales = np.empty(len(x))
        for start in range(0, len(x), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            inputs = np.hstack([x[block], logits[block]], dtype=np.float32)
            # Flat indices, since `take` is several times faster than indexing by two arrays.
            offsets = np.arange(0, inputs.size, inputs.shape[1])[:, None]
            nodes = np.tile(self.roots, (len(inputs), 1))
            for _ in range(_MAX_DEPTH):
                values = inputs.take(offsets + self.features.take(nodes))
                nodes = self.children.take(2 * nodes + (values > self.thresholds.take(nodes)))
            scales[block] = self.scales.take(nodes).mean(axis=1)
        return scales + _MIN_SCALE


def fit_interval_model(
    rows: Rows, indices: np.ndarray, logits: np.ndarray, groups: np.ndarray | None = None
) -> IntervalModel | None:
    """Calibrate intervals on validation rows, or return None if fewer than two have weight.

    Args:
        rows: A table without the test rows.
        indices: The validation rows in it.
        logits: [index, 1], from networks that did not train on that row.
        groups: Each table row's group, if rows can have correlated errors.
    """
    from sklearn.tree import ExtraTreeRegressor

    rng = np.random.default_rng(0)
    weight = np.ones(len(indices)) if rows.weight is None else rows.weight[indices].astype(float)
    max_features = min(rows.x.shape[1] + 1, _MAX_SPLIT_FEATURES)
    sample = rng.permutation(np.flatnonzero(weight))[: min(_MAX_WORK // max_features, _MAX_ROWS)]
    if len(sample) < 2:
        return None
    indices, logits, weight = indices[sample], logits[sample], weight[sample]
    inputs = np.hstack([rows.x[indices], logits], dtype=np.float32)
    errors = np.abs(rows.y[indices] - logits[:, 0])
    group = np.unique(indices if groups is None else groups[indices], return_inverse=True)[1]
    if group.max() + 1 < _MIN_GROUPS:
        group = np.arange(len(indices))

    # Each tree is fitted to half of the groups and scales the others, so no error scales itself.
    trees, scales = [], np.full(len(errors), _MIN_SCALE)
    for seed in range(_TREE_PAIR_COUNT):
        half = rng.permutation(group.max() + 1)[group] % 2 == 0
        for is_fitted in (half, ~half):
            tree = ExtraTreeRegressor(
                max_depth=_MAX_DEPTH,
                min_samples_leaf=_MIN_LEAF_ROWS,
                max_features=max_features,
                random_state=seed,
            ).fit(inputs[is_fitted], errors[is_fitted], weight[is_fitted])
            scales[~is_fitted] += tree.predict(inputs[~is_fitted]) / _TREE_PAIR_COUNT
            trees.append(tree.tree_)
    order = np.argsort(scores := errors / scales)
    # The row to predict counts as one more, whose score may be the largest.
    levels = weight[order].cumsum() / (weight.sum() + weight @ weight / weight.sum())
    return IntervalModel(**_concatenate_trees(trees), scores=scores[order], levels=levels)


def estimate_fitting_seconds(rows: Rows) -> float:
    """Estimate the CPU time of `fit_interval_model`."""
    return min(rows.x.size / _MAX_WORK, 1.0)


def _concatenate_trees(trees: list[Any]) -> dict[str, np.ndarray]:
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
    node_indices, offsets = np.arange(len(children))[:, None], roots.repeat(sizes)[:, None]
    return {
        "roots": roots,
        "features": np.concatenate([tree.feature for tree in trees]).clip(0),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "children": np.where(children < 0, node_indices, children + offsets),
        "scales": np.concatenate([tree.value.ravel() for tree in trees]),
    }


def measure_coverage(
    model: IntervalModel, test: Rows, logits: np.ndarray, target_scale: float
) -> list[dict[str, Any]]:
    """Return, for a few levels, the fraction of the test rows that lie inside their intervals.

    `thirds` has the same for the rows with the narrowest, the middle and the widest intervals.
    """
    weight = np.ones(len(test.y)) if test.weight is None else test.weight
    scales, errors = model.predict_scales(test.x, logits), np.abs(test.y - logits[:, 0])
    order = np.argsort(scales, kind="stable")
    order = order[weight[order] > 0]

    def describe_rows(level: float, rows: np.ndarray) -> dict[str, float]:
        half_widths = scales[rows] * model.get_multiplier(level)
        return {
            "covered": float(np.average(errors[rows] <= half_widths, weights=weight[rows])),
            "width": float(2 * target_scale * np.average(half_widths, weights=weight[rows])),
        }

    return [
        {"level": level}
        | describe_rows(level, order)
        | {"thirds": [describe_rows(level, rows) for rows in np.array_split(order, 3)]}
        for level in _REPORTED_LEVELS
        if level <= model.levels[-1] and len(order) >= 3
    ]
