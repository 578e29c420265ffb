"""Results, one small file for each method and table, so that caches merge by copying."""

import json
import os
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.accuracy.tables import BenchmarkTable, FitResult, compute_test_loss, load_table

Method = Callable[[BenchmarkTable], FitResult]


def measure_method(
    label: str, method: Method, directory: Path, name: str, cache: Path
) -> dict[str, Any]:
    """One method's result on one table: from the cache, or measured and put there."""
    path = cache / re.sub(r"[^\w.=+-]", "_", label) / f"{name}.json"
    if not path.exists():
        table, test_y = load_table(directory, name)
        started, cpu_started = time.perf_counter(), _get_cpu_seconds()
        fitted = method(table)
        result = {
            "method": label,
            "table": name,
            "loss": compute_test_loss(fitted.predictions, test_y),
            "seconds": time.perf_counter() - started,
            "cpu_seconds": _get_cpu_seconds() - cpu_started,
            "hardware": f"{os.cpu_count()} cores of {_get_processor_name()}",
            "backend": fitted.backend,
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(".partial")
        temporary_path.write_text(json.dumps(result | fitted.details, indent=2) + "\n")
        temporary_path.replace(path)
    return json.loads(path.read_text())


def load_cached_results(cache: Path) -> pd.DataFrame:
    return pd.DataFrame([json.loads(path.read_text()) for path in sorted(cache.glob("*/*.json"))])


def _get_cpu_seconds() -> float:
    return sum(os.times()[:4])


def _get_processor_name() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return match[1] if match else platform.machine()
