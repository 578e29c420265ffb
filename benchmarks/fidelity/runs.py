"""Simulations, cached on disk."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import surrogate
from benchmarks.fidelity.peers import PEERS
from benchmarks.fidelity.simulation import Clock, Trace, simulate
from benchmarks.fidelity.tasks import Scale, load_task
from benchmarks.fidelity.zoom import ZoomMethod

METHODS = {**PEERS, "zoom": ZoomMethod}
TIME_LIMITS = {4: 4, 16: 2, 64: 2}  # by worker count, in mean durations of a full trial


@dataclass(frozen=True)
class RunCache:
    """Loads results from `directory`, and computes those that it lacks."""

    model_path: Path
    directory: Path

    def get_scale(self, task: str) -> Scale:
        """Return the reference values of `task`."""
        path = self.directory / "scales" / f"{task}.json"
        return Scale(**_load_or_compute(path, lambda: load_task(task, self.model_path).scale))

    def get_trace_path(self, method: str, task: str, worker_count: int, seed: int) -> Path:
        """Return a simulation's file. The zoom's depends on its source, so it is never stale."""
        name = f"zoom-{_hash_source()}" if method == "zoom" else method
        return self.directory / name / f"{task}-{worker_count}-{seed}.json"

    def get_trace(self, method: str, task: str, worker_count: int, seed: int) -> Trace:
        """Return the result of one simulation."""

        def run_simulation() -> Trace:
            time_limit = TIME_LIMITS[worker_count] * self.get_scale(task).mean_duration
            # Tasks that shared a seed would share their first configurations, and their noise.
            task_seed = 100 * seed + (int(task) if task.isdigit() else 0)
            instance = METHODS[method](task_seed, Clock(), time_limit)
            return simulate(load_task(task, self.model_path), instance, worker_count)

        path = self.get_trace_path(method, task, worker_count, seed)
        return Trace(**_load_or_compute(path, run_simulation))


def _load_or_compute(path: Path, compute: Callable[[], Any]) -> dict[str, Any]:
    if not path.exists():
        text = json.dumps(asdict(compute()))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return json.loads(path.read_text())


@cache
def _hash_source() -> str:
    paths = sorted(Path(surrogate.__file__).parent.rglob("*.py"))
    sources = [path.read_bytes() for path in paths if path.parent.name != "analysis"]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:10]
