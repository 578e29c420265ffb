"""The paths and URLs that a user gives, and the local cache directory of a run's URL."""

import hashlib
import os
import re
from pathlib import Path

from sweep.errors import InputError

PathLike = str | os.PathLike[str]

# One slash is enough, because `Path("s3://bucket")` is "s3:/bucket".
_URL_SCHEME = re.compile(r"([a-z][a-z0-9+._-]*(::[a-z][a-z0-9+._-]*)*):/", re.IGNORECASE)
_S3_URL = re.compile(r"s3://?(?P<bucket>\w[\w.-]*)(?P<prefix>/[^?\\\x00-\x1f]*)?", re.I | re.ASCII)


def reject_url(parameter: str, path: PathLike | None) -> None:
    """Reject a URL, which `pathlib` would treat as a relative path with a directory such as `s3:`.

    Args:
        parameter: The name of the setting or argument, for the error message.
        path: Its value, before it is made absolute.

    Raises:
        InputError: If `path` starts with a URL scheme. The rest may hold credentials, and is not
            repeated.
    """
    if path is not None and (match := _URL_SCHEME.match(os.fspath(path))):
        raise InputError(f"{parameter} must be a local path, not a URL ({match[1]}://...)")


def parse_run_url(parameter: str, location: PathLike | None) -> str | None:
    """Return `location` as `s3://bucket/prefix`, or None if it is a local path.

    Args:
        parameter: The name of the setting or argument, for the error message.
        location: Its value, before it is made absolute.

    Raises:
        InputError: If `location` is any other URL. It may hold credentials, and is not repeated.
    """
    if location is None or not (scheme := _URL_SCHEME.match(text := os.fspath(location))):
        return None
    if scheme[1].lower() != "s3":
        raise InputError(
            f"{parameter} must be a local path or s3://bucket/prefix, not {scheme[1]}://..."
        )
    match = _S3_URL.fullmatch(text)
    components = [part for part in (match["prefix"] or "").split("/") if part] if match else []
    if not match or {".", ".."} & set(components):
        raise InputError(
            f"{parameter} must have the form s3://bucket/prefix, without credentials, a port, a "
            "query or `..`; set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
        )
    return "/".join(("s3:/", match["bucket"], *components))


def get_s3_endpoint() -> str | None:
    """Return the URL of the S3 server that the environment names, or None for AWS."""
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


def get_cache_root() -> Path:
    """Return the directory that holds a subdirectory for each bucket of the S3 endpoint."""
    # Unlike `Path.expanduser`, this does not raise for a user without a home directory.
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    digest = hashlib.sha256((get_s3_endpoint() or "").encode()).hexdigest()[:8]
    return Path(user_cache, "zoomsweep", f"s3-{digest}").resolve()


def get_local_path(parameter: str, location: PathLike) -> Path:
    """Return a local path as it is, and for a URL its cache directory, without downloading.

    Raises:
        InputError: As `parse_run_url` does.
    """
    url = parse_run_url(parameter, location)
    return get_cache_root() / url.removeprefix("s3://") if url else Path(location)


def get_url(directory: Path) -> str | None:
    """Return the URL whose cache `directory` is, or None for any other directory."""
    if (root := get_cache_root()) in directory.parents:
        return f"s3://{directory.relative_to(root).as_posix()}"
    return None


def get_location(directory: Path) -> str:
    """Return the name by which a user knows `directory`: its URL, or else its path."""
    return get_url(directory) or str(directory)
