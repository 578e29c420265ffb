"""The rows on the device, and the programs compiled for them. Threads share one `DeviceTable`."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sweep.metrics.scores import Task
from sweep.training import backend, program
from sweep.training.folds import Columns, Folds
from sweep.training.inputs import InputBuilder
from sweep.training.layers import Layers, build_layers
from sweep.training.layers.embedding import Embedding
from sweep.training.network import Pack, Shape
from sweep.training.program import DeviceData, LayerTensors, State
from sweep.training.scoring import ScoredRows

# Prediction runs on blocks of rows, so that a layer's output stays under this many values.
_MAX_BLOCK_VALUES = {"cpu": 1 << 20, "gpu": 1 << 27}
_PROGRAMS_LOCK = threading.Lock()  # so that two threads do not each create a shape's programs
_BACKGROUND = ThreadPoolExecutor(min(os.cpu_count() or 1, 12), "precompile")


class Programs(NamedTuple):
    """The functions of `program.py` for one shape."""

    initialize_weights: backend.Function
    train_steps: backend.Function
    predict_logits: backend.Function
    select_weights: backend.Function


class DeviceTable:
    """A table that packs train on."""

    def __init__(self, task: Task, folds: Folds) -> None:
        self.task, self.folds = task, folds
        self.inputs = InputBuilder(task, folds)
        self.columns = self.inputs.columns
        self.scored_rows = ScoredRows(folds)
        rows = folds.rows
        self.data = backend.copy_to_device(
            DeviceData(rows.x, rows.y, rows.weight, self.inputs.lookup_table)
        )
        self._max_block_values = _MAX_BLOCK_VALUES["gpu" if backend.has_gpu() else "cpu"]
        self._precompiled: set[Shape] = set()

    def precompile(self, pack: Pack) -> None:
        """Start compiling a pack's programs and profiling its folds, on background threads.

        Errors are left for the training to raise, which repeats whatever failed here.
        """
        if (shape := pack.shape) in self._precompiled:
            return
        self._precompiled.add(shape)
        if backend.can_compile_ahead():
            _BACKGROUND.submit(self._submit_compilations, shape)
        for fold in range(len(self.folds.splits)):
            _BACKGROUND.submit(self.inputs.build_settings, pack.networks[0], fold)

    def get_programs(self, shape: Shape) -> Programs:
        """Return the programs for `shape`, each of which is compiled by its first call."""
        with _PROGRAMS_LOCK:
            return _create_programs(shape, self.columns, self.task.kind)

    def get_train_program(self, shape: Shape) -> backend.Function:
        """Return the training program for `shape`."""
        return self.get_programs(shape).train_steps

    def predict_logits(
        self, shape: Shape, weights: LayerTensors, settings: LayerTensors, rows: np.ndarray
    ) -> np.ndarray:
        """Return [member, row, output] logits without dropout, for [fold, row] row indices."""
        predict = self.get_programs(shape).predict_logits
        blocks = [
            predict(weights, settings, self.data.x, block)
            for block in backend.copy_to_device(self._split_into_blocks(shape, rows))
        ]
        return np.concatenate(backend.copy_to_host(blocks), axis=1)[:, : rows.shape[1]]

    def _split_into_blocks(self, shape: Shape, rows: np.ndarray) -> list[np.ndarray]:
        """All blocks have one size, so that they share a compiled program."""
        row_count = rows.shape[1]
        max_width = max(layer.cost.activations for layer in build_layers(shape, self.columns))
        value_count = shape.size * row_count * max_width
        block_count = min(row_count, -(-value_count // self._max_block_values))
        padded = np.pad(rows.astype(np.int32), ((0, 0), (0, -row_count % block_count)))
        return np.split(padded, block_count, axis=1)

    def _submit_compilations(self, shape: Shape) -> None:
        programs, step = self.get_programs(shape), np.int32(0)
        weights = tuple(
            tuple(np.broadcast_to(np.float32(0), (shape.size, *size)) for size in layer.shapes)
            for layer in build_layers(shape, self.columns)
        )
        hyperparameters = self.inputs.build_hyperparameters(shape, [])
        rows = self._split_into_blocks(shape, self.scored_rows.indices)[0]

        def submit(function: backend.Function, *arguments: object) -> None:
            _BACKGROUND.submit(backend.compile_ahead, function, *arguments)

        state = State(weights, weights, weights)
        submit(programs.train_steps, state, hyperparameters, self.data, step, step)
        submit(programs.initialize_weights, self.inputs.build_initializer_inputs(shape, []))
        submit(programs.predict_logits, weights, hyperparameters.settings, self.data.x, rows)
        if self.folds.are_averaged:
            submit(programs.select_weights, np.zeros((shape.size, 1, 1), bool), weights, weights)


@cache
def _create_programs(shape: Shape, columns: Columns, task_kind: str) -> Programs:
    """Cached for the life of the process, since the next table may have the same size."""
    layers = build_layers(shape, columns)
    # Training takes these sizes from its arguments, so TensorFlow can reuse one trace for them all.
    generic_shape = replace(shape, size=0, widths=(0,) * len(shape.widths))
    return Programs(
        initialize_weights=_create_initializer(layers, shape.size),
        train_steps=_create_trainer(generic_shape, build_layers(generic_shape, columns), task_kind),
        predict_logits=_create_predictor(layers),
        select_weights=backend.compile_if_needed(program.select_weights),
    )


@cache
def _create_trainer(shape: Shape, layers: Layers, task_kind: str) -> backend.Function:
    return backend.compile_for_any_size(partial(program.train_steps, shape, layers, task_kind))


@cache
def _create_initializer(layers: Layers, member_count: int) -> backend.Function:
    return backend.compile_if_needed(partial(program.initialize_weights, layers, member_count))


@cache
def _create_predictor(layers: Layers) -> backend.Function:
    # An embedding's many element-wise operations are worth fusing.
    has_embedding = any(isinstance(layer, Embedding) for layer in layers)
    compile_program = backend.compile_function if has_embedding else backend.compile_if_needed
    return compile_program(partial(program.predict_logits, layers))
