"""Robust scaling: (x - median) / interquartile range, with outliers clipped smoothly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweep.training.layers.layer import Arrays, Cost, Layer, Tensor, apply_affine_layer
from sweep.training.network import Network
from sweep.training.profile import FeatureProfile

_BOUND = 3.0


@dataclass(frozen=True)
class Robust(Layer):
    width: int
    numeric: tuple[int, ...]

    @property
    def cost(self) -> Cost:
        return Cost(activations=self.width)

    def build_settings(self, network: Network, profile: FeatureProfile) -> Arrays:
        minimum, lower, median, upper, maximum = profile.quartiles
        # A column that is mostly one value has no interquartile range.
        interquartile_range, full_range = upper - lower, maximum - minimum
        spread = np.where(interquartile_range > 0, interquartile_range, full_range / 2)
        is_scaled = np.isin(np.arange(self.width), self.numeric) & (spread > 0)
        factor = 1 / np.where(is_scaled, spread, 1)
        return [row[None].astype(np.float32) for row in (factor, -median * factor * is_scaled)]

    def forward(
        self, h: Tensor, weights: Sequence[Tensor], settings: Sequence[Tensor], row_keys: Tensor
    ) -> Tensor:
        factor, offset = settings
        return _clip_smoothly(h * factor + offset)

    def build_keras_layers(self, h: Tensor, weights: Arrays, settings: Arrays) -> Tensor:
        factor, offset = settings
        return _clip_smoothly(apply_affine_layer(h, factor[:, 0], offset[:, 0]))


def _clip_smoothly(z: Tensor) -> Tensor:
    from keras import ops

    return z * ops.rsqrt(z * z * _BOUND**-2 + 1.0)
