"""Make NVIDIA's wheels take precedence over a CUDA installation of another version.

`python -m sweep.backends.cuda` prints the `LD_LIBRARY_PATH` with which to start a Ray node.
"""

import os
import sys
from pathlib import Path


def build_library_environment() -> dict[str, str]:
    """Return `LD_LIBRARY_PATH` with the wheels' directories first, or nothing if it is unset.

    The dynamic linker searches it before the paths by which TensorFlow finds the wheels. It reads
    the variable when a process starts, so a worker must inherit it.
    """
    if not (library_path := os.environ.get("LD_LIBRARY_PATH")):
        return {}
    directories = [str(path) for path in _find_wheel_paths("*/lib")]
    return {"LD_LIBRARY_PATH": os.pathsep.join([*directories, library_path])}


def build_compiler_flags() -> list[str]:
    """Return the XLA flag that selects the wheel's `ptxas`, if that wheel is installed."""
    compilers = _find_wheel_paths("cuda_nvcc/bin/ptxas")
    return [f'--xla_gpu_cuda_data_dir="{path.parents[1]}"' for path in compilers[:1]]


def _find_wheel_paths(pattern: str) -> list[Path]:
    roots = dict.fromkeys(Path(entry, "nvidia").absolute() for entry in sys.path)
    return [path for root in roots for path in sorted(root.glob(pattern))]


if __name__ == "__main__":
    print(*build_library_environment().values())
