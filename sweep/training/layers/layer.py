"""The interface of a layer: its weights, forward pass, Keras form and cost.

Axes: member (one network on one fold), row, unit. One member's weights and settings are matrices,
which a pack pads with zeros and stacks along the member axis. No layer mixes members, so one that
diverges cannot affect the others.

Keras is imported where it is used, since the planner costs layers in a process that has no backend.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sweep.training.network import Network
from sweep.training.profile import FeatureProfile

Tensor = Any
Arrays = Sequence[np.ndarray]


class Cost(NamedTuple):
    """The cost of a layer for one member."""

    weights: Any = 0  # each is also a multiply-add for every row
    activations: Any = 0  # values that pass through element-wise loops, for every row


class Layer(ABC):
    @property
    def shapes(self) -> tuple[tuple[int, int], ...]:
        """The shapes of one member's trainable weights."""
        return ()

    @property
    def cost(self) -> Cost:
        return Cost()

    def build_initializer_inputs(self, network: Network) -> Arrays:
        """Return the small host matrices from which `initialize` computes one member's weights."""
        return []

    def initialize(self, inputs: Sequence[Tensor], zeros: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return a pack's initial weights, on the device. `zeros` have their shapes."""
        return zeros

    def build_settings(self, network: Network, profile: FeatureProfile) -> Arrays:
        """Return the untrained runtime arguments of `forward`: changing them compiles nothing."""
        return []

    @abstractmethod
    def forward(
        self, h: Tensor, weights: Sequence[Tensor], settings: Sequence[Tensor], row_keys: Tensor
    ) -> Tensor:
        """[member, row, unit] in and out. `row_keys` is None except in training."""

    def to_stored_weights(
        self, weights: Sequence[Tensor], settings: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Return the weights as they are stored, and passed to `build_keras_layers`."""
        return weights

    @abstractmethod
    def build_keras_layers(self, h: Tensor, weights: Arrays, settings: Arrays) -> Tensor:
        """Apply the layer for prediction, as plain Keras layers on [row, member, unit]."""


def apply_affine_layer(
    h: Tensor, kernel: np.ndarray, bias: np.ndarray | None = None, activation: str | None = None
) -> Tensor:
    """Apply a Keras layer that gives each member its own kernel and bias.

    For `h` of [row, ..., in], a kernel [..., in, out] is a product and [..., in] is element-wise.
    """
    import keras

    inputs = "mf"[: len(h.shape) - 2] + "i"
    is_product = kernel.ndim == len(h.shape)
    outputs = inputs[:-1] + "o" if is_product else inputs
    layer = keras.layers.EinsumDense(
        f"r{inputs},{inputs}{'o' * is_product}->r{outputs}",
        output_shape=(*h.shape[1:-1], kernel.shape[-1]),
        activation=activation,
        bias_axes=None if bias is None else outputs,
        kernel_initializer="zeros",
    )
    build_with_weights(layer, h.shape, kernel, bias)
    return layer(h)


def build_with_weights(
    layer: Any, input_shape: tuple[int | None, ...], kernel: np.ndarray, bias: np.ndarray | None
) -> None:
    """Build a Keras layer without running its initializers, which JAX compiles for each shape."""
    initializers = layer.kernel_initializer, layer.bias_initializer
    layer.kernel_initializer = lambda shape, dtype: np.array(kernel, dtype)
    layer.bias_initializer = lambda shape, dtype: np.array(bias, dtype)
    layer.build(input_shape)
    layer.kernel_initializer, layer.bias_initializer = initializers  # the saved file names them
