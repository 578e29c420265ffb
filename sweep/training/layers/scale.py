"""A scale for each input, with which a network can suppress an uninformative column.

Trees ignore such a column, where a network memorizes it. So the scales can start from the
columns' relevance to a forest, and they can be learned.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweep.training.layers.embedding import OUTPUTS_PER_COLUMN
from sweep.training.layers.layer import Arrays, Cost, Layer, Tensor, apply_affine_layer
from sweep.training.network import Network
from sweep.training.profile import FeatureProfile

_INITIAL_SCALE = 2.0  # smooth activations are nearly linear on smaller inputs


@dataclass(frozen=True)
class Scale(Layer):
    """It is gain * (2 + rate * weight), so with Adam it learns `rate` times as fast as others."""

    features: int
    embedded: tuple[int, ...]  # the features whose embeddings follow

    @property
    def width(self) -> int:
        return self.features + OUTPUTS_PER_COLUMN * len(self.embedded)

    @property
    def shapes(self) -> tuple[tuple[int, int], ...]:
        return ((1, self.width),)

    @property
    def cost(self) -> Cost:
        return Cost(self.width, self.width)

    def build_settings(self, network: Network, profile: FeatureProfile) -> Arrays:
        gain = np.ones(self.features)
        if network.relevance and profile.variance.any():
            gain = profile.relevance**network.relevance
            gain /= (
                np.average(gain**2, weights=profile.variance) ** 0.5
            )  # the inputs keep their variance
        gain = np.append(gain, np.repeat(gain[list(self.embedded)], OUTPUTS_PER_COLUMN))
        return [np.array([[network.input_scale_rate]], np.float32), gain[None].astype(np.float32)]

    def forward(
        self, h: Tensor, weights: Sequence[Tensor], settings: Sequence[Tensor], row_keys: Tensor
    ) -> Tensor:
        return h * self.to_stored_weights(weights, settings)[0]

    def to_stored_weights(
        self, weights: Sequence[Tensor], settings: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Return the effective scale, since another scikit-learn may fit another forest."""
        rate, gain = settings
        return [gain * (_INITIAL_SCALE + rate * weights[0])]

    def build_keras_layers(self, h: Tensor, weights: Arrays, settings: Arrays) -> Tensor:
        return apply_affine_layer(h, weights[0][:, 0])
