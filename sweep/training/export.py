"""Trained networks as one plain Keras model, from encoded rows to probabilities or the target."""

from collections import defaultdict
from collections.abc import Sequence

import keras
import numpy as np

from sweep.metrics.scores import Task
from sweep.training.layers import Layers, build_layers
from sweep.training.layers.layer import Tensor, apply_affine_layer, build_with_weights
from sweep.training.member import Member
from sweep.training.network import Extras
from sweep.training.table import DeviceTable

_ACTIVATION_AND_LOSS = {
    "binary": ("sigmoid", "binary_crossentropy"),
    "multiclass": ("softmax", "sparse_categorical_crossentropy"),
}


def build_keras_model(table: DeviceTable, members: Sequence[Member]) -> keras.Model:
    """Build the model. A single network of dense layers is a Sequential that can train further."""
    task, network = table.task, members[0].network
    rows = keras.Input((table.columns.features,))
    if table.folds.are_averaged or network.extras != Extras():
        model = keras.Model(rows, _build_output_layer(task)(_build_logits(table, members, rows)))
        optimizer = keras.optimizers.SGD()  # `evaluate` needs an optimizer; this one has no state
    else:
        model = keras.Sequential(
            [rows, *_build_sequential_layers(members[0], task), _build_output_layer(task)]
        )
        decay = network.weight_decay or None
        optimizer = keras.optimizers.Adam(
            network.learning_rate, beta_2=network.beta_2, weight_decay=decay
        )
    optimizer.build(model.trainable_variables)  # or loading warns that its variables are missing
    if task.kind == "regression":
        model.compile(optimizer, "mean_squared_error", metrics=["root_mean_squared_error"])
    else:
        model.compile(optimizer, _ACTIVATION_AND_LOSS[task.kind][1], metrics=["accuracy"])
    return model


def _build_output_layer(task: Task) -> keras.Layer:
    if task.kind == "regression":
        return keras.layers.Rescaling(task.scale, task.mean)
    return keras.layers.Activation(_ACTIVATION_AND_LOSS[task.kind][0])


def _build_sequential_layers(member: Member, task: Task) -> list[keras.Layer]:
    network = member.network
    layers = [keras.layers.Dropout(network.input_dropout)] if network.input_dropout else []
    for width, rate in zip(network.widths, network.dropouts, strict=True):
        layers += [keras.layers.Dense(width, network.activation), keras.layers.Dropout(rate)]
    layers.append(keras.layers.Dense(task.outputs))
    dense_layers = [layer for layer in layers if isinstance(layer, keras.layers.Dense)]
    for layer, (kernel, bias) in zip(dense_layers, filter(None, member.weights), strict=True):
        build_with_weights(layer, (None, kernel.shape[1]), kernel[0], bias[0, 0])
    return layers


def _build_logits(table: DeviceTable, members: Sequence[Member], rows: Tensor) -> Tensor:
    """Networks with the same layers are stacked, so the model has few layers to load."""
    groups: dict[Layers, list[Member]] = defaultdict(list)
    for member in members:
        groups[build_layers(member.network, table.columns)].append(member)
    folds, outputs, output_weights = members[0].folds, [], []
    for layers, group in groups.items():
        settings = [
            table.inputs.build_settings(member.network, fold) for member in group for fold in folds
        ]
        h = keras.layers.RepeatVector(len(settings))(rows)
        for i, layer in enumerate(layers):
            weights = zip(*([w[folds] for w in member.weights[i]] for member in group), strict=True)
            layer_settings = zip(*(member_settings[i] for member_settings in settings), strict=True)
            h = layer.build_keras_layers(
                h, list(map(np.concatenate, weights)), list(map(np.stack, layer_settings))
            )
        outputs.append(h)
        output_weights += [member.ensemble_weight / len(folds) for member in group for _ in folds]
    concatenated = keras.layers.Concatenate(axis=1)(outputs) if len(outputs) > 1 else outputs[0]
    weighted = apply_affine_layer(
        concatenated, np.tile(np.array(output_weights)[:, None], table.task.outputs)
    )
    return keras.ops.sum(weighted, axis=1)
