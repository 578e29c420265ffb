"""The Python API: `run`, `open_run` and their `Result`."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from sweep.backends.pack.prestart import prestart_worker
from sweep.config.overrides import escape_interpolations, format_override
from sweep.config.run_config import PythonInputs, build_run_config
from sweep.config.sources import ConfigSources
from sweep.data.rows import Rows
from sweep.errors import InputError
from sweep.reporting.answer import build_closing_lines
from sweep.storage import files
from sweep.storage.location import fetch_trial_files
from sweep.storage.run import Run, read_run

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from sweep.predict import Predictor

PathLike = str | os.PathLike[str]


class Configuration(dict[str, Any]):
    """One trial's values. As `space=`, it replaces the default space; a plain dict edits it."""

    def __or__(self, changes: Any) -> Any:
        return Configuration({**self, **changes})


@dataclass(frozen=True, repr=False)
class Result:
    """A snapshot of a run, taken when it was opened. `run` and `open_run` return one.

    Attributes:
        stored: The contents of the run directory.
    """

    stored: Run

    def __repr__(self) -> str:
        state = self.answer[0] if self.stored.summary else f"{len(self.trials):,} trials so far."
        return f"<run {self.stored.location}. {state}>"

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each finished trial, with its configuration, status and metrics."""
        return self.stored.trials

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each report: `trial`, `step`, `elapsed_seconds` and the metrics.

        They are read from the run's directory on first use. For the built-in network, these are
        the finalists' curves, where a step is an epoch and the elapsed time is missing.
        """
        if self.stored.task == "custom":
            return self.stored.read_reports()
        curves = self.stored.curves.rename(columns={"epoch": "step"})
        curves.insert(2, "elapsed_seconds", np.nan)
        return curves.astype(float).astype({"trial": "int64", "step": "int64"})

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json. Raises `InputError` if the run is not finished."""
        if self.stored.summary is None:
            cause = f"failed ({self.stored.error})" if self.stored.error else "is not finished"
            raise InputError(
                f"{self.stored.location} {cause}; run it again with that out to resume"
            )
        return self.stored.summary

    @property
    def winner(self) -> Configuration | None:
        """The best configuration, or None if no trial meets the constraints."""
        best = self.summary["best"]
        return best and Configuration(best["config"])

    @property
    def front(self) -> list[dict[str, Any]]:
        """With several objectives, the Pareto front, sorted by the first objective."""
        points = self.summary.get("front") or []
        return [point | {"config": Configuration(point["config"])} for point in points]

    @property
    def files(self) -> Path:
        """The directory of the files that your function saved in the winner's first trial."""
        if not (directory := self.summary.get("files_folder")):
            raise InputError("the winner saved no files; a function saves them in `trial.folder`")
        return fetch_trial_files(self.stored.folder, directory)

    @property
    def test_rows(self) -> Rows:
        """The test rows, which your function never received, encoded like the training rows."""
        if not (path := self.stored.folder / files.TEST_ROWS).exists():
            raise InputError("only a finished run of a function on a table keeps its test rows")
        with np.load(path) as stored:
            return Rows(**stored)

    def encode(self, table: Any, **options: Any) -> np.ndarray:
        """Return the model's numeric inputs, [row, feature].

        Args:
            table: Raw rows, as for `predict`.
            **options: The parsing options of `predict`.

        Raises:
            InputError: If the run is unfinished or has no table, or the rows cannot be parsed.
        """
        from sweep.data.apply import encode_table
        from sweep.data.encoding import Encoding
        from sweep.data.read.typed import as_frame

        if not (path := self.stored.folder / files.ENCODING).exists():
            raise InputError(f"{self.stored.location} is unfinished, or was given no table")
        source = Path(table) if isinstance(table, str | os.PathLike) else as_frame(table)
        return encode_table(Encoding.from_json(files.read_json(path)), source, **options)

    @property
    def answer(self) -> list[str]:
        """The closing lines that the command prints."""
        return build_closing_lines(self.summary, self.trials)

    @property
    def report(self) -> Path:
        """The path of report.html."""
        return self.stored.folder / files.REPORT

    def figures(self) -> "dict[str, Figure]":
        """Return the report's Plotly figures by key."""
        from sweep.report.figures import build_figures
        from sweep.reporting.analysis.findings import analyze_run

        return build_figures(self.stored, analyze_run(self.stored))

    def predict(self, table: Any, **options: Any) -> pd.DataFrame:
        """Predict with the exported model.

        Args:
            table: Raw rows, as a DataFrame, an array, a list of records or a file's path.
            **options: The options of `python -m sweep.predict`. For a regression, `interval=0.9`
                adds the columns `lower` and `upper`.

        Returns:
            A row for each input row: the prediction and, for classes, their probabilities.
        """
        return self._predictor(table, **options)

    def explain(self, table: Any, label: Any = None, **options: Any) -> pd.DataFrame:
        """Return each raw column's contribution to each row's prediction.

        Args:
            table: Raw rows, as for `predict`.
            label: The class whose probability to explain. By default the second of two classes,
                or else each row's predicted class.
            **options: `keep`, `quiet` and the parsing options of `predict`.

        Returns:
            The contributions and `base_value`. A row's sum is its prediction or probability.
        """
        return self._predictor.explain(table, label, **options)

    def export_onnx(self, path: PathLike) -> None:
        """Write the model as one ONNX file that takes raw columns.

        Args:
            path: The file to write.

        Raises:
            InputError: If the run has no model, or ONNX cannot express a column.
        """
        from sweep.export.model import write_onnx_model

        write_onnx_model(self._predictor, Path(path))

    @cached_property
    def _predictor(self) -> "Predictor":
        from sweep.predict import Predictor

        return Predictor.from_directory(self.stored.folder)


def open_run(folder: PathLike) -> Result:
    """Open a stored run, whether it is finished, stopped or still training.

    Args:
        folder: The run's directory, or its `s3://` URL.

    Raises:
        InputError: If the directory is not a readable run.
    """
    return Result(read_run(folder))


class RunKeywords(TypedDict, total=False):
    """The settings that `run` takes as keywords. docs/settings.md describes each."""

    model: Callable[..., Any] | Mapping[str, Any] | str
    space: Mapping[str, Any] | str
    search: Mapping[str, Any] | str
    metric: str | Sequence[str]
    mode: str | Sequence[str] | None
    constraints: Sequence[str]
    stop: Mapping[str, Any]
    analysis: Mapping[str, str]
    callbacks: Sequence[Any]
    refit: bool
    trials: int | None
    time_limit: str | None
    finalists: int | None
    ensemble: int
    epochs: int
    seed: int
    synchronous: bool | None
    dataset: Mapping[str, Any] | str
    split: Mapping[str, Any]
    compute: Mapping[str, Any] | str
    warm_start: PathLike | None
    export: int | None
    out: PathLike | None


def run(
    *overrides: str,
    data: Any = None,
    target: str | int | None = None,
    arguments: Mapping[str, Any] | None = None,
    config_dir: PathLike | None = None,
    config_name: str | None = None,
    quiet: bool = False,
    **keywords: Unpack[RunKeywords],
) -> Result:
    """Run a search, or resume it.

    Args:
        *overrides: Settings as on the command line, such as "space.units.high=64".
        data: A table in memory, in place of `dataset.path`.
        target: The column of the table to predict.
        arguments: Fixed keyword arguments for the function given as `model`.
        config_dir: The directory of your own settings files.
        config_name: The main file in `config_dir`, if it is not config.yaml.
        quiet: Print no progress.
        **keywords: Any setting as a Python value, with a dictionary for a section, such as
            `model=train, space={"x": {"values": [1, 2]}}, trials=200, split={"folds": 5}`.

    Returns:
        The finished run.

    Raises:
        InputError: If a setting or the data is not valid.
        RunError: If the run cannot continue. Its directory keeps the finished trials.
    """
    from sweep.pipeline import execute_run

    settings: dict[str, Any] = dict(keywords)
    callbacks = settings.pop("callbacks", None) or ()
    if not isinstance(callbacks, list | tuple):
        raise InputError(f"callbacks must be a list, not {callbacks!r}")
    all_overrides = ["dataset=file"] if data is not None else []
    if callable(settings.get("model")):
        settings["model"] = {"function": settings["model"]}
    if isinstance(settings.get("space"), Configuration):
        overrides = (*overrides, "space=empty")
        settings["space"] = escape_interpolations(settings["space"])
    values = dict(_flatten_sections(settings))
    fixed_arguments = {**values.pop("model.arguments", {}), **(arguments or {})}
    if "model.command" in values:
        all_overrides.append("model=custom")
    function = values["model.function"] if callable(values.get("model.function")) else None
    if function:
        all_overrides.append("model=custom")
        values["model.function"] = _get_function_name(function)
    sources = ConfigSources(Path(config_dir) if config_dir else None, config_name)
    # `search.name` alone is only a label, so a keyword's name selects the search too.
    if "search._target_" not in values and values.get("search.name") in sources.list_options(
        "search"
    ):
        values = {"search": values.pop("search.name"), **values}
    all_overrides += [*overrides, *(format_override(key, value) for key, value in values.items())]
    all_overrides += [] if target is None else [format_override("dataset.target", target)]
    python_inputs = PythonInputs(function, fixed_arguments, callbacks)
    run_config = build_run_config(all_overrides, sources, python_inputs)
    with prestart_worker(run_config.settings):
        return open_run(execute_run(run_config, data, quiet=quiet))


def _flatten_sections(keys: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in keys.items():
        if isinstance(value, Mapping) and "." not in key:
            yield from ((f"{key}.{name}", item) for name, item in value.items())
        else:
            yield key, value


def _get_function_name(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return _get_function_name(function.func)
    return getattr(function, "__name__", type(function).__name__).strip("<>")
