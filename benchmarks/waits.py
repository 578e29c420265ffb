"""The other commands that a user waits for, at a usual size and at ten times it.

python -m benchmarks.waits [NAME ...]
"""

import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from benchmarks.commands import (
    Timing,
    Timings,
    run_at_two_scales,
    run_benchmarks,
    time_command,
    write_synthetic_table,
)
from sweep.storage import files

QUICK = ("search=random", "finalists=0", "space.units.high=64", "space.dropout.high=0.3")


def benchmark_shapes(directory: Path, scale: int) -> Timings:
    for space in ("full", "per_layer"):
        overrides = (f"space={space}", "search=random", "finalists=0", f"trials={30 * scale}")
        yield (
            f"space={space}, {30 * scale:,} trials",
            time_command(*overrides, f"out={directory / space}"),
        )


def benchmark_batches(directory: Path, scale: int) -> Timings:
    overrides = (*QUICK, "space.batch_size={low:16,high:256,log:true}", f"trials={30 * scale}")
    yield (
        f"batch_size as a range, {30 * scale:,} trials",
        time_command(*overrides, f"out={directory}"),
    )


def benchmark_folds(directory: Path, scale: int) -> Timings:
    overrides = (*QUICK, "split.folds=5", f"trials={20 * scale}")
    yield f"five folds, {20 * scale} trials", time_command(*overrides, f"out={directory}")


def benchmark_tall(directory: Path, scale: int) -> Timings:
    rows, path, run = 100_000 * scale, directory / "table.csv", directory / "run"
    overrides = (
        *write_synthetic_table(path, rows, 20),
        "space=paper",
        *QUICK,
        "trials=10",
        "epochs=3",
    )
    yield f"{rows:,} rows, 10 trials of 3 epochs", time_command(*overrides, f"out={run}")
    yield f"predict, {rows:,} rows", time_command(run, path, module="sweep.predict")


def benchmark_wide(directory: Path, scale: int) -> Timings:
    overrides = (
        *write_synthetic_table(directory / "table.csv", 2000, 300 * scale),
        "space=paper",
        *QUICK,
    )
    overrides += ("trials=10", "epochs=20")
    yield (
        f"{300 * scale:,} columns, 10 trials of 20 epochs",
        time_command(*overrides, f"out={directory / 'run'}"),
    )


def benchmark_ensemble(directory: Path, scale: int) -> Timings:
    """Measures how closely a run keeps to `time_limit`."""
    for rows, columns in ((100_000 * scale, 20), (2000, 300 * scale)):
        overrides = write_synthetic_table(directory / "table.csv", rows, columns)
        out, size = directory / str(columns), f"{rows:,} rows of {columns:,} columns"
        yield f"time_limit=1m, {size}", time_command(*overrides, "time_limit=1m", f"out={out}")
        summary = files.read_json(out / files.SUMMARY)
        losses = {name: baseline["loss"] for name, baseline in summary["baselines"].items()}
        print(f"  test loss {summary['test']['loss']:.3f}, beside {losses}")
        yield f"predict, {size}", time_command(out, directory / "table.csv", module="sweep.predict")


def benchmark_custom(directory: Path, scale: int) -> Timings:
    (directory / "model.py").write_text("def loss(config):\n    return (config['x'] - 0.3) ** 2\n")
    overrides = ("model=custom", f"model.function={directory / 'model.py'}:loss", "search=zoom")
    overrides += ("space.x={type:float,low:0,high:1}", f"trials={50 * scale}", "finalists=0")
    yield (
        f"an instant custom model, {50 * scale:,} trials",
        time_command(*overrides, f"out={directory / 'run'}"),
    )


def benchmark_front(directory: Path, scale: int) -> Timings:
    overrides = (*QUICK, "search=zoom", "metric=[loss,parameters]", f"trials={50 * scale}")
    yield f"two objectives, {50 * scale:,} trials", time_command(*overrides, f"out={directory}")


def benchmark_sweeper(directory: Path, scale: int) -> Timings:
    (directory / "app.py").write_text(
        "import hydra\nhydra.main(version_base=None)(lambda config: (config.x - 3) ** 2)()\n"
    )
    overrides = (
        "-m",
        "hydra/sweeper=zoom",
        f"hydra.sweeper.trials={40 * scale}",
        "+x=interval(0,9)",
    )
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "app.py", *overrides], cwd=directory, capture_output=True, check=True
    )
    yield f"a Hydra application, {40 * scale} jobs", Timing(time.perf_counter() - started)


def benchmark_stored(directory: Path, scale: int) -> Timings:
    overrides, count = (
        (*QUICK, "epochs=2", f"trials={2000 * scale}", f"out={directory}"),
        f"{2000 * scale:,}",
    )
    yield f"{count} trials of 2 epochs", time_command(*overrides)
    yield f"the finished command again, {count} trials", time_command(*overrides)
    yield f"the report again, {count} trials", time_command(directory, module="sweep.report")
    export = ("--export", directory / "figures")
    yield f"its export, {count} trials", time_command(directory, *export, module="sweep.report")
    yield f"the dashboard answers, {count} trials", time_dashboard(directory)


def time_dashboard(directory: Path) -> Timing:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "sweep.dashboard", str(directory), "--port", str(port)]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and time.perf_counter() - started < 60:
                with suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/_dash-layout").close()
                    return Timing(time.perf_counter() - started)
                time.sleep(0.05)
        finally:
            process.kill()
    raise SystemExit("the dashboard never answered")


if __name__ == "__main__":
    cases = (
        benchmark_shapes,
        benchmark_batches,
        benchmark_folds,
        benchmark_tall,
        benchmark_wide,
        benchmark_ensemble,
        benchmark_custom,
        benchmark_front,
        benchmark_sweeper,
        benchmark_stored,
    )
    run_benchmarks(*map(run_at_two_scales, cases))
