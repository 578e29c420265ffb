"""The append-only record of a run: one line of JSON for each event, in order of occurrence."""

import json
import os
import re
import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from sweep.errors import InputError
from sweep.events import TrialReported
from sweep.storage import files
from sweep.storage.history import Record, RunHistory, parse_report

T = TypeVar("T")

# These are frequent, and losing them in a power failure costs no result, so they skip `fsync`.
_UNSYNCED_KINDS = ("proposed", "started", "reported")
# Selects reports without parsing them, since a run may have millions.
_REPORT_PREFIX = re.compile(rb'\{"kind":"reported","trial":(\d+),')


class JournalReader:
    """Follows a journal of any released format. A missing one is empty.

    Attributes:
        history: The state after the lines read so far.
        size: The byte count of those lines.
        report_offsets: The byte offset of each report, by trial.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._inode: int | None = None
        self._reset_state()

    def _reset_state(self) -> None:
        self.history = RunHistory()
        self.size = 0
        self._last_line = b""
        self.report_offsets: dict[int, array[int]] = defaultdict(partial(array, "q"))

    def update_history(self) -> RunHistory:
        """Read the lines appended since the last call, or all if the file has been replaced.

        Raises:
            InputError: If a complete line is damaged.
        """
        inode = self.path.stat().st_ino if self.path.exists() else None
        # A new file may reuse the inode, so the last line is compared too.
        last_line = next(_iter_lines(self.path, self.size - len(self._last_line)), b"")
        if (inode, last_line) != (self._inode, self._last_line):
            self._reset_state()
        self._inode = inode
        history, report_offsets = self.history, self.report_offsets
        last_reports: dict[int, bytes] = {}
        offset, line = self.size, self._last_line
        try:
            for line in _iter_lines(self.path, offset):
                if match := _REPORT_PREFIX.match(line):
                    last_reports[trial := int(match[1])] = line
                    report_offsets[trial].append(offset)
                else:
                    _parse_line(self.path, offset, line, history.apply_record)
                offset += len(line)
            for trial in last_reports.keys() - history.results.keys():
                report_offset = report_offsets[trial][-1]
                _parse_line(self.path, report_offset, last_reports[trial], history.apply_record)
        except BaseException:
            self._reset_state()
            raise
        self.size, self._last_line = offset, line
        return history


class Journal:
    """Writes a run's journal. The caller must hold the lock of the run's directory.

    Attributes:
        lock: While another thread holds it, the file and `history` agree and do not change.
        pending_error: Set by another thread to stop the run. The next append raises it.
    """

    def __init__(self, path: Path, reader: JournalReader | None = None) -> None:
        """Open the journal at `path`. What `reader` has read of it is not read again."""
        reader = reader or JournalReader(path)
        self.path, self.history = path, reader.update_history()
        self.lock = threading.Lock()
        self.pending_error: Exception | None = None
        with files.open_for_append(path) as file:
            file.truncate(reader.size)

    def append_record(self, kind: str, **fields: object) -> None:
        """Write one record, and apply it to `history`."""
        if error := self.pending_error:
            self.pending_error = None
            raise error
        # Only a Hydra application's choices may be infinite.
        allow_nan = kind == "proposed"
        line = json.dumps({"kind": kind, **fields}, separators=(",", ":"), allow_nan=allow_nan)
        with self.lock, files.open_for_append(self.path) as file:
            file.write(f"{line}\n".encode())
            file.flush()
            if kind not in _UNSYNCED_KINDS:
                os.fsync(file.fileno())
            # Applying what was written keeps a live run and a resumed one in the same state.
            self.history.apply_record(json.loads(line))


def read_history(path: Path) -> RunHistory:
    """Read a whole journal, as `JournalReader` does."""
    return JournalReader(path).update_history()


def iter_reports(path: Path, offsets: Iterable[int] | None = None) -> Iterator[TrialReported]:
    """Yield the reports at the byte `offsets`, or all. A restarted trial may repeat steps."""
    for offset, line in _iter_located_lines(path, offsets):
        if _REPORT_PREFIX.match(line):
            yield _parse_line(path, offset, line, parse_report)


def _iter_located_lines(path: Path, offsets: Iterable[int] | None) -> Iterator[tuple[int, bytes]]:
    if offsets is None:
        offset = 0
        for line in _iter_lines(path):
            yield offset, line
            offset += len(line)
    elif path.exists():
        with path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                yield offset, file.readline()


def _iter_lines(path: Path, offset: int = 0) -> Iterator[bytes]:
    """A last line with no line end was torn by a crash, or is being written, and is left out."""
    if path.exists():
        with path.open("rb") as file:
            file.seek(offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                yield line


def _parse_line(path: Path, offset: int, line: bytes, convert: Callable[[Record], T]) -> T:
    try:
        return convert(json.loads(line))
    except (ValueError, KeyError, TypeError, IndexError) as error:
        with path.open("rb") as file:
            line_number = file.read(offset).count(b"\n") + 1
        raise InputError(f"{path}: line {line_number} is damaged ({error})") from error
