"""`python -m sweep.predict RUN TABLE`: apply a run's encoding and model to raw rows."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sweep.config.paths import get_location, reject_url
from sweep.data.apply import ParsedRows, read_rows
from sweep.data.encode.features import encode_features
from sweep.data.encoding import Encoding
from sweep.data.new_rows.options import ParseOptions
from sweep.data.read.table import Table
from sweep.data.read.typed import as_frame
from sweep.errors import InputError, suggest_names
from sweep.evaluation.contributions import compute_contributions
from sweep.evaluation.prediction_intervals import IntervalModel
from sweep.process.exit_codes import run_with_exit_code
from sweep.reporting.formatting import escape_spreadsheet_formula
from sweep.storage import files
from sweep.storage.location import fetch_run
from sweep.storage.manifest import read_manifest
from sweep.storage.saved_model import SavedModel, convert_logits

# Rows are encoded in blocks of this many numbers, so a long table needs little memory.
_BLOCK_NUMBERS = 1 << 24


@dataclass(frozen=True)
class Predictor:
    """Predicts raw rows from an encoding and the bytes of its `model.keras`. It can be pickled."""

    encoding: Encoding
    model: bytes = field(repr=False)
    intervals: IntervalModel | None = field(default=None, repr=False)

    @classmethod
    def from_directory(cls, run_directory: Path) -> "Predictor":
        """Load the model of a run directory, or raise `InputError` if it has none."""
        location = get_location(run_directory)
        if read_manifest(run_directory)["task"] == "custom":
            raise InputError(f"{location} tuned a function, so it has no model to predict with")
        if not (run_directory / files.MODEL).exists():
            raise InputError(f"{location} has no model yet; run its command again to finish it")
        encoding = Encoding.from_json(files.read_json(run_directory / files.ENCODING))
        path = run_directory / files.INTERVALS
        intervals = IntervalModel.from_bytes(path.read_bytes()) if path.exists() else None
        return cls(encoding, (run_directory / files.MODEL).read_bytes(), intervals)

    def __call__(
        self,
        table: Any,
        keep: str | Sequence[str] = (),
        quiet: bool = False,
        interval: float | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Predict each row of a table.

        Args:
            table: A path, a DataFrame, a 2-D array, or a list of records.
            keep: Input columns to copy to the output.
            quiet: Whether to suppress the notes on standard error.
            interval: For a regression, the probability that the target lies between the added
                columns `lower` and `upper`.
            **options: The fields of `ParseOptions`.

        Returns:
            The columns in `keep`, `prediction`, and a probability column for each class.

        Raises:
            InputError: If a column is missing, or a cell is invalid or ambiguous.
        """
        encoding, intervals = self.encoding, self.intervals
        multiplier = None if interval is None else self._get_multiplier(interval)
        rows, kept = _read_input(encoding, table, keep, quiet, options)
        model, logits, scales = SavedModel(self.model), [], []
        for x in _encode_blocks(encoding, rows):
            logits.append(model.predict_logits(x))
            if intervals and multiplier is not None:
                scales.append(intervals.predict_scales(x, logits[-1]))
        columns = _build_output_columns(encoding, np.concatenate(logits))
        if multiplier is not None:
            half_width = np.concatenate(scales) * multiplier * encoding.target_scale
            prediction = columns["prediction"]
            columns |= {"lower": prediction - half_width, "upper": prediction + half_width}
        return _append_columns(kept, columns)

    def explain(
        self,
        table: Any,
        label: Any = None,
        keep: str | Sequence[str] = (),
        quiet: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """Return each raw column's contribution to each row's prediction.

        Args:
            table: A path, a DataFrame, a 2-D array, or a list of records.
            label: The class whose probability to explain. By default the second of two classes,
                or else each row's predicted class.
            keep: Input columns, which the model does not use, to copy to the output.
            quiet: Whether to suppress the notes on standard error.
            **options: The fields of `ParseOptions`.

        Returns:
            The columns in `keep`, one for each of the model's columns, and `base_value`. The sum
            of the contributions and `base_value` is the prediction or the probability.

        Raises:
            InputError: If `label` is not a class, or the rows cannot be parsed.
        """
        encoding, model = self.encoding, SavedModel(self.model)
        class_index = None if label is None else _find_class_index(encoding, label)
        rows, kept = _read_input(encoding, table, keep, quiet, options)
        names, base_name = [spec.name for spec in encoding.readings], "base_value"
        while base_name in names:
            base_name += "_"
        _reject_conflicts(kept, [*names, base_name])
        values = np.vstack(
            [
                compute_contributions(encoding, model.predict_logits, x, class_index)
                for x in _encode_blocks(encoding, rows)
            ]
        )
        columns = dict(zip([*names, base_name], values.T, strict=True))
        in_table_order = {name: columns[name] for name in encoding.columns if name in names}
        return _append_columns(kept, in_table_order | columns)

    def _get_multiplier(self, level: float) -> float:
        if self.encoding.task != "regression":
            raise InputError("interval needs a regression; a classifier gives probabilities")
        if not self.intervals:
            raise InputError(
                f"interval needs {files.INTERVALS}, which this run lacks. It is unfinished, from "
                "an earlier version, or has ensemble=0 with split.folds, which keeps no "
                "out-of-fold predictions; finish or extend the run, or train an ensemble"
            )
        return self.intervals.get_multiplier(level)


def _read_input(
    encoding: Encoding, table: Any, keep: str | Sequence[str], quiet: bool, options: dict[str, Any]
) -> tuple[ParsedRows, pd.DataFrame]:
    """Return the parsed rows, and a frame with the output's index and the columns in `keep`."""
    source = Path(table) if isinstance(table, str | os.PathLike) else as_frame(table)
    rows = read_rows(encoding, source, ParseOptions(**options))
    kept = _copy_kept_columns(rows.table, source, [keep] if isinstance(keep, str) else keep)
    for note in () if quiet else rows.notes:
        print(f"note: {note}", file=sys.stderr)
    index = source.index if isinstance(source, pd.DataFrame) else pd.RangeIndex(len(rows.table))
    return rows, pd.DataFrame(kept, index)


def _encode_blocks(encoding: Encoding, rows: ParsedRows) -> Iterator[np.ndarray]:
    count = len(rows.table)
    for block in np.array_split(np.arange(count), count * encoding.width // _BLOCK_NUMBERS + 1):
        yield encode_features(rows.columns, encoding.rules, block, encoding.width)


def _reject_conflicts(kept: pd.DataFrame, names: Iterable[str]) -> None:
    if conflicts := set(kept.columns).intersection(names):
        raise InputError(f"--keep: the output already has a column {conflicts.pop()!r}")


def _append_columns(kept: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    _reject_conflicts(kept, columns)
    return pd.DataFrame({name: kept[name].array for name in kept} | columns, kept.index)


def _find_class_index(encoding: Encoding, label: Any) -> int:
    if not encoding.classes:
        raise InputError("label needs classes, but the target is a number")
    for labels in (list(get_typed_labels(encoding)), encoding.classes):
        if label in labels:
            return labels.index(label)
    raise InputError(
        f"label {label!r} is not a class; {suggest_names(str(label), encoding.classes)}"
    )


def choose_classes(encoding: Encoding, probabilities: np.ndarray) -> np.ndarray:
    """Return the index of each row's predicted class, from probabilities [row, class]."""
    if encoding.task == "binary":
        return (probabilities[:, 1] >= encoding.threshold).astype(np.int64)
    return probabilities.argmax(1)


def _build_output_columns(encoding: Encoding, logits: np.ndarray) -> dict[str, Any]:
    outputs = convert_logits(encoding, logits)
    if encoding.task == "regression":
        return {"prediction": outputs[:, 0]}
    labels = get_typed_labels(encoding).array[choose_classes(encoding, outputs)]
    columns = {f"probability_{name}": outputs[:, k] for k, name in enumerate(encoding.classes)}
    return {"prediction": labels, **columns}


def get_typed_labels(encoding: Encoding) -> pd.Series:
    """Return the classes in the target's type. Those of a text file are typed as pandas would."""
    classes = encoding.classes
    if len(labels := encoding.decode_labels()):
        return labels
    if {name.lower() for name in classes} == {"false", "true"}:
        return pd.Series([name.lower() == "true" for name in classes])
    # A code such as 007 stays text, since a number would lose its zeros.
    for kind, rest in ((int, ""), (float, r"(\.\d*)?([eE][-+]?\d+)?")):
        if all(re.fullmatch(rf"[-+]?(0|[1-9]\d*){rest}", name) for name in classes):
            typed = [kind(name) for name in classes]
            return pd.Series(typed if len(set(typed)) == len(typed) else classes)
    return pd.Series(classes)


def _copy_kept_columns(
    table: Table, source: Path | pd.DataFrame, names: Sequence[str]
) -> dict[str, Any]:
    kept = {}
    for raw in (table.find_column(str(name), "--keep") for name in names):
        if isinstance(source, pd.DataFrame):
            kept[raw.name] = source.iloc[:, raw.position].array
        else:
            kept[raw.name] = pd.arrays.ArrowExtensionArray(raw.cells)
    return kept


def _format_for_csv(cells: pd.Series) -> pd.Series:
    if cells.dtype == np.float64:
        # Arrow writes the same digits as pandas in a tenth of the time.
        return pd.Series(pa.array(cells).cast(pa.string()).to_pandas().array, cells.index)
    if not pd.api.types.is_string_dtype(cells):
        return cells
    # A lone \r would be written without quotes, and would start a row of its own.
    lines = cells.str.replace(r"\r\n?", "\n", regex=True)
    return lines.astype("category").map(escape_spreadsheet_formula, na_action="ignore")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m sweep.predict",
        description="Write CSV to standard output: a row of predictions for each row of the table.",
    )
    parser.add_argument("run", help="a finished run's directory or s3:// URL")
    parser.add_argument("table", type=Path, help="a CSV, TSV, Parquet or xlsx file of raw rows")
    output_kind = parser.add_mutually_exclusive_group()
    output_kind.add_argument(
        "--interval", type=float, metavar="0.9", help="add a regression's prediction interval"
    )
    output_kind.add_argument(
        "--explain", action="store_true", help="write each column's contribution instead"
    )
    parser.add_argument("--label", help="with --explain, the class whose probability to explain")
    parser.add_argument("--keep", default="", metavar="A,B", help="columns to copy to the output")
    for option in fields(ParseOptions):
        parser.add_argument(f"--{option.name.replace('_', '-')}", **option.metadata)
    arguments = vars(parser.parse_args(argv))
    explain, label, interval = map(arguments.pop, ("explain", "label", "interval"))
    if label is not None and not explain:
        parser.error("--label needs --explain")
    reject_url("TABLE", table := arguments.pop("table"))
    predictor = Predictor.from_directory(fetch_run(arguments.pop("run")))
    keep = [name.strip() for name in arguments.pop("keep").split(",") if name.strip()]
    # CSV output keeps the training table's spelling of each label.
    encoding = replace(predictor.encoding, labels=predictor.encoding.classes, arrow_labels="")
    predictor = replace(predictor, encoding=encoding)
    if explain:
        output = predictor.explain(table, label, keep, **arguments)
    else:
        output = predictor(table, keep, interval=interval, **arguments)
    output = output.apply(_format_for_csv)
    output = output.rename(columns=escape_spreadsheet_formula)
    output.to_csv(sys.stdout.buffer, index=False, encoding="utf-8", lineterminator="\n")


if __name__ == "__main__":
    if os.name == "posix":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Exit silently in `| head`.
    sys.exit(run_with_exit_code(main))
