"""Periodic embeddings: each numeric column also gives a few learned sums of sinusoids.

They let a network fit sharp changes in one column, as trees do and plain networks cannot.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweep.training import draws
from sweep.training.layers.layer import Arrays, Cost, Layer, Tensor, apply_affine_layer
from sweep.training.network import Network

OUTPUTS_PER_COLUMN = 3
_AMPLITUDE = 4.0  # so that the embeddings outweigh the plain columns and learn faster


@dataclass(frozen=True)
class Embedding(Layer):
    inputs: int
    numeric: tuple[int, ...]
    frequencies: int

    @property
    def outputs(self) -> int:
        return self.inputs + len(self.numeric) * OUTPUTS_PER_COLUMN

    @property
    def shapes(self) -> tuple[tuple[int, int], ...]:
        """The shapes of the frequencies, the phases and the mixing weights."""
        waves = (len(self.numeric), self.frequencies)
        return waves, waves, (len(self.numeric), OUTPUTS_PER_COLUMN * self.frequencies)

    @property
    def cost(self) -> Cost:
        waves = len(self.numeric) * self.frequencies
        return Cost(waves * (2 + OUTPUTS_PER_COLUMN), waves)

    def build_initializer_inputs(self, network: Network) -> Arrays:
        rng, (waves, _, mixing) = draws.create_embedding_generator(network.seed), self.shapes
        # Columns vary on different scales, so each gets a wide range of frequencies.
        # High frequencies start with small amplitudes, or they would add noise to a smooth column.
        relative = rng.normal(size=waves) * rng.lognormal(0.5, 1.3, waves)
        amplitudes = 1.3 / np.maximum(np.abs(relative) / 1.5, 1) * self.frequencies**-0.5
        initial_weights = (
            relative * network.frequency_scale,
            rng.uniform(-0.5, 0.5, waves),
            rng.uniform(-1, 1, mixing) * np.tile(amplitudes, OUTPUTS_PER_COLUMN),
        )
        return [weights.astype(np.float32) for weights in initial_weights]

    def initialize(self, inputs: Sequence[Tensor], zeros: Sequence[Tensor]) -> Sequence[Tensor]:
        from keras import ops

        return list(map(ops.convert_to_tensor, inputs))

    def forward(
        self, h: Tensor, weights: Sequence[Tensor], settings: Sequence[Tensor], row_keys: Tensor
    ) -> Tensor:
        from keras import ops

        frequencies, phases, mixing = weights
        member_count, row_count, _ = ops.shape(h)
        # [member, column, wave, row]: with rows last, the element-wise loops are long.
        z = ops.take(ops.transpose(h, (0, 2, 1)), np.array(self.numeric, np.int32), axis=1)
        waves = _approximate_sine(z[:, :, None] * frequencies[..., None] + phases[..., None])
        mixed = ops.matmul(ops.reshape(mixing, self._get_mixing_shape(member_count)), waves)
        by_row = ops.transpose(
            ops.reshape(mixed, (member_count, len(self.numeric) * OUTPUTS_PER_COLUMN, row_count)),
            (0, 2, 1),
        )
        return ops.concatenate([h, by_row], axis=-1)

    def build_keras_layers(self, h: Tensor, weights: Arrays, settings: Arrays) -> Tensor:
        import keras

        frequencies, phases, mixing = weights
        member_count = len(mixing)
        z = keras.ops.take(h, [[column] for column in self.numeric], axis=-1)
        waves = _approximate_sine(apply_affine_layer(z, frequencies[:, :, None], phases))
        mixed = apply_affine_layer(
            waves, mixing.reshape(self._get_mixing_shape(member_count)).swapaxes(2, 3)
        )
        flat = keras.layers.Reshape((member_count, self.outputs - self.inputs))(mixed)
        return keras.layers.Concatenate()([h, flat])

    def _get_mixing_shape(self, member_count: int) -> tuple[int, ...]:
        return member_count, len(self.numeric), OUTPUTS_PER_COLUMN, self.frequencies


def _approximate_sine(cycles: Tensor) -> Tensor:
    """Approximate sin(2π cycles) by two parabolas, which cost a CPU a fraction of a sine."""
    from keras import ops

    cycles = cycles - ops.stop_gradient(ops.round(cycles))
    return cycles * (ops.abs(cycles) * (-16 * _AMPLITUDE) + 8 * _AMPLITUDE)
