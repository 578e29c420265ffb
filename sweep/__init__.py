"""Tune any model, or networks on a table: `run`, `open_run`, and scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sweep.errors import TrialPruned

if TYPE_CHECKING:
    from sweep.api import Result, open_run, run
    from sweep.estimators import ZoomClassifier, ZoomRegressor
    from sweep.keras_callback import KerasCallback as KerasCallback
    from sweep.search_cv.estimator import ZoomSearchCV

__all__ = [
    "Result",
    "TrialPruned",
    "ZoomClassifier",
    "ZoomRegressor",
    "ZoomSearchCV",
    "open_run",
    "run",
]


def __getattr__(name: str) -> Any:
    # Lazy, so that the command line can answer a typo before pandas is imported.
    if name == "KerasCallback":  # not in __all__, so that `import *` does not import Keras
        return import_module("sweep.keras_callback").KerasCallback
    if name == "ZoomSearchCV":
        return import_module("sweep.search_cv.estimator").ZoomSearchCV
    if name in __all__:
        module = "estimators" if name.startswith("Zoom") else "api"
        return getattr(import_module(f"sweep.{module}"), name)
    raise AttributeError(f"module 'sweep' has no attribute {name!r}")
