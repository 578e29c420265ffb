"""Run an exported `model.keras` in NumPy.

Importing a backend takes seconds, and on a GPU machine it takes the GPU's memory. The exported
models use a handful of plain layers, so this reads the file itself. Tests compare it with Keras.

The ONNX export traces these same functions, so a layer that is added here is exported too.
"""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from sweep.data.encoding import Encoding
from sweep.errors import InputError
from sweep.process.threads import limit_to_one_thread

_MAX_BLOCK_VALUES = 1 << 19  # in a layer's output, so that a block of rows stays in the cache
_MIN_BLOCK_ROWS = 8
_MAX_THREADS = 8  # more would wait for the GIL

Config = dict[str, Any]


# SciPy's expit is slower in float32, and its import would delay every prediction.
def _sigmoid(z: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-z, 80)))


def _softmax(z: np.ndarray) -> np.ndarray:
    exponentials = np.exp(z - z.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def _gelu(z: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return z * ndtr(z)


_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, 0.2 * z),
    "elu": lambda z: np.maximum(z, np.expm1(np.minimum(z, 0))),
    "gelu": _gelu,
    "silu": lambda z: z * _sigmoid(z),
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "softmax": _softmax,
}


def _apply_dense(config: Config, h: np.ndarray, kernel: np.ndarray, bias: Any = 0) -> np.ndarray:
    """Apply EinsumDense as the export uses it. Dense is its simplest case."""
    is_product = kernel.ndim == h.ndim
    h = np.moveaxis(np.moveaxis(h, 0, -2) @ kernel, -2, 0) if is_product else h * kernel
    return _ACTIVATIONS[config["activation"]](np.add(h, bias, out=h))


# Each takes the layer's configuration, its inputs, and then its weights.
_LAYERS: dict[str, Callable[..., np.ndarray]] = {
    "Dense": _apply_dense,
    "EinsumDense": _apply_dense,
    "Activation": lambda c, h: _ACTIVATIONS[c["activation"]](h),
    "Rescaling": lambda c, h: h.astype(np.float64) * c["scale"] + c["offset"],
    "Dropout": lambda c, h: h,
    "StopGradient": lambda c, h: h,
    "RepeatVector": lambda c, h: np.broadcast_to(h[:, None], (len(h), c["n"], h.shape[1])),
    "Reshape": lambda c, h: h.reshape(len(h), *c["target_shape"]),
    "Concatenate": lambda c, parts: np.concatenate(parts, c["axis"]),
    "Take": lambda c, h, indices: h.take(indices, c["axis"]),
    "Sum": lambda c, h: h.sum(c["axis"]),
    "Add": lambda c, a, b: a + b,
    "Subtract": lambda c, a, b: a - b,
    "Multiply": lambda c, a, b: a * b,
    "Absolute": lambda c, h: np.abs(h),
    "Round": lambda c, h: np.rint(h),
    "Rsqrt": lambda c, h: 1 / np.sqrt(h),
}


def convert_logits(encoding: Encoding, logits: np.ndarray) -> np.ndarray:
    """Return the target as [row, 1], or the probabilities as [row, class].

    The model's own last layer is float32, which cannot hold a target near 1.7e9.
    """
    logits = logits.astype(np.float64)
    if encoding.task == "regression":
        return logits * encoding.target_scale + encoding.target_mean
    return _softmax(logits * np.array([0.0, 1.0]) if encoding.task == "binary" else logits)


@dataclass(frozen=True)
class _Output:
    """A reference to an earlier layer's output among a layer's arguments."""

    layer: str


class SavedModel:
    """The bytes of a `model.keras` as a function of encoded rows.

    Attributes:
        max_width: The number of values for each row in the largest output of a layer.
    """

    def __init__(self, model: bytes) -> None:
        try:
            with zipfile.ZipFile(io.BytesIO(model)) as archive:
                first, *layers = json.loads(archive.read("config.json"))["config"]["layers"]
                weights = _read_weights(archive.read("model.weights.h5"))
        except (zipfile.BadZipFile, KeyError) as error:
            raise InputError(f"model.keras is damaged ({error})") from None
        self._input = previous = first["config"]["name"]
        self.max_width = 1
        self._last_use: dict[str, int] = {}
        self._steps: list[tuple[Callable[..., np.ndarray], Config, list[Any]]] = []
        for layer in layers:
            kind, config = layer["class_name"], layer["config"]
            if kind not in _LAYERS:
                raise InputError(f"model.keras has a {kind} layer, so it is not as it was exported")
            # A Sequential lists no inputs: each layer takes the one before.
            nodes = layer.get("inbound_nodes")
            inputs = self._resolve_references(nodes[0]["args"]) if nodes else [_Output(previous)]
            variables = weights.get(previous := config["name"], [])
            self.max_width = max(self.max_width, config.get("units", 1))
            self._steps.append((_LAYERS[kind], config, inputs + variables))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[row, output]: probabilities (the second class's, of two), or the target."""
        head, config, _ = self._steps[-1]
        return head(config, self.predict_logits(x))

    def predict_logits(self, x: np.ndarray) -> np.ndarray:
        """Return the last layer's input. Probabilities would round confident errors to 0 or 1."""
        rows = max(_MAX_BLOCK_VALUES // self.max_width, _MIN_BLOCK_ROWS)
        if len(x) <= rows:
            return self.predict_block(x)
        blocks = (x[i : i + rows] for i in range(0, len(x), rows))
        # A block for each core, since NumPy's element-wise loops use only one.
        with (
            limit_to_one_thread(),
            ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as executor,
        ):
            return np.concatenate(list(executor.map(self.predict_block, blocks)))

    def predict_block(self, x: np.ndarray) -> np.ndarray:
        """Return the logits of rows that are few enough to be computed at once."""
        outputs = {self._input: (h := x.astype(np.float32))}
        for step, (layer, config, arguments) in enumerate(self._steps[:-1]):
            h = layer(config, *_substitute_outputs(arguments, outputs))
            outputs = {k: v for k, v in outputs.items() if self._last_use.get(k, 0) > step}
            outputs[config["name"]] = h
        return h

    def _resolve_references(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return [self._resolve_references(item) for item in argument]
        if not isinstance(argument, dict):
            return argument
        name = argument["config"]["keras_history"][0]
        self.max_width = max(self.max_width, math.prod(argument["config"]["shape"][1:]))
        self._last_use[name] = len(self._steps)
        return _Output(name)


def _substitute_outputs(argument: Any, outputs: dict[str, np.ndarray]) -> Any:
    if isinstance(argument, list):
        return [_substitute_outputs(item, outputs) for item in argument]
    return outputs[argument.layer] if isinstance(argument, _Output) else argument


def _read_weights(stored: bytes) -> dict[str, list[np.ndarray]]:
    """Return the weights by the name of their layer."""
    with h5py.File(io.BytesIO(stored)) as file:
        groups = (layer["vars"] for layer in file["layers"].values())
        return {
            variables.attrs["name"]: [variables[str(i)][()] for i in range(len(variables))]
            for variables in groups
        }
