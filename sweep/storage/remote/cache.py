"""Download a run from its object store into its cache directory."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

from filelock import FileLock

from sweep.config.paths import get_cache_root, get_location
from sweep.storage import files
from sweep.storage.identity import compute_digest
from sweep.storage.lock import is_locked
from sweep.storage.remote import lease
from sweep.storage.remote.segments import StoredJournal, find_stored_journal
from sweep.storage.remote.store import ObjectStore, ObjectVersion

T = TypeVar("T")
Versions = dict[str, ObjectVersion]  # by path, relative to the run

_STATE_FILE = ".zoomsweep-cache"
_TRANSFER_THREAD_COUNT = 8


@dataclass(frozen=True)
class CacheState:
    """How a cache directory relates to the store.

    Attributes:
        source: The `StoredJournal.source` of the cached journal.
        is_ahead: Whether a driver has worked here, and may not have uploaded everything.
        renewal_time: The Unix time at which a driver was last seen to renew its lease.
    """

    source: str | None = None
    is_ahead: bool = False
    renewal_time: float = 0.0

    @property
    def has_driver(self) -> bool:
        """Whether a driver seems to run elsewhere. This is for display, and trusts the clocks."""
        return not self.is_ahead and time.time() - self.renewal_time < 2 * lease.TIMEOUT_SECONDS


def read_state(directory: Path) -> CacheState:
    """Return the state of a cache directory; a missing or damaged one is empty."""
    try:
        return CacheState(**files.read_json(directory / _STATE_FILE))
    except (OSError, ValueError, TypeError):
        return CacheState()


def write_state(directory: Path, state: CacheState) -> None:
    """Replace the state of a cache directory."""
    files.write_json(directory / _STATE_FILE, asdict(state))


@contextmanager
def lock_cache(directory: Path) -> Iterator[None]:
    """Wait until no other process downloads into `directory`."""
    # Other users of the machine may have no access to the bucket.
    get_cache_root().mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(get_cache_root() / ".locks" / compute_digest(str(directory))):
        yield


def refresh_run(directory: Path, subdirectories: Sequence[str] = ()) -> None:
    """Call `download_run` for a reader, unless a driver is keeping `directory` current."""
    with lock_cache(directory):
        if not is_locked(directory):
            download_run(ObjectStore(get_location(directory)), directory, subdirectories)


def refresh_subdirectory(directory: Path, subdirectory: str, names: Sequence[str] = ()) -> None:
    """Download one subdirectory of a cached run, or only the files in it with these `names`."""

    def select_files(versions: Versions) -> Versions:
        paths = [f"{subdirectory}/{name}" for name in names] or versions
        return {path: versions[path] for path in paths if path in versions}

    with lock_cache(directory):
        if not is_locked(directory):
            store = ObjectStore(get_location(directory))
            stored = select_files(store.list_directory(subdirectory, recursive=not names).objects)
            cached = select_files(scan_files(directory, subdirectory))
            _download_files(store, directory, stored, cached, read_state(directory).is_ahead)


def download_run(store: ObjectStore, directory: Path, subdirectories: Sequence[str]) -> Versions:
    """Download the journal, the top-level files and `subdirectories`, where they have changed.

    What a driver on this machine could not upload is kept, unless another has run since.

    Returns:
        The stored files, without the journal.
    """
    # The journal is listed first, so that the files that it names are in the later listings.
    objects = store.list_directory(lease.METADATA_DIRECTORY, recursive=True).objects
    objects |= store.list_directory().objects
    if not objects:
        store.check_bucket()
    journal, state = find_stored_journal(objects), read_state(directory)
    stored = {name: objects[name] for name in files.TOP_LEVEL_FILES if name in objects}
    cached = scan_top_level_files(directory)
    for subdirectory in subdirectories:
        stored |= store.list_directory(subdirectory, recursive=True).objects
        cached |= scan_files(directory, subdirectory)
    cached_journal = _read_versions(directory, [files.JOURNAL]).get(files.JOURNAL)
    cached_size = cached_journal.size if cached_journal and state.source == journal.source else None
    is_ahead = state.is_ahead and cached_size is not None and cached_size >= journal.size
    _download_files(store, directory, stored, cached, is_ahead)
    _download_journal(store, directory, journal, cached_size)
    new_state = CacheState(journal.source, is_ahead, lease.get_renewal_time(objects))
    if new_state != state and directory.is_dir():
        write_state(directory, new_state)
    return stored


def upload_file(
    store: ObjectStore, path: str, source: Path, check_lease: Callable[[], None] = lambda: None
) -> ObjectVersion:
    """Upload the file `source` as `path`, and give it the object's modification time."""
    with files.reject_symlink(source).open("rb") as file:
        store.upload_object(path, file, os.fstat(file.fileno()).st_size, check_lease)
        version = store.get_version(path)
        # By descriptor, since `source` may have been replaced. An appended file has another size.
        os.utime(file.fileno(), ns=(version.mtime_ns, version.mtime_ns))
    return version


def scan_top_level_files(directory: Path) -> Versions:
    """Return the versions of a local run's top-level files, without the journal."""
    return _read_versions(directory, files.TOP_LEVEL_FILES)


def scan_files(directory: Path, subdirectory: str) -> Versions:
    """Return the versions of the files under one subdirectory of a local run."""
    paths: list[str] = []
    for parent, _, names in os.walk(files.resolve_inside(directory, subdirectory)):
        prefix = Path(parent).relative_to(directory).as_posix()
        paths += (f"{prefix}/{name}" for name in names if not name.endswith(files.PARTIAL_SUFFIX))
    return _read_versions(directory, paths)


def call_concurrently(function: Callable[[T], object], arguments: Iterable[T]) -> None:
    """Call `function` on each argument in a thread pool, and stop at the first exception."""
    with ThreadPoolExecutor(_TRANSFER_THREAD_COUNT, "zoomsweep-transfer") as executor:
        list(executor.map(function, arguments))


def _read_versions(directory: Path, paths: Iterable[str]) -> Versions:
    versions = {}
    for path in paths:
        with suppress(FileNotFoundError):
            if stat.S_ISREG((status := os.lstat(f"{directory}/{path}")).st_mode):
                versions[path] = ObjectVersion(status.st_size, status.st_mtime_ns)
    return versions


def _download_files(
    store: ObjectStore, directory: Path, stored: Versions, cached: Versions, is_ahead: bool
) -> None:
    if is_ahead:
        paths = stored.keys() - cached.keys()
    else:
        paths = {path for path, version in stored.items() if cached.get(path) != version}
        for path in cached.keys() - stored.keys():
            _delete_file(directory, path)
    call_concurrently(partial(_download_file, store, directory, stored), sorted(paths))


def _download_file(
    store: ObjectStore, directory: Path, stored: Mapping[str, ObjectVersion], path: str
) -> None:
    relative_path = PurePosixPath(path)
    destination = files.make_directory(directory, relative_path.parent) / relative_path.name
    with suppress(FileNotFoundError):  # deleted since it was listed
        with files.open_atomically(destination) as file:
            store.download_object(path, file)
        os.utime(destination, ns=(stored[path].mtime_ns,) * 2)


def _delete_file(directory: Path, path: str) -> None:
    """Also delete the directories that this empties, since an empty checkpoint would be used."""
    (directory / path).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in PurePosixPath(path).parents[:-1]:
            (directory / parent).rmdir()


def _download_journal(
    store: ObjectStore, directory: Path, journal: StoredJournal, cached_size: int | None
) -> None:
    """Append to the cached journal, or replace it if `cached_size` is None."""
    path = directory / files.JOURNAL
    if journal.source is None:
        path.unlink(missing_ok=True)
    elif cached_size is None:
        directory.mkdir(parents=True, exist_ok=True)
        write_state(directory, CacheState())  # the old source does not describe the new file
        with files.open_atomically(path) as file:
            journal.download_from(store, file, 0)
    elif cached_size < journal.size:
        with files.open_for_append(path) as file:
            journal.download_from(store, file, cached_size)
