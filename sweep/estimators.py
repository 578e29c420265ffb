"""scikit-learn estimators. `fit` is a whole run; prediction needs neither Ray nor files."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from sweep import api
from sweep.config.overrides import format_override
from sweep.data import limits
from sweep.data.encoding import encode_labels
from sweep.data.read.typed import as_frame
from sweep.errors import InputError
from sweep.predict import Predictor

_TARGET, _WEIGHT = "y (target)", "sample_weight (weight)"
_MAX_VALIDATION_ROWS = 10_000
_OBJECT_LABEL_TYPES = ("interval", "date", "datetime", "period", "time", "timedelta")


class _ZoomEstimator(BaseEstimator):
    def __init__(
        self,
        *,
        time_limit: str | None = None,
        trials: int | None = None,
        metric: str = "loss",
        refit: bool = False,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        out: str | os.PathLike[str] | None = None,
        verbose: bool = False,
    ) -> None:
        self.time_limit = time_limit
        self.trials = trials
        self.metric = metric
        self.refit = refit
        self.settings = settings
        self.random_state = random_state
        self.out = out
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        # How many trials fit in a time limit varies, and only `trials` alone lifts the limit.
        tags.non_deterministic = self.time_limit is not None or self.trials is None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one ONNX file, with an input for each column that it uses.

        Args:
            path: The file to write.

        Raises:
            InputError: If ONNX cannot express a column.
        """
        from sweep.export.model import write_onnx_model

        check_is_fitted(self)
        write_onnx_model(self._get_typed_predictor(), Path(path))

    def _get_typed_predictor(self) -> Predictor:
        return self.predictor_

    def _fit_table(self, X: Any, y: Any, task: str, sample_weight: Any) -> Self:
        self.__dict__.pop("predictor_", None)  # A failed fit must not keep the previous model.
        table = self._validate_table(X, reset=True)
        check_consistent_length(table, y)
        fixed: dict[str, Any] = {"split.test": 0, "dataset.task": task}
        # A large table has one validation split in place of folds, and those rows never train.
        fixed["split.validation"] = min(0.2, _MAX_VALIDATION_ROWS / len(table))
        if not hasattr(self, "feature_names_in_"):
            # In an unnamed column, consecutive integers are a feature and not a row ID.
            fixed["dataset.numbers"] = list(table.select_dtypes("number").columns)
        table = table.assign(**{_TARGET: y})
        if sample_weight is not None:
            table[_WEIGHT] = _validate_weights(sample_weight, len(table))
            fixed["dataset.weight"] = _WEIGHT
        overrides = [
            format_override(key, value) for key, value in (fixed | self._get_settings()).items()
        ]
        with TemporaryDirectory(prefix="zoomsweep") as temporary_directory:
            result = api.run(
                *overrides,
                data=table,
                target=_TARGET,
                quiet=not self.verbose,
                **{
                    "out": Path(self.out or Path(temporary_directory, "run")),
                    **(self.settings or {}),
                },
            )
            self.summary_, self.trials_ = result.summary, result.trials
            self.best_params_ = result.winner
            self.predictor_ = Predictor.from_directory(result.stored.folder)
        return self

    def _get_settings(self) -> dict[str, Any]:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        keys = {"time_limit": self.time_limit, "trials": self.trials, "metric": self.metric}
        specified = {key: value for key, value in keys.items() if value is not None}
        return specified | {"seed": seed, "refit": self.refit}

    def _predict_frame(self, X: Any, interval: float | None = None) -> pd.DataFrame:
        check_is_fitted(self)
        table = self._validate_table(X, reset=False)
        # A cross-validation fold can consist entirely of unseen labels.
        return self.predictor_(table, interval=interval, new_labels=True)

    def _explain_rows(self, X: Any, label: str | None = None) -> pd.DataFrame:
        check_is_fitted(self)
        return self.predictor_.explain(self._validate_table(X, reset=False), label, new_labels=True)

    def _validate_table(self, X: Any, reset: bool) -> pd.DataFrame:
        """Validate `X` as scikit-learn does, and give it the column names of `fit`."""
        if isinstance(X, pd.DataFrame):
            table = validate_data(self, X, reset=reset, skip_check_array=True)
        elif hasattr(X, "to_pandas"):  # Arrow and Polars, whose columns have names and types.
            return self._validate_table(as_frame(X), reset)
        else:
            # With dtype=object, numbers in a list of rows are not converted to strings.
            dtype = object if isinstance(X, list | tuple) else None
            array = validate_data(
                self,
                X,
                reset=reset,
                dtype=dtype,
                ensure_all_finite="allow-nan",
                ensure_min_samples=limits.MIN_ROWS if reset else 1,
            )
            if array.dtype == object and not all(map(pd.api.types.is_scalar, array.flat)):
                raise TypeError("each cell of the argument must be a string or a number")
            table = pd.DataFrame(array).infer_objects()
        unnamed = [f"x{k}" for k in range(self.n_features_in_)]
        return table.set_axis(getattr(self, "feature_names_in_", unnamed), axis="columns")

    def _validate_target(self, y: Any, dtype: type | None) -> np.ndarray:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = column_or_1d(y, warn=True)
        if pd.isna(y).any():
            raise InputError("y contains NaN or missing values; leave those rows out")
        return check_array(y, ensure_2d=False, dtype=dtype, input_name="y")


class ZoomClassifier(ClassifierMixin, _ZoomEstimator):
    """An ensemble of small neural networks, tuned on the rows that it is fitted to.

    Args:
        time_limit: The duration of each `fit`, including start-up, such as "30s". By default three
            minutes, or unlimited if `trials` is set.
        trials: The maximum number of configurations. Without `time_limit`, the model is
            reproducible.
        metric: The metric to optimize.
        refit: Whether to train the chosen networks again on all rows, with none held out.
        settings: Other keywords of `sweep.run`, such as `{"split": {"group": "site"}}`.
        random_state: The run's seed.
        out: A directory that keeps one run and its report. The same rows resume it and others are
            rejected, so omit it in cross-validation.
        verbose: Whether to print progress.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run a search, and keep its ensemble in memory.

        Args:
            X: A DataFrame or a dense array of at least 10 raw rows.
            y: The class labels.
            sample_weight: A non-negative weight for each row.

        Raises:
            InputError: If the data or a setting is not valid.
        """
        y = self._validate_target(y, dtype=None)
        # scikit-learn rejects object labels other than strings, such as intervals and dates.
        is_typed = y.dtype == object and pd.api.types.infer_dtype(y) in _OBJECT_LABEL_TYPES
        if not is_typed:
            check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        task = "multiclass" if len(self.classes_) > 2 else "binary"
        return self._fit_table(
            X, pd.Categorical.from_codes(codes, self._get_class_names()), task, sample_weight
        )

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class, or apply the threshold that the metric chose.

        Args:
            X: Raw rows, with the columns of `fit`.
        """
        names = self._predict_frame(X)["prediction"]
        return self.classes_[self._get_class_names().get_indexer(names)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities, [row, class], in the order of `classes_`.

        Args:
            X: Raw rows, with the columns of `fit`.
        """
        predictions = self._predict_frame(X)
        return predictions[[f"probability_{name}" for name in self._get_class_names()]].to_numpy()

    def explain(self, X: Any, label: Any = None) -> pd.DataFrame:
        """Return each column's contribution and `base_value`, which add up to a probability.

        Args:
            X: Raw rows, with the columns of `fit`.
            label: The class to explain. By default the second of two classes, or else each row's
                predicted class.
        """
        check_is_fitted(self)
        if label is not None and label not in list(self.classes_):
            raise InputError(f"label must be one of {self.classes_.tolist()}, not {label!r}")
        index = None if label is None else list(self.classes_).index(label)
        return self._explain_rows(X, None if index is None else self._get_class_names()[index])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. Unlike `accuracy_score`, this accepts every type of label.

        Args:
            X: Raw rows, with the columns of `fit`.
            y: The true labels.
            sample_weight: A weight for each row.
        """
        y = column_or_1d(y, warn=True)
        check_consistent_length(predicted := self.predict(X), y, sample_weight)
        return float(np.average(predicted == y, weights=sample_weight))

    def _get_typed_predictor(self) -> Predictor:
        """The run knows the classes only by their names, so restore those of `classes_`."""
        encoding = self.predictor_.encoding
        labels = pd.Series(self.classes_[self._get_class_names().get_indexer(encoding.classes)])
        fields: dict[str, Any] = {"labels": encoding.classes} | encode_labels(labels)
        return replace(self.predictor_, encoding=replace(encoding, **fields))

    def _get_class_names(self) -> pd.Index:
        """Return the classes as unique strings, quoted if any is empty or padded with spaces."""
        names = pd.Index(self.classes_.astype(str))
        is_plain = all(name and name == name.strip() for name in names)
        return names if is_plain else names.map(repr)


class ZoomRegressor(RegressorMixin, _ZoomEstimator):
    """`ZoomClassifier`'s counterpart for a numeric target.

    Args:
        time_limit: The duration of each `fit`, including start-up, such as "30s". By default three
            minutes, or unlimited if `trials` is set.
        trials: The maximum number of configurations. Without `time_limit`, the model is
            reproducible.
        metric: The metric to optimize.
        refit: Whether to train the chosen networks again on all rows, with none held out.
        settings: Other keywords of `sweep.run`, such as `{"split": {"group": "site"}}`.
        random_state: The run's seed.
        out: A directory that keeps one run and its report. The same rows resume it and others are
            rejected, so omit it in cross-validation.
        verbose: Whether to print progress.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run a search, and keep its ensemble in memory.

        Args:
            X: A DataFrame or a dense array of at least 10 raw rows.
            y: The target values.
            sample_weight: A non-negative weight for each row.

        Raises:
            InputError: If the data or a setting is not valid.
        """
        return self._fit_table(
            X, self._validate_target(y, dtype=np.float64), "regression", sample_weight
        )

    def predict(self, X: Any, interval: float | None = None) -> np.ndarray | pd.DataFrame:
        """Return the predicted target of each row.

        Args:
            X: Raw rows, with the columns of `fit`.
            interval: A probability, such as 0.9. The result is then a DataFrame of `prediction`
                and the bounds `lower` and `upper`, which hold the target with that probability.
        """
        frame = self._predict_frame(X, interval)
        return frame["prediction"].to_numpy(np.float64) if interval is None else frame

    def explain(self, X: Any) -> pd.DataFrame:
        """Return each column's contribution and `base_value`, which add up to the prediction.

        Args:
            X: Raw rows, with the columns of `fit`.
        """
        return self._explain_rows(X)


def _validate_weights(sample_weight: Any, row_count: int) -> np.ndarray:
    weight = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weight.shape != (row_count,):
        raise InputError(f"sample_weight must have the shape ({row_count},), not {weight.shape}")
    if weight.min() < 0 or not weight.any():
        raise InputError("sample_weight must not be negative, nor zero for every row")
    return weight
