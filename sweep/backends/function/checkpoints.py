"""A worker's side of a trial's files: stream them to the run's directory, and back.

Tune's own checkpoints need storage that all nodes share, which a run does not assume.
"""

import os
import time
import uuid
from pathlib import Path, PurePath
from typing import Any

import ray

from sweep.storage import files
from sweep.storage.trial_files import TrialFileStore, get_checkpoint_path

MAX_TRIAL_BYTES = 100 * 10**9
_CHUNK_BYTES = 8 * 2**20
# File times advance in ticks, so a file this recent may change again without a new time.
_TIMESTAMP_RESOLUTION_NS = 20 * 10**6

_FileVersion = tuple[int, int]  # the size, and the time of the last change


class FilesTooLargeError(Exception):
    """A trial's files exceed `MAX_TRIAL_BYTES`."""


class RemoteFileStore:
    """Calls a `TrialFileStore` that runs as an actor on the driver's node."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: ray.get(getattr(self._actor, method).remote(*arguments))


class TrialFileSync:
    """Mirrors the directory and the log of one attempt at a trial.

    Attributes:
        checkpoint: The name of the latest checkpoint; None while the trial has saved no files.
    """

    def __init__(self, store: TrialFileStore, trial: int, directory: Path, log_path: Path) -> None:
        self._store, self._trial = store, trial
        self.directory, self.log_path = directory, log_path
        self.checkpoint: str | None = None
        self._versions: dict[str, _FileVersion | None] = {}  # of the checkpoint's files
        self._log_offset = 0
        directory.mkdir(parents=True)

    def restore_checkpoint(self, name: str) -> bool:
        """Download a checkpoint into the directory, and return whether it exists."""
        source = get_checkpoint_path(self._trial, name)
        if (sizes := self._store.list_files(source)) is None:
            return False
        for file_name, size in sizes.items():
            (path := self.directory / file_name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                for offset in range(0, size, _CHUNK_BYTES):
                    file.write(self._store.read_chunk(source / file_name, offset, _CHUNK_BYTES))
        self._set_checkpoint(name, self._scan_directory())
        return True

    def save_checkpoint(self) -> bool:
        """Upload the directory as a new checkpoint if it has changed, and return whether it has.

        Raises:
            FilesTooLargeError: If the files exceed `MAX_TRIAL_BYTES`.
        """
        if (versions := self._scan_directory()) == self._versions:
            return False
        if (total_size := sum(size for size, _ in versions.values())) > MAX_TRIAL_BYTES:
            raise FilesTooLargeError(
                f"trial.folder holds {total_size / 1e9:.1f} GB, "
                f"and the limit is {MAX_TRIAL_BYTES / 1e9:g} GB"
            )
        name = uuid.uuid4().hex[:12]
        for file_name, version in versions.items():
            destination = get_checkpoint_path(self._trial, name) / file_name
            if self.checkpoint and self._versions.get(file_name) == version:
                previous = get_checkpoint_path(self._trial, self.checkpoint) / file_name
                self._store.link_file(previous, destination)
            else:
                self._upload_file(self.directory / file_name, destination)
        self._set_checkpoint(name if versions else None, versions)
        return True

    def upload_log(self, is_final: bool = False) -> None:
        """Append the new output to the run's copy, which `is_final` creates even if empty."""
        size = self.log_path.stat().st_size if self.log_path.exists() else 0
        destination = PurePath(files.get_trial_path(self._trial), files.TRIAL_LOG)
        if size > self._log_offset:
            self._log_offset = self._upload_file(self.log_path, destination, self._log_offset)
        elif is_final:
            self._store.append_chunk(destination, b"")

    def publish_files(self) -> None:
        """Make the latest checkpoint the trial's final files."""
        self.upload_log(is_final=True)
        self._store.publish_checkpoint(self._trial, self.checkpoint)

    def _upload_file(self, path: Path, destination: PurePath, offset: int = 0) -> int:
        """Upload from `offset` to the file's present size, and return that size."""
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(offset)
            for start in range(offset, max(size, 1), _CHUNK_BYTES):
                chunk = file.read(min(_CHUNK_BYTES, size - start))
                is_last = start + _CHUNK_BYTES >= size
                self._store.append_chunk(destination, chunk, is_last and path != self.log_path)
        return size

    def _scan_directory(self) -> dict[str, _FileVersion]:
        paths = (Path(root, name) for root, _, names in os.walk(self.directory) for name in names)
        stats = ((path, path.stat()) for path in paths if path.is_file())
        return {
            path.relative_to(self.directory).as_posix(): (stat.st_size, stat.st_ctime_ns)
            for path, stat in stats
        }

    def _set_checkpoint(self, name: str | None, versions: dict[str, _FileVersion]) -> None:
        settled = time.time_ns() - _TIMESTAMP_RESOLUTION_NS
        self.checkpoint = name
        self._versions = {
            key: version if version[1] < settled else None for key, version in versions.items()
        }
