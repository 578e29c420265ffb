"""Keeps the cache of the runs in an object store current, while the dashboard shows them."""

import itertools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sweep.config.paths import get_location, get_url
from sweep.dashboard.region import REGION_INFIX
from sweep.dashboard.run_cache import find_shown_runs
from sweep.errors import InputError
from sweep.storage.location import fetch_run, fetch_runs, find_runs
from sweep.storage.run import get_run_version

POLL_INTERVAL_SECONDS = 2.0  # for the active runs
_POLLS_PER_LISTING = 10  # a listing finds the new and the resumed runs


@contextmanager
def follow_stored_runs(directory: Path) -> Iterator[None]:
    """If `directory` is the cache of a URL, download its runs, and update them during the block."""
    stopping = threading.Event()
    if get_url(directory):
        _fetch_all_runs(directory)
        threading.Thread(target=_poll_store, args=(directory, stopping), daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _poll_store(directory: Path, stopping: threading.Event) -> None:
    for poll_count in itertools.count(1):
        if stopping.wait(POLL_INTERVAL_SECONDS):
            return
        try:
            if poll_count % _POLLS_PER_LISTING == 0:
                _fetch_all_runs(directory)
            for path in find_shown_runs(directory).values():
                if get_run_version(path)[1]:
                    fetch_run(get_location(path))
        except (InputError, OSError) as error:
            print(f"warning: the dashboard is out of date: {error}", file=sys.stderr)


def _fetch_all_runs(directory: Path) -> None:
    fetch_runs(get_location(directory))
    if find_runs(directory) == [directory] and (parent_url := get_url(directory.parent)):
        with suppress(InputError):  # a policy may allow only the run's own prefix
            fetch_runs(parent_url, f"{directory.name}{REGION_INFIX}")
