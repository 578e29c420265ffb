"""`key=value` overrides, and their translation to Hydra's grammar.

Hydra's grammar rejects `my data (1).csv` and parses a column named `2020` as a number, so such
values are quoted. Hydra also merges a mapping into the entry that it should replace, so that entry
is cleared first.
"""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from sweep.config.paths import parse_run_url, reject_url
from sweep.config.values import is_sequence, to_plain_value
from sweep.errors import InputError

GROUPS = ("dataset", "space", "search", "model", "compute")
PATH_KEYS = ("dataset.path", "out", "warm_start")
_COMMAND_KEY = "model.command"
# Hydra's grammar would turn an item such as `007` into a number.
TEXT_LISTS = (
    *("dataset.ignore", "dataset.numbers", "dataset.categories", "dataset.dates"),
    *("constraints", _COMMAND_KEY),
)
_NAME_KEYS = (
    *("dataset.target", "dataset.sheet", "dataset.delimiter", "dataset.weight", "metric"),
    *("split.column", "split.group", "split.time"),
)
_TEXT_KEYS = (*PATH_KEYS, *_NAME_KEYS, "model.function", "compute.address")
# These sections accept any key, so none needs Hydra's `+`.
_OPEN_SECTION = re.compile(r"(space|model\.arguments)(\.|$)")


@dataclass(frozen=True)
class Override:
    """One `key=value` override, with its value unparsed."""

    prefix: str  # "", "+" to add a key or a group, or "~" to remove one
    key: str
    text: str

    def __str__(self) -> str:
        return f"{self.prefix}{self.key}" + ("" if self.prefix == "~" else f"={self.text}")

    @property
    def section(self) -> str:
        """The first component of the key."""
        return self.key.partition(".")[0]

    @property
    def is_text(self) -> bool:
        """Whether the value is a plain string, which Hydra's grammar must not parse."""
        return self.key in _TEXT_KEYS and not (self.key == "metric" and self.text.startswith("["))

    @property
    def interpolates(self) -> bool:
        """Whether the value has an interpolation. A column's or existing file's name has none."""
        if "${" not in self.text or self.key in (*_NAME_KEYS, *TEXT_LISTS):
            return False
        return not (
            self.key in PATH_KEYS and os.path.lexists(Path(self.parse_value()).expanduser())
        )

    def parse_value(self) -> Any:
        """Parse and return the value."""
        if self.is_text:
            return None if self.text == "null" else _strip_quotes(self.text)
        if self.key == _COMMAND_KEY and not self.text.startswith("["):
            return None if self.text == "null" else _split_command(self.text)
        if self.key in TEXT_LISTS and not any(quote in self.text for quote in "'\""):
            names = self.text.removeprefix("[").removesuffix("]").split(",")
            return [name.strip() for name in names if name.strip()]
        parsed_override = self.parse_with(OverridesParser.create())
        if parsed_override.is_sweep_override():
            raise InputError(f"{self}: several values need --multirun")
        return parsed_override.value()

    def parse_with(self, parser: OverridesParser) -> HydraOverride:
        """Parse the override with Hydra's `parser`."""
        try:
            return parser.parse_override(f"{self.key}={self.text}")
        except HydraException:
            raise InputError(f"{self.key}: cannot read {str(self)!r}") from None

    def to_hydra_overrides(self, adds: bool = False) -> list[str]:
        """Return the Hydra overrides that set this key. With `adds`, the key may be new."""
        if self.prefix == "~":
            return [str(self)]
        value = self.parse_value()
        text = self.text
        if self.is_text or self.key in TEXT_LISTS:
            text = _format_value(value if self.interpolates else escape_interpolations(value))
        if not _OPEN_SECTION.match(self.key):
            return [f"{'++' * bool(adds or self.prefix)}{self.key}={text}"]
        clears_entry = isinstance(value, dict | list) and not _OPEN_SECTION.fullmatch(self.key)
        return [f"++{self.key}=null"] * clears_entry + [f"++{self.key}={text}"]

    def make_path_absolute(self) -> "Override":
        """Return the override with a relative path made absolute."""
        is_path = self.key in PATH_KEYS or (self.key == "model.function" and ".py:" in self.text)
        if is_path and (path := self.parse_value()) and not self.interpolates:
            if self.key in ("out", "warm_start") and (url := parse_run_url(self.key, path)):
                return replace(self, text=url)
            reject_url(self.key, path)
            return replace(self, text=str(Path(path).expanduser().absolute()))
        return self


def split_override(argument: str) -> Override:
    """Split a command-line argument into its prefix, key and value."""
    key, equals, text = argument.partition("=")
    prefix = "~" if key.startswith("~") else "+" if key.startswith("+") else ""
    if not key.lstrip("+~") or not (equals or prefix == "~"):
        raise InputError(f"{argument!r} is not of the form key=value")
    return Override(prefix, key.lstrip("+~"), text)


def parse_override(argument: str) -> Override:
    """Parse a command-line argument, with any path in it made absolute."""
    override = split_override(argument).make_path_absolute()
    # Every search accepts this key, though no search's file declares it.
    needs_plus = override.key == "search.start" and not override.prefix
    return replace(override, prefix="+") if needs_plus else override


def format_override(key: str, value: Any) -> str:
    """Return the override that sets `key` to a Python value.

    Raises:
        InputError: If the settings cannot store `value` as it is.
    """
    if key in (*_TEXT_KEYS, *GROUPS) and value is not None and not is_sequence(value):
        return f"{key}={value}"
    if key == _COMMAND_KEY and isinstance(value, str):
        value = _split_command(value)
    if key in TEXT_LISTS and is_sequence(value):
        value = [str(label) for label in value]
    value = to_plain_value(key, value)
    if isinstance(value, dict) and key.startswith("space.") and "values" in value:
        value["values"] = escape_interpolations(value["values"])
    elif re.fullmatch(r"space\.\w+\.values", key):
        value = escape_interpolations(value)
    return f"{key}={_format_value(value)}"


def escape_interpolations(node: Any) -> Any:
    """Return `node` with each `${` escaped, so that OmegaConf does not interpolate it."""
    if isinstance(node, dict):
        return {key: escape_interpolations(child) for key, child in node.items()}
    if isinstance(node, list):
        return [escape_interpolations(child) for child in node]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", node) if isinstance(node, str) else node


def _format_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_format_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_format_value, value)) + "]"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value)


def _split_command(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{_COMMAND_KEY}: cannot split {text!r} ({error})") from None


def _strip_quotes(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else text
