"""The fitted state that turns raw rows into features. Field names are keys of encoding.json."""

import base64
import io
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

DAY = 86_400.0
CYCLES = {365.2425 * DAY: "year", 7 * DAY: "week", DAY: "day"}


@dataclass(frozen=True)
class ColumnParseSpec:
    """How to parse a column. The defaults are the behavior of runs that did not store a field."""

    name: str
    kind: str  # number, date or category
    decimal: str = "point"
    unit: str = ""
    date_order: str = "dmy"  # or mdy; "" if the training dates had neither order
    strays: tuple[str, ...] = ()  # Tokens among numbers or dates that mean missing.
    zero_is_missing: bool = False
    symbol: str | None = None  # The currency sign or %; "" for bare numbers, None for any.
    is_fraction: bool = False  # 15% is 0.15, as in a workbook, and not 15.
    date_dots: bool | None = None  # Whether the order was seen in 31.1.2024 or in 31/1/2024.
    needs_offset: bool = False  # The times all had an offset from UTC, so new ones must too.
    last_year: int = 2068  # The latest that a two-digit year can be; 0 if unknown.
    spelling: str = "merged"  # How labels are compared: merged, cased or exact.
    literal: tuple[str, ...] = ()  # Missing-value markers, such as "na", that are labels here.
    origin: int = 0  # Subtracted before integers above 2**53 are converted to float64.


@dataclass(frozen=True)
class Tail:
    """asinh((value - origin) / width): linear within `width` of `origin`, and a log beyond."""

    origin: float
    width: float
    mean: float
    deviation: float


@dataclass(frozen=True)
class NumberRule:
    """One feature for the imputed, clipped and scaled value, and one for each extra that is set."""

    median: float
    mean: float
    deviation: float
    bounds: tuple[float, float] | None = None
    marks_missing: bool = False
    tail: Tail | None = None
    periods: tuple[float, ...] = ()  # In seconds; a sine and a cosine each.

    @property
    def suffixes(self) -> list[str]:
        """The suffix of the column name in each feature name."""
        waves = [f" ({wave} of {CYCLES[p]})" for p in self.periods for wave in ("sine", "cosine")]
        return ["", *[" is missing"] * self.marks_missing, *[" (log)"] * bool(self.tail), *waves]


@dataclass(frozen=True)
class CategoryRule:
    """A feature for each of `levels`, or one signed feature for a pair. "" is the missing level.

    With too many levels for that, `effects[k][i]` is the target encoding of the level `scored[i]`
    for the k-th output.
    """

    levels: tuple[str, ...]
    is_pair: bool = False
    scored: tuple[str, ...] = ()
    effects: tuple[tuple[float, ...], ...] = ()

    @property
    def suffixes(self) -> list[str]:
        levels = [f" = {level}" if level else " is missing" for level in self.levels]
        means = [f" (target mean {k + 1})" for k in range(len(self.effects))]
        return levels[1:] if self.is_pair else levels + means


Rule = NumberRule | CategoryRule


@dataclass(frozen=True)
class Encoding:
    """`rules[i]` encodes the column `readings[i]`. Features past the last rule's are zero.

    `positions` names every column of a file that has no header, and is empty if one is needed.
    `columns`, `units` and `form` describe the training table, used columns or not.
    """

    task: str
    target: str
    classes: tuple[str, ...]
    target_mean: float
    target_scale: float
    width: int
    readings: tuple[ColumnParseSpec, ...] = ()
    rules: tuple[Rule, ...] = ()
    positions: tuple[str, ...] = ()
    text_encoding: str | None = None
    delimiter: str | None = None
    threshold: float = 0.5  # The second of two classes is predicted at or above this probability.
    labels: tuple[Any, ...] = ()  # `classes` as a DataFrame or Parquet file had them.
    columns: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    form: str | None = None
    sheet: str | None = None
    arrow_labels: str = ""  # Replaces `labels` for types that JSON lacks: Feather in Base64.
    # The code pages to detect for prediction, or () for all. Formats 1 and 2 had this fixed list.
    code_pages: tuple[str, ...] = ("cp1252", "cp1251", "cp932", "cp949", "gb18030")

    @property
    def features(self) -> tuple[str, ...]:
        """A readable name for each of the model's inputs."""
        suffixes = [suffix for rule in self.rules for suffix in rule.suffixes]
        suffixes += [f"unused {index}" for index in range(len(suffixes), self.width)]
        return tuple(
            name + suffix for name, suffix in zip(self.feature_columns, suffixes, strict=True)
        )

    @property
    def feature_columns(self) -> tuple[str, ...]:
        """The column that each feature is made from, or "" for an unused one."""
        pairs = zip(self.readings, self.rules, strict=True)
        names = [spec.name for spec, rule in pairs for _ in rule.suffixes]
        return (*names, *[""] * (self.width - len(names)))

    def decode_labels(self) -> pd.Series:
        """Return the classes in the target's declared type. The result is empty if it had none."""
        if not self.arrow_labels:
            return pd.Series(self.labels)
        return pd.read_feather(io.BytesIO(base64.b64decode(self.arrow_labels)))["label"]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"features": self.features}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Encoding":
        """Return the encoding that a run has stored.

        Args:
            stored: The parsed contents of `encoding.json`.
        """
        fields = _convert_to_tuples(stored)
        fields.pop("features", None)  # They follow from the rules, and are stored for readability.
        fields["readings"] = tuple(ColumnParseSpec(**spec) for spec in fields["readings"])
        fields["rules"] = tuple(map(_parse_rule, fields["rules"]))
        return Encoding(**fields)


def encode_labels(labels: pd.Series | None) -> dict[str, Any]:
    """Return the `Encoding` field that stores `labels` with their type, if one can."""
    values = [] if labels is None else labels.tolist()
    if all(isinstance(value, int | float | str) for value in values):
        return {"labels": tuple(values)}
    with suppress(pa.ArrowException, OverflowError):  # Mixed or custom types stay strings.
        if all(map(pd.api.types.is_scalar, values)):
            pd.DataFrame({"label": values}).to_feather(file := io.BytesIO())
            return {"arrow_labels": base64.b64encode(file.getvalue()).decode()}
    return {}


def _parse_rule(fields: dict[str, Any]) -> Rule:
    if "levels" in fields:
        return CategoryRule(**fields)
    fields["tail"] = fields["tail"] and Tail(**fields["tail"])
    return NumberRule(**fields)


def _convert_to_tuples(stored: Any) -> Any:
    if isinstance(stored, dict):
        return {key: _convert_to_tuples(value) for key, value in stored.items()}
    return tuple(map(_convert_to_tuples, stored)) if isinstance(stored, list | tuple) else stored
