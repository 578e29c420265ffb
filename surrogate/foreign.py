"""A Space as searchers other than ours can take it: flat Tune domains, with no conditions.

An axis that a domain would not describe exactly is searched through a proxy: a stepped range as its
position in [0, 1], and a choice among anything but strings and numbers as its index.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ray import tune

from surrogate.space.axis import is_number
from surrogate.space.space import Axis, Config, Space


def to_domains(space: Space) -> dict[str, Any]:
    return {axis.name: _build_domain(axis) for axis in space.axes}


def encode_external_config(space: Space, config: Mapping[str, Any]) -> Config:
    """A value for every domain; an inactive axis gives the one at which it rests."""
    values = {}
    for axis, position in zip(space.axes, space.encode([config]).T, strict=True):
        if axis.step:
            values[axis.name] = position.item()
        elif _is_numbered(axis):
            values[axis.name] = int(axis.get_cell_indices(position).item())
        else:
            values[axis.name] = space.drop_inactive_values(config).get(
                axis.name, axis.decode(position)[0]
            )
    return values


def decode_external_config(space: Space, values: Mapping[str, Any]) -> Config:
    config = {}
    for axis in space.axes:
        value = values[axis.name]
        if axis.step:
            config[axis.name] = axis.decode(np.array([value]))[0]
        elif _is_numbered(axis):
            config[axis.name] = axis.options[value]
        else:
            config[axis.name] = value.item() if isinstance(value, np.generic) else value
    return space.drop_inactive_values(config)


def _is_numbered(axis: Axis) -> bool:
    is_plain = all(isinstance(value, str) or is_number(value) for value in axis.values)
    return axis.has_equal_numbers or not is_plain  # Optuna merges the choices 1 and 1.0


def _build_domain(axis: Axis) -> Any:
    if axis.step:
        return tune.uniform(0, 1)
    if axis.kind == "choice":
        return tune.choice(list(range(len(axis.values)) if _is_numbered(axis) else axis.values))
    if axis.kind == "int":
        return (tune.lograndint if axis.log else tune.randint)(int(axis.low), int(axis.high) + 1)
    return (tune.loguniform if axis.log else tune.uniform)(axis.low, axis.high)
