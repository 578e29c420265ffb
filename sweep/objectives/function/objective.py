"""The objective that calls a user's function, or runs a program."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from surrogate.pruning import AshaPruner
from sweep.backends import start
from sweep.backends.backend import Backend, Log
from sweep.backends.function.serialization import has_parameter
from sweep.config.identity import get_dataset_name
from sweep.config.run_config import RunConfig
from sweep.data.prepare import PreparedData, prepare_data
from sweep.data.rows import Rows
from sweep.data.settings import DatasetSettings
from sweep.errors import InputError
from sweep.evaluation.assessment import build_empty_sections
from sweep.objectives.function.command import list_command_warnings, serialize_command
from sweep.objectives.function.load import load_function
from sweep.objectives.function.serialization import serialize_objective
from sweep.objectives.function.table import FunctionData
from sweep.objectives.objective import Objective
from sweep.storage import files
from sweep.storage.history import Row, RunHistory
from sweep.storage.location import fetch_trial_files
from sweep.storage.trial_files import TrialFileStore
from sweep.tuning.finalists import Candidate
from sweep.tuning.time_budget import TimeBudget


class FunctionObjective(Objective):
    task = "custom"

    def __init__(self, run_config: RunConfig, frame: Any) -> None:
        self._run_config, settings = run_config, run_config.settings
        self._data: PreparedData | None = None
        # The default data set belongs to the built-in network, and is not passed to a function.
        has_table = (
            settings.dataset != DatasetSettings() or "dataset=cleveland" in run_config.overrides
        )
        if settings.model.command:
            if has_table:
                raise InputError("model.command takes no table; give it a path as an argument")
            self._serialized, self.code_hashes = serialize_command(run_config)
            self.intro_lines = list_command_warnings(run_config)
        else:
            self._prepare_function(has_table, frame)
        if settings.model.asha is not False and len(run_config.objectives) == 1:
            self.pruner = AshaPruner(settings.model.asha_grace, settings.model.asha_factor)

    def _prepare_function(self, has_table: bool, frame: Any) -> None:
        run_config, settings, rows = self._run_config, self._run_config.settings, None
        function = run_config.python_inputs.function or load_function(settings.model.function or "")
        if has_table:
            if not has_parameter(function, "data"):
                raise InputError(
                    "a table is given, but the function does not take it: "
                    "add a parameter named `data`, as in def train(config, data)"
                )
            self._data = data = prepare_data(settings.dataset, settings.split, frame, lambda _: 0)
            self.data_hash, rows = data.fingerprint, _build_function_data(data)
            self.intro_lines = [
                *data.description,
                *(f"warning: {warning}" for warning in data.warnings),
            ]
        self._serialized, self.code_hashes = serialize_objective(run_config, function, rows)

    @contextmanager
    def open_backend(self, log: Log, on_startup: Callable[[], None]) -> Iterator[Backend]:
        settings, metric = self._run_config.settings, self._run_config.metric
        with start.open_ray(settings.compute.address, settings.compute.cpus):
            from sweep.backends.function.backend import open_function_backend
            from sweep.backends.function.tune_plugins import PruningScheduler

            scheduler = PruningScheduler(self.pruner, metric) if self.pruner else None
            with open_function_backend(
                settings, self._serialized, self._directory, scheduler, log
            ) as backend:
                on_startup()
                yield backend

    def export_winner(
        self, winner: Candidate, history: RunHistory, time_budget: TimeBudget
    ) -> dict[str, Any]:
        TrialFileStore(self._directory).remove_finished_checkpoints(history.results)
        dataset: dict[str, Any] = {"name": get_dataset_name(self._run_config), "task": self.task}
        dataset |= dict.fromkeys(("target", "classes", "hash"))
        dataset |= {"description": [], "warnings": []}
        rows: dict[str, Any] = dict.fromkeys(("train", "validation", "test"))
        if data := self._data:
            self._save_test_rows(data)
            dataset |= {"target": data.encoding.target, "hash": data.fingerprint}
            dataset |= {"description": data.description, "warnings": data.warnings}
            dataset["classes"], rows = list(data.encoding.classes) or None, data.counts
        saved = self._list_trial_files(winner.rows[0], history.earlier)
        return {
            "dataset": dataset,
            "rows": rows,
            **saved,
            "ensemble": None,
            **build_empty_sections(),
        }

    def _list_trial_files(self, row: Row, earlier: Sequence[Row]) -> dict[str, Any]:
        """Return a trial's files, relative to the run directory. A warm start's stay in its run."""
        run = row.get("files_in") if row in earlier else "."
        # Not a `Path`, since a warm start's run may be a URL.
        directory = f"{run or '.'}/{files.get_trial_path(row['trial'])}".removeprefix("./")
        root = fetch_trial_files(self._directory, directory)
        names = sorted(path.relative_to(root) for path in root.rglob("*") if path.is_file())
        if not run or names in ([], [Path(files.TRIAL_LOG)]):
            return {"files": None, "files_folder": None}
        names = [name for name in names if name != Path(files.TRIAL_LOG)]
        return {"files": [f"{directory}/{name}" for name in names], "files_folder": directory}

    def _save_test_rows(self, data: PreparedData) -> None:
        """Save the test rows, which no trial received, so that the user can score the winner."""
        rows = Rows(data.test.x, _decode_targets(data, data.test), data.test.weight)
        arrays = {name: array for name, array in vars(rows).items() if array is not None}
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
        files.write_atomically(self._directory / files.TEST_ROWS, buffer.getvalue())
        files.write_json(self._directory / files.ENCODING, data.encoding.to_json())


def _build_function_data(data: PreparedData) -> FunctionData:
    return FunctionData(
        x=data.train.x,
        y=_decode_targets(data, data.train),
        weight=data.train.weight,
        folds=data.fold_indices,
        task=data.task,
        features=data.encoding.features,
        classes=data.encoding.classes,
    )


def _decode_targets(data: PreparedData, rows: Rows) -> np.ndarray:
    if data.encoding.classes:
        return rows.y.astype(np.int64)
    return rows.y.astype(np.float64) * data.encoding.target_scale + data.encoding.target_mean
