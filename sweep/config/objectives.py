"""`metric`, `mode` and `constraints`: what a run optimizes, and within which bounds."""

from dataclasses import replace
from typing import Any

from sweep.errors import InputError, suggest_names
from sweep.metrics.constraints import FEASIBLE_COLUMN, Constraint, parse_constraint
from sweep.metrics.metric import METRIC_MODES, SIZE_METRIC, Metric, get_metric_column
from sweep.trial import METRIC_COLUMNS

MAX_OBJECTIVES = 4


def parse_objectives(
    metric: Any, mode: Any, hyperparameters: tuple[str, ...], is_built_in: bool
) -> tuple[Metric, ...]:
    """Validate the settings `metric` and `mode`.

    Args:
        metric: A name or a list of names.
        mode: `min`, `max`, a list with one for each name, or None for the built-in directions.
        hyperparameters: The names in the search space.
        is_built_in: Whether the model is the built-in network.

    Returns:
        The objectives. The first one selects the winner.

    Raises:
        InputError: A name or a mode is invalid.
    """
    names = metric if isinstance(metric, list) else [metric]
    modes = mode if isinstance(mode, list) else [None] * len(names) if mode is None else [mode]
    are_valid_names = all(name and isinstance(name, str) for name in names)
    if not (0 < len(names) <= MAX_OBJECTIVES and are_valid_names):
        raise InputError(f"metric must be a name or a list of up to {MAX_OBJECTIVES}, not {metric}")
    if len(modes) != len(names):
        raise InputError(f"mode must give min or max for each of the metrics {names}, not {mode!r}")
    report_keys = names
    names = [name.removeprefix("val_") if name in METRIC_COLUMNS else name for name in names]
    if len(set(names)) < len(names):
        raise InputError(f"metric names an objective twice: {metric}")
    for name in names:
        if is_built_in and name not in (*METRIC_MODES, SIZE_METRIC):
            raise InputError(
                f"metric: {name!r} is not known; "
                f"{suggest_names(name, (*METRIC_MODES, SIZE_METRIC))}"
            )
        if get_metric_column(name) in hyperparameters:
            raise InputError(f"metric: {name!r} is also the name of a hyperparameter")
    objectives = [
        replace(_build_metric(name, direction, is_built_in), report_key=key)
        for name, direction, key in zip(names, modes, report_keys, strict=True)
    ]
    return _order_network_objectives(objectives) if is_built_in else tuple(objectives)


def parse_constraints(
    texts: list[str], hyperparameters: tuple[str, ...], objectives: tuple[Metric, ...]
) -> tuple[Constraint, ...]:
    constraints = tuple(map(parse_constraint, texts))
    if constraints and FEASIBLE_COLUMN in (*hyperparameters, *(m.name for m in objectives)):
        raise InputError(
            f"constraints add the column {FEASIBLE_COLUMN!r}, so no hyperparameter or metric "
            "can have that name"
        )
    for constraint in constraints:
        if constraint.name in hyperparameters:
            raise InputError(
                f"constraints: {constraint.name!r} is a hyperparameter; bound it in the space"
            )
    return constraints


def _build_metric(name: str, mode: Any, is_built_in: bool) -> Metric:
    default_mode = "min" if name == SIZE_METRIC else METRIC_MODES.get(name, "")
    # A function's own `f1` may be anything, but a validation column has one direction.
    allowed_modes = (
        (default_mode,)
        if is_built_in or get_metric_column(name) == f"val_{name}"
        else ("min", "max")
    )
    if (mode or default_mode) not in allowed_modes:
        expected = " or ".join(allowed_modes)
        raise InputError(f"mode must be {expected} for the metric {name!r}, not {mode!r}")
    return Metric(name, mode or default_mode, is_built_in)


def _order_network_objectives(objectives: list[Metric]) -> tuple[Metric, ...]:
    """The trainer scores every network by the first metric, and by those that have a column."""
    first, *others = sorted(objectives, key=lambda objective: objective.name == SIZE_METRIC)
    if first.name == SIZE_METRIC:
        raise InputError(
            f"metric={SIZE_METRIC} needs a score beside it, as in metric=[loss,{SIZE_METRIC}]"
        )
    for objective in others:
        if objective.column not in (*METRIC_COLUMNS, SIZE_METRIC):
            raise InputError(
                f"metric: {objective.name} can only be the first of several objectives"
            )
    return (first, *others)
