"""One search's trials, and the directory that caches them between invocations."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surrogate.space.space import Config

ROUND = 10


@dataclass(frozen=True)
class History:
    configs: list[Config]
    losses: list[list[float]]  # [trial, objective]


def load_or_compute(path: Path, compute: Callable[[], Any]) -> Any:
    """The JSON value in `path`, computed and stored first if it is missing."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(compute()))
        partial.replace(path)
    return json.loads(path.read_text())
