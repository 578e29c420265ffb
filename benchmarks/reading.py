"""Time and memory to read, split and encode large tables.

    python benchmarks/reading.py [--rows 1000000]

Each table is generated from a seed, and prepared in a fresh process, imports included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

PREPARE = """
import sys
from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings
print(prepare_data(DatasetSettings("file", sys.argv[1], "label"), SplitSettings()).encoding.width)
"""
FILES = ("mixed.csv", "mixed.parquet", "mixed_decimal_commas.csv", "categories.csv")


def draw_labels(random: np.random.Generator, levels: int, rows: int) -> pa.Array:
    return pa.array([f"level {n}" for n in range(levels)]).take(random.integers(levels, size=rows))


def build_mixed_table(rows: int) -> pa.Table:
    """50 columns: an id, 25 decimals, 10 counts, 10 categories, 2 dates, free text and a label."""
    random = np.random.default_rng(0)
    columns = {"id": pa.array(np.arange(rows))}
    for n in range(25):
        values = random.lognormal(0, 1.5, rows) if n % 5 == 0 else random.normal(50, 10, rows)
        gaps = random.random(rows) < 0.05 if n % 3 == 0 else None
        columns[f"measure {n}"] = pa.array(values.round(4), mask=gaps)
    for n in range(10):
        columns[f"count {n}"] = pa.array(random.poisson(3 + 20 * n, rows))
    for n, levels in enumerate((2, 2, 3, 4, 5, 8, 12, 20, 50, 10_000)):
        columns[f"kind {n}"] = draw_labels(random, levels, rows)
    columns["day"] = pa.array(random.integers(18_000, 20_000, rows).astype("datetime64[D]"))
    columns["moment"] = pa.array(random.integers(1.6e9, 1.7e9, rows).astype("datetime64[s]"))
    columns["remark"] = draw_labels(random, 2 * rows, rows)
    columns["label"] = draw_labels(random, 2, rows)
    return pa.table(columns)


def write_tables(directory: Path, rows: int) -> None:
    mixed = build_mixed_table(rows)
    pyarrow.csv.write_csv(mixed, directory / "mixed.csv")
    pyarrow.parquet.write_table(mixed, directory / "mixed.parquet")
    commas = [pc.replace_substring(cells.cast(pa.string()), ".", ",") for cells in mixed.columns]
    pyarrow.csv.write_csv(
        pa.table(commas, mixed.column_names),
        directory / "mixed_decimal_commas.csv",
        pyarrow.csv.WriteOptions(delimiter=";", quoting_style="none"),
    )
    pyarrow.csv.write_csv(
        mixed.select(["kind 9", "measure 1", "label"]), directory / "categories.csv"
    )


def measure_file(path: Path) -> str:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", PREPARE, path], stdout=subprocess.PIPE) as child:
        _, status, usage = os.wait4(child.pid, 0)
        features = child.communicate()[0].decode().strip()
    if status:
        raise SystemExit(f"preparing {path.name} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"| {path.name} | {path.stat().st_size / 1e6:.0f} MB | {features} "
        f"| {time.perf_counter() - start:.1f} s | {usage.ru_utime + usage.ru_stime:.1f} s "
        f"| {peak / 1e9:.2f} GB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--write", type=Path, help="only write the tables, to this directory")
    arguments = parser.parse_args()
    if arguments.write:
        write_tables(arguments.write, arguments.rows)
        return
    with tempfile.TemporaryDirectory() as directory:
        # In a process of its own, because a child's peak memory starts from its parent's.
        command = [sys.executable, __file__, "--rows", str(arguments.rows), "--write", directory]
        subprocess.run(command, check=True)
        print("| Table | Size | Features | Wall time | CPU time | Peak memory |")
        print("| --- | --- | --- | --- | --- | --- |")
        for name in FILES:
            print(measure_file(Path(directory) / name), flush=True)


if __name__ == "__main__":
    main()
