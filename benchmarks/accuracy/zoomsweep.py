"""zoomsweep, through the two commands that a user types."""

import io
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.tables import BenchmarkTable, FitResult
from benchmarks.commands import time_command


def fit_zoomsweep(table: BenchmarkTable, time_limit: str, overrides: Sequence[str]) -> FitResult:
    with tempfile.TemporaryDirectory() as directory:
        train, test, run = (
            Path(directory, name) for name in ("train.parquet", "test.parquet", "run")
        )
        target = np.array(table.classes)[table.y] if table.classes else table.y
        table.x.assign(target=target).to_parquet(train)
        table.test_x.to_parquet(test)
        command = time_command(
            "dataset=file",
            f"dataset.path={train}",
            "dataset.target=target",
            "split.test=0",
            f"time_limit={time_limit}",
            f"out={run}",
            *overrides,
        )
        summary = json.loads((run / "summary.json").read_text())
        if (task := summary["dataset"]["task"]) != table.task:
            raise RuntimeError(f"{table.name} was read as {task}, but it is {table.task}")
        predicted = pd.read_csv(io.StringIO(time_command(run, test, module="sweep.predict").output))
    columns = [f"probability_{name}" for name in table.classes] or "prediction"
    ensemble = summary.get("ensemble")
    details = {
        "seconds": command.seconds,
        "peak_bytes": command.peak_bytes,
        "trials": summary["trials"]["ok"],
        "members": len(ensemble["members"]) if ensemble else 1,
    }
    return FitResult(predicted[columns].to_numpy(), summary["environment"]["backend"], details)
