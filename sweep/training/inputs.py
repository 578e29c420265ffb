"""Build the small host arrays that a pack's programs take as arguments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sweep.metrics.scores import Task
from sweep.training import draws
from sweep.training.batches import RowOrder, build_lookup_table
from sweep.training.folds import Folds
from sweep.training.layers import Layers, build_layers
from sweep.training.layers.layer import Arrays
from sweep.training.network import Network, Shape
from sweep.training.profile import FeatureProfile
from sweep.training.program import RuntimeHyperparameters
from sweep.training.stack import LayerArrays, stack_members


class _Member(NamedTuple):
    network: Network
    fold: int
    layers: Layers  # without padding


class InputBuilder:
    """Builds inputs for one table. Member `trial * fold_count + fold` is that trial on that fold.

    With no networks, a method returns only padding, which has the right shapes for compiling.
    """

    def __init__(self, task: Task, folds: Folds) -> None:
        self.columns = folds.describe_columns(task.outputs)
        self.lookup_table, self._offsets = build_lookup_table([rows for rows, _ in folds.splits])
        self._row_counts = [len(rows) for rows, _ in folds.splits]
        self._profiles = [FeatureProfile(task, folds, fold) for fold in range(len(folds.splits))]
        self._are_averaged = folds.are_averaged

    def build_settings(self, network: Network, fold: int) -> list[Arrays]:
        """Return one network's settings by layer, without padding."""
        return self._build_settings(_Member(network, fold, build_layers(network, self.columns)))

    def build_initializer_inputs(self, shape: Shape, networks: Sequence[Network]) -> LayerArrays:
        """Return the stacked arguments of each layer's `initialize`."""
        template, *inputs = (
            [layer.build_initializer_inputs(member.network) for layer in member.layers]
            for member in (self._build_template(shape), *self._list_members(networks))
        )
        return stack_members(inputs, template, shape.size)

    def build_hyperparameters(
        self, shape: Shape, networks: Sequence[Network]
    ) -> RuntimeHyperparameters:
        """Return the stacked hyperparameters. A padding member has one step, at learning rate 0."""
        members = self._list_members(networks)
        networks = [member.network for member in members]

        def stack(values: list[Any], dtype: type = np.float32) -> np.ndarray:
            return _pad_column(values, shape.size, dtype)[:, :, None]

        return RuntimeHyperparameters(
            mask_key=stack([draws.derive_mask_key(n.seed) for n in networks], np.uint32),
            learning_rate=stack([n.learning_rate for n in networks]),
            is_cosine=stack([n.schedule == "cosine" for n in networks], bool),
            weight_decay=stack([n.weight_decay for n in networks]),
            beta_2=stack([n.beta_2 for n in networks]),
            one_minus_beta_2=stack([1 - n.beta_2 for n in networks]),
            order=self._build_row_order(shape, members),
            settings=stack_members(
                map(self._build_settings, members),
                self._build_settings(self._build_template(shape)),
                shape.size,
            ),
        )

    def _build_row_order(self, shape: Shape, members: Sequence[_Member]) -> RowOrder:
        def stack(values: list[int]) -> np.ndarray:
            return _pad_column(values, shape.size, np.int32, padding=1)

        keys = [draws.derive_order_key(member.network.seed) for member in members]
        row_count = stack([self._row_counts[member.fold] for member in members])
        batch_size = stack([min(member.network.batch_size, shape.batch) for member in members])
        steps_per_epoch = -(-row_count // batch_size)
        return RowOrder(
            key=_pad_column(keys, shape.size, np.uint32),
            row_count=row_count,
            batch_size=batch_size,
            steps_per_epoch=steps_per_epoch,
            step_count=steps_per_epoch * stack([member.network.epochs for member in members]),
            offsets=self._offsets[np.arange(shape.size) % len(self._offsets)],
        )

    def _list_members(self, networks: Sequence[Network]) -> list[_Member]:
        members = []
        for network in networks:
            layers = build_layers(network, self.columns)
            for fold in range(len(self._profiles)):
                # Folds that are averaged gain from differing in their weights and masks too.
                seed = network.seed + (fold << 32) * self._are_averaged
                members.append(_Member(replace(network, seed=seed), fold, layers))
        return members

    def _build_template(self, shape: Shape) -> _Member:
        """Return a member whose arrays have the padded sizes."""
        network = Network(shape.widths, (0.0,) * len(shape.widths))
        return _Member(network, 0, build_layers(shape, self.columns))

    def _build_settings(self, member: _Member) -> list[Arrays]:
        profile = self._profiles[member.fold]
        return [layer.build_settings(member.network, profile) for layer in member.layers]


def _pad_column(values: list[Any], size: int, dtype: type, padding: int = 0) -> np.ndarray:
    return np.array(values + [padding] * (size - len(values)), dtype)[:, None]
