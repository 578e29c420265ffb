"""The built-in model's hyperparameters: their names, limits and defaults."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from surrogate.space.space import Space
from sweep.config.space import Hyperparameters, parse_space
from sweep.errors import InputError, suggest_names
from sweep.training.network import ACTIVATIONS, Network
from sweep.trial import Config

# The hyperparameters that are passed to `Network` unchanged.
_NETWORK_DEFAULTS = {field.name: field.default for field in fields(Network)[3:]}
DEFAULTS: Config = {"units": 64, "dropout": 0.0, "depth": 6, **_NETWORK_DEFAULTS}
# Keras rejects a rate of 1, which a range with an inclusive upper bound can produce.
_MAX_DROPOUT = 1 - 1e-7


@dataclass(frozen=True)
class _Limits:
    kind: str
    low: float
    high: float


_LIMITS = {
    "units": _Limits("int", 1, 8192),
    "dropout": _Limits("float", 0, 1),
    "depth": _Limits("int", 1, 32),
    "input_dropout": _Limits("float", 0, 1),
    "learning_rate": _Limits("float", 0, float("inf")),
    "weight_decay": _Limits("float", 0, float("inf")),
    "batch_size": _Limits("int", 1, 1_000_000),
    "epochs": _Limits("int", 1, 100_000),
    "frequencies": _Limits("int", 0, 256),
    "frequency_scale": _Limits("float", 0, 1000),
    "input_scale_rate": _Limits("float", 0, 1000),
    "relevance": _Limits("float", 0, 2),
    "beta_2": _Limits("float", 0, 0.99999),
}
_CATEGORICAL_VALUES = {
    "activation": ACTIVATIONS,
    "scaling": ("standard", "robust"),
    "connections": ("plain", "residual"),
    "output_init": ("glorot", "zero"),
    "schedule": ("constant", "cosine"),
    "keep_epoch": ("last", "best"),
}
NAMES = (*_LIMITS, *_CATEGORICAL_VALUES)


def _split_layer_suffix(name: str) -> tuple[str, int]:
    """Split "units_3" into ("units", 3). Layer 0 means every layer."""
    match = re.fullmatch(r"(units|dropout)_([1-9]\d*)", name)
    return (match[1], int(match[2])) if match else (name, 0)


def get_range_type(name: str) -> str | None:
    """Return "int" or "float" for a numeric hyperparameter of the network, or else None."""
    limits = _LIMITS.get(_split_layer_suffix(name)[0])
    return limits.kind if limits else None


def check_name(name: str) -> None:
    """Raise `InputError` unless the network has a hyperparameter `name`."""
    if _split_layer_suffix(name)[0] not in NAMES:
        raise InputError(f"space.{name}: the model has no such name; {suggest_names(name, NAMES)}")


def check_space(space: Hyperparameters) -> None:
    """Raise `InputError` if a name is unknown or has no effect, or a value is out of range."""
    for name in space.names:
        check_name(name)
        for value in space.get_extreme_values(name):
            _check_value(name, value)
    depth = max(space.get_extreme_values("depth")) if "depth" in space.names else DEFAULTS["depth"]
    residual = "connections" in space.names and "residual" in space.get_extreme_values(
        "connections"
    )
    for name in space.names:
        base, layer = _split_layer_suffix(name)
        if residual and layer and base == "units":
            raise InputError(
                f"space.{name}: residual connections need equal widths; set space.connections=plain"
            )
        if layer > depth:
            raise InputError(f"space.{name} would have no effect: depth is at most {depth}")
        if not layer and all(f"{base}_{i + 1}" in space.names for i in range(depth)):
            raise InputError(
                f"space.{name} would have no effect: every layer has its own {name}_N "
                f"(drop it with '~space.{name}')"
            )


def drop_unused_layers(entries: dict[str, Any], override_keys: Iterable[str]) -> dict[str, Any]:
    """Return `entries` without the per-layer entries of layers beyond the greatest depth.

    An entry that an override names is kept, so that `check_space` reports it as having no effect.
    """
    if "depth" not in entries:
        return entries
    depths = parse_space({"depth": _remove_condition(entries["depth"])}).get_extreme_values("depth")
    for depth in depths:
        _check_value("depth", depth)
    overridden = {key.split(".")[1] for key in override_keys if key.startswith("space.")}
    return {
        name: entry
        for name, entry in entries.items()
        if _split_layer_suffix(str(name))[1] <= max(depths) or name in overridden
    }


def _remove_condition(entry: Any) -> Any:
    return entry | {"when": None} if isinstance(entry, dict) else entry


def add_depth_conditions(space: Hyperparameters) -> Hyperparameters:
    """Make each per-layer hyperparameter conditional on a depth that includes its layer."""
    if "depth" not in space.varying.names:
        return space
    axes, depths = [], space.get_extreme_values("depth")
    for axis in space.varying.axes:
        if (layer := _split_layer_suffix(axis.name)[1]) > min(depths):
            axis = replace(axis, when={"depth": range(layer, max(depths) + 1), **axis.when})
        axes.append(axis)
    return replace(space, varying=Space(tuple(axes)))


def _check_value(name: str, value: Any) -> None:
    if name in _CATEGORICAL_VALUES:
        if value not in _CATEGORICAL_VALUES[name]:
            hint = suggest_names(str(value), _CATEGORICAL_VALUES[name])
            raise InputError(f"space.{name}: {value!r} is not known; {hint}")
        return
    limits = _LIMITS[_split_layer_suffix(name)[0]]
    types = (int,) if limits.kind == "int" else (int, float)
    if type(value) not in types or not limits.low <= value <= limits.high:
        value_type = "a whole number (type: int)" if limits.kind == "int" else "a number"
        upper_bound_text = f"to {limits.high:,}" if limits.high < float("inf") else "up"
        raise InputError(
            f"space.{name} must be {value_type} from {limits.low} {upper_bound_text}, not {value!r}"
        )


def get_effective_value(name: str, config: Config) -> Any:
    """Return the value that the network uses for `name`: from `config`, or else the default."""
    base = _split_layer_suffix(name)[0]
    return config.get(name, config.get(base, DEFAULTS.get(base)))


def to_network(config: Config, seed: int) -> Network:
    """Build the description of the network that `config` and `seed` define."""
    settings = {name: config.get(name, default) for name, default in _NETWORK_DEFAULTS.items()}
    settings["input_dropout"] = min(settings["input_dropout"], _MAX_DROPOUT)
    layers = range(1, get_effective_value("depth", config) + 1)
    return Network(
        widths=tuple(get_effective_value(f"units_{i}", config) for i in layers),
        dropouts=tuple(
            min(get_effective_value(f"dropout_{i}", config), _MAX_DROPOUT) for i in layers
        ),
        seed=seed,
        **settings,
    )
