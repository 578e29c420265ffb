"""`search.start`: the configurations that a search tries first."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import yaml

from surrogate.space.axis import Axis
from sweep.config.sizes import AUTO, Sizes
from sweep.config.sources import CONF
from sweep.config.space import Hyperparameters
from sweep.errors import InputError, suggest_names
from sweep.trial import Config


def check_start(search: Mapping[str, Any], space: Hyperparameters, auto: Mapping[str, Any]) -> None:
    """Check that each value in the user's `search.start` lies in the space.

    The list that `space=tabular` brings is exempt: the searcher clips it to the space.

    Args:
        search: The `search` section of the settings.
        space: The parsed space.
        auto: The space's entries whose `auto` is not resolved yet. An `auto` bound accepts any
            value, since `extend_sizes_to_start` moves it.

    Raises:
        InputError: If a name or a value is not in the space. The message gives the bounds.
    """
    for index, config in _list_user_configs(search):
        for name, value in config.items():
            key = f"search.start[{index}].{name}"
            if name not in space.names:
                raise InputError(
                    f"{key}: the space has no such name; {suggest_names(name, space.names)}"
                )
            if name in auto:
                _check_auto_value(key, name, value, auto[name])
            elif not (axis := _get_axis(space, name)).contains(value):
                raise InputError(f"{key} must be {_describe_domain(axis)}, not {value!r}")


def extend_sizes_to_start(sizes: Sizes, search: Mapping[str, Any]) -> Sizes:
    """Return `sizes` with each `auto` range extended to the values in the user's `search.start`."""
    extended = dict(sizes)
    for _, config in _list_user_configs(search):
        for name, value in config.items():
            if isinstance(bounds := extended.get(name), Mapping):
                low, high = min(bounds["low"], int(value)), max(bounds["high"], int(value))
                extended[name] = {**bounds, "low": low, "high": high}
    return extended


def _list_user_configs(search: Mapping[str, Any]) -> list[tuple[int, Config]]:
    start = search.get("start") or []
    if not (isinstance(start, list) and all(isinstance(config, dict) for config in start)):
        raise InputError(f"search.start must be a list such as [{{units: 64}}], not {start!r}")
    return [pair for pair in enumerate(start) if pair[1] not in _load_built_in_configs()]


@cache
def _load_built_in_configs() -> list[Config]:
    return yaml.safe_load((CONF / "space" / "tabular.yaml").read_bytes())["search"]["start"]


def _get_axis(space: Hyperparameters, name: str) -> Axis:
    if name in space.constants:
        return Axis(name, "choice", values=(space.constants[name],))
    return space.varying.axes[space.varying.names.index(name)]


def _check_auto_value(key: str, name: str, value: Any, entry: Any) -> None:
    if entry == AUTO:
        raise InputError(f"{key}: space.{name} is auto and does not vary; set space.{name}={value}")
    low, high = entry["low"], entry["high"]
    is_valid = type(value) is int and value >= (1 if low == AUTO else low)
    if not (is_valid and (high == AUTO or value <= high)):
        raise InputError(f"{key} must be an integer from {low} to {high}, not {value!r}")


def _describe_domain(axis: Axis) -> str:
    if axis.kind == "choice":
        return f"one of {list(axis.values)}" if axis.values[1:] else repr(axis.values[0])
    value_type = "an integer" if axis.kind == "int" else "a number"
    step = f" in steps of {axis.step}" if axis.step else ""
    return f"{value_type} from {axis.low} to {axis.high}{step}"
