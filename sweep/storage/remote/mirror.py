"""Hold a run's lease, and upload what the driver writes to the run's cache directory."""

import itertools
import threading
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePath

from sweep.config.paths import get_location
from sweep.errors import InputError, RunError
from sweep.process.threads import run_in_daemon_thread
from sweep.storage import files
from sweep.storage.journal import Journal
from sweep.storage.remote import cache, lease, segments
from sweep.storage.remote.store import ObjectStore, StoreError, call_with_retries, log_message
from sweep.storage.trial_files import TrialFileStore, get_checkpoint_path

UPLOAD_INTERVAL_SECONDS = 2.0
FINAL_TIMEOUT_SECONDS = 600.0  # of failing requests, when the run has ended
INTERRUPTED_TIMEOUT_SECONDS = 10.0
_LOG_INTERVAL_SECONDS = 30.0  # a running trial's log is uploaded whole each time
_MAX_SEGMENT_COUNT = 300  # then they are merged, so that opening a run takes few requests
# Hard links keep a checkpoint whole during its upload, though the driver deletes it meanwhile.
_PINNED_DIRECTORY = f"pinned{files.PARTIAL_SUFFIX}"
_PER_TRIAL_PARENTS = (files.TRIAL_DIRECTORIES, files.CALLBACKS)


class Mirror:
    """Keeps the store equal to a recent state of the cache directory.

    Each pass uploads new files, then the part of the journal that names them, and then deletes the
    files that this part has made obsolete. So the stored run can be resumed at any moment.
    """

    def __init__(
        self, store: ObjectStore, directory: Path, run_lease: lease.Lease, stored: cache.Versions
    ) -> None:
        self._store, self._directory, self._lease = store, directory, run_lease
        self._stored = stored
        self._pinned: set[PurePath] = set()
        self._journal_size = self._segment_count = self._result_count = 0  # as uploaded
        self._log_time = time.monotonic()
        self._closing = threading.Event()
        self._final_timeout = FINAL_TIMEOUT_SECONDS

    @contextmanager
    def follow_journal(self, journal: Journal) -> Iterator[None]:
        """Upload in the background during the block, and whatever remains when it ends.

        Raises:
            RunError: If the lease is lost, or the store stays unavailable after the block.
        """
        files.remove_directory(self._directory, _PINNED_DIRECTORY)
        call_with_retries(partial(self.upload_changes, journal, is_complete=True))
        cache.write_state(self._directory, cache.CacheState(self._lease.driver, is_ahead=True))
        uploads = run_in_daemon_thread(partial(self._upload_until_closed, journal))
        try:
            yield
        except BaseException as error:
            self._final_timeout = INTERRUPTED_TIMEOUT_SECONDS
            self._closing.set()
            if (upload_error := uploads.exception()) not in (None, error):
                error.add_note(f"warning: {upload_error}")
            raise
        self._closing.set()
        try:
            uploads.result()
        except KeyboardInterrupt:
            self._final_timeout = 0.0
            wait([uploads])
            raise

    def upload_changes(self, journal: Journal, is_complete: bool = False) -> None:
        """Make one pass. With `is_complete`, check every file and upload the journal whole."""
        self._lease.check_validity()
        has_logs = time.monotonic() - self._log_time > _LOG_INTERVAL_SECONDS
        with journal.lock:
            history, size = journal.history, journal.path.stat().st_size
            result_count = len(history.results)
            trials = list(itertools.islice(history.results, self._result_count, None))
            trials += history.running if has_logs else ()
            reports = [report for report in history.last_reports.values() if report.checkpoint]
            checkpoints = {get_checkpoint_path(r.trial, r.checkpoint or "") for r in reports}
            self._pin_checkpoints(checkpoints)
        for checkpoint in self._pinned - checkpoints:
            files.remove_directory(self._directory, _PINNED_DIRECTORY / checkpoint)
        self._pinned = checkpoints
        # Only these trials' files can have changed.
        scanned = {f"{parent}/{trial}" for parent in _PER_TRIAL_PARENTS for trial in trials}
        scanned = set(_PER_TRIAL_PARENTS) if is_complete else scanned
        obsolete_paths = self._upload_files(scanned)
        if journal.path.stat().st_size < max(size, self._journal_size):
            raise RunError(f"the cache directory {self._directory} was changed during the run")
        self._upload_journal(journal.path, size, is_complete)
        self._delete_files(obsolete_paths)
        self._result_count = result_count
        if has_logs:
            self._log_time = time.monotonic()

    def _upload_until_closed(self, journal: Journal) -> None:
        try:
            self._retry_passes(journal)
        except Exception as error:
            journal.pending_error = error
            raise
        finally:
            files.remove_directory(self._directory, _PINNED_DIRECTORY)
        cache.write_state(self._directory, cache.CacheState(self._lease.driver))

    def _retry_passes(self, journal: Journal) -> None:
        has_failed, closing_time, start_time = False, None, time.monotonic()
        while True:
            # From the start of the last pass, so that a long one is followed at once.
            is_last = self._closing.wait(start_time + UPLOAD_INTERVAL_SECONDS - time.monotonic())
            start_time = time.monotonic()
            try:
                self.upload_changes(journal, is_complete=is_last)
                if is_last:
                    self._lease.renew_claim()  # proves that any later driver sees all of it
                    return
            except StoreError as error:
                if not has_failed:
                    log_message(f"warning: {error}; results are kept locally until it is back")
                has_failed = True
                if is_last:
                    closing_time = closing_time or time.monotonic()
                    if time.monotonic() - closing_time >= self._final_timeout:
                        raise RunError(
                            f"the latest results are only in {self._directory}; the same command "
                            f"on this machine uploads them ({error})"
                        ) from None
                    time.sleep(UPLOAD_INTERVAL_SECONDS)
            else:
                if has_failed:
                    log_message(f"{self._store.url} is up to date again.")
                has_failed = False

    def _pin_checkpoints(self, checkpoints: set[PurePath]) -> None:
        trial_files = TrialFileStore(self._directory)
        for checkpoint in checkpoints - self._pinned:
            for name in trial_files.list_files(checkpoint) or ():
                trial_files.link_file(checkpoint / name, _PINNED_DIRECTORY / checkpoint / name)

    def _upload_files(self, trial_directories: set[str]) -> set[str]:
        """Upload the changed files, and return the paths of the stored ones that are gone."""
        pinned_directory = self._directory / _PINNED_DIRECTORY
        pinned = cache.scan_files(pinned_directory, files.CHECKPOINTS)
        local = cache.scan_top_level_files(self._directory) | pinned
        for subdirectory in (files.NETWORKS, *trial_directories):
            local |= cache.scan_files(self._directory, subdirectory)

        def upload_file(path: str) -> None:
            source = (pinned_directory if path in pinned else self._directory) / path
            with suppress(FileNotFoundError):  # deleted since the scan
                check_lease = self._lease.check_validity
                self._stored[path] = cache.upload_file(self._store, path, source, check_lease)

        def is_scanned(path: str) -> bool:
            first, second, *_ = (*path.split("/", 2), "")
            parents = (first, f"{first}/{second}")
            return first not in _PER_TRIAL_PARENTS or not trial_directories.isdisjoint(parents)

        changed = [path for path, version in local.items() if self._stored.get(path) != version]
        cache.call_concurrently(upload_file, changed)
        return set(filter(is_scanned, self._stored.keys() - local.keys()))

    def _upload_journal(self, path: Path, size: int, is_complete: bool) -> None:
        is_whole = is_complete or self._segment_count >= _MAX_SEGMENT_COUNT
        if not is_whole and size == self._journal_size:
            return
        start = 0 if is_whole else self._journal_size
        segment_path = segments.get_segment_path(self._lease.driver, start, size)
        with path.open("rb") as file:
            # The plain file makes a copy of the objects an ordinary run directory.
            for object_path in (segment_path, files.JOURNAL) if is_whole else (segment_path,):
                file.seek(start)
                check_lease = self._lease.check_validity
                self._store.upload_object(object_path, file, size - start, check_lease)
        self._journal_size, self._segment_count = size, self._segment_count + 1
        if is_whole:
            objects = self._store.list_directory(segments.SEGMENTS_DIRECTORY).objects
            merged_paths = [
                segment.path
                for segment in segments.parse_segments(objects)
                if segment.driver <= self._lease.driver and segment.path != segment_path
            ]
            cache.call_concurrently(self._store.delete_object, merged_paths)
            self._segment_count = 1

    def _delete_files(self, paths: set[str]) -> None:
        """A checkpoint is deleted as a directory, or Arrow would leave an object in its place."""
        live_parents = {checkpoint.parent.as_posix() for checkpoint in self._pinned}

        def get_deleted_path(path: str) -> str:
            parts = path.split("/")
            if parts[0] != files.CHECKPOINTS:
                return path
            return "/".join(parts[: 3 if "/".join(parts[:2]) in live_parents else 2])

        def delete_path(path: str) -> None:
            self._lease.check_validity()
            (self._store.delete_object if path in paths else self._store.delete_directory)(path)

        cache.call_concurrently(delete_path, set(map(get_deleted_path, paths)))
        for path in paths:
            del self._stored[path]


@contextmanager
def open_mirror(directory: Path) -> Iterator[Mirror]:
    """Hold the lease of the run that `directory` caches, and download all of the run.

    Raises:
        InputError: If the URL holds anything but a run, or another driver is running.
    """
    store = ObjectStore(get_location(directory))
    call_with_retries(partial(_check_prefix, store))
    # The caller holds the lock of `directory`, so a driver that has worked there has ended.
    state = cache.read_state(directory)
    dead_driver = state.source if state.is_ahead else None
    run_lease = call_with_retries(partial(lease.acquire_lease, store, dead_driver))
    stopping = threading.Event()

    def renew_until_stopped() -> None:
        while not stopping.wait(lease.RENEWAL_INTERVAL_SECONDS):
            with suppress(StoreError):
                run_lease.renew_claim()

    renewals = run_in_daemon_thread(renew_until_stopped)
    try:
        with cache.lock_cache(directory):
            download = partial(cache.download_run, store, directory, files.SUBDIRECTORIES)
            stored = call_with_retries(download)
        yield Mirror(store, directory, run_lease, stored)
    finally:
        stopping.set()
        wait([renewals])
        with suppress(StoreError):  # it expires instead
            run_lease.release_claim()


def _check_prefix(store: ObjectStore) -> None:
    listing = store.list_directory()
    if files.MANIFEST in listing.objects:
        return
    # A driver that died in its first upload leaves only these.
    is_claimed = lease.METADATA_DIRECTORY in listing.directories
    leftovers = {lease.METADATA_DIRECTORY, files.CONFIG} if is_claimed else set()
    directories = set(listing.directories) - leftovers
    if listing.objects.keys() - leftovers or any(_has_objects(store, name) for name in directories):
        raise InputError(f"out: {store.url} is not empty and is not a run; choose another out")


def _has_objects(store: ObjectStore, directory: str) -> bool:
    listing = store.list_directory(directory)
    return bool(listing.objects) or any(_has_objects(store, name) for name in listing.directories)
