"""A dense layer and its activation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweep.training import draws
from sweep.training.layers.layer import Arrays, Cost, Layer, Tensor, apply_affine_layer
from sweep.training.network import Network


@dataclass(frozen=True)
class Dense(Layer):
    inputs: int
    outputs: int
    activation: str | None  # None for the output layer
    depth: int
    residual: bool = False  # adds its input to its output, which must be as wide

    @property
    def shapes(self) -> tuple[tuple[int, int], ...]:
        return (self.inputs, self.outputs), (1, self.outputs)

    @property
    def cost(self) -> Cost:
        return Cost(self.inputs * self.outputs, self.outputs + self.inputs * (self.depth == 0))

    def build_initializer_inputs(self, network: Network) -> Arrays:
        """Return the key, the Glorot limit of each row, and a mask of the columns."""
        is_zero = self.activation is None and network.output_init == "zero"
        limit = 0.0 if is_zero else (6 / (self.inputs + self.outputs)) ** 0.5
        key = draws.derive_kernel_key(network.seed, self.depth, self.inputs, self.outputs)
        return [
            np.array([[key]], np.uint32),
            np.full((self.inputs, 1), limit, np.float32),
            np.ones((1, self.outputs), np.float32),
        ]

    def initialize(self, inputs: Sequence[Tensor], zeros: Sequence[Tensor]) -> Sequence[Tensor]:
        from sweep.training.hashing import draw_uniform

        key, row_limits, column_mask = inputs
        return draw_uniform(key, self.inputs, self.outputs) * row_limits * column_mask, zeros[1]

    def forward(
        self, h: Tensor, weights: Sequence[Tensor], settings: Sequence[Tensor], row_keys: Tensor
    ) -> Tensor:
        import keras

        kernel, bias = weights
        output = keras.activations.get(self.activation)(keras.ops.matmul(h, kernel) + bias)
        return h + output if self.residual else output

    def build_keras_layers(self, h: Tensor, weights: Arrays, settings: Arrays) -> Tensor:
        kernel, bias = weights
        output = apply_affine_layer(h, kernel, bias[:, 0], self.activation)
        return h + output if self.residual else output
