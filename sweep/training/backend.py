"""The only code that differs between TensorFlow and JAX."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import keras
import numpy as np

Function = Callable[..., Any]
_FREE_DEVICES: list[str] = []


def get_backend_name() -> str:
    return str(keras.backend.backend())


@cache
def configure_threads(slot_count: int, device_per_slot: bool = False) -> None:
    """Size TensorFlow's thread pools, before the first tensor. JAX sizes its own.

    With `device_per_slot`, each slot is a CPU device with one thread. XLA then cannot split a small
    product among the cores, which costs more than it saves; but each slot compiles for itself.
    """
    if get_backend_name() == "tensorflow":
        import tensorflow as tf

        # With fewer threads than packs in flight, the packs would run one after another.
        tf.config.threading.set_intra_op_parallelism_threads(1 if device_per_slot else slot_count)
        tf.config.threading.set_inter_op_parallelism_threads(slot_count)
        if device_per_slot:
            os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"  # a pool for each device
            devices = [tf.config.LogicalDeviceConfiguration()] * slot_count
            [cpu] = tf.config.list_physical_devices("CPU")
            tf.config.set_logical_device_configuration(cpu, devices)
            _FREE_DEVICES.extend(f"cpu:{slot}" for slot in reversed(range(slot_count)))


@contextmanager
def use_slot_device() -> Iterator[None]:
    """Run on a device that no other slot is using, if each slot has one."""
    if not _FREE_DEVICES:
        yield
        return
    device = _FREE_DEVICES.pop()
    try:
        with keras.device(device):
            yield
    finally:
        _FREE_DEVICES.append(device)


def has_gpu() -> bool:
    if get_backend_name() == "jax":
        import jax

        return jax.default_backend() == "gpu"
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


def find_gpu_error() -> str | None:
    """Return why the GPU is unusable, or None. XLA may fail to compile for a listed GPU."""
    try:
        if not has_gpu():
            return "it finds none"
        # A product needs cuBLAS, and the exponential needs the compiler's device library.
        probe = compile_function(lambda x: keras.ops.exp(keras.ops.matmul(x, x)))
        copy_to_host(probe(copy_to_device(np.eye(2, dtype=np.float32))))
    except Exception as error:
        return f"a trial compilation failed with {' '.join(str(error).split())[:300]}"
    return None


def compile_function(function: Function) -> Function:
    """Return `function` under XLA. Its arguments must all be tensors, or nests of them."""
    if get_backend_name() == "jax":
        return _JaxProgram(function)
    import tensorflow as tf

    return tf.function(function, jit_compile=True, autograph=False)


def compile_for_any_size(function: Function) -> Function:
    """As `compile_function`, for a function that reads no static size from its arguments.

    TensorFlow then traces it once, and only XLA's work is repeated for each size.
    """
    program = compile_function(function)
    if get_backend_name() == "jax":
        return program
    import tensorflow as tf

    traces: dict[Hashable, Function] = {}
    lock = threading.Lock()

    def build_spec(tensor: Any) -> Any:
        return tensor if tensor is None else tf.TensorSpec([None] * tensor.ndim, tensor.dtype)

    def call(*arguments: Any) -> Any:
        key = tuple(leaf is None for leaf in tf.nest.flatten(arguments))
        with lock:
            if key not in traces:
                specs = tf.nest.map_structure(build_spec, arguments)
                traces[key] = program.get_concrete_function(*specs)  # type: ignore[attr-defined]
        return traces[key](*arguments)

    return call


def compile_if_needed(function: Function) -> Function:
    """Compile a function that is called too seldom to repay it, unless the backend needs that.

    TensorFlow on a CPU runs single operations without compiling. JAX would compile each one, and
    TensorFlow lacks GPU kernels for unsigned integers.
    """
    return compile_function(function) if get_backend_name() == "jax" or has_gpu() else function


def can_compile_ahead() -> bool:
    """Return whether `compile_ahead` is available. TensorFlow compiles only in a call."""
    return get_backend_name() == "jax"


def compile_ahead(program: Any, *arguments: Any) -> None:
    """Compile a result of `compile_function` for the shapes and types of `arguments`."""
    program.get_executable(arguments)


def copy_to_device(arrays: Any) -> Any:
    """Return a nest of NumPy arrays as tensors. None stays None."""
    if get_backend_name() == "jax":
        import jax

        return jax.device_put(arrays)  # `convert_to_tensor` compiles a program for each shape
    import tensorflow as tf

    return tf.nest.map_structure(lambda a: a if a is None else tf.convert_to_tensor(a), arrays)


def copy_to_host(tensors: Any) -> Any:
    """Return a nest of tensors as NumPy arrays."""
    if get_backend_name() == "jax":
        import jax

        return jax.device_get(tensors)  # starts all copies before it waits for one
    return keras.tree.map_structure(np.asarray, tensors)


class _JaxProgram:
    """A jitted function that compiles once for each signature, whichever thread asks first."""

    def __init__(self, function: Function) -> None:
        import jax

        self._function = jax.jit(function)
        self._executables: dict[Hashable, Function] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        return self.get_executable(arguments)(*arguments)

    def get_executable(self, arguments: tuple[Any, ...]) -> Function:
        import jax

        leaves, structure = jax.tree.flatten(arguments)
        signature = (structure, *((leaf.shape, leaf.dtype) for leaf in leaves))
        with self._lock:
            if signature not in self._executables:
                types = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), arguments)
                self._executables[signature] = self._function.lower(*types).compile()
            return self._executables[signature]
