"""Numbers, configurations and metrics as plain text, the same in the terminal and on the pages."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

MISSING = "–"
_METRIC_LABELS = {
    "auc": "AUC",
    "average_precision": "average precision",
    "f1": "F1",
    "balanced_accuracy": "balanced accuracy",
    "mae": "MAE",
}
_NON_STRING_LITERAL = re.compile(r"-?\d+(\.\d+)?|True|False|null")
_SPLIT_LABELS = {"val": "validation", "train": "training"}


def format_value(value: Any, digits: int = 3) -> str:
    """Format a number to `digits` significant figures, and any other value as in the settings."""
    if isinstance(value, list | tuple):
        return "[" + ", ".join(format_value(entry, digits) for entry in value) + "]"
    if isinstance(value, bool) or not isinstance(value, Real):
        return "null" if value is None else str(value)
    if isinstance(value, Integral):
        return f"{int(value):,}"
    number = float(value)
    if not math.isfinite(number):
        return MISSING
    return f"{number:,.0f}" if 10**digits - 1 <= abs(number) < 1e9 else f"{number:.{digits}g}"


def format_cell(value: Any, digits: int = 4) -> str:
    """Format a table cell as `format_value` does, with a dash for None."""
    return MISSING if value is None else format_value(value, digits)


def format_hyperparameter(value: Any, digits: int = 3) -> str:
    """Format a value as `format_value` does, but so that 1, 1.0 and "1" all look different."""
    if isinstance(value, list | tuple):
        return "[" + ", ".join(format_hyperparameter(item, digits) for item in value) + "]"
    text = format_value(value, digits)
    if isinstance(value, str) and _NON_STRING_LITERAL.fullmatch(text):
        return f'"{text}"'
    return f"{text}.0" if isinstance(value, float) and re.fullmatch(r"-?\d+", text) else text


def format_config(config: Mapping[str, Any]) -> str:
    """Format a configuration as "name=value, name=value"."""
    return ", ".join(f"{name}={format_hyperparameter(value)}" for name, value in config.items())


def get_metric_label(name: str, task: str) -> str:
    """Return a metric's display name, such as "RMSE" for a regression's loss."""
    return "RMSE" if (name, task) == ("loss", "regression") else _METRIC_LABELS.get(name, name)


def get_column_label(column: str, task: str) -> str:
    """Return a column's display name, such as "validation RMSE" for a regression's val_loss."""
    split_name, _, name = column.partition("_")
    if split_name in _SPLIT_LABELS and name in ("loss", "accuracy", *_METRIC_LABELS):
        return f"{_SPLIT_LABELS[split_name]} {get_metric_label(name, task)}"
    return column


def capitalize_first(text: str) -> str:
    """Return `text` with its first character in upper case, and the rest unchanged."""
    return text[:1].upper() + text[1:]


def escape_spreadsheet_formula(label: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `label` as a formula."""
    is_number = re.fullmatch(r"[-+]*[\d.,]*([eE][-+]?\d+)?%?", label)
    is_formula = label.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{label}" if is_formula and not is_number else label
