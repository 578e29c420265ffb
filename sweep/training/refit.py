"""Train a pack's networks to given epochs, on a table that has no validation rows."""

from collections.abc import Callable, Mapping

import numpy as np

from sweep.training.network import Pack
from sweep.training.table import DeviceTable
from sweep.training.training import Training
from sweep.trial import TrialResult, WeightSnapshot


def train_to_epochs(
    table: DeviceTable, epochs: Mapping[int, int], pack: Pack, on_progress: Callable[[float], None]
) -> list[TrialResult]:
    """Return each trial's weights after `epochs[trial]` epochs, as its only snapshot."""
    training, results = Training(table, pack), []
    stops = [training.get_epoch_end_step(i, epochs[trial]) for i, trial in enumerate(pack.trials)]
    for stop in sorted(set(stops)):
        for step in training.advance(stop):
            on_progress(step / training.step_count)
        indices = [index for index in range(len(stops)) if stops[index] == stop]
        for index, weights in zip(indices, training.fetch_weights(indices), strict=True):
            if all(np.isfinite(array).all() for layer in weights for array in layer):
                snapshot = WeightSnapshot("last", np.empty(0), weights)
                results.append(TrialResult(pack.trials[index], "ok", snapshots=(snapshot,)))
            else:
                results.append(TrialResult(pack.trials[index], "diverged"))
    return results
