"""`auto` in a space: values that are resolved once the table and the device are known."""

from collections.abc import Mapping
from typing import Any

AUTO = "auto"
Sizes = Mapping[str, Any]
# Placeholders for validating the settings before the real sizes are known.
PLACEHOLDER_SIZES: Sizes = {
    "units": {"low": 128, "high": 256},
    "epochs": {"low": 16, "high": 64},
    "batch_size": 128,
    "frequencies": 16,  # also for a stored run whose sizes predate it
    "round_size": 10,
}


def is_auto(name: str, entry: Any) -> bool:
    """Return whether the space's entry for `name` is `auto`, or has `auto` as a bound."""
    bounds = [entry.get("low"), entry.get("high")] if isinstance(entry, dict) else []
    return name in PLACEHOLDER_SIZES and AUTO in (
        bounds if isinstance(PLACEHOLDER_SIZES[name], dict) else [entry]
    )


def resolve_auto_entries(entries: Mapping[str, Any], sizes: Sizes) -> dict[str, Any]:
    """Return `entries` with each `auto` replaced by its value in `sizes`."""
    sizes = {**PLACEHOLDER_SIZES, **sizes}
    return {k: _resolve_auto_entry(v, sizes[k]) if is_auto(k, v) else v for k, v in entries.items()}


def _resolve_auto_entry(entry: Any, size: Any) -> Any:
    if entry == AUTO:
        return size
    # An explicit bound is kept, and the `auto` bound is clamped to it.
    for side, other_side, choose_bound in (("low", "high", min), ("high", "low", max)):
        if entry[side] == AUTO:
            explicit_bounds = (
                [entry[other_side]] if isinstance(entry.get(other_side), int | float) else []
            )
            entry = entry | {side: choose_bound([size[side], *explicit_bounds])}
    return entry
