"""Import the Keras backend in a worker, with the XLA flags for its device."""

import gc
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from sweep.backends.cuda import build_compiler_flags

if TYPE_CHECKING:
    from sweep.backends.pack.messages import Workload

_ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "OPENBLAS_NUM_THREADS": "1",  # each slot calls NumPy from its own thread
    # Allocating on demand leaves the free memory to be measured, and to other programs.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # the order of nvidia-smi
}
# Autotuning takes three quarters of the compile time and gains 5% on wide packs.
_NO_GPU_AUTOTUNING = ["--xla_gpu_enable_triton_gemm=false", "--xla_gpu_autotune_level=0"]
# With a pack on every core, splitting element-wise loops among the cores only adds overhead.
_NO_PARALLEL_LOOPS = "--xla_disable_hlo_passes=cpu-parallel-task-assigner"
_MAX_SATURATED_SLOTS = 8  # with more, a run of many shapes leaves some slots idle
_WIDE_VECTORS = "--xla_cpu_prefer_vector_width=512"  # where the processor has them
# Keras imports these if it can, for features that a worker never uses.
_OPTIONAL_MODULES = ("IPython", "matplotlib", "scipy.signal", "sklearn")


@cache
def import_backend(device: str, slot_count: int, workload: "Workload") -> None:
    """Set up the environment and import the trainer. Call it before the first tensor."""
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    flags = choose_xla_flags(device, slot_count, workload)
    os.environ["XLA_FLAGS"] = merge_xla_flags(flags, os.environ.get("XLA_FLAGS", ""))
    import_trainer()


def import_trainer(extra_modules: Iterable[str] = ()) -> None:
    """Import Keras and the trainer, which neither opens a device nor reads XLA's flags."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # TensorFlow imports JAX, if it is installed, for its model converter.
    is_tensorflow = not _may_use_jax()
    # The collector would spend a quarter of the time on modules, which are never garbage.
    gc.disable()
    try:
        with _hide_modules(_OPTIONAL_MODULES + ("jax",) * is_tensorflow):
            import sweep.training.trials  # noqa: F401
        for name in extra_modules:
            import_module(name)
    finally:
        gc.freeze()
        gc.enable()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)


def choose_xla_flags(device: str, slot_count: int, workload: "Workload") -> list[str]:
    """Return the XLA flags that suit a device and a workload."""
    if device != "cpu":
        return build_compiler_flags() + ([] if workload.many_rows else _NO_GPU_AUTOTUNING)
    if workload.few_shapes:
        return [_NO_PARALLEL_LOOPS, _WIDE_VECTORS]
    return [_NO_PARALLEL_LOOPS] if slot_count <= _MAX_SATURATED_SLOTS else []


def merge_xla_flags(default_flags: Iterable[str], user_flags: str) -> str:
    """Return `user_flags`, after those of `default_flags` that the user has not set."""
    if user_flags.strip() and not user_flags.lstrip().startswith("-"):
        return user_flags  # XLA reads such a value as the path of a file of flags
    user_names = {flag.partition("=")[0] for flag in user_flags.split()}
    kept = [flag for flag in default_flags if flag.partition("=")[0] not in user_names]
    return " ".join([*kept, user_flags]).strip()


def _may_use_jax() -> bool:
    """Keras takes its backend from the environment, or else from its configuration file."""
    if name := os.environ.get("KERAS_BACKEND"):
        return name != "tensorflow"
    directories = (os.environ.get("KERAS_HOME") or Path("~/.keras").expanduser(), "/tmp/.keras")
    paths = [Path(directory, "keras.json") for directory in directories]
    return any(os.access(path, os.R_OK) and b"jax" in path.read_bytes() for path in paths)


@contextmanager
def _hide_modules(names: Iterable[str]) -> Iterator[None]:
    """Make importing these modules raise ImportError, unless they are imported already."""
    hidden = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
