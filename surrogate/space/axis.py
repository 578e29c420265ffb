"""One hyperparameter: its validation, and its encoding to and from [0, 1].

Each value of a discrete axis has a cell of [0, 1], and is encoded as that cell's center.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np


class FieldError(ValueError):
    """One field of an axis is invalid, regardless of the other fields."""

    def __init__(self, key: str, value: Any, rule: str) -> None:
        super().__init__(key, value, rule)
        self.key, self.value, self.rule = key, value, rule

    def __str__(self) -> str:
        return f"{self.key} ({self.value!r}) must {self.rule}"


def is_number(value: Any) -> bool:
    """Return whether `value` is a finite real number other than a boolean."""
    return (
        isinstance(value, float | int | Real)
        and not isinstance(value, bool)
        and math.isfinite(value)
    )


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_same_value(a: Any, b: Any) -> bool:
    """Return whether two values or configurations are equal, with 1, 1.0 and True all distinct.

    A list equals a tuple and NaN equals None, because storage converts them.
    """
    return _is_equal(a, b, match_number_type=True)


def _is_equal(a: Any, b: Any, match_number_type: bool) -> bool:
    sequences = (list, tuple, np.ndarray)
    if a is b or (_is_null(a) and _is_null(b)):
        return True
    if isinstance(a, sequences) and isinstance(b, sequences):
        pairs = zip(a, b, strict=True)
        return len(a) == len(b) and all(_is_equal(*pair, match_number_type) for pair in pairs)
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(
            _is_equal(a[index], b[index], match_number_type) for index in a
        )
    is_boolean = isinstance(a, bool | np.bool_)
    if is_boolean != isinstance(b, bool | np.bool_):
        return False
    if match_number_type and not is_boolean and isinstance(a, Integral) != isinstance(b, Integral):
        return False
    equal = a == b
    return isinstance(equal, bool | np.bool_) and bool(equal)


@dataclass(frozen=True)
class Axis:
    """The domain of one hyperparameter.

    Attributes:
        name: The hyperparameter's name.
        kind: "float" or "int" for a range, or "choice".
        low: The range's lower bound.
        high: The range's upper bound, inclusive.
        log: Whether the range is sampled on a log scale.
        step: If set, the range's values are low + k * step.
        values: The values of a choice. 1, 1.0 and True are distinct.
        when: A condition such as {"kernel": ["rbf", "poly"]}. The axis is active only if each named
            axis is active and has one of the listed values.
    """

    name: str
    kind: Literal["float", "int", "choice"]
    low: float = 0
    high: float = 0
    log: bool = False
    step: float | None = None
    values: tuple[Any, ...] = ()
    when: Mapping[str, Sequence[Any]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.kind not in ("float", "int", "choice"):
            raise FieldError("type", self.kind, "be float, int or choice")
        normalized = self._validate_choice() if self.kind == "choice" else self._validate_range()
        for key, value in (normalized | {"when": self._validate_when()}).items():
            object.__setattr__(self, key, value)

    def _validate_choice(self) -> dict[str, Any]:
        if not isinstance(self.values, list | tuple | range | np.ndarray):
            raise FieldError("values", self.values, "be a list")
        if not len(self.values):
            raise FieldError("values", list(self.values), "not be empty")
        distinct: list[Any] = []
        for value in self.values:
            if not any(is_same_value(value, seen) for seen in distinct):
                distinct.append(value)
        return {"values": tuple(distinct)}

    def _validate_range(self) -> dict[str, Any]:
        numbers = {"low": self.low, "high": self.high}
        numbers |= {} if self.step is None else {"step": self.step}
        for key, value in numbers.items():
            if not is_number(value) or (self.kind == "int" and value % 1):
                rule = "be a whole number" if self.kind == "int" else "be a finite number"
                raise FieldError(key, value, rule)
        if not isinstance(self.log, bool):
            raise FieldError("log", self.log, "be true or false")
        if self.step is not None and self.step <= 0:
            raise FieldError("step", self.step, "be above 0")
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) must not exceed high ({self.high})")
        if self.log and self.low <= 0:
            raise ValueError(f"low ({self.low}) must be above 0 on a log scale")
        number_type = int if self.kind == "int" else float
        return {key: number_type(value) for key, value in numbers.items()}

    def _validate_when(self) -> dict[str, tuple[Any, ...]]:
        if not isinstance(self.when, Mapping):
            raise FieldError("when", self.when, "be a mapping such as {kernel: [rbf, poly]}")
        return {
            name: tuple(values) if isinstance(values, list | tuple | range) else (values,)
            for name, values in self.when.items()
        }

    @cached_property
    def is_ordered(self) -> bool:
        """Whether adjacent values are similar: true of a range and of a choice among numbers.

        A choice with both 1 and 1.0 is not ordered, since there the type carries the meaning.
        """
        is_numeric = all(map(is_number, self.values))
        return self.kind != "choice" or (is_numeric and not self.has_equal_numbers)

    @cached_property
    def has_equal_numbers(self) -> bool:
        """Whether two choices differ only in type, as 1, 1.0 and True do."""
        numbers = [value for value in self.values if isinstance(value, Real)]
        return len(set(numbers)) < len(numbers)

    @cached_property
    def options(self) -> tuple[Any, ...]:
        """A choice's values, in the order of their cells."""
        return tuple(sorted(self.values)) if self.is_ordered else self.values

    @cached_property
    def level_count(self) -> int | None:
        """The number of distinct values, or None for a continuous range."""
        if self.kind == "choice":
            return len(self.options)
        if self._stride:
            return math.floor((self.high - self.low) / self._stride + 1e-9) + 1
        return 1 if self.low == self.high else None

    def encode(self, values: Sequence[Any]) -> np.ndarray:
        """Return each value's position in [0, 1]. A number beyond the bounds lies outside it."""
        if self.kind == "choice":
            return (np.array([self._locate_option(v) for v in values]) + 0.5) / len(self.options)
        numbers = np.array(values, dtype=float)
        start, end = self._scaled_bounds
        if start == end:
            return np.full(len(numbers), 0.5)
        center = (self._to_scaled(numbers) + self._to_scaled(numbers + self._stride)) / 2
        return (center - start) / (end - start)

    def decode(self, positions: np.ndarray) -> list[Any]:
        """Return the Python value at each position. One outside [0, 1] gives the nearest bound."""
        if self.kind == "choice":
            return [self.options[index] for index in self.get_cell_indices(positions).astype(int)]
        if self.level_count is None:
            return np.clip(self._to_numbers(positions), self.low, self.high).tolist()
        if self.kind == "int":
            return [
                int(self.low) + int(index) * int(self._stride)
                for index in self.get_cell_indices(positions)
            ]
        if not self._stride:
            return [float(self.low)] * len(positions)
        # Rounding gives 0.3, not 0.30000000000000004.
        digits = 9 - math.floor(math.log10(self._stride))
        numbers = np.round(self.low + self.get_cell_indices(positions) * self._stride, digits) + 0.0
        return np.clip(numbers, self.low, self.high).tolist()

    def get_cell_indices(self, positions: np.ndarray) -> np.ndarray:
        """Return the zero-based cell index at each position of a discrete axis."""
        levels = self.level_count or 1
        if self.log and self._stride:
            cells = (self._to_numbers(positions) - self.low) / self._stride
        else:
            cells = positions * levels
        return np.clip(np.floor(cells), 0, levels - 1)

    def get_cell_centers(self, levels: np.ndarray) -> np.ndarray:
        """Return the position of the center of each cell of a discrete axis."""
        if self.log and self._stride:
            return self.encode((self.low + levels * self._stride).tolist())
        return (levels + 0.5) / (self.level_count or 1)

    def contains(self, value: Any) -> bool:
        """Return whether `value` is one of the axis's values."""
        if self.kind == "choice":
            return self._find_option(value) is not None
        if not (is_number(value) and self.low <= value <= self.high):
            return False
        steps = (value - self.low) / self._stride if self._stride else 0
        return abs(steps - round(steps)) < 1e-6

    def find_cell_index(self, value: Any) -> int | None:
        """Return the cell index of `value` on a discrete axis, or None if it is not contained."""
        if not self.contains(value):
            return None
        if self.kind == "choice":
            return int(self._locate_option(value))
        return round((value - self.low) / self._stride) if self._stride else 0

    def can_encode(self, value: Any) -> bool:
        """Return whether `encode` accepts `value`. An ordered axis accepts any number."""
        return is_number(value) if self.is_ordered else self.contains(value)

    def find_nearest_value(self, value: Any) -> Any:
        """Return the contained value nearest to `value`, which must satisfy `can_encode`."""
        if self.level_count is None:
            return float(min(max(value, self.low), self.high))
        return self.decode(self.encode([value]))[0]

    @property
    def _stride(self) -> float:
        if self.kind == "choice":
            return 0
        return self.step or (1 if self.kind == "int" else 0)

    @cached_property
    def _scaled_bounds(self) -> np.ndarray:
        upper_edge = (
            self.low + (self.level_count or 1) * self._stride if self._stride else self.high
        )
        return self._to_scaled(np.array([self.low, upper_edge], dtype=float))

    def _to_scaled(self, numbers: np.ndarray) -> np.ndarray:
        # A warm start from a linear space may contain 0: map it below the axis, not to -inf.
        return np.log(np.where(numbers <= 0, self.low / 100, numbers)) if self.log else numbers

    def _to_numbers(self, positions: np.ndarray) -> np.ndarray:
        start, end = self._scaled_bounds
        scaled = start + np.clip(positions, 0, 1) * (end - start)
        numbers = np.exp(scaled) if self.log else scaled
        if self._stride:
            return numbers
        return np.where(positions <= 0, self.low, np.where(positions >= 1, self.high, numbers))

    def _find_option(self, value: Any) -> int | None:
        """Return the index of the choice `value`. 2 matches 2.0 only if 2 is not a choice too."""
        for match_number_type in (True, False):
            for index, option in enumerate(self.options):
                if _is_equal(value, option, match_number_type):
                    return index
        return None

    def _locate_option(self, value: Any) -> float:
        """Return a choice's cell index, interpolated for a number that is not an option."""
        if (index := self._find_option(value)) is not None:
            return index
        if not (self.is_ordered and is_number(value)):
            raise ValueError(f"{self.name} ({value!r}) must be one of {list(self.values)}")
        count = len(self.options)
        return float(np.interp(value, self.options, range(count), left=-1, right=count))
