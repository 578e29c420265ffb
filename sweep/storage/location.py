"""Turn the location of a run, a local path or an `s3://` URL, into a local directory.

The object store's modules are imported only for a URL.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from sweep.config.paths import PathLike, get_local_path, get_location, get_url, parse_run_url
from sweep.storage import files

_PARAMETER = "the run directory"


def fetch_run(location: PathLike, *subdirectories: str) -> Path:
    """Return the local directory of a run. For a URL, first bring its cache up to date.

    Args:
        location: A path or a URL. Whether it holds a run is not checked.
        *subdirectories: What to download beside the journal and the top-level files.

    Raises:
        InputError: If the URL is invalid, or the store refuses access.
        OSError: If the store stays unavailable.
    """
    directory = get_local_path(_PARAMETER, location)
    if parse_run_url(_PARAMETER, location):
        from sweep.storage.remote import cache, store

        store.call_with_retries(partial(cache.refresh_run, directory, subdirectories))
    return directory


def fetch_runs(location: PathLike, *name_prefixes: str) -> Path:
    """As `fetch_run`, for the run at `location` or else the runs up to two levels below it.

    With `name_prefixes`, only the children whose names start with one of them are searched.
    """
    directory = get_local_path(_PARAMETER, location)
    if parse_run_url(_PARAMETER, location):
        from sweep.storage.remote import cache, store

        prefixes = name_prefixes or ("",)
        runs = store.call_with_retries(lambda: set(_iter_stored_runs(directory, 2, prefixes)))
        # A cached run that is no longer stored is removed by its refresh.
        runs.update(path for path in find_runs(directory) if path.name.startswith(prefixes))
        for run_directory in runs:
            store.call_with_retries(partial(cache.refresh_run, run_directory))
    return directory


def fetch_trial_files(run_directory: Path, location: str, names: Sequence[str] = ()) -> Path:
    """Return the local directory of a trial's files, downloading them if they are in a store.

    Args:
        run_directory: The local directory of a run.
        location: `trials/N`, or for a warm start's trial the path or URL of that directory.
        names: Download only these files.
    """
    directory = run_directory / get_local_path(_PARAMETER, location)
    source_run, subdirectory = directory.parent.parent, "/".join(directory.parts[-2:])
    if get_url(source_run) and ".." not in directory.parts:
        from sweep.storage.remote import cache, store

        store.call_with_retries(
            partial(cache.refresh_subdirectory, source_run, subdirectory, names)
        )
    return directory


def publish_file(path: Path) -> str:
    """Upload a run's top-level file if the run is in a store, and return the file's location."""
    if url := get_url(path.parent):
        from sweep.storage.remote import cache, store

        store.call_with_retries(lambda: cache.upload_file(store.ObjectStore(url), path.name, path))
    return get_location(path)


def find_runs(directory: PathLike) -> list[Path]:
    """Return the local `directory` if it is a run, or else the runs up to two levels below it."""
    for patterns in ((files.MANIFEST,), (f"*/{files.MANIFEST}", f"*/*/{files.MANIFEST}")):
        found = {path.parent for pattern in patterns for path in Path(directory).glob(pattern)}
        if runs := sorted(path for path in found if (path / files.JOURNAL).exists()):
            return runs
    return []


def _iter_stored_runs(directory: Path, depth: int, prefixes: tuple[str, ...]) -> Iterator[Path]:
    from sweep.storage.remote.store import ObjectStore

    store = ObjectStore(get_location(directory))
    listing = store.list_directory()
    if files.MANIFEST in listing.objects:
        yield directory
    elif not listing.directories:
        store.check_bucket()
    elif depth:
        for name in listing.directories:
            if name.startswith(prefixes):
                yield from _iter_stored_runs(directory / name, depth - 1, ("",))
