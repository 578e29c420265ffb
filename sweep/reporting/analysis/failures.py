"""Groups failed trials by their reason."""

import re

from sweep.reporting.answer import get_error_summary
from sweep.storage.run import Run

_NUMBER = re.compile(r"(?<!\w)(0x[\da-f]+|-?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?)")


def group_failures(run: Run) -> list[tuple[str, list[int]]]:
    """Return each reason with its trials, the most frequent first.

    Errors that differ only in numbers share a reason, which has `…` for each number that differs.
    """
    failed = run.trials[run.trials["status"] == "failed"]
    groups: dict[tuple[str, ...], dict[int, list[str]]] = {}
    for trial, error in zip(failed["trial"], failed["error"].fillna(""), strict=True):
        parts = _NUMBER.split(get_error_summary(error))  # the odd indices are the numbers
        groups.setdefault(tuple(parts[::2]), {})[trial] = parts
    reasons = [(_merge_messages(list(group.values())), list(group)) for group in groups.values()]
    return sorted(reasons, key=lambda reason: -len(reason[1]))


def _merge_messages(messages: list[list[str]]) -> str:
    columns = zip(*messages, strict=True)
    return "".join(parts[0] if len(set(parts)) == 1 else "…" for parts in columns)
