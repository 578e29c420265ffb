"""`python -m sweep.export RUN model.onnx`: write one ONNX file that takes raw columns."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from sweep.process.exit_codes import run_with_exit_code


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m sweep.export",
        description="Write a run's model as one ONNX file, with an input for each raw column.",
    )
    parser.add_argument("run", help="a finished run's directory or s3:// URL")
    parser.add_argument("output", type=Path, help="the file to write, such as model.onnx")
    arguments = parser.parse_args(argv)

    from sweep.export.model import write_onnx_model
    from sweep.predict import Predictor
    from sweep.storage.location import fetch_run

    write_onnx_model(Predictor.from_directory(fetch_run(arguments.run)), arguments.output)


if __name__ == "__main__":
    sys.exit(run_with_exit_code(main))
