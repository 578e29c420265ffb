"""The built-in network on a table, of which the single winner is exported."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sweep.backends.backend import Backend, Log
from sweep.backends.pack.cpu_load import measure_slowdown
from sweep.config.identity import get_dataset_name, get_stored_split_format
from sweep.config.mlp import to_network
from sweep.config.run_config import RunConfig
from sweep.config.schema import DEFAULT_TIME_LIMIT, Settings, parse_duration
from sweep.data.prepare import PreparedData, prepare_data
from sweep.errors import InputError, RunError
from sweep.evaluation.assessment import Assessment
from sweep.evaluation.prediction_intervals import fit_interval_model
from sweep.evaluation.task import build_task
from sweep.metrics.registry import METRICS
from sweep.objectives.objective import Objective
from sweep.objectives.refit import RefitMember, refit_model, reserve_refit_time
from sweep.reporting.progress import describe_hardware
from sweep.storage import files
from sweep.storage.history import RunHistory
from sweep.storage.saved_model import SavedModel
from sweep.training.costs import Problem, estimate_prediction_seconds
from sweep.training.folds import Folds
from sweep.training.sizing import estimate_profiling_seconds
from sweep.trial import Config
from sweep.tuning.finalists import Candidate
from sweep.tuning.time_budget import TimeBudget

_MAX_BASELINE_SECONDS = 20.0
_FIXED_SECONDS = 15.0  # to start and to end a run
_READ_BYTES_PER_SECOND = 40e6  # of a CSV file, with its encoding
_MAX_QUICK_READ_SECONDS = 0.5  # not worth a measurement of the load before it


class NetworkObjective(Objective):
    output_files = (*Objective.output_files, files.MODEL, files.ENCODING)
    _get_shared_fold_count: Callable[[int], int] | None = None
    _slowdown = 1.0

    def __init__(self, run_config: RunConfig, frame: Any, parent: Path) -> None:
        self._run_config, settings = run_config, run_config.settings
        _check_reading_time(settings)

        def get_split_format(fingerprint: str) -> int | None:
            stored_format = get_stored_split_format(run_config, parent, fingerprint)
            self.split_format = stored_format or self.split_format
            return stored_format

        data = prepare_data(
            settings.dataset, settings.split, frame, self._get_shared_fold_count, get_split_format
        )
        self._data = data
        self._task = build_task(data)
        self._folds = self._build_folds(data)
        for objective in run_config.objectives:
            if objective.name in METRICS:
                self._check_metric(objective.name)
        self._assessment = Assessment(self._task, run_config.metric.name, data)
        self.task = data.task
        self.data_hash = data.fingerprint
        self.intro_lines = [*data.description, *(f"warning: {line}" for line in data.warnings)]

    @contextmanager
    def open_backend(self, log: Log, on_startup: Callable[[], None]) -> Iterator[Backend]:
        from sweep.backends.pack.launch import open_pack_backend

        settings, metric = self._run_config.settings, self._run_config.metric.name

        def prepare_evaluation() -> None:
            on_startup()
            seconds = min(parse_duration(settings.time_limit) / 10, _MAX_BASELINE_SECONDS)
            self._assessment.start_fitting_baselines(seconds)

        with open_pack_backend(
            settings.compute, self._task, self._folds, metric, log, prepare_evaluation
        ) as self._backend:
            log(describe_hardware(self._backend.hardware))
            if settings.time_limit:
                self._slowdown = self._backend.measure_slowdown(not settings.compute.address)
            yield self._backend

    def check_remaining_time(self, time_budget: TimeBudget) -> None:
        elapsed_seconds = time.monotonic() - time_budget.start_time
        profiling_seconds = self._estimate_profiling_seconds()
        # Otherwise the table is small, and the first trial's own deadline decides.
        if elapsed_seconds + profiling_seconds > time_budget.limit_seconds / 3:
            seconds = (_FIXED_SECONDS + profiling_seconds) * measure_slowdown(thread_count=1)
            _require_seconds(self._run_config.settings, elapsed_seconds + seconds)

    def choose_sizes(self, time_budget: TimeBudget) -> dict[str, Any]:
        settings = self._run_config.settings
        limit = parse_duration(settings.time_limit or DEFAULT_TIME_LIMIT)
        if settings.is_open_ended:
            end = replace(time_budget, slowdown=self._slowdown).compute_training_deadline(0)
            start = time.monotonic() + self._estimate_profiling_seconds() * self._slowdown
            seconds = max(end - start, 1.0) * self._backend.speed
        else:
            # Nothing measured, so that a given number of trials repeats exactly.
            seconds = max(limit - _FIXED_SECONDS, limit / 4)
        return self._backend.choose_sizes(seconds, "frequencies" in self._run_config.auto_entries)

    def adjust_time_budget(self, time_budget: TimeBudget, run_config: RunConfig) -> TimeBudget:
        space = run_config.space
        largest_config = {name: space.get_extreme_values(name)[-1] for name in space.names}
        time_budget = self._reserve_export_time(
            replace(time_budget, slowdown=self._slowdown), largest_config
        )
        return reserve_refit_time(time_budget) if run_config.settings.refit else time_budget

    def export_winner(
        self, winner: Candidate, history: RunHistory, time_budget: TimeBudget
    ) -> dict[str, Any]:
        row = winner.rows[0]
        shape = None if row in history.earlier else history.shapes.get(row["trial"])
        refit_rows = self._data.train if len(self._folds.splits) > 1 else None
        model = self._backend.retrain_model(
            winner.first_trial, shape, refit_rows, row.get("best_epoch")
        )
        if not np.isfinite(SavedModel(model).predict_logits(self._data.train.x[:100])).all():
            raise RunError("the winner diverged when it was trained for export; try another seed")
        threshold, exported, logits = row.get("threshold", 0.5), {}, None
        if not refit_rows:
            logits = SavedModel(model).predict_logits(self._data.folds[0].validation.x)
            threshold, score = self._validate_model(logits)
            trial_score = row.get(self._run_config.metric.column)
            exported = {"exported": {"score": score, "trial_score": trial_score}}
        network = to_network(winner.config, row["seed"])
        row_seconds = estimate_prediction_seconds(network, self._backend.problem.columns)
        sections = self._publish_model(model, threshold, row_seconds, logits)
        sections |= self._refit([RefitMember(row, row.get("best_epoch"))], time_budget)
        return sections | exported | {"ensemble": None}

    def _reserve_export_time(self, time_budget: TimeBudget, largest_config: Config) -> TimeBudget:
        network, columns = to_network(largest_config, 0), self._backend.problem.columns
        seconds = self._assessment.estimate_seconds(estimate_prediction_seconds(network, columns))
        return replace(time_budget, export_seconds=self._cap_export_seconds(seconds, time_budget))

    def _cap_export_seconds(self, seconds: float, time_budget: TimeBudget) -> float:
        """The estimates are for the largest network, which a short run does not train."""
        return min(seconds, time_budget.limit_seconds / 4 / time_budget.slowdown)

    def _refit(self, members: list[RefitMember], time_budget: TimeBudget) -> dict[str, Any]:
        if not self._run_config.settings.refit:
            return {"refit": None}
        arguments = self._backend, self._data, members, time_budget, self._directory
        return {"refit": refit_model(*arguments)}

    def _estimate_profiling_seconds(self) -> float:
        if "relevance" not in self._run_config.space.names:
            return 0.0
        return estimate_profiling_seconds(Problem.from_folds(self._folds, self._task.outputs))

    def _validate_model(self, logits: np.ndarray) -> tuple[float, float | None]:
        """Return the threshold and the score of the only fold's validation `logits`.

        On another device or version, a retrained network differs from the one that was scored.
        """
        [(_, indices)] = self._folds.splits
        arguments = self._run_config.metric.name, logits, *self._folds.get_targets(indices)
        score = self._task.compute_metric(*arguments)
        return self._task.find_best_threshold(*arguments), score if math.isfinite(score) else None

    def _build_folds(self, data: PreparedData) -> Folds:
        return Folds.concatenate(data.folds)

    def _write_model(self, model: bytes, threshold: float) -> None:
        encoding = replace(self._data.encoding, threshold=threshold)
        for name in (files.INTERVALS, files.SCORED_MODEL):  # They belong to the previous model.
            (self._directory / name).unlink(missing_ok=True)
        files.write_json(self._directory / files.ENCODING, encoding.to_json())
        files.write_atomically(self._directory / files.MODEL, model)

    def _publish_model(
        self, model: bytes, threshold: float, row_seconds: float, logits: np.ndarray | None
    ) -> dict[str, Any]:
        """Write the model and score that file. `logits` are out of fold, if there are any."""
        data, folds, intervals = self._data, self._folds, None
        self._write_model(model, threshold)
        if data.task == "regression" and logits is not None:
            groups = data.train_groups if folds.are_averaged else None
            intervals = fit_interval_model(folds.rows, folds.validation_indices, logits, groups)
        if intervals:
            files.write_atomically(self._directory / files.INTERVALS, intervals.to_bytes())
        dataset = {
            "name": get_dataset_name(self._run_config),
            "task": data.task,
            "target": data.encoding.target,
            "classes": list(data.encoding.classes) or None,
            "hash": data.fingerprint,
            "description": data.description,
            "warnings": data.warnings,
        }
        scores = self._assessment.build_sections(
            SavedModel(model).predict_logits, threshold, row_seconds, intervals
        )
        return {"dataset": dataset, "rows": data.counts, **scores}

    def _check_metric(self, name: str) -> None:
        y = self._folds.rows.y
        if self._task.kind not in METRICS[name].tasks:
            requirement = "classes, but the target is a number"
            if self._task.classes:
                requirement = "a number as the target, but the target has classes"
            raise InputError(f"metric={name} needs {requirement}")
        has_one_class = all(
            np.ptp(y[validation]) == 0 for _, validation in self._folds.splits if len(validation)
        )
        if METRICS[name].needs_two_classes and has_one_class:
            raise InputError(f"metric={name} needs two classes among the validation rows")


def _check_reading_time(settings: Settings) -> None:
    """Refuse a file that cannot be read and trained on within `time_limit`, before reading it."""
    path = Path(settings.dataset.path or "")
    # On a cluster the limit counts from the first worker's answer.
    if settings.time_limit and not settings.compute.address and path.is_file():
        seconds = path.stat().st_size / _READ_BYTES_PER_SECOND
        slowdown = measure_slowdown(thread_count=1) if seconds > _MAX_QUICK_READ_SECONDS else 1.0
        _require_seconds(settings, (seconds + _FIXED_SECONDS) * slowdown)


def _require_seconds(settings: Settings, seconds: float) -> None:
    if seconds > parse_duration(settings.time_limit):
        raise InputError(
            f"time_limit ({settings.time_limit}) is too short to read this table and train one "
            f"trial; raise it to {math.ceil(1.5 * seconds / 10) * 10}s or more"
        )
