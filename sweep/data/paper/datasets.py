"""The paper's data sets. Every column is numeric, and is only imputed and standardized."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from sweep.data.columns.column import Column
from sweep.data.paper.kaggle import KaggleFile, fetch_file
from sweep.data.read.header import find_known_header
from sweep.data.read.layout import Layout
from sweep.data.read.numbers import parse_numbers
from sweep.data.read.source import read_table
from sweep.data.read.table import Table, find_name, match_name
from sweep.data.settings import DatasetSettings
from sweep.errors import InputError

_HEART_FILE = Path(__file__).parents[1] / "heart" / "heart_disease.csv"
_HEART = (
    *("age", "sex", "cp", "trestbps", "chol", "fbs", "restecg"),
    *("thalach", "exang", "oldpeak", "slope", "ca", "thal"),
)
_CARDIO = (
    *("id", "age", "gender", "height", "weight", "ap_hi", "ap_lo"),
    *("cholesterol", "gluc", "smoke", "alco", "active", "cardio"),
)
_UCI = "UCI Heart Disease (Janosi, Steinbrunn, Pfisterer and Detrano; CC BY 4.0)"
_OUTLIER_IQRS = 2.5


@dataclass(frozen=True)
class NamedDataset:
    """`columns` are in the file's order, and the last is the target."""

    credit: str
    columns: tuple[str, ...]
    kaggle: KaggleFile | None = None
    shipped_rows: int | None = None
    target_is_graded: bool = False
    zero_is_missing: tuple[str, ...] = ()
    outlier_columns: tuple[str, ...] = ()


_COMBINED = NamedDataset(_UCI, (*_HEART, "num"), target_is_graded=True, zero_is_missing=("chol",))
NAMED_DATASETS = {
    "cleveland": replace(_COMBINED, shipped_rows=303),
    "combined": _COMBINED,
    "combined_kaggle": NamedDataset(
        "Kaggle's johnsmith88/heart-disease-dataset",
        (*_HEART, "target"),
        KaggleFile(
            "johnsmith88/heart-disease-dataset",
            "heart.csv",
            "ddb2996b2f4db2e00aad13f4518200179ff69f79093838e3c21ffa672ebec0f1",
        ),
    ),
    "high_level": NamedDataset(
        "Kaggle's sulianova/cardiovascular-disease-dataset",
        _CARDIO,
        KaggleFile(
            "sulianova/cardiovascular-disease-dataset",
            "cardio_train.csv",
            "21a705d23381b0dfd6a6416da701b490744f1fc3b47e9ff3db3968c420ffa10c",
        ),
        # On the other columns, which are binary or ordinal, the rule would leave constants.
        outlier_columns=("age", "height", "weight", "ap_hi", "ap_lo"),
    ),
}


def read_named_dataset(named: NamedDataset, dataset: DatasetSettings) -> Table:
    path = Path(dataset.path or (fetch_file(named.kaggle) if named.kaggle else _HEART_FILE))
    layout = Layout(partial(find_known_header, names=named.columns, by_position=True, units={}))
    if path == _HEART_FILE:
        table = read_table(pd.read_csv(path, nrows=named.shipped_rows), dataset, layout)
        table = replace(table, source=named.credit)
    else:
        table = read_table(path, dataset, layout)
    if not table.has_header and len(table.names) == len(named.columns):
        table = replace(table, names=named.columns)
    if absent := [name for name in named.columns if match_name(name, table.names) is None]:
        raise InputError(
            f"{path} is not the {dataset.name} data: it has no column {absent[0]!r}; "
            "for a table of your own, use dataset=file"
        )
    if named.target_is_graded and dataset.task in (None, "binary"):
        table = _binarize_target(table, named.columns[-1])
    return _drop_outliers(table, named.outlier_columns)


def mask_zeros(named: NamedDataset | None, column: Column) -> Column:
    names = named.zero_is_missing if named and not column.is_category else ()
    if match_name(column.spec.name, names) is None:
        return column
    values = np.where(column.values == 0, np.nan, column.values)
    return replace(column, spec=replace(column.spec, zero_is_missing=True), values=values)


def _parse_column(table: Table, name: str) -> np.ndarray:
    return parse_numbers(table.find_column(name, "dataset").cells, "point").values


def _binarize_target(table: Table, name: str) -> Table:
    grades = np.full(len(table.kept), np.nan)
    grades[table.kept] = np.sign(_parse_column(table, name))
    columns = list(table.columns)
    columns[find_name(name, table.names, "dataset")] = pa.chunked_array([grades])
    notes = (*table.notes, f"Disease is {name} above 0.")
    get_values = table.get_typed_values and (lambda _, rows: pd.Series(grades[rows]))
    return replace(table, columns=columns, get_typed_values=get_values, notes=notes)


def _drop_outliers(table: Table, names: tuple[str, ...]) -> Table:
    """Apply the paper's outlier rule. It defines the data set, so it precedes the split."""
    outlying = np.zeros(len(table), bool)
    for name in names:
        values = _parse_column(table, name)
        low, high = pd.Series(values).quantile([0.25, 0.75])
        margin = _OUTLIER_IQRS * (high - low)
        outlying |= (values < low - margin) | (values > high + margin)
    rule = f"more than {_OUTLIER_IQRS} IQR outside the quartiles of {', '.join(names)}"
    return table.drop_rows(outlying, rule)
