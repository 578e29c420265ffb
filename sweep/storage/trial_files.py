"""The files of a function's trials within a run: final files, logs and checkpoints."""

import os
import shutil
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from sweep.errors import InputError
from sweep.storage import files

# Where the captured output goes if the function saves a file under the log's own name.
_ALTERNATIVE_LOG_NAME = "output.captured.log"
LOG_NAMES = (_ALTERNATIVE_LOG_NAME, files.TRIAL_LOG)


def get_checkpoint_path(trial: int, name: str = "") -> PurePath:
    return PurePath(files.CHECKPOINTS, str(trial), name)


@dataclass(frozen=True)
class TrialFileStore:
    """Reads and writes in bounded chunks, so that it also serves workers on other nodes.

    All paths are relative to the run's directory.
    """

    run_directory: Path

    def list_files(self, directory: PurePath) -> dict[str, int] | None:
        """Return the size of each file under `directory`, or None if it does not exist."""
        root = files.resolve_inside(self.run_directory, directory)
        if not root.is_dir():
            return None
        paths = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
        return {path.relative_to(root).as_posix(): path.stat().st_size for path in paths}

    def read_chunk(self, path: PurePath, offset: int, size: int) -> bytes:
        with files.resolve_inside(self.run_directory, path).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def read_log_tail(self, trial: int, max_bytes: int) -> tuple[bytes, int]:
        """Return the last `max_bytes` of a trial's output and its size. A link counts as empty."""
        for name in LOG_NAMES:
            path = PurePath(files.get_trial_path(trial), name)
            with suppress(InputError, OSError):
                if (log_file := files.resolve_inside(self.run_directory, path)).is_file():
                    size = log_file.stat().st_size
                    return self.read_chunk(path, max(size - max_bytes, 0), max_bytes), size
        return b"", 0

    def append_chunk(self, path: PurePath, chunk: bytes, sync: bool = False) -> None:
        with files.open_for_append(self._prepare_path(path)) as file:
            file.write(chunk)
            if sync:
                file.flush()
                os.fsync(file.fileno())

    def link_file(self, source: PurePath, destination: PurePath) -> None:
        """Give an unchanged file a second name, so that it is stored only once."""
        paths = files.resolve_inside(self.run_directory, source), self._prepare_path(destination)
        try:
            os.link(*paths)
        except OSError:  # the file system has no hard links
            shutil.copyfile(*paths)

    def publish_checkpoint(self, trial: int, name: str | None) -> None:
        """Make the files of a checkpoint, or none, the trial's final files beside its log."""
        directory = files.make_directory(self.run_directory, files.get_trial_path(trial))
        for path in directory.iterdir():  # of an attempt whose result never reached the journal
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif path.name != files.TRIAL_LOG:
                path.unlink()
        if name is None:
            return
        checkpoint = get_checkpoint_path(trial, name)
        for file_name in self.list_files(checkpoint) or ():
            if PurePath(file_name).parts[0] == files.TRIAL_LOG:
                (directory / files.TRIAL_LOG).rename(directory / _ALTERNATIVE_LOG_NAME)
            self.link_file(checkpoint / file_name, PurePath(files.get_trial_path(trial), file_name))

    def remove_checkpoint(self, trial: int, name: str = "") -> None:
        """Delete one checkpoint of a trial or, without `name`, all of them."""
        files.remove_directory(self.run_directory, get_checkpoint_path(trial, name))

    def remove_finished_checkpoints(self, finished_trials: Container[int]) -> None:
        """Delete the checkpoints of these trials, and `checkpoints/` if no others remain."""
        root = files.resolve_inside(self.run_directory, files.CHECKPOINTS)
        for path in list(root.iterdir()) if root.is_dir() else ():
            if path.name.isdecimal() and int(path.name) in finished_trials:
                self.remove_checkpoint(int(path.name))
        with suppress(OSError):
            root.rmdir()

    def _prepare_path(self, path: PurePath) -> Path:
        return files.make_directory(self.run_directory, path.parent) / path.name
