"""An ensemble of small MLPs on NumPy, trained together by Adam.

Axes: m members, n rows, f input features, p parameters of one member. Activations are
[m, unit, n]. All parameters live in one [m, p] array, so that an Adam step is a few array passes.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

PREDICT_ROWS = 1024  # keeps a prediction's activations in the cache


@dataclass(frozen=True)
class Preset:
    """An ensemble's shape, and how it is trained."""

    predict_members: int
    hidden: tuple[int, ...]
    activation: Literal["silu", "relu"]
    steps: int
    rate: float
    batch: int
    decay_fraction: float = 0.0  # the final fraction of the steps, over which the rate falls to 0
    penalty: float = 0.0  # the loss is summed over all rows, plus penalty * |parameters|^2
    huber: float = np.inf  # residuals beyond this count linearly
    dropout: float = 0.0
    # None is Keras's default, Glorot weights and zero biases. A number gives He weights, that many
    # times larger and with N(0, 1) biases in the first layer, whose kinks then cover the space.
    first_gain: float | None = None


ZOOM = Preset(
    10, (24, 24), "silu", steps=600, rate=0.02, batch=256, decay_fraction=1 / 3, penalty=0.025,
    first_gain=2.0,
)  # fmt: skip
PAPER = Preset(1, (16,) * 6, "relu", steps=1000, rate=0.003, batch=128, dropout=0.1)
DISPLAY = Preset(
    3, (32, 32, 32), "silu", steps=2000, rate=0.01, batch=128, decay_fraction=0.7, penalty=0.002,
    huber=0.1, first_gain=1.0,
)  # fmt: skip


class Ensemble:
    """The networks' weights. Inputs and targets should be of about unit scale."""

    def __init__(self, features: int, preset: Preset, rng: np.random.Generator) -> None:
        self.preset = preset
        self._shapes = list(pairwise((features, *preset.hidden, 1)))
        size = sum((fan_in + 1) * fan_out for fan_in, fan_out in self._shapes)
        self.parameters = np.zeros((preset.predict_members, size), np.float32)
        for depth, (weights, biases) in enumerate(self._split_layers(self.parameters)):
            _, fan_out, fan_in = weights.shape
            if preset.first_gain is None:
                weights[:] = rng.uniform(-1, 1, weights.shape) * np.sqrt(6 / (fan_in + fan_out))
                continue
            weights[:] = rng.normal(size=weights.shape) * np.sqrt(2 / max(fan_in, 1))
            if depth == 0:
                weights *= preset.first_gain
                biases[:] = rng.normal(size=biases.shape)
        self._initial_parameters = self.parameters.copy()

    def shrink_to_initial(self, fraction: float) -> None:
        """Move the weights towards their initial values, which keeps the members diverse."""
        self.parameters += fraction * (self._initial_parameters - self.parameters)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """[n, f] -> [m, n]."""
        layers = self._split_layers(self.parameters)
        columns = np.asarray(x, np.float32).T
        out = np.empty((self.preset.predict_members, len(x)))
        for offset in range(0, len(x), PREDICT_ROWS):
            rows = slice(offset, offset + PREDICT_ROWS)
            out[:, rows] = self._run_forward(layers, columns[:, rows])[0][-1][:, 0]
        return out

    def train(
        self,
        x: np.ndarray,
        y: np.ndarray,
        rng: np.random.Generator,
        steps: int | None = None,
        weight: np.ndarray | None = None,
    ) -> None:
        """Take Adam steps on x [n, f] and y [n]. `weight` [m, n] is a row's weight in a member."""
        preset, n = self.preset, len(y)
        steps = steps or preset.steps
        columns, y = np.ascontiguousarray(x.T, np.float32), y.astype(np.float32)
        weight = np.ones((1, n), np.float32) if weight is None else weight.astype(np.float32)
        weight *= max(1, n / preset.batch)
        gradient, mean, square = (np.zeros_like(self.parameters) for _ in range(3))
        layers, gradients = self._split_layers(self.parameters), self._split_layers(gradient)
        for step in range(1, steps + 1):
            rows = slice(None) if n <= preset.batch else rng.integers(n, size=preset.batch)
            values, slopes = self._run_forward(layers, columns[:, rows], rng)
            residual = np.clip(values[-1][:, 0] - y[rows], -preset.huber, preset.huber)
            delta = (residual * weight[:, rows])[:, None]
            for depth in reversed(range(len(layers))):
                np.matmul(delta, values[depth].swapaxes(-1, -2), out=gradients[depth][0])
                gradients[depth][1][:] = np.einsum("mun->mu", delta)[..., None]
                if depth:
                    back = layers[depth][0].swapaxes(1, 2)
                    # NumPy's matmul is slow when the shared axis has length 1.
                    delta = back * delta if back.shape[2] == 1 else back @ delta
                    delta *= slopes[depth - 1]
            gradient += 2 * preset.penalty * self.parameters
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            rate = preset.rate * min(1, (steps + 1 - step) / max(preset.decay_fraction * steps, 1))
            rate *= (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            self.parameters -= rate * mean / (np.sqrt(square) + 1e-7)
            if step % 32 == 0:
                # Unused weights decay into denormal numbers, on which a CPU is many times slower.
                for array in (self.parameters, mean, square):
                    array[np.abs(array) < 1e-9] = 0

    def _split_layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of an [m, p] array as weights [m, out, in] and biases [m, out, 1]."""
        layers, offset = [], 0
        for fan_in, fan_out in self._shapes:
            end = offset + fan_in * fan_out
            weights = flat[:, offset:end].reshape(len(flat), fan_out, fan_in)
            layers.append((weights, flat[:, end : end + fan_out, None]))
            offset = end + fan_out
        return layers

    def _run_forward(
        self,
        layers: list[tuple[np.ndarray, np.ndarray]],
        columns: np.ndarray,
        rng: np.random.Generator | None = None,
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each layer's input and the output; in training (with `rng`), the activations' slopes."""
        values, slopes = [columns], []
        dropout = self.preset.dropout
        for weights, biases in layers[:-1]:
            z = weights @ values[-1]
            z += biases
            if self.preset.activation == "relu":
                gate = (z > 0).astype(np.float32)
            else:
                gate = np.tanh(0.5 * z)  # the logistic function, without overflow
                gate *= 0.5
                gate += 0.5
            z *= gate
            if rng is not None:
                slope = gate if self.preset.activation == "relu" else gate + z * (1 - gate)
                if dropout:
                    keep = (rng.random(z.shape, np.float32) >= dropout) / np.float32(1 - dropout)
                    z *= keep
                    slope *= keep
                slopes.append(slope)
            values.append(z)
        weights, biases = layers[-1]
        return [*values, weights @ values[-1] + biases], slopes


@dataclass(frozen=True)
class Fitted:
    """A trained ensemble, with the scaling of its inputs and its target."""

    ensemble: Ensemble
    x_mean: np.ndarray
    x_scale: np.ndarray
    y_mean: float
    y_scale: float

    def predict_members(self, x: np.ndarray) -> np.ndarray:
        """[n, f] -> [m, n], in the target's units."""
        scaled = (np.asarray(x, float) - self.x_mean) / self.x_scale
        return self.ensemble.predict(scaled) * self.y_scale + self.y_mean

    def predict(self, x: np.ndarray) -> np.ndarray:
        """[n, f] -> [n], in the target's units."""
        return self.predict_members(x).mean(axis=0)


def fit(x: np.ndarray, y: np.ndarray, preset: Preset, seed: int = 0) -> Fitted:
    """Train an ensemble on x [n, f] and y [n], of any scale."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    if x.ndim != 2 or y.shape != (len(x),) or not len(x):
        raise ValueError(f"x {x.shape} and y {y.shape} must be [n, f] and [n], with n at least 1")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("x and y must be finite")
    rng = np.random.default_rng(seed)
    x_mean, x_scale = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
    y_mean, y_scale = float(y.mean()), float(y.std())
    ensemble = Ensemble(x.shape[1], preset, rng)
    ensemble.train((x - x_mean) / x_scale, (y - y_mean) / (y_scale or 1.0), rng)
    return Fitted(ensemble, x_mean, x_scale, y_mean, y_scale)
