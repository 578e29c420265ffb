"""The peak float32 operations per second of this machine's cores."""

import os
import subprocess
import sys
import timeit

import numpy as np

_SIZE = 1536


def measure_peak_flops() -> float:
    """One core's best product, times the cores. In another process, to set up its own threads."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", __name__]
    process = subprocess.run(command, env=environment, capture_output=True, check=True)
    return float(process.stdout) * (os.cpu_count() or 1)


def _measure_core_flops() -> float:
    """The better of two libraries, since NumPy's may not know a new processor's widest vectors."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    from keras import ops

    from sweep.training import backend

    backend.configure_threads(1)
    square = np.ones((_SIZE, _SIZE), np.float32)
    tensor, product = (
        ops.convert_to_tensor(square),
        backend.compile_function(lambda x: ops.matmul(x, x)),
    )
    implementations = (lambda: square @ square, lambda: np.asarray(product(tensor)))
    return (
        2
        * _SIZE**3
        / min(min(timeit.repeat(multiply, number=1, repeat=20)) for multiply in implementations)
    )


if __name__ == "__main__":
    print(_measure_core_flops())
