"""The objects under one `s3://` URL, through `pyarrow.fs`."""

import ctypes
import functools
import io
import mimetypes
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import BinaryIO, NamedTuple, TypeVar

import pyarrow as pa
from pyarrow import fs

from sweep.config.paths import get_s3_endpoint
from sweep.errors import InputError

T = TypeVar("T")

RETRY_INTERVAL_SECONDS = 1.0
RETRY_TIMEOUT_SECONDS = 90.0
_CHUNK_BYTES = 8 * 2**20
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_PERMANENT_ERROR = re.compile(
    r"ACCESS_DENIED|ACCESS_KEY|SIGNATURE|NO_SUCH_BUCKET|Token|HTTP status (30\d|40[0-5])"
)
# A file name may have these, but a key must be UTF-8 and survive the XML of a listing.
_UNSAFE_CHARACTER = re.compile(r"[\x01-\x1f\\\udc80-\udcff]")
_ESCAPED_CHARACTER = re.compile(r"%u(00(?!00)[01][0-9a-f]|005c|dc[89a-f][0-9a-f])")


class StoreError(OSError):
    """A request has failed. The message has no credentials."""


class ObjectVersion(NamedTuple):
    """Tells the versions of an object apart. Its cached copy gets the same modification time."""

    size: int
    mtime_ns: int


@dataclass(frozen=True)
class Listing:
    """Relative paths that are safe to append to a local directory."""

    objects: dict[str, ObjectVersion]
    directories: list[str]


class ObjectStore:
    """All paths are relative to `url`. A missing object raises `FileNotFoundError`."""

    def __init__(self, url: str) -> None:
        self.url, self._root = url, url.removeprefix("s3://")
        self._bucket = self._root.partition("/")[0]
        variables = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        with self._translate_errors():
            self._filesystem = connect_to_bucket(self._bucket, variables)

    def check_bucket(self) -> None:
        """Raise `InputError` if the bucket does not exist, since some servers would create it."""
        # A policy may allow a prefix, and deny this request.
        with suppress(StoreError), self._translate_errors():
            if self._filesystem.get_file_info(self._bucket).type == fs.FileType.NotFound:
                raise InputError(f"{self.url}: the bucket {self._bucket} does not exist")

    def list_directory(self, directory: str = "", recursive: bool = False) -> Listing:
        """List `directory`, without any key that would lead outside it, such as `a/../../b`."""
        selector = fs.FileSelector(self._get_key(directory), True, recursive)
        with self._translate_errors():
            entries = self._filesystem.get_file_info(selector)
        listing = Listing({}, [])
        for entry in entries:
            path = _ESCAPED_CHARACTER.sub(
                lambda match: chr(int(match[1], 16)), entry.path[len(self._root) + 1 :]
            )
            components = {*path.split("/"), *PurePath(path).parts}
            is_inside = entry.path.startswith(f"{selector.base_dir}/")
            if not is_inside or "\0" in path or components & {"", ".", ".."}:
                continue
            if entry.is_file:
                listing.objects[path] = _get_version(entry)
            else:
                listing.directories.append(path)
        return listing

    def get_version(self, path: str) -> ObjectVersion:
        """Return the version of the object at `path`."""
        with self._translate_errors():
            entry = self._filesystem.get_file_info(self._get_key(path))
        if not entry.is_file:
            raise StoreError(f"{self.url}: {path} is missing after its upload")
        return _get_version(entry)

    def download_object(self, path: str, file: BinaryIO, offset: int = 0) -> None:
        """Write the object at `path`, from byte `offset` on, to `file`."""
        with self._translate_errors(), self._filesystem.open_input_file(self._get_key(path)) as src:
            src.seek(offset)
            while chunk := src.read(_CHUNK_BYTES):
                file.write(chunk)

    def upload_object(
        self, path: str, file: BinaryIO, size: int, check_lease: Callable[[], None] = lambda: None
    ) -> None:
        """Replace the object at `path` with the next `size` bytes of `file`, or leave it as it is.

        `check_lease` is called before the request that makes the object visible, and may raise.
        """
        metadata = {"Content-Type": mimetypes.guess_type(path)[0] or "application/octet-stream"}
        with self._translate_errors():
            stream = self._filesystem.open_output_stream(self._get_key(path), None, None, metadata)
            try:
                while size:
                    if not (chunk := file.read(min(size, _CHUNK_BYTES))):
                        raise StoreError(f"{self.url}: {path} was truncated during its upload")
                    size -= stream.write(chunk)
                check_lease()
            except BaseException:
                # Arrow cannot abort an upload, and completes it if the stream is garbage collected.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(stream))
                raise
            stream.close()

    def write_bytes(self, path: str, data: bytes) -> None:
        """Replace the object at `path` with `data`."""
        self.upload_object(path, io.BytesIO(data), len(data))

    def delete_object(self, path: str) -> None:
        """Delete the object at `path`, if it exists."""
        with suppress(FileNotFoundError), self._translate_errors():
            self._filesystem.delete_file(self._get_key(path))

    def delete_directory(self, path: str) -> None:
        """Delete all objects under `path`."""
        with suppress(FileNotFoundError), self._translate_errors():
            self._filesystem.delete_dir(self._get_key(path))

    def _get_key(self, path: str) -> str:
        escaped = _UNSAFE_CHARACTER.sub(lambda match: f"%u{ord(match[0]):04x}", path)
        return f"{self._root}/{escaped}".rstrip("/")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            # An error number means a missing object, or a fault of the local file.
            if isinstance(error, StoreError) or getattr(error, "errno", None):
                raise
            raise StoreError(f"{self.url}: {redact_credentials(str(error))}") from None


@functools.lru_cache(maxsize=8)
def connect_to_bucket(bucket: str, variables: frozenset[tuple[str, str]]) -> fs.FileSystem:
    """Return a client for `bucket`. `variables` are the AWS_* part of the environment."""
    environment, endpoint = dict(variables), get_s3_endpoint()
    region = environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        connect_timeout=5,
        request_timeout=20,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=2),
        allow_delayed_open=True,  # a small object takes one request, not three
        background_writes=False,  # a large one is not buffered in memory
    )


def redact_credentials(text: str) -> str:
    """Return `text` without the environment's credentials, or the user and password of a URL."""
    for name in _SECRET_VARIABLES:
        if value := os.environ.get(name):
            text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", "<redacted>", text)
    return re.sub(r"://\S*@", "://", text)


def call_with_retries(function: Callable[[], T]) -> T:
    """Call `function` until the store answers, for at most `RETRY_TIMEOUT_SECONDS`.

    Raises:
        InputError: If the store refuses the request, as for wrong credentials.
        StoreError: If it is still unavailable.
    """
    deadline, has_warned = time.monotonic() + RETRY_TIMEOUT_SECONDS, False
    while True:
        try:
            return function()
        except StoreError as error:
            if _PERMANENT_ERROR.search(str(error)):
                raise InputError(str(error)) from None
            if time.monotonic() > deadline:
                raise
            if not has_warned:
                log_message(f"warning: {error}; retrying for {RETRY_TIMEOUT_SECONDS:g} s")
                has_warned = True
        time.sleep(RETRY_INTERVAL_SECONDS)


def log_message(message: str) -> None:
    """Print to standard error, even in a quiet run, since the message explains a delay."""
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)


def _get_version(entry: fs.FileInfo) -> ObjectVersion:
    # A listing may give milliseconds, but a HEAD request gives only seconds.
    return ObjectVersion(entry.size, entry.mtime_ns // 10**9 * 10**9)
