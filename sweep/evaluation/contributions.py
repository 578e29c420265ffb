"""Each raw column's contribution to a prediction: Shapley values, from SHAP's kernel method.

A column that is left out of a coalition takes its value from a reference row. That row follows from
the encoding, so a run stores no training rows, and a coalition costs one prediction.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from sweep.data.columns.column import Column
from sweep.data.encode.features import encode_features
from sweep.data.encoding import Encoding, NumberRule
from sweep.storage.saved_model import convert_logits

LogitsFunction = Callable[[np.ndarray], np.ndarray]

_BASE_COALITIONS, _COALITIONS_PER_COLUMN = 128, 4
SUMMARY_SECONDS = 1.0
_SECONDS_PER_COALITION = 4e-5  # in SHAP itself
_MIN_SUMMARY_ROWS, _MAX_SUMMARY_ROWS = 3, 50
_MAX_SUMMARY_COLUMNS = 15
_GENERATOR_LOCK = threading.Lock()


def compute_contributions(
    encoding: Encoding,
    predict_logits: LogitsFunction,
    x: np.ndarray,
    class_index: int | None = None,
) -> np.ndarray:
    """Explain a regression's prediction, or the probability of one class.

    Args:
        encoding: The run's encoding.
        predict_logits: The model.
        x: Encoded rows.
        class_index: By default the second of two classes, or else each row's predicted class.

    Returns:
        [row, column + 1]: the contributions in the order of `encoding.readings`, and last the
        output for the reference row. A row's sum is its own output.
    """
    from shap import KernelExplainer

    table = np.vstack([_encode_reference_row(encoding), x])
    columns = _get_feature_owners(encoding)
    outputs = convert_logits(encoding, predict_logits(table))
    if class_index is None and encoding.task == "binary":
        class_index = 1
    chosen = outputs[1:].argmax(axis=1) if class_index is None else np.full(len(x), class_index)
    explained, output_indices = np.unique(chosen, return_inverse=True)

    def predict_outputs(sources: np.ndarray) -> np.ndarray:
        """`sources[i, j]` is the row of `table` from which the i-th input takes column j."""
        mixed = table[sources.astype(int)[:, columns], np.arange(encoding.width)]
        return convert_logits(encoding, predict_logits(mixed))[:, explained]

    values = np.zeros((len(x), len(encoding.rules)))
    if not values.size:
        return np.c_[values, outputs[0, chosen]]
    explainer = KernelExplainer(predict_outputs, np.zeros_like(values[:1]))
    for row, output_index in enumerate(output_indices):
        # A column that equals the reference contributes exactly 0, and takes no coalitions.
        differs = np.bincount(columns, x[row] != table[0], values.shape[1]) > 0
        with _GENERATOR_LOCK, _seed_global_generator():
            values[row] = explainer.shap_values(
                differs * (row + 1.0), nsamples=_count_coalitions(differs.sum()), l1_reg=False
            )[:, output_index]
    return np.c_[values, outputs[0, chosen]]


def summarize_contributions(
    encoding: Encoding, predict_logits: LogitsFunction, x: np.ndarray, row_seconds: float
) -> dict[str, Any] | None:
    """Explain a sample of `x` for the report, or return None if the model is too slow for that.

    `ranks` places a number or a date among the sample's, from 0 to 1.
    """
    seconds = _count_coalitions(len(encoding.rules)) * (row_seconds + _SECONDS_PER_COALITION)
    row_count = min(int(SUMMARY_SECONDS / seconds), _MAX_SUMMARY_ROWS, len(x))
    if row_count < _MIN_SUMMARY_ROWS or not encoding.rules:
        return None
    x = x[np.random.default_rng(0).choice(len(x), row_count, replace=False)]
    values = compute_contributions(encoding, predict_logits, x)[:, :-1]
    get_first_feature = _get_feature_owners(encoding).tolist().index

    def compute_ranks(column: int) -> list[float] | None:
        if not isinstance(encoding.rules[column], NumberRule):
            return None
        ranks = np.unique(x[:, get_first_feature(column)], return_inverse=True)[1]
        return (ranks / max(ranks.max(), 1)).round(2).tolist()

    return {
        "class": encoding.classes[1] if encoding.task == "binary" else None,
        "columns": [
            {
                "name": encoding.readings[column].name,
                "values": [float(f"{value:.4g}") for value in values[:, column]],
                "ranks": compute_ranks(column),
            }
            for column in np.argsort(-np.abs(values).mean(axis=0))[:_MAX_SUMMARY_COLUMNS]
        ],
    }


def _count_coalitions(column_count: int) -> int:
    return _BASE_COALITIONS + _COALITIONS_PER_COLUMN * int(column_count)


def _get_feature_owners(encoding: Encoding) -> np.ndarray:
    """Return the index of each feature's column. An unused feature, always 0, gets the first."""
    owners = [index for index, rule in enumerate(encoding.rules) for _ in rule.suffixes]
    return np.array(owners + [0] * (encoding.width - len(owners)))


def _encode_reference_row(encoding: Encoding) -> np.ndarray:
    """Encode the training rows' median of each number or date, and their most frequent labels."""
    columns = []
    for spec, rule in zip(encoding.readings, encoding.rules, strict=True):
        if isinstance(rule, NumberRule):
            columns.append(Column(spec, np.array([rule.median])))
        else:
            label = next(iter(rule.scored or rule.levels), "")
            columns.append(Column(spec, np.array([0]), pa.chunked_array([[label]])))
    return encode_features(columns, encoding.rules, np.arange(1), encoding.width)


@contextmanager
def _seed_global_generator() -> Iterator[None]:
    """SHAP draws from NumPy's global generator, and a row's result must not depend on others."""
    state = np.random.get_state(legacy=False)  # noqa: NPY002
    np.random.seed(0)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
