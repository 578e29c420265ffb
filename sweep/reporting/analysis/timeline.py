"""When each trial ran, and on which worker."""

import heapq
import time
from itertools import pairwise

import numpy as np
import pandas as pd

from sweep.storage.history import Record
from sweep.storage.run import Run

MAX_IDLE_SECONDS = 60  # a longer interval without any trial is removed, as before a resume
RUNNING_LABEL = "running"  # a trial's worker is recorded only with its result


def build_spans_table(run: Run) -> pd.DataFrame:
    """Return a row for each pack or function's trial with recorded times, in order of start.

    The columns are `trials` (a list), `worker` (a label), and `start` and `end` (Unix times).
    """
    spans = sorted(run.spans, key=lambda span: span["start"])
    if not _are_nodes_concurrent(spans):  # each invocation on one machine has a new node id
        spans = [span | {"node": ""} for span in spans]
    pids_by_node: dict[str, dict[int, None]] = {}
    for span in spans:
        pids_by_node.setdefault(span["node"], {})[span["pid"]] = None
    labels = {
        (node, pid): f"node {node_number}, " * (len(pids_by_node) > 1) + f"worker {worker_number}"
        for node_number, (node, pids) in enumerate(pids_by_node.items(), 1)
        for worker_number, pid in enumerate(pids, 1)
    }
    rows = [(s["trials"], labels[s["node"], s["pid"]], s["start"], s["end"]) for s in spans]
    now = time.time()
    rows += [([trial], RUNNING_LABEL, start, now) for trial, (_, start) in run.running.items()]
    table = pd.DataFrame(rows, columns=["trials", "worker", "start", "end"])
    table["worker"] = pd.Categorical(table["worker"], [*labels.values(), RUNNING_LABEL])
    return table.sort_values("start", ignore_index=True, kind="stable")


def _are_nodes_concurrent(spans: list[Record]) -> bool:
    """Return whether any node worked before the previous one had ended. `spans` is sorted."""
    extents: dict[str, tuple[float, float]] = {}
    for span in spans:
        start, end = extents.get(span["node"], (span["start"], span["end"]))
        extents[span["node"]] = start, max(end, span["end"])
    return any(start < end for (_, end), (start, _) in pairwise(extents.values()))


def remove_idle_intervals(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted `starts` as seconds from the first, without the long idle intervals.

    Returns:
        Those times, and the times at which an interval was removed.
    """
    idle_seconds = np.append(0, starts[1:] - np.maximum.accumulate(ends)[:-1])
    is_removed = idle_seconds > MAX_IDLE_SECONDS
    times = starts - starts[0] - np.cumsum(idle_seconds * is_removed)
    return times, times[is_removed]


def assign_slots(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return a slot for each interval, by sorted `starts`, so that none overlap within a slot."""
    slots, end_heap = np.zeros(len(starts), int), list[tuple[float, int]]()
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        is_free = end_heap and end_heap[0][0] <= start
        slots[index] = heapq.heappop(end_heap)[1] if is_free else len(end_heap)
        heapq.heappush(end_heap, (end, slots[index]))
    return slots
