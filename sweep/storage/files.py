"""File names in a run directory, and the write primitives that all writers use.

A run directory may come from someone else, so no primitive follows a symbolic link inside it. The
file primitives check the last path component; get any subdirectory from `make_directory`.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from sweep.errors import InputError

FORMAT = 3

MANIFEST = "run.json"
JOURNAL = "journal.jsonl"
CONFIG = "config.yaml"
ENCODING = "encoding.json"
TRIALS = "trials.parquet"
SUMMARY = "summary.json"
MODEL = "model.keras"
SCORED_MODEL = "scored_model.keras"
INTERVALS = "intervals.npz"
NETWORKS = "networks"
CHECKPOINTS = "checkpoints"
TRIAL_LOG = "output.log"
TEST_ROWS = "test_rows.npz"
REPORT = "report.html"
LOCK = ".zoomsweep.lock"
PARTIAL_SUFFIX = ".zoomsweep-partial"
TRIAL_DIRECTORIES = "trials"
CALLBACKS = "callbacks"  # what Tune's loggers write, in a directory for each trial
# With the journal, these are all that a run keeps in an object store.
TOP_LEVEL_FILES = (
    MANIFEST,
    CONFIG,
    ENCODING,
    TRIALS,
    SUMMARY,
    MODEL,
    SCORED_MODEL,
    INTERVALS,
    TEST_ROWS,
    REPORT,
)
SUBDIRECTORIES = (NETWORKS, CHECKPOINTS, TRIAL_DIRECTORIES, CALLBACKS)


def get_trial_path(trial: int) -> str:
    """Where, within a run, the files that a user's function saved are kept."""
    return f"{TRIAL_DIRECTORIES}/{trial}"


def reject_symlink(path: Path) -> Path:
    """Return `path`, having checked that it is not a symbolic link.

    Raises:
        InputError: If `path` is a symbolic link, dangling or not.
    """
    if path.is_symlink():
        raise InputError(
            f"{path} is a symbolic link (to {path.readlink()}), and a run never writes "
            "through one; remove the link, or replace it with a copy"
        )
    return path


def resolve_inside(run_directory: Path, relative_path: str | PurePath) -> Path:
    """Return `run_directory / relative_path`, for a path that is to be written or deleted.

    `run_directory` itself may be a symbolic link, since the user named it.

    Raises:
        InputError: If `relative_path` is absolute, or has `..` or a symbolic link as a component.
    """
    relative_path = PurePath(relative_path)
    if relative_path.is_absolute() or ".." in relative_path.parts:
        raise InputError(f"the path {str(relative_path)!r} must be inside {run_directory}")
    path = run_directory
    for component in relative_path.parts:
        path = reject_symlink(path / component)
    return path


def make_directory(run_directory: Path, relative_path: str | PurePath) -> Path:
    """Create a subdirectory of a run, with its parents, unless it exists, and return its path.

    Raises:
        InputError: As `resolve_inside` does, or if a component is a file.
    """
    directory = resolve_inside(run_directory, relative_path)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"cannot create the directory {directory}: a file is in its way") from None
    return directory


def remove_directory(run_directory: Path, relative_path: str | PurePath) -> None:
    """Delete a subdirectory of a run with its contents, if it exists."""
    shutil.rmtree(resolve_inside(run_directory, relative_path), ignore_errors=True)


def open_for_append(path: Path) -> BinaryIO:
    """Open `path` in mode "ab+", which creates it if it is missing.

    Raises:
        InputError: If `path` is a symbolic link.
    """
    return open(reject_symlink(path), "ab+", opener=_open_without_following)


def _open_without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o666)


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the block ends without an error.

    Readers see the old file or the new one, whenever the process dies. A symbolic link at `path`
    is replaced, and its target is left as it is.
    """
    temporary_path = path.with_name(path.name + PARTIAL_SUFFIX)
    temporary_path.unlink(missing_ok=True)
    try:
        # Exclusive creation never follows a link.
        with temporary_path.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data`, as `open_atomically` does."""
    with open_atomically(path) as file:
        file.write(data)


def copy_atomically(source: Path, destination: Path) -> None:
    """Stream `source` into `destination`, as `open_atomically` does."""
    with source.open("rb") as source_file, open_atomically(destination) as destination_file:
        shutil.copyfileobj(source_file, destination_file)


def write_json(path: Path, value: Any) -> None:
    """Replace `path` with `value` as indented JSON in UTF-8."""
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    # A lone surrogate can only be inside a JSON string, where this escape is valid.
    write_atomically(path, f"{text}\n".encode(errors="backslashreplace"))


def read_json(path: Path) -> Any:
    """Parse the JSON file at `path`."""
    return json.loads(path.read_bytes())
