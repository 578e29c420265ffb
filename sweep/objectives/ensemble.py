"""The built-in network on a table, of which an ensemble is exported."""

import math
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sweep.backends.backend import TrialBatch
from sweep.backends.pack.messages import WeightFilter
from sweep.config import mlp
from sweep.data.prepare import PreparedData
from sweep.objectives.network import NetworkObjective
from sweep.objectives.refit import RefitMember
from sweep.storage import files
from sweep.storage.history import Row, RunHistory
from sweep.storage.location import fetch_run
from sweep.storage.networks import NetworkStore
from sweep.storage.saved_model import SavedModel
from sweep.training import sizing
from sweep.training.costs import estimate_prediction_seconds
from sweep.training.folds import Folds, subsample_evenly
from sweep.training.layers import build_layers, count_parameters
from sweep.training.member import Member
from sweep.training.network import Network
from sweep.training.selection import fit_ensemble_factor, select_ensemble
from sweep.trial import Config, Trial, TrialResult
from sweep.tuning.finalists import Candidate
from sweep.tuning.time_budget import TimeBudget

# More out-of-fold predictions than this would hardly change a choice, and each trial stores them.
_MAX_PREDICTIONS = 200_000
_MIN_VALIDATION_ROWS = 2000
_MAX_CANDIDATE_LOGITS = 50_000_000
_MAX_WEIGHT_BYTES = 1e9
_FULL_DATA_NETWORK_COUNT = 2  # for each trial, where folds run forward in time
_TYPICAL_MEMBER_COUNT = 12
_WRITE_SECONDS_PER_WEIGHT = 2e-7
_TIMING_SECONDS = 0.05
_REPORT_SECONDS_PER_TRIAL = 0.003
_SAMPLE_TRIAL_COUNT = 64
_MIN_SECONDS_BEFORE_FINAL_EXPORT = 10.0
_EXPORT_TOLERANCE_SECONDS = 1.0  # not worth a smaller ensemble


@dataclass(frozen=True)
class _Selection:
    """One snapshot of one trial, and its weight in the ensemble."""

    row: Row
    epoch: str
    logits: np.ndarray
    fraction: float = 0.0
    factor: float = 1.0  # on the whole ensemble's logits

    @property
    def weight(self) -> float:
        return self.fraction * self.factor

    @property
    def name(self) -> str:
        return self.row["networks"]


class EnsembleObjective(NetworkObjective):
    _get_shared_fold_count = staticmethod(sizing.choose_fold_count)
    _next_export_time = 0.0  # on the monotonic clock

    def open_directory(self, directory: Path, earlier: Sequence[Row]) -> None:
        super().open_directory(directory, earlier)
        self._networks = NetworkStore(directory)
        if earlier:
            source = NetworkStore(
                fetch_run(self._run_config.settings.warm_start or "", files.NETWORKS)
            )
            self._networks.copy_from(
                source, [row["networks"] for row in earlier if "networks" in row]
            )
        self._weight_byte_count = self._networks.measure_weight_bytes()

    def store_result(self, result: TrialResult) -> Row:
        if not result.snapshots:
            return result.journal_record
        name = self._networks.get_name(result.trial)
        if weight_filter := self._backend.weight_filter:  # it may be newer than the pack's
            result = weight_filter.filter_result(result)
        if not result.snapshots[0].weights:
            self._networks.add_predictions(name, result.snapshots)
        else:
            self._networks.add_snapshots(name, result.snapshots)
            weights = (
                w for snapshot in result.snapshots for layer in snapshot.weights for w in layer
            )
            self._weight_byte_count += sum(array.nbytes for array in weights)
        return result.journal_record | {"networks": name}

    def on_results(self, history: RunHistory, time_budget: TimeBudget) -> None:
        """Keep a usable model in the directory, renewed each time the run triples in length."""
        now, settings = time.monotonic(), self._run_config.settings
        is_over_quota = self._weight_byte_count > _MAX_WEIGHT_BYTES
        last_export_time = time_budget.compute_training_deadline(0)
        if self._next_export_time:  # the first model is small, and is worth exporting even late
            export_seconds = time_budget.export_seconds * time_budget.slowdown
            last_export_time -= export_seconds + _MIN_SECONDS_BEFORE_FINAL_EXPORT
        is_export_due = self._next_export_time <= now < last_export_time
        if not (is_over_quota or is_export_due):
            return
        if not (chosen := self._select_members(history, settings.ensemble, require_weights=True)):
            return
        if is_over_quota:
            self._prune_weights(chosen, history)
        if is_export_due:
            self._next_export_time = now + max(
                2 * (now - time_budget.start_time), min(time_budget.limit_seconds / 6, 60)
            )
            write_model = partial(self._write_model, threshold=self._choose_threshold(chosen))
            if settings.synchronous:
                write_model(*self._backend.export_models([self._load_members(chosen)]))
            else:
                self._backend.start_export(self._load_members(chosen), write_model)

    def describe_stopped_run(self, trial_count: int) -> list[str]:
        lines = [
            f"To finish now, with the ensemble of these trials, add trials={trial_count} to it."
        ]
        if (self._directory / files.MODEL).exists():
            command = f"python -m sweep.predict {shlex.quote(str(self._directory))} TABLE"
            lines.append(f"An earlier ensemble predicts already: {command}")
        return lines * bool(trial_count)

    def export_winner(
        self, winner: Candidate, history: RunHistory, time_budget: TimeBudget
    ) -> dict[str, Any]:
        max_count = self._count_affordable_members(time_budget)
        is_late = time.monotonic() > time_budget.compute_training_deadline(0)
        chosen = self._select_members(history, max_count, require_weights=is_late)
        if pruned_rows := [
            member.row for member in chosen if not self._networks.has_weights(member.name)
        ]:
            self._restore_weights(pruned_rows, time_budget)
            chosen = self._select_members(history, max_count, require_weights=True)
        if not chosen:
            self._restore_weights(winner.rows[:1], replace(time_budget, limit_seconds=math.inf))
            chosen = self._select_members(history, max_count, require_weights=True)
        members, columns = self._load_members(chosen), self._backend.problem.columns
        # Only this one's speed is measured, so it needs no training.
        single = _build_network(winner.rows[0])
        shapes = [layer.shapes for layer in build_layers(single, columns)]
        zeros = tuple(
            tuple(np.zeros((1, *shape), np.float32) for shape in layer) for layer in shapes
        )
        model, single_model = self._backend.export_models([members, [Member(single, zeros)]])
        row_seconds = sum(
            estimate_prediction_seconds(m.network, columns) * len(m.folds) for m in members
        )
        sections = self._publish_model(
            model, self._choose_threshold(chosen), row_seconds, _combine_logits(chosen)
        )
        sections |= self._refit([self._build_refit_member(c) for c in chosen], time_budget)
        timed_rows = int(np.clip(_TIMING_SECONDS / row_seconds, 32, 250))
        self._networks.prune_weights([choice.name for choice in chosen], len(chosen), 0)
        folds, metric = len(self._data.fold_indices), self._run_config.metric
        described = [self._describe_member(choice, history) for choice in chosen]
        return sections | {
            "ensemble": {
                "members": described,
                "score": self._task.compute_metric(
                    metric.name, _combine_logits(chosen), *self._get_targets()
                ),
                "factor": chosen[0].factor,
                "folds": folds,
                "parameters": sum(member["parameters"] for member in described),
                "seconds_per_1000_rows": self._measure_prediction_seconds(model, timed_rows),
                "single": {
                    "score": winner.compute_mean(metric.column),
                    "parameters": count_parameters(single, columns),
                    "seconds_per_1000_rows": self._measure_prediction_seconds(single_model, 250),
                },
            }
        }

    def _reserve_export_time(self, time_budget: TimeBudget, largest_config: Config) -> TimeBudget:
        settings = self._run_config.settings
        self._largest_network = mlp.to_network(largest_config, 0)
        member_count = min(settings.ensemble, _TYPICAL_MEMBER_COUNT)
        reporting_seconds = 0.0
        if settings.is_open_ended:
            trial_count = self._estimate_trial_count(largest_config, time_budget)
            member_count = min(member_count, math.ceil(trial_count / 2))
            reporting_seconds = min(
                trial_count * _REPORT_SECONDS_PER_TRIAL, time_budget.limit_seconds / 10
            )
        # If the export takes longer, `export_winner` chooses fewer members.
        seconds = self._cap_export_seconds(self._estimate_export_seconds(member_count), time_budget)
        return replace(
            time_budget, retrains_winner=False, export_seconds=seconds + reporting_seconds
        )

    def _estimate_export_seconds(self, member_count: int) -> float:
        """Estimate the CPU time to write an ensemble and to score it on the test rows."""
        network, columns = self._largest_network, self._backend.problem.columns
        count = member_count * len(self._exported_folds)
        writing = count * count_parameters(network, columns) * _WRITE_SECONDS_PER_WEIGHT
        testing = self._assessment.estimate_seconds(
            count * estimate_prediction_seconds(network, columns)
        )
        return writing + testing

    def _estimate_trial_count(self, longest_config: Config, time_budget: TimeBudget) -> float:
        """Estimate how many trials fit in the remaining time."""
        trials = [Trial(number, 0, longest_config) for number in range(_SAMPLE_TRIAL_COUNT)]
        seconds = max(time_budget.first_result_deadline - time.monotonic(), 1.0)
        # The mean trial has about half the epochs of the longest.
        return 2 * len(trials) * seconds / self._backend.estimate_seconds(trials)

    def _count_affordable_members(self, time_budget: TimeBudget) -> int:
        """Return the largest ensemble that can be exported in the remaining time; at least 1."""
        seconds = (time_budget.first_result_deadline - time.monotonic()) / time_budget.slowdown
        max_seconds = max(seconds, self._estimate_export_seconds(1) + _EXPORT_TOLERANCE_SECONDS)
        counts = range(1, self._run_config.settings.ensemble + 1)
        return max(count for count in counts if self._estimate_export_seconds(count) <= max_seconds)

    def _prune_weights(self, chosen: Sequence[_Selection], history: RunHistory) -> None:
        """Keep the weights of the members, and of the best trials within half of the quota."""
        rows = self._rank_rows(history)
        names = [choice.name for choice in chosen] + [row["networks"] for row in rows]
        self._networks.prune_weights(names, len(chosen), _MAX_WEIGHT_BYTES / 2)
        self._weight_byte_count = self._networks.measure_weight_bytes()
        members = set(names[: len(chosen)])
        others = (row for row in reversed(rows) if row["networks"] not in members)
        worst = next((row for row in others if self._networks.has_weights(row["networks"])), None)
        if worst:
            # The weights of a worse trial would be pruned anyway.
            metric = self._run_config.metric
            self._backend.weight_filter = WeightFilter(metric, metric.compute_search_loss(worst))

    def _build_folds(self, data: PreparedData) -> Folds:
        max_rows = max(_MAX_PREDICTIONS // self._task.outputs, _MIN_VALIDATION_ROWS) // len(
            data.fold_indices
        )
        fold_indices = tuple(
            (train, subsample_evenly(validation, max_rows))
            for train, validation in data.fold_indices
        )
        if data.by_time:
            fold_indices += (
                (np.arange(len(data.train.y)), np.arange(0)),
            ) * _FULL_DATA_NETWORK_COUNT
        return Folds(data.train, fold_indices, are_averaged=True)

    @property
    def _exported_folds(self) -> range:
        """Forward folds never train on the latest rows, so they are only used for validation."""
        count = len(self._folds.splits)
        return range(count - _FULL_DATA_NETWORK_COUNT if self._data.by_time else 0, count)

    def _get_targets(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self._folds.get_targets(self._folds.validation_indices)

    def _rank_rows(self, history: RunHistory) -> list[Row]:
        rows = history.earlier + history.get_search_rows() + history.get_final_rows()
        return sorted(
            (row for row in rows if "networks" in row),
            key=self._run_config.metric.compute_search_loss,
        )

    def _select_members(
        self, history: RunHistory, max_count: int, require_weights: bool
    ) -> list[_Selection]:
        candidates: list[_Selection] = []
        for row in self._rank_rows(history):
            if candidates and len(candidates) * candidates[0].logits.size > _MAX_CANDIDATE_LOGITS:
                break
            if not require_weights or self._networks.has_weights(row["networks"]):
                predictions = self._networks.read_predictions(row["networks"])
                candidates += [
                    _Selection(row, epoch, logits) for epoch, logits in predictions.items()
                ]
        if not candidates:
            return []
        task, targets, metric = self._task, self._get_targets(), self._run_config.metric.name
        logits = np.stack([choice.logits for choice in candidates])
        fractions = select_ensemble(task, logits, *targets, metric=metric, max_members=max_count)
        chosen = [replace(candidates[i], fraction=fraction) for i, fraction in fractions.items()]
        factor = fit_ensemble_factor(task, _combine_logits(chosen), *targets, metric=metric)
        return [replace(choice, factor=factor) for choice in chosen]

    def _restore_weights(self, rows: Sequence[Row], time_budget: TimeBudget) -> None:
        """Train trials again from their seeds, after their weights were pruned to save space."""
        unique = list({row["networks"]: row for row in rows}.values())
        trials = [Trial(i, row["seed"], row) for i, row in enumerate(unique)]
        for result in self._backend.run_batch(
            TrialBatch(trials, deadline=time_budget.compute_training_deadline(0))
        ):
            self._networks.add_snapshots(unique[result.trial]["networks"], result.snapshots)

    def _load_members(self, chosen: Sequence[_Selection]) -> list[Member]:
        folds = self._exported_folds
        return [
            Member(
                _build_network(member.row),
                self._networks.read_weights(member.name, member.epoch),
                member.weight,
                folds,
            )
            for member in chosen
        ]

    def _build_refit_member(self, choice: _Selection) -> RefitMember:
        epoch = choice.row.get("best_epoch") if choice.epoch == "best" else None
        return RefitMember(choice.row, epoch, choice.weight, len(self._exported_folds))

    def _choose_threshold(self, chosen: Sequence[_Selection]) -> float:
        return self._task.find_best_threshold(
            self._run_config.metric.name, _combine_logits(chosen), *self._get_targets()
        )

    def _describe_member(self, choice: _Selection, history: RunHistory) -> dict[str, Any]:
        row, metric = choice.row, self._run_config.metric.name
        return {
            "trial": row["trial"],
            "earlier": row in history.earlier,
            "config": {name: row[name] for name in self._run_config.entries if name in row},
            "weight": choice.fraction,
            "epoch": choice.epoch,
            "score": self._task.compute_metric(metric, choice.logits, *self._get_targets()),
            "parameters": row["parameters"] * len(self._exported_folds),
        }

    def _measure_prediction_seconds(self, model: bytes, rows: int) -> float:
        """Return the time to predict 1,000 rows, extrapolated from `rows` rows."""
        saved = SavedModel(model)
        x = np.resize(self._data.train.x[:rows], (rows, self._data.encoding.width))
        started = time.perf_counter()
        saved.predict_logits(x)
        return (time.perf_counter() - started) * 1000 / rows


def _build_network(row: Row) -> Network:
    return mlp.to_network(row, row["seed"])


def _combine_logits(chosen: Sequence[_Selection]) -> np.ndarray:
    return np.sum([choice.weight * choice.logits.astype(np.float64) for choice in chosen], axis=0)
