"""Query a worker's GPU."""

import os
import subprocess

_ASSUMED_FREE_BYTES = 4e9
_INSTALL_HINTS = {
    "tensorflow": "install the `gpu` extra (pip install '.[gpu]' in the checkout)",
    "jax": "install JAX's CUDA build (pip install 'jax[cuda12]')",
}


def query_device() -> tuple[str, float]:
    """Return the name and free bytes of the GPU that Ray gave this worker."""
    command = ["nvidia-smi", "--query-gpu=name,memory.free", "--format=csv,noheader,nounits"]
    try:
        id_option = f"--id={os.environ['CUDA_VISIBLE_DEVICES']}"
        process = subprocess.run([*command, id_option], capture_output=True, check=True, text=True)
        name, mebibytes = process.stdout.rsplit(",", 1)
        return name, float(mebibytes) * 2**20
    except (OSError, KeyError, ValueError, subprocess.CalledProcessError):
        # A MIG slice cannot be queried. A pack that runs out of memory is split.
        return "GPU", _ASSUMED_FREE_BYTES


def format_unusable_message(backend: str) -> str:
    return (
        f"this machine has a GPU that {backend} cannot use. To fix it, {_INSTALL_HINTS[backend]} "
        "and check the driver with `nvidia-smi`; compute.device=cpu leaves the GPU alone"
    )
