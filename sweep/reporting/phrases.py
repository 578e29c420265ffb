"""Counts and lists in a sentence."""

from collections.abc import Sequence
from typing import SupportsInt


def format_count(count: SupportsInt, noun: str) -> str:
    """Return a count with its noun, such as "1 trial" or "2,000 trials"."""
    return f"{int(count):,} {noun}" + ("" if count == 1 else "s")


def format_list(entries: Sequence[str], max_count: int) -> str:
    """Join the first entries with commas, and end with "and N more" if any are left."""
    omitted_count = len(entries) - max_count
    return ", ".join(entries[:max_count]) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )
