"""Checks for a driver that `ray job submit` has started."""

from pathlib import Path

from sweep.errors import InputError

_WORKING_DIRECTORY_CACHE = "/runtime_resources/working_dir_files/"


def reject_temporary_directory(run_directory: Path) -> None:
    """Reject a run directory inside Ray's copy of a job's `--working-dir`.

    Raises:
        InputError: If Ray would delete `run_directory` with that copy.
    """
    if _WORKING_DIRECTORY_CACHE in run_directory.resolve().as_posix():
        raise InputError(
            "out must be an absolute path or an s3:// URL in a Ray job with a working directory, "
            f"because Ray deletes that directory: {run_directory}"
        )
