"""A pack in training. It runs in chunks of a few seconds, and can be evaluated between them."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from sweep.training import backend
from sweep.training.layers import build_layers
from sweep.training.network import Pack
from sweep.training.program import LayerTensors, State
from sweep.training.stack import LayerArrays, remove_padding
from sweep.training.table import DeviceTable

CHUNK_SECONDS = 3.0
# The first chunk is sized by the planner's estimate, which may be far too low.
_MAX_FIRST_CHUNK_STEPS = 1024


class Training:
    """The state of one pack. Member `trial * fold_count + fold` is that trial on that fold.

    Attributes:
        step: The number of steps done.
        step_count: The number of steps of the longest member.
    """

    def __init__(self, table: DeviceTable, pack: Pack) -> None:
        table.precompile(pack)
        self._table, self._pack, shape = table, pack, pack.shape
        self._fold_count = len(table.folds.splits)
        self._programs = table.get_programs(shape)
        hyperparameters = table.inputs.build_hyperparameters(shape, pack.networks)
        self._hyperparameters = backend.copy_to_device(hyperparameters)
        # These stay NumPy arrays, on which hashing is faster than TensorFlow's eager operations.
        initializer_inputs = table.inputs.build_initializer_inputs(shape, pack.networks)
        weights, zeros = self._programs.initialize_weights(initializer_inputs)
        self._state = State(weights, zeros, zeros)
        self._checkpoint: LayerTensors = ()

        # Both are [trial, fold].
        self._steps_per_epoch = hyperparameters.order.steps_per_epoch.reshape(-1, self._fold_count)
        self._step_counts = hyperparameters.order.step_count.reshape(-1, self._fold_count)
        self._step_multiple = shape.full + 1 if shape.tail else 1
        self.step, self.step_count = 0, int(self._step_counts.max())
        estimated_steps = self.step_count * CHUNK_SECONDS / max(pack.cost, 1e-3)
        self._chunk_steps = min(estimated_steps, _MAX_FIRST_CHUNK_STEPS)

    def advance(self, until: int) -> Iterator[int]:
        """Train up to step `until` or, with a tail, to the end of that epoch.

        Yields:
            The number of steps done, after each chunk.
        """
        train_steps, multiple = self._table.get_train_program(self._pack.shape), self._step_multiple
        until = min(-(-until // multiple) * multiple, self.step_count)
        while (start := self.step) < until:
            stop = min(start + max(1, int(self._chunk_steps) // multiple) * multiple, until)
            start_time = time.perf_counter()
            bounds = backend.copy_to_device((np.int32(start), np.int32(stop)))
            self._state = train_steps(self._state, self._hyperparameters, self._table.data, *bounds)
            np.asarray(self._state.weights[-1][-1])  # waits for the device
            self._chunk_steps = (stop - start) * CHUNK_SECONDS / (time.perf_counter() - start_time)
            self.step = stop
            yield stop

    def get_epoch_end_step(self, trial: int, epoch: int) -> int:
        """Return the step by which every fold of a trial has finished `epoch`."""
        return epoch * int(self._steps_per_epoch[trial].max())

    def count_epochs(self, trial: int) -> float:
        """Return the number of epochs that a trial's first fold has done."""
        fraction = min(self.step / int(self._step_counts[trial, 0]), 1.0)
        return self._pack.networks[trial].epochs * fraction

    def predict_logits(self, rows: np.ndarray) -> np.ndarray:
        """Return [trial, fold, row, output] logits for [fold, row] row indices."""
        logits = self._table.predict_logits(
            self._pack.shape, self._state.weights, self._hyperparameters.settings, rows
        )
        return logits.reshape(-1, self._fold_count, *logits.shape[1:])[: len(self._pack.trials)]

    def save_checkpoint(self, trials: Sequence[int]) -> None:
        """Keep these trials' current weights on the device, in place of their last checkpoint."""
        if not self._checkpoint or len(trials) == len(self._pack.trials):
            self._checkpoint = self._state.weights
            return
        is_saved = np.isin(np.arange(self._pack.shape.size) // self._fold_count, trials)
        self._checkpoint = self._programs.select_weights(
            backend.copy_to_device(is_saved[:, None, None]), self._state.weights, self._checkpoint
        )

    def fetch_weights(
        self, trials: Sequence[int], from_checkpoint: bool = False
    ) -> list[LayerArrays]:
        """Return these trials' weights by layer, as [fold, ...] arrays without padding."""
        if not trials:
            return []
        columns, fold_count = self._table.columns, self._fold_count
        weights = self._checkpoint if from_checkpoint else self._state.weights
        on_host = backend.copy_to_host((weights, self._hyperparameters.settings))
        stored = tuple(
            tuple(layer.to_stored_weights(*arrays))
            for layer, *arrays in zip(
                build_layers(self._pack.shape, columns), *on_host, strict=True
            )
        )
        return [
            remove_padding(
                stored,
                slice(trial * fold_count, (trial + 1) * fold_count),
                build_layers(self._pack.networks[trial], columns),
            )
            for trial in trials
        ]
