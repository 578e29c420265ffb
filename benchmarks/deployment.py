"""Compare a run's ONNX file with `predict`, and time both, the intervals and the explanations."""

import argparse
import statistics
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import sweep


def build_inputs(
    session: onnxruntime.InferenceSession, rows: pd.DataFrame
) -> dict[str, np.ndarray]:
    """Convert the columns to the types of the session's inputs."""
    return {
        column.name: pd.to_numeric(rows[column.name], errors="coerce").to_numpy(float)
        if column.type == "tensor(double)"
        else rows[column.name].astype("string").fillna("").to_numpy(object)
        for column in session.get_inputs()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("table", type=Path, help="a Parquet or CSV file, repeated as needed")
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    result = sweep.open_run(arguments.run)
    table = (pd.read_parquet if arguments.table.suffix == ".parquet" else pd.read_csv)(
        arguments.table
    )
    with tempfile.TemporaryDirectory() as directory:
        result.export_onnx(path := Path(directory, "model.onnx"))
        session = onnxruntime.InferenceSession(path)
        print(f"model.onnx: {path.stat().st_size / 1e6:.1f} MB")
    predict = partial(result.predict, quiet=True)

    inputs = build_inputs(session, table[:1000])
    expected, actual = predict(pd.DataFrame(inputs)), session.run(None, inputs)[-1]
    is_regression = actual.ndim == 1
    expected = expected["prediction"] if is_regression else expected.iloc[:, 1:]
    error = np.abs(actual - expected.to_numpy()).max() / (actual.std() if is_regression else 1)
    print(f"Largest difference, in probability or in standard deviations: {error:.1e}")
    run_row = partial(session.run, None, build_inputs(session, table[:1]))
    seconds = statistics.median(timeit.repeat(run_row, number=1, repeat=99))
    print(f"ONNX, 1 row: {1000 * seconds:.2f} ms")

    for row_count in (1000, arguments.rows):
        inputs = build_inputs(session, table.iloc[np.arange(row_count) % len(table)])
        rows = pd.DataFrame(inputs)
        calls = {"ONNX": partial(session.run, None, inputs), "predict": partial(predict, rows)}
        calls |= {"interval": partial(predict, rows, interval=0.9)} if is_regression else {}
        for name, call in calls.items():
            print(f"{name}, {row_count:,} rows: {timeit.timeit(call, number=1):.3f} s")
    for row_count in (1, 10, 1000):  # The first call imports SHAP.
        seconds = timeit.timeit(partial(result.explain, rows[:row_count], quiet=True), number=1)
        print(f"explain, {row_count:,} rows: {seconds:.3f} s")


if __name__ == "__main__":
    main()
