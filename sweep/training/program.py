"""The computations that run on the device, each for a whole pack.

Axes: member (one network on one fold), row, unit. Weights and settings are tuples by layer.
"""

from typing import NamedTuple

import keras
from keras import ops

from sweep.training import hashing
from sweep.training.batches import RowOrder, compute_batch
from sweep.training.layers import Layers
from sweep.training.layers.layer import Tensor
from sweep.training.network import Shape
from sweep.training.schedules import compute_learning_rate

BETA_1, EPSILON = 0.9, 1e-7  # keras.optimizers.Adam's defaults

LayerTensors = tuple[tuple[Tensor, ...], ...]


class DeviceData(NamedTuple):
    """The table on the device."""

    x: Tensor
    y: Tensor
    weight: Tensor | None
    lookup_table: Tensor  # of the row orders


class RuntimeHyperparameters(NamedTuple):
    """The hyperparameters that are runtime arguments: changing them compiles nothing."""

    mask_key: Tensor  # [member, 1, 1], as are the next five
    learning_rate: Tensor
    is_cosine: Tensor
    weight_decay: Tensor
    beta_2: Tensor
    one_minus_beta_2: Tensor  # float32 would round the difference badly
    order: RowOrder
    settings: LayerTensors


class State(NamedTuple):
    """Weights and Adam's moments."""

    weights: LayerTensors
    momentum: LayerTensors
    velocity: LayerTensors


def initialize_weights(
    layers: Layers, member_count: int, initializer_inputs: LayerTensors
) -> tuple[LayerTensors, LayerTensors]:
    """Return the initial weights, and zeros of the same shapes for Adam's moments."""
    zeros = tuple(
        tuple(ops.zeros((member_count, *shape), "float32") for shape in layer.shapes)
        for layer in layers
    )
    by_layer = zip(layers, initializer_inputs, zeros, strict=True)
    return tuple(tuple(layer.initialize(*arguments)) for layer, *arguments in by_layer), zeros


def train_steps(
    shape: Shape,
    layers: Layers,
    task_kind: str,
    state: State,
    hyperparameters: RuntimeHyperparameters,
    data: DeviceData,
    start: Tensor,
    stop: Tensor,
) -> State:
    """Run the steps from `start` to `stop`. With a tail, both must be ends of epochs."""
    order = hyperparameters.order

    def run_step(step: Tensor, state: State, batch_size: int = shape.batch) -> State:
        rows, is_valid = compute_batch(order, data.lookup_table, step, batch_size)
        row_weights = ops.cast(is_valid, "float32")
        row_weights /= ops.maximum(ops.sum(row_weights, axis=1, keepdims=True), 1.0)
        if data.weight is not None:
            row_weights *= ops.take(data.weight, rows, axis=0)
        row_keys = hashing.compute_row_keys(hyperparameters.mask_key, step, batch_size)
        x, y = ops.take(data.x, rows, axis=0), ops.take(data.y, rows, axis=0)

        def compute_loss(weights: LayerTensors) -> Tensor:
            logits = _forward(layers, weights, hyperparameters.settings, x, row_keys)
            return ops.sum(_compute_row_losses(task_kind, logits, y) * row_weights)

        return _apply_adam(state, ops.grad(compute_loss)(state.weights), hyperparameters, step)

    def run_epoch(epoch: Tensor, state: State) -> State:
        first_step = epoch * (shape.full + 1)
        state = ops.fori_loop(first_step, first_step + shape.full, run_step, state)
        return run_step(first_step + shape.full, state, shape.tail)

    if shape.tail:
        return ops.fori_loop(start // (shape.full + 1), stop // (shape.full + 1), run_epoch, state)
    return ops.fori_loop(start, stop, run_step, state)


def predict_logits(
    layers: Layers, weights: LayerTensors, settings: LayerTensors, x: Tensor, rows: Tensor
) -> Tensor:
    """Return [member, row, output] logits without dropout, for [fold, row] row indices."""
    trial_count = weights[-1][-1].shape[0] // rows.shape[0]
    return _forward(layers, weights, settings, ops.take(x, ops.tile(rows, (trial_count, 1)), 0))


def select_weights(is_first: Tensor, first: LayerTensors, second: LayerTensors) -> LayerTensors:
    """Return `first` for the members where `is_first` [member, 1, 1] is true, else `second`."""
    return keras.tree.map_structure(lambda a, b: ops.where(is_first, a, b), first, second)


def _forward(
    layers: Layers,
    weights: LayerTensors,
    settings: LayerTensors,
    x: Tensor,
    row_keys: Tensor = None,
) -> Tensor:
    """Return logits [member, row, output]; with dropout if there are `row_keys`."""
    for layer, layer_weights, layer_settings in zip(layers, weights, settings, strict=True):
        x = layer.forward(x, layer_weights, layer_settings, row_keys)
    return x


def _compute_row_losses(task_kind: str, logits: Tensor, y: Tensor) -> Tensor:
    if task_kind == "multiclass":
        one_hot = ops.one_hot(ops.cast(y, "int32"), ops.shape(logits)[-1])
        return -ops.sum(one_hot * ops.log_softmax(logits), axis=-1)
    z = logits[:, :, 0]
    return ops.softplus(z) - y * z if task_kind == "binary" else ops.square(z - y)


def _apply_adam(
    state: State, gradients: LayerTensors, hyperparameters: RuntimeHyperparameters, step: Tensor
) -> State:
    step_count = hyperparameters.order.step_count[:, :, None]
    rate = compute_learning_rate(
        hyperparameters.learning_rate, hyperparameters.is_cosine, step_count, step
    )
    t = ops.cast(step + 1, "float32")
    correction = ops.sqrt(1 - ops.power(hyperparameters.beta_2, t)) / (1 - ops.power(BETA_1, t))
    alpha, decay = rate * correction, rate * hyperparameters.weight_decay
    updated_layers, previous_gradient = [], None
    for layer in zip(*state, gradients, strict=True):
        updated = []
        for index, (w, m, v, g) in enumerate(zip(*layer, strict=True)):
            # Depending on the gradient of the layer below, the last reader of this kernel, lets XLA
            # update the kernel in place. Otherwise it copies every kernel at every step.
            step_size = alpha
            if index == 0 and previous_gradient is not None:
                step_size = alpha + 0 * previous_gradient[:, :1, :1]
            m = m + (g - m) * (1 - BETA_1)
            v = v + (g * g - v) * hyperparameters.one_minus_beta_2
            updated.append((w - w * decay - m * step_size / (v**0.5 + EPSILON), m, v))
            previous_gradient = g
        updated_layers.append(updated)
    return State(
        *(tuple(tuple(wmv[k] for wmv in layer) for layer in updated_layers) for k in range(3))
    )
