"""Dropout on the inputs of a dense layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweep.training import draws
from sweep.training.layers.layer import Arrays, Layer, Tensor
from sweep.training.network import Network
from sweep.training.profile import FeatureProfile


@dataclass(frozen=True)
class Dropout(Layer):
    width: int
    depth: int

    def get_rate(self, network: Network) -> float:
        return (network.input_dropout, *network.dropouts)[self.depth]

    def build_settings(self, network: Network, profile: FeatureProfile) -> Arrays:
        rate = self.get_rate(network)
        return [
            draws.draw_unit_keys(network.seed, self.depth, self.width)[None],
            np.array([[compute_threshold(rate)]], np.uint32),
            np.array([[1 / (1 - rate)]], np.float32),
        ]

    def forward(
        self, h: Tensor, weights: Sequence[Tensor], settings: Sequence[Tensor], row_keys: Tensor
    ) -> Tensor:
        from keras import ops

        from sweep.training import hashing

        if row_keys is None:
            return h
        keys, threshold, scale = settings
        return h * ops.where(hashing.compute_keep_mask(row_keys, keys, threshold), scale, 0.0)

    def build_keras_layers(self, h: Tensor, weights: Arrays, settings: Arrays) -> Tensor:
        return h


def compute_threshold(rate: float) -> int:
    """Return the 32-bit hash value below which a unit is dropped."""
    return min(int(rate * 2**32), 2**32 - 1)
