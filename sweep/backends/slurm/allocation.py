"""Start Ray's head in the driver, and a worker node on each node of the allocation.

`ray symmetric-run` is not used, because it ends with `ray stop`, which would also kill the Ray
processes of the user's other jobs on the node.
"""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sweep.backends.start import start_local_ray
from sweep.errors import RunError

_STARTUP_TIMEOUT_SECONDS = 300
_POLL_SECONDS = 0.2


@contextmanager
def start_ray_on_allocation(node_count: int) -> Iterator[None]:
    """Connect to a new cluster once all `node_count` nodes have joined, and stop it on exit.

    Raises:
        RunError: If a node does not join.
    """
    # Other users can reach the ports. `srun` passes the token on in the environment.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    with start_local_ray(cpus=0, gpus=0, accepts_nodes=True):
        import ray

        command = [
            *("srun", f"--nodes={node_count}", f"--ntasks={node_count}", "--ntasks-per-node=1"),
            *("--whole", "--export=ALL", "--input=all", "--kill-on-bad-exit=0", "--wait=0"),
            *(sys.executable, "-m", "sweep.backends.slurm.node"),
            ray.get_runtime_context().gcs_address,
        ]
        # Leaving this block closes the pipe, which stops the nodes, and waits for them.
        with subprocess.Popen(command, stdin=subprocess.PIPE) as step:
            _wait_for_nodes(step, node_count)
            yield


def _wait_for_nodes(step: subprocess.Popen[bytes], node_count: int) -> None:
    from sweep.backends.workers import list_node_resources

    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while len(nodes := [node for node in list_node_resources() if "CPU" in node]) < node_count:
        if step.poll() is not None or time.monotonic() > deadline:
            raise RunError(
                f"Ray started on only {len(nodes)} of the job's {node_count} nodes; each needs "
                f"{sys.executable} and a route to this node"
            )
        time.sleep(_POLL_SECONDS)
    cpu_count, gpu_count = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU"))
    print(f"Slurm allocation: nodes={node_count} CPUs={cpu_count:g} GPUs={gpu_count:g}")
