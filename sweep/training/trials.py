"""Train a pack to its end, and evaluate its trials on the way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sweep.training.layers import count_parameters
from sweep.training.network import Pack
from sweep.training.schedules import list_checkpoint_epochs
from sweep.training.scoring import Evaluation, Scores
from sweep.training.table import DeviceTable
from sweep.training.training import Training
from sweep.trial import TrialResult, WeightSnapshot

MAX_CURVE_POINTS = 20


@dataclass
class _History:
    """The evaluations of one trial. It has diverged if it ends without `last`."""

    checkpoints: dict[int, int]  # from steps to epochs
    curve: dict[float, Scores] = field(default_factory=dict)
    best: Evaluation | None = None  # the best checkpoint; in the end, only if it beats `last`
    last: Evaluation | None = None


def train_pack(
    table: DeviceTable,
    pack: Pack,
    on_progress: Callable[[float], None] = lambda _: None,
    record_curves: bool = False,
    metric: str = "loss",
) -> list[TrialResult]:
    """Train a pack and return a result for each of its trials.

    Args:
        table: The table to train on.
        pack: The trials.
        on_progress: Called after each chunk with the fraction done. It may raise to cancel.
        record_curves: Whether to record learning curves.
        metric: The metric that chooses a trial's best epoch.
    """
    training = Training(table, pack)
    histories = [
        _History(
            {training.get_epoch_end_step(index, e): e for e in list_checkpoint_epochs(network)}
        )
        for index, network in enumerate(pack.networks)
    ]
    epochs = max(network.epochs for network in pack.networks)
    # An evaluation costs about half an epoch, so short trainings get fewer points.
    point_count = min(MAX_CURVE_POINTS, max(min(epochs, 2), epochs // 4)) if record_curves else 1
    curve_steps = {
        -(-training.step_count * point // point_count) for point in range(1, point_count + 1)
    }
    for stop in sorted(curve_steps.union(*(history.checkpoints for history in histories))):
        for step in training.advance(stop):
            on_progress(step / training.step_count)
        logits = training.predict_logits(table.scored_rows.indices)
        improved = []
        for index, history in enumerate(histories):
            is_due = stop in curve_steps or stop in history.checkpoints
            if not (is_due and np.isfinite(logits[index]).all()):
                continue
            epoch = training.count_epochs(index)
            evaluation = Evaluation(table.task, table.scored_rows, metric, logits[index], epoch)
            if stop in curve_steps:
                history.curve[epoch] = evaluation.scores
            if stop == training.step_count:
                history.last = evaluation
                if history.best and not _is_better(history.best, evaluation):
                    history.best = None
            elif stop in history.checkpoints and _is_better(evaluation, history.best):
                evaluation.epoch = history.checkpoints[stop]
                history.best = evaluation
                improved.append(index)
        if improved and table.folds.are_averaged:
            training.save_checkpoint(improved)
    results = [
        _build_result(table, pack, i, history, record_curves) for i, history in enumerate(histories)
    ]
    if not table.folds.are_averaged:
        return results
    snapshots = _build_snapshots(training, histories)
    return [replace(r, snapshots=s) for r, s in zip(results, snapshots, strict=True)]


def _is_better(evaluation: Evaluation, other: Evaluation | None) -> bool:
    return other is None or evaluation.selection_loss < other.selection_loss


def _build_result(
    table: DeviceTable, pack: Pack, index: int, history: _History, record_curves: bool
) -> TrialResult:
    trial, network = pack.trials[index], pack.networks[index]
    parameter_count = count_parameters(network, table.columns)
    curve = [[epoch, s["train_loss"], s["val_loss"]] for epoch, s in history.curve.items()]
    if history.last is None:
        return TrialResult(trial, "diverged", parameters=parameter_count, curve=curve or None)
    best = history.best or history.last
    return TrialResult(
        trial=trial,
        status="ok",
        metrics=best.scores,
        parameters=parameter_count,
        best_epoch=round(best.epoch) if network.keep_epoch == "best" else None,
        curve=curve if record_curves else None,
    )


def _build_snapshots(
    training: Training, histories: Sequence[_History]
) -> list[tuple[WeightSnapshot, ...]]:
    snapshots: list[tuple[WeightSnapshot, ...]] = [()] * len(histories)
    last = {index: history.last for index, history in enumerate(histories) if history.last}
    best = {index: evaluation for index in last if (evaluation := histories[index].best)}
    for name, evaluations in (("last", last), ("best", best)):
        weights = training.fetch_weights(list(evaluations), from_checkpoint=name == "best")
        for (index, evaluation), (*hidden, output) in zip(
            evaluations.items(), weights, strict=True
        ):
            calibrated = (*hidden, tuple(evaluation.calibration_factor * array for array in output))
            snapshots[index] += (WeightSnapshot(name, evaluation.validation_logits, calibrated),)
    return snapshots
