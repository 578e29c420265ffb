"""A journal in an object store, which cannot append: immutable byte ranges.

Each driver uploads the whole journal under its own name, and then what it appends. Readers use
only the latest driver's segments, so a driver that has lost its lease cannot change the journal.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import BinaryIO

from sweep.errors import InputError
from sweep.storage import files
from sweep.storage.remote.lease import DRIVER_PATTERN, METADATA_DIRECTORY
from sweep.storage.remote.store import ObjectStore, ObjectVersion, StoreError

SEGMENTS_DIRECTORY = f"{METADATA_DIRECTORY}/journal"
_SEGMENT_PATH = re.compile(
    rf"{re.escape(SEGMENTS_DIRECTORY)}/{DRIVER_PATTERN}\.(?P<start>\d+)-(?P<end>\d+)", re.ASCII
)


@dataclass(frozen=True, order=True)
class Segment:
    """The object at `path`, which holds the bytes from `start` to `end` of a driver's journal."""

    driver: str
    start: int
    end: int
    path: str


@dataclass(frozen=True)
class StoredJournal:
    """The segments of a run's current journal.

    Attributes:
        source: Of two journals with the same source, the shorter is a prefix of the longer.
    """

    source: str | None
    segments: list[Segment]

    @property
    def size(self) -> int:
        return max((segment.end for segment in self.segments), default=0)

    def download_from(self, store: ObjectStore, file: BinaryIO, offset: int) -> None:
        """Write the journal from byte `offset` on to `file`.

        Raises:
            InputError: If a segment has been lost.
            StoreError: If the driver has merged the segments since they were listed.
        """
        for segment in self.segments:
            if segment.start > offset:
                raise InputError(f"{store.url}: the journal's segment at byte {offset} is missing")
            if segment.end > offset:
                try:
                    store.download_object(segment.path, file, offset - segment.start)
                except FileNotFoundError:
                    raise StoreError(f"{store.url}: the journal has changed") from None
                offset = segment.end


def get_segment_path(driver: str, start: int, end: int) -> str:
    """Return the path of the segment with bytes `start` to `end` of `driver`'s journal."""
    return f"{SEGMENTS_DIRECTORY}/{driver}.{start:012}-{end:012}"


def parse_segments(objects: Mapping[str, ObjectVersion]) -> list[Segment]:
    """Return the segments among `objects`, by driver and start."""
    matches = filter(None, map(_SEGMENT_PATH.fullmatch, objects))
    return sorted(Segment(m["driver"], int(m["start"]), int(m["end"]), m[0]) for m in matches)


def find_stored_journal(objects: Mapping[str, ObjectVersion]) -> StoredJournal:
    """Return the current journal among a run's `objects`."""
    segments = parse_segments(objects)
    driver = segments[-1].driver if segments else None
    journal = StoredJournal(driver, [segment for segment in segments if segment.driver == driver])
    # A run that was copied from a disk has only the plain file, or has since extended it.
    if (plain := objects.get(files.JOURNAL)) and plain.size > journal.size:
        source = f"{files.JOURNAL} {plain.size} {plain.mtime_ns}"
        return StoredJournal(source, [Segment(source, 0, plain.size, files.JOURNAL)])
    return journal
