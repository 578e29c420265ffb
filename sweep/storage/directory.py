"""Find, create and lock a run's directory."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from sweep.config.paths import get_location, get_url
from sweep.errors import InputError
from sweep.storage import files
from sweep.storage.history import RunHistory
from sweep.storage.identity import Identity, describe_differences
from sweep.storage.journal import Journal, JournalReader
from sweep.storage.manifest import read_manifest, write_manifest

if TYPE_CHECKING:
    from sweep.storage.remote.mirror import Mirror


def find_run_directory(parent: Path, prefixes: Iterable[str], identity: Identity) -> Path | None:
    """Return a run in `parent` that has this identity and is named `PREFIX-DIGEST`.

    The digest in a name is not compared, since a migration may change the identity.
    """
    directories = sorted(parent.iterdir()) if parent.is_dir() else []
    for prefix in prefixes:
        for directory in directories:
            if directory.name.rpartition("-")[0] == prefix:
                with suppress(InputError):
                    stored = read_manifest(directory)["identity"]
                    if not any(describe_differences(stored, identity)):
                        return directory
    return None


def create_unused_directory(path: Path) -> Path:
    """Create the first of `path`, `path-2`, `path-3` and so on that does not exist."""
    with _translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for index in itertools.count(1):
            candidate = path.with_name(f"{path.name}-{index}") if index > 1 else path
            with suppress(FileExistsError):
                candidate.mkdir()
                break
    return candidate


@contextmanager
def lock_run(directory: Path, manifest: dict[str, Any], config: bytes) -> Iterator[Journal]:
    """Lock a directory for a new run, or for the same run to resume, and open its journal.

    If `directory` is the cache of a URL, it is downloaded first and mirrored during the block.

    Raises:
        InputError: If the directory holds anything else, or another process holds the lock.
    """
    reader = JournalReader(directory / files.JOURNAL)
    _check_contents(directory, manifest["identity"], reader)
    with _acquire_lock(directory), _open_mirror(directory) as mirror:
        if _check_contents(directory, manifest["identity"], reader):
            _clear_run(directory, reader.update_history())
            # The manifest comes last, so that a directory that has one has its settings too.
            files.write_atomically(directory / files.CONFIG, config)
            write_manifest(directory, manifest)
        journal = Journal(reader.path, reader)
        del reader  # its index of the reports would stay in memory for the whole run
        with mirror.follow_journal(journal) if mirror else nullcontext():
            yield journal


def _acquire_lock(directory: Path) -> AbstractContextManager[object]:
    try:
        with _translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
            # The timeout allows for a dashboard that is checking whether the run is active.
            return FileLock(files.reject_symlink(directory / files.LOCK)).acquire(timeout=0.5)
    except Timeout:
        location = get_location(directory)
        raise InputError(f"out: another process is already running in {location}") from None


def _open_mirror(directory: Path) -> "AbstractContextManager[Mirror | None]":
    if not get_url(directory):
        return nullcontext()
    from sweep.storage.remote.mirror import open_mirror

    return open_mirror(directory)


@contextmanager
def _translate_write_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"out: cannot write to {directory} ({error.strerror})") from None


def _check_contents(directory: Path, identity: Identity, reader: JournalReader) -> bool:
    """Return whether a new run starts in `directory`, or raise if something would be lost."""
    names = {path.name for path in directory.iterdir()} if directory.is_dir() else set()
    if files.MANIFEST in names:
        stored = read_manifest(directory)["identity"]
        # So that the corrected command can use the same `out`.
        if reader.update_history().has_only_failures:
            return True
        if changes := list(describe_differences(stored, identity)):
            raise InputError(
                f"out: {get_location(directory)} holds another run ({'; '.join(changes[:4])}); "
                "choose another out"
            )
        return False
    if get_url(directory):
        return True  # `open_mirror` checks the store, of which the cache has only a part
    # A run that died while it created its directory leaves only these.
    leftovers = {files.LOCK, files.CONFIG} if files.LOCK in names else set()
    if any(not name.endswith(files.PARTIAL_SUFFIX) for name in names - leftovers):
        raise InputError(f"out: {directory} is not empty and is not a run; choose another out")
    return True


def _clear_run(directory: Path, history: RunHistory) -> None:
    """Delete the files of a run that has only failures. Any other files stay."""
    for trial in range(history.next_trial):
        files.remove_directory(directory, files.get_trial_path(trial))
    for name in (files.NETWORKS, files.CHECKPOINTS, files.CALLBACKS):
        files.remove_directory(directory, name)
    for name in (files.TRIALS, files.REPORT, files.JOURNAL):
        (directory / name).unlink(missing_ok=True)
