"""The built-in metrics, with their directions and tasks. Imports nothing heavy."""

from dataclasses import dataclass

_CLASSES = ("binary", "multiclass")


@dataclass(frozen=True)
class MetricSpec:
    mode: str  # min or max
    tasks: tuple[str, ...]
    needs_two_classes: bool = False  # among the rows scored, or it is undefined
    has_threshold: bool = False  # for two classes, one chosen on validation rows


METRICS = {
    "loss": MetricSpec("min", (*_CLASSES, "regression")),
    "accuracy": MetricSpec("max", _CLASSES),
    "auc": MetricSpec("max", _CLASSES, needs_two_classes=True),
    "average_precision": MetricSpec("max", _CLASSES, needs_two_classes=True),
    "f1": MetricSpec("max", _CLASSES, needs_two_classes=True, has_threshold=True),
    "balanced_accuracy": MetricSpec("max", _CLASSES, needs_two_classes=True, has_threshold=True),
    "mae": MetricSpec("min", ("regression",)),
}
