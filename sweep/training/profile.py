"""Statistics of the features on one fold's training rows, which layers use as settings."""

import numpy as np

from sweep.metrics.scores import Task
from sweep.training.caching import locked_cached_property
from sweep.training.folds import Folds, subsample_evenly

_MAX_FOREST_ROWS = 5000
_MAX_SPLIT_FEATURES = 100  # features tried for one split
_MAX_FOREST_WORK = 250_000  # rows times features tried
_MAX_FOREST_CLASSES = 32  # each is an output, so only the most frequent are used
_MIN_RELEVANCE = 1e-3


class FeatureProfile:
    """Each property is [feature], or [quantile, feature], and is computed on first use."""

    def __init__(self, task: Task, folds: Folds, fold: int) -> None:
        self._task, self._folds, self._fold = task, folds, fold

    @locked_cached_property
    def quartiles(self) -> np.ndarray:
        """The minimum, the three quartiles and the maximum."""
        # Sorting is vectorized, so it is faster than the five partitions that it makes trivial.
        rows = np.sort(self._folds.sample_features(self._fold), axis=0)
        return np.quantile(rows, np.linspace(0, 1, 5), axis=0)

    @locked_cached_property
    def variance(self) -> np.ndarray:
        return self._folds.sample_features(self._fold).var(axis=0)

    @locked_cached_property
    def relevance(self) -> np.ndarray:
        """Importance in a small forest, as a fraction of the greatest."""
        from sklearn.ensemble import ExtraTreesRegressor

        table, train = self._folds.rows, self._folds.splits[self._fold][0]
        feature_count = table.x.shape[1]
        if table.weight is not None:
            train = train[table.weight[train] > 0]
        if not len(train):
            return np.ones(feature_count)
        max_features = int(np.clip(feature_count // 2, 1, _MAX_SPLIT_FEATURES))
        rows = subsample_evenly(train, min(_MAX_FOREST_WORK // max_features, _MAX_FOREST_ROWS))
        y, weight = self._folds.get_targets(rows)
        if self._task.kind == "multiclass":
            classes_by_frequency = np.argsort(
                -np.bincount(y.astype(int), minlength=2), kind="stable"
            )
            y = y[:, None] == classes_by_frequency[:_MAX_FOREST_CLASSES]
        # Random splits are less biased against binary columns than optimal splits are.
        forest = ExtraTreesRegressor(
            30, min_samples_leaf=8, max_features=max_features, random_state=0
        )
        x = np.asfortranarray(table.x[rows])  # a split reads one column
        importances = forest.fit(x, y, weight).feature_importances_
        return (
            importances / importances.max() + _MIN_RELEVANCE
            if importances.max() > 0
            else np.ones(feature_count)
        )
