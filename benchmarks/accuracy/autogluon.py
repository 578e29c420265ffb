"""AutoGluon, run by the interpreter of an environment of its own, since it pins older libraries."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.accuracy.tables import BenchmarkTable, FitResult
from sweep.config.schema import parse_duration

_SCRIPT = Path(__file__).with_name("autogluon_script.py")


def fit_autogluon(table: BenchmarkTable, python: Path, time_limit: str, threads: int) -> FitResult:
    with tempfile.TemporaryDirectory() as directory:
        table.x.assign(target=table.y).to_parquet(Path(directory, "train.parquet"))
        table.test_x.to_parquet(Path(directory, "test.parquet"))
        arguments = [table.task, str(parse_duration(time_limit)), str(threads)]
        # With -P, this module does not hide the package of the same name.
        subprocess.run([python.absolute(), "-P", _SCRIPT, *arguments], cwd=directory, check=True)
        with np.load(Path(directory, "result.npz")) as result:
            details = {"seconds": float(result["seconds"]), "trials": int(result["model_count"])}
            return FitResult(result["predictions"], f"AutoGluon {result['version']}", details)
