"""Download files that may not be redistributed from Kaggle, and cache them."""

import hashlib
import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from sweep.errors import InputError


@dataclass(frozen=True)
class KaggleFile:
    handle: str
    name: str
    sha256: str


def fetch_file(file: KaggleFile) -> Path:
    # kagglehub makes a network request even for a cached file, so we keep a separate cache.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cached_path = cache / "zoomsweep" / file.name
    found = cached_path if cached_path.is_file() else _download_file(file, cached_path)
    if hashlib.sha256(found.read_bytes()).hexdigest() != file.sha256:
        action = "delete it" if found == cached_path else "run the command again"
        raise InputError(
            f"{found} is not the published {file.name} (its SHA-256 differs); {action} to fetch "
            f"it again, or use it as it is with dataset.path={found}"
        )
    if found != cached_path:
        cached_path.parent.mkdir(parents=True, exist_ok=True)
        partial = cached_path.with_suffix(f".{os.getpid()}.partial")
        shutil.copyfile(found, partial)
        partial.replace(cached_path)
    return cached_path


def _download_file(file: KaggleFile, cached_path: Path) -> Path:
    import kagglehub  # Slow to import, and needed once.

    logging.getLogger("kagglehub").setLevel(logging.ERROR)
    try:
        # Forced, because kagglehub marks a download complete and would return a corrupt one again.
        directory = kagglehub.dataset_download(file.handle, force_download=True)
        return (Path(directory) / file.name).resolve(strict=True)
    except Exception as error:  # Its failures share no base class.
        raise InputError(
            f"cannot fetch {file.name} ({type(error).__name__}); get it from "
            f"https://www.kaggle.com/datasets/{file.handle} and put it at {cached_path}, "
            "or set dataset.path"
        ) from error
