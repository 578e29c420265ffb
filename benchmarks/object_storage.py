"""python -m benchmarks.object_storage s3://BUCKET/PREFIX: the time there and on a local disk."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

_FUNCTION_SOURCE = """
import os, time

def train(config, trial):
    for step in range(trial.step, 5):
        time.sleep(0.2)
        (trial.folder / "weights").write_bytes(os.urandom(1_000_000))
        trial.report({"loss": config["x"] + 1 / (step + 1)})
"""
_WORKLOADS = {
    "table": ("dataset=cleveland", "search=random", "trials=40", "space.units.high=64"),
    "function": (
        *("model=custom", "model.function=model.py:train", "space.x={type:float,low:0,high:1}"),
        *("search=random", "trials=60", "model.asha=false", "finalists=0", "compute.cpus=4"),
    ),
}


def measure_seconds(overrides: tuple[str, ...], out: str) -> float:
    """Return the wall time of one whole command, with an empty cache."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "model.py").write_text(_FUNCTION_SOURCE)
        start_time = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", "sweep", *overrides, f"out={out}"],
            cwd=directory,
            env=os.environ | {"XDG_CACHE_HOME": directory},
            capture_output=True,
            check=True,
        )
        return time.monotonic() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the runs are left under this prefix")
    parser.add_argument("--only", nargs="+", choices=_WORKLOADS, default=list(_WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.only:
        ratios = []
        for _ in range(arguments.repeats):
            url = f"{arguments.url}/{name}-{uuid.uuid4().hex[:8]}"
            local, stored = (measure_seconds(_WORKLOADS[name], out) for out in ("run", url))
            ratios.append(stored / local)
            print(f"{name}: {local:.1f} s on disk, {stored:.1f} s in the store", flush=True)
        print(f"{name}: median ratio {statistics.median(ratios):.2f}", flush=True)


if __name__ == "__main__":
    main()
