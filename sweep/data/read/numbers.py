"""Parse formatted numbers, such as 1,234.5 and 1.234,5, $12, $56.7M, 15%, (3.2) and 70 kg."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data.read.text import (
    MISSING_NUMBER_MARKERS,
    Cells,
    as_text,
    factorize,
    is_typed_number,
    match_regex,
    normalize_text,
    sample_cells,
    strip_text,
)

CURRENCIES = "$€£¥₹"
SYMBOLS = ("", "%", *CURRENCIES)
_SYMBOL = f"[%{CURRENCIES}]"
_MAGNITUDES = {"k": 3, "m|mm|mn": 6, "b|bn": 9, "t|tn": 12}
_WITH_UNIT = re.compile(r"[-+−]?[\d.,' ]*\d ?((?:[^\W\d_]|[°/]){1,12}[23]?)")
_SEPARATORS = {"point": (".", ","), "comma": (",", ".")}
_PATTERNS = {
    decimal: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{thousands} '’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+)?$|^[-+]?(?i:inf|infinity)$"
    for decimal, (mark, thousands) in _SEPARATORS.items()
}


@dataclass(frozen=True)
class ParsedNumbers:
    values: np.ndarray  # NaN for a missing or invalid cell. 15% is 15.
    invalid: np.ndarray
    symbols: np.ndarray  # Indices into `SYMBOLS`.

    def has_symbol(self, symbol: str) -> np.ndarray:
        return (self.symbols == SYMBOLS.index(symbol)) & ~np.isnan(self.values)


def parse_numbers(cells: Cells, decimal: str, unit: str = "") -> ParsedNumbers:
    """Parse `cells` with the `decimal` mark "point" or "comma", and an optional `unit` suffix."""
    invalid, no_symbols = np.zeros(len(cells), bool), np.zeros(len(cells), np.int8)
    if is_typed_number(cells):
        return ParsedNumbers(cells.cast(pa.float64(), safe=False).to_numpy(), invalid, no_symbols)
    if decimal == "point" and (values := _try_cast(as_text(cells))) is not None:
        return ParsedNumbers(values, invalid, no_symbols)
    swapped = text = normalize_text(cells, MISSING_NUMBER_MARKERS)
    if decimal == "comma":
        swapped = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    if (values := _try_cast(swapped)) is not None:
        return ParsedNumbers(values, invalid, no_symbols)
    codes, text = factorize(text)
    symbols = pc.struct_field(pc.extract_regex(text, f"(?P<symbol>{_SYMBOL})"), "symbol")
    symbols = np.append(pc.index_in(symbols, pa.array(SYMBOLS)).fill_null(0).to_numpy(), 0)
    text = _strip_affixes(text, unit)
    text = pc.if_else(pc.match_substring_regex(text, _PATTERNS[decimal]), text, None)
    text = pc.replace_substring_regex(text, f"[{_SEPARATORS[decimal][1]} '’]", "")
    numbers = pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy()
    values = np.append(numbers, np.nan)[codes]
    return ParsedNumbers(values, np.isnan(values) & (codes >= 0), symbols.astype(np.int8)[codes])


def subtract_origin(cells: Cells, values: np.ndarray, origin: int) -> np.ndarray:
    """Subtract `origin` from the parsed `values`. Integer `cells` are subtracted exactly."""
    text, exact = strip_text(cells), pa.decimal256(70)
    is_integer, values = match_regex(text, r"^-?\d{1,70}$"), values - float(origin)
    differences = pc.subtract(text.filter(is_integer).cast(exact), pa.scalar(Decimal(origin)))
    values[is_integer] = differences.cast(pa.string()).cast(pa.float64()).to_numpy()
    return values


def infer_decimal_mark(cells: Cells) -> str | None:
    """Return "point" or "comma", or None if the cells fit both, as 12 and 1,234 do."""
    if not pa.types.is_string(cells.type):
        return None
    text = sample_cells(cells)
    text = text.filter(match_regex(text, r"\d[.,]|[.,]\d"))
    if _try_cast(text) is not None:
        return None if match_regex(text, r"^[-+]?[1-9]\d{0,2}\.\d{3}$").all() else "point"
    text = _strip_affixes(text, infer_unit(text))
    point, comma = (match_regex(text, pattern) for pattern in _PATTERNS.values())
    if (point | comma).mean() < 0.5 or np.array_equal(point, comma):
        return None
    return "point" if point.sum() >= comma.sum() else "comma"


def infer_unit(text: Cells) -> str:
    """Return the suffix that all numbers have. In "5k" and "500", "k" is not a unit."""
    units = {
        match[1] if match else "" for match in map(_WITH_UNIT.fullmatch, text[:50].to_pylist())
    }
    return units.pop() if len(units) == 1 else ""


def _strip_affixes(text: Cells, unit: str) -> Cells:
    """Remove the unit and the symbol, and rewrite signs and magnitudes as in float literals."""
    if unit:
        text = pc.replace_substring_regex(text, rf"\s*\Q{unit}\E$", "")
    # Without a currency, a suffix is ambiguous: "5m" may be meters.
    if (is_amount := match_regex(text, f"(?i)[{CURRENCIES}].*[kmbt]|[kmbt].*[{CURRENCIES}]")).any():
        for suffixes, exponent in _MAGNITUDES.items():
            scaled = pc.replace_substring_regex(
                text, rf"(?i)(\d) ?({suffixes})\b", rf"\1e{exponent}"
            )
            text = pc.if_else(is_amount, scaled, text)
    text = pc.replace_substring_regex(pc.replace_substring(text, "−", "-"), rf"\s*{_SYMBOL}\s*", "")
    return pc.replace_substring_regex(text, r"^\((.+)\)$|^(.+)-$", r"-\1\2")


def _try_cast(cells: Cells) -> np.ndarray | None:
    with suppress(pa.ArrowInvalid):
        cells[:200].cast(pa.float64(), safe=False)  # A failing cast is as slow as a complete one.
        return cells.cast(pa.float64(), safe=False).to_numpy()
    return None
