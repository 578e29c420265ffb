"""Background threads, and limits on the thread pools of BLAS and OpenMP."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_lock = threading.Lock()
_limits: list[Any] = []  # one per open context; the first holds the original limit


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP. BLAS's limit is process-wide, so the last context restores it."""
    libraries = ThreadpoolController()
    with _lock:
        _limits.append(libraries.select(user_api="blas").limit(limits=1))
    try:
        with libraries.select(user_api="openmp").limit(limits=1):
            yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()


def run_in_daemon_thread(function: Callable[[], T]) -> Future[T]:
    """Call `function` in the background. A pool's thread would delay the exit after Ctrl-C."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
