"""`run.json`: the file that marks a directory as a run, and identifies the run."""

from pathlib import Path
from typing import Any

from sweep.config.paths import get_location
from sweep.errors import InputError
from sweep.storage import files
from sweep.storage.identity import compute_digest
from sweep.storage.migrations import migrate_manifest


def read_manifest(directory: Path) -> dict[str, Any]:
    """Read a run's manifest in the current format.

    Raises:
        InputError: If `directory` is not a run, or has a later format.
    """
    try:
        manifest = files.read_json(directory / files.MANIFEST)
        version, _ = manifest["format"], manifest["identity"]
    except (OSError, ValueError, KeyError, TypeError):
        reason = f"it has no valid {files.MANIFEST}" if directory.is_dir() else "no such directory"
        raise InputError(f"{get_location(directory)} is not a run: {reason}") from None
    if version > files.FORMAT:
        raise InputError(
            f"{get_location(directory)} has format {version} and this zoomsweep reads up to "
            f"{files.FORMAT}: upgrade"
        )
    return migrate_manifest(manifest)


def write_manifest(directory: Path, fields: dict[str, Any]) -> None:
    """Write a manifest. Its `id` names the run in other runs, and survives migrations."""
    header = {"format": files.FORMAT, "id": compute_digest(fields["identity"])}
    files.write_json(directory / files.MANIFEST, header | fields)
