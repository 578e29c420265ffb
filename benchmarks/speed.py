"""The paper's trials beside the peer and the float32 limit, on whatever device is here.

python -m benchmarks.speed [ROW ...] [--trials N] [--high-level cardio_train.csv] [--keep DIRECTORY]
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import Timing, time_command
from benchmarks.peak import measure_peak_flops
from sweep.backends import start
from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.storage import files

# The middles of equal slices of the paper's log-uniform widths.
WIDTHS = [int(2 ** (3 + (i + 0.5) / 2)) for i in range(14)]
SURVEY = ("search.zoom_trials=0", "finalists=0")
HIGH_LEVEL_EPOCHS = 10
TRIALS_PER_GPU = 8


@dataclass(frozen=True)
class Peer:
    workers: int
    seconds: dict[bool, np.ndarray]

    def estimate_seconds(self, widths: pd.Series, tuned: bool) -> float:
        """Its time for these trials, interpolated in the number of weights."""
        known, seconds = np.square(WIDTHS), self.seconds[tuned]
        slope = (seconds[-1] - seconds[-2]) / (known[-1] - known[-2])
        beyond = np.maximum(widths**2 - known[-1], 0) * slope
        return float((np.interp(widths**2, known, seconds) + beyond).sum() / self.workers)


def measure_peer() -> Peer:
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "RAY_AIR_NEW_OUTPUT": "0"}
    [fold] = prepare_data(DatasetSettings(), SplitSettings(test=0)).folds
    with start.start_local_ray():
        import ray

        from benchmarks.peer import time_widths

        cores, gpus = (int(ray.cluster_resources().get(name, 0)) for name in ("CPU", "GPU"))
        resources = {"CPU": 1, "GPU": 1 / TRIALS_PER_GPU if gpus else 0}
        workers = min(cores, gpus * TRIALS_PER_GPU) if gpus else cores
        return Peer(workers, time_widths(WIDTHS, fold, 150, resources))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="of zoom, narrow, whole, high_level")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--high-level", type=Path, help="a local copy of cardio_train.csv")
    parser.add_argument("--keep", type=Path, help="a new directory to keep the runs in")
    args = parser.parse_args()
    trials = f"trials={args.trials}"
    rows = {
        "zoom": ("search=zoom",),
        "narrow": (trials, "space.units.high=128", *SURVEY),
        "whole": (trials,),
        "high_level": ("dataset=high_level", trials, f"epochs={HIGH_LEVEL_EPOCHS}", *SURVEY),
    }
    if args.high_level:
        rows["high_level"] += (f"dataset.path={args.high_level}",)
    peer, flops = measure_peer(), measure_peak_flops()
    print(f"Peer, seconds a trial on each of {peer.workers} workers, at widths {WIDTHS}:")
    print(*(seconds.round(1) for seconds in peer.seconds.values()), sep="\n")
    print(f"The cores' peak: {flops / 1e9:.0f} GFLOP/s", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in args.rows or ("zoom", "narrow", "whole"):
            directory = (args.keep or Path(temporary_directory)) / name
            if directory.exists():
                raise SystemExit(f"{directory} exists, and would be resumed and not timed")
            timing = time_command("split.test=0", *rows[name], f"out={directory}")
            print(*_format_results(directory, timing, peer, flops), sep="\n", flush=True)


def _format_results(directory: Path, timing: Timing, peer: Peer, flops: float) -> Iterator[str]:
    table = pd.read_parquet(directory / files.TRIALS)
    summary = files.read_json(directory / files.SUMMARY)
    environment, training = summary["environment"], summary["timing"]["train_s"]
    yield (
        f"{directory.name}: {len(table):,} trials with {environment['backend']} "
        f"on {environment['hardware']}; "
        f"{timing.seconds:.1f} s, of which training and compiling {training:.1f} s; "
        f"{timing.peak_bytes / 1e9:.1f} GB"
    )
    if directory.name == "high_level":
        yield f"  scaled to 150 epochs: {training * 150 / HIGH_LEVEL_EPOCHS / 60:.0f} min"
        return
    parts = {"the command": (table, timing.seconds)}
    if directory.name == "whole":
        parts["its survey's training"] = (
            table[table["stage"] == "survey"],
            _get_survey_seconds(directory),
        )
    for part, (trials, seconds) in parts.items():
        line = f"  {part}, {seconds:,.1f} s:"
        for label, tuned in (("peer", False), ("tuned peer", True)):
            peer_seconds = peer.estimate_seconds(trials["units"], tuned)
            line += f" {label} {peer_seconds:,.0f} s ({peer_seconds / seconds:.2f} times ours);"
        if environment["device"] == "cpu":
            operation_count = (
                6 * (trials["parameters"] * trials["epochs"]).sum() * summary["rows"]["train"]
            )
            limit = operation_count / flops
            line += f" float32 limit {limit:,.1f} s (ours {seconds / limit:.2f} times)"
        yield line


def _get_survey_seconds(directory: Path) -> float:
    records = [json.loads(line) for line in (directory / files.JOURNAL).read_bytes().splitlines()]
    survey = {
        trial["number"]
        for record in records
        if record["kind"] == "proposed" and record["stage"] == "survey"
        for trial in record["trials"]
    }
    return sum(
        record["seconds"]
        for record in records
        if record["kind"] == "completed" and record["results"][0]["trial"] in survey
    )


if __name__ == "__main__":
    main()
