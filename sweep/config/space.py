"""Parsing of the `space` section: ranges, choices and constants."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from surrogate.space.axis import FieldError
from surrogate.space.conditions import sort_topologically
from surrogate.space.space import Axis, Space
from sweep.errors import InputError, suggest_names
from sweep.trial import FIXED_COLUMNS, Config

_RANGE_FIELDS = ("type", "low", "high", "log", "step", "when")
_FIELDS_BY_TYPE = {
    "int": _RANGE_FIELDS,
    "float": _RANGE_FIELDS,
    "choice": ("type", "values", "when"),
}


@dataclass(frozen=True)
class Hyperparameters:
    """A parsed space: the axes that vary, and the constants."""

    varying: Space
    constants: Config

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the varying hyperparameters, and then those of the constants."""
        return (*self.varying.names, *self.constants)

    def build_config(self, values: Config) -> Config:
        """Return a trial's configuration: the active entries of `values`, and the constants."""
        return self.varying.drop_inactive_values(values) | self.constants

    def get_extreme_values(self, name: str) -> tuple[Any, ...]:
        """Return a range's two bounds, a choice's values, or a constant's one value."""
        for axis in self.varying.axes:
            if axis.name == name:
                return axis.values if axis.kind == "choice" else (axis.low, axis.high)
        return (self.constants[name],)


def parse_space(entries: Mapping[str, Any]) -> Hyperparameters:
    """Parse the `space` section.

    An entry with one value is a constant, unless its condition depends on a varying axis. A
    condition on a constant is evaluated here, so its entry becomes unconditional or is dropped.

    Raises:
        InputError: If an entry is invalid.
    """
    declared_axes = [_parse_axis(name, entry) for name, entry in entries.items()]
    axes: dict[str, Axis] = {}
    constants: Config = {}
    try:
        for axis in sort_topologically(declared_axes):
            constant_conditions = [
                (name, values) for name, values in axis.when.items() if name not in axes
            ]
            if not all(
                n in constants and _is_among(constants[n], values)
                for n, values in constant_conditions
            ):
                continue
            when = {name: values for name, values in axis.when.items() if name in axes}
            if when or axis.level_count != 1:
                axes[axis.name] = replace(axis, when=when)
            else:
                constants[axis.name] = axis.values[0] if axis.values else axis.low
        varying = Space(tuple(axes[name] for name in entries if name in axes))
    except ValueError as error:
        raise InputError(f"space.{error}") from None
    return Hyperparameters(
        varying, {name: constants[name] for name in entries if name in constants}
    )


def find_ambiguous_choices(entries: Mapping[str, Any]) -> list[str]:
    """Return the names whose choices a numeric column would merge, as it would 1 and 1.0."""
    return [
        name
        for name, entry in entries.items()
        if isinstance(entry, Mapping)
        and "values" in entry
        and _parse_axis(name, entry).has_equal_numbers
    ]


def _is_among(value: Any, candidates: Sequence[Any]) -> bool:
    return any(map(Axis("", "choice", values=(value,)).contains, candidates))


def _parse_axis(name: str, entry: Any) -> Axis:
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"space.{name}: a name is made of letters, digits and underscores")
    if name in FIXED_COLUMNS:
        raise InputError(f"space.{name}: {name!r} is a fixed column of trials.parquet")
    if not isinstance(entry, Mapping):
        entry = {"type": "choice", "values": [entry]}
    kind = entry.get("type")
    if not isinstance(kind, str) or kind not in _FIELDS_BY_TYPE:
        raise InputError(f"space.{name}.type must be int, float or choice, not {kind!r}")
    for key in entry:
        if key not in _FIELDS_BY_TYPE[kind]:
            hint = suggest_names(str(key), _FIELDS_BY_TYPE[kind])
            raise InputError(f"space.{name}.{key} is not a field of type {kind}; {hint}")
    required = dict.fromkeys(("values",) if kind == "choice" else ("low", "high"))
    fields: dict[str, Any] = required | {k: v for k, v in entry.items() if v is not None}
    try:
        axis = Axis(name, fields.pop("type"), **fields)
    except FieldError as error:
        rule = f"must {error.rule}, not {error.value!r}"
        raise InputError(f"space.{name}.{error.key} {rule}") from None
    except ValueError as error:
        raise InputError(f"space.{name}: {error}") from None
    _check_storable(name, list(axis.values))
    return axis


def _check_storable(name: str, value: Any) -> None:
    """Raise `InputError` unless `value` survives a round trip through the JSON journal."""
    if isinstance(value, list):
        for item in value:
            _check_storable(name, item)
    elif not (isinstance(value, str | int | None) or _is_finite_float(value)):
        raise InputError(
            f"space.{name}: a value is a finite number, a string, null or a list of them, "
            f"not {value!r}"
        )


def _is_finite_float(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value)
