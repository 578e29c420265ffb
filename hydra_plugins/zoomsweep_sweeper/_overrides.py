"""Hydra's overrides as a space, and configurations as overrides."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.override_parser.types import (
    IntervalSweep,
    Override,
    QuotedString,
    RangeSweep,
    Transformer,
)

from surrogate.space.axis import is_number, is_same_value
from surrogate.space.space import Axis, Config, Space
from sweep.metrics.metric import RESERVED_COLUMNS
from sweep.trial import FIXED_COLUMNS


class Overrides:
    """Of two overrides of one key, the later counts.

    Attributes:
        entries: The run's `space`. Its names are columns, such as `model_rate` for `model.rate`.
        fixed: The overrides that all jobs share, by key.
    """

    def __init__(
        self, overrides: Sequence[Override], when: Mapping[str, Any], metric_columns: Sequence[str]
    ) -> None:
        self._named = {override.get_key_element().lstrip("+"): override for override in overrides}
        swept = {key: o for key, o in self._named.items() if o.is_sweep_override()}
        self.fixed = {key: str(o.input_line) for key, o in self._named.items() if key not in swept}
        if not swept:
            raise ValueError("nothing varies; give a range such as 'x=interval(0,1)'")
        if unknown := when.keys() - swept.keys():
            raise ValueError(f"when: {min(unknown)!r} must be one of the swept {', '.join(swept)}")
        self._axes: dict[str, Axis] = {}
        for key, override in swept.items():
            try:
                self._axes[key] = Axis(key, **_build_axis_fields(override), when=when.get(key, {}))
            except ValueError as error:
                raise ValueError(f"{override.input_line}: {error}") from None
        Space(tuple(self._axes.values()))  # validates the conditions, under the user's names
        self._columns = _build_column_names(list(swept), metric_columns)
        self.entries = {self._columns[key]: self._build_entry(a) for key, a in self._axes.items()}

    def decode_config(self, config: Config) -> Config:
        """Return a trial's active values by Hydra's keys."""
        return {
            key: _decode_value(axis, config[self._columns[key]])
            for key, axis in self._axes.items()
            if self._columns[key] in config
        }

    def build_job_overrides(self, config: Config) -> list[str]:
        """A job's overrides. An inactive key is left as the application's files have it."""
        values = self.decode_config(config)
        return [
            self.fixed.get(key) or f"{o.get_key_element()}={_format_value(o, values[key])}"
            for key, o in self._named.items()
            if key in values or key in self.fixed
        ]

    def _build_entry(self, axis: Axis) -> dict[str, Any]:
        when = {self._columns[key]: list(map(_encode_value, v)) for key, v in axis.when.items()}
        if axis.kind == "choice":
            return {"type": "choice", "values": list(map(_encode_value, axis.values)), "when": when}
        fields = {name: getattr(axis, name) for name in ("low", "high", "log", "step")}
        return {"type": axis.kind, **fields, "when": when}


def _build_column_names(keys: list[str], metric_columns: Sequence[str]) -> dict[str, str]:
    """Return a distinct identifier for each key. A column that is taken gets a trailing `_`."""
    taken, columns = {*FIXED_COLUMNS, *RESERVED_COLUMNS, *metric_columns}, {}
    for key in keys:
        column = re.sub(r"\W|^(?=\d)", "_", key)
        while column in taken:
            column += "_"
        taken.add(column)
        columns[key] = column
    return columns


def _encode_value(value: Any) -> Any:
    """A run cannot store a dictionary, an infinity or NaN as a choice, so those become text."""
    if isinstance(value, list):
        return list(map(_encode_value, value))
    return value if isinstance(value, str | int | None) or is_number(value) else repr(value)


def _decode_value(axis: Axis, stored: Any) -> Any:
    if axis.kind != "choice":
        return stored
    return next(value for value in axis.values if is_same_value(_encode_value(value), stored))


def _build_axis_fields(override: Override) -> dict[str, Any]:
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        numbers = {"low": sweep.start, "high": sweep.end}
    elif isinstance(sweep, RangeSweep):
        values = steps if isinstance(steps := sweep.range(), range) else list(steps)
        if not values:
            raise ValueError("the range must not be empty")
        low, high = sorted((values[0], values[-1]))
        numbers = {"low": low, "high": high, "step": abs(sweep.step)}
    else:
        return {
            "kind": "choice",
            "values": [_unquote_strings(value) for value in override.sweep_iterator()],
        }
    whole = all(isinstance(number, int) for number in numbers.values())
    return {"kind": "int" if whole else "float", "log": "log" in sweep.tags, **numbers}


def _format_value(override: Override, value: Any) -> str:
    """A choice goes back as it was written, quotes and all."""
    if not override.is_choice_sweep():
        return str(value)
    return Transformer.str(
        next(v for v in override.sweep_iterator() if is_same_value(_unquote_strings(v), value))
    )


def _unquote_strings(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquote_strings(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquote_strings(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
