"""Run batches of calls with joblib, and return their results in the order of submission."""

import itertools
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from joblib.parallel import LokyBackend, get_active_backend
from sklearn.utils.parallel import Parallel

MAX_PENDING_BATCHES = 2  # the workers run one while the results of the other are processed


class BatchQueue:
    """A `Parallel` runs one batch at a time, so each pending batch has its own."""

    def __init__(self, parallels: Iterable[Parallel]) -> None:
        self._parallels = itertools.cycle(parallels)
        self._pending: deque[Iterable[Any]] = deque()

    def submit_calls(self, calls: list[Any]) -> None:
        """Start a batch of `delayed` calls. Fewer than `MAX_PENDING_BATCHES` must be pending."""
        self._pending.append(next(self._parallels)(calls))

    def collect_results(self) -> list[Any]:
        """Wait for the oldest batch, and return its results."""
        results = list(self._pending[0])
        self._pending.popleft()
        return results

    def cancel_pending(self) -> None:
        """Abort the batches that an exception has left, without joblib's warning about them."""
        with warnings.catch_warnings(action="ignore"):
            self._pending.clear()


@contextmanager
def open_batch_queue(n_jobs: int | None, pre_dispatch: int | str) -> Iterator[BatchQueue]:
    """Open a queue on joblib's active backend, with the arguments of `joblib.Parallel`."""
    # Only loky's `Parallel` objects share their workers. Other backends block in `submit_calls`.
    return_as = "generator" if isinstance(get_active_backend()[0], LokyBackend) else "list"
    with ExitStack() as stack:
        parallels = [
            stack.enter_context(Parallel(n_jobs, pre_dispatch=pre_dispatch, return_as=return_as))
            for _ in range(MAX_PENDING_BATCHES)
        ]
        queue = BatchQueue(parallels)
        stack.callback(queue.cancel_pending)
        yield queue
