"""The `srun` task that runs one Ray node until SIGTERM or the end of its standard input."""

import os
import select
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from sweep.backends.function.process_tree import become_subreaper, kill_descendants
from sweep.backends.start import build_node_environment, create_temp_directory
from sweep.process.exit_codes import ignore_signals, install_interrupt_handlers

_POLL_SECONDS = 1.0
# Ray's defaults are fixed ports, which two jobs on one node would share. 0 selects a free one.
_PORT_OPTIONS = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]


def build_resource_options(environment: Mapping[str, str]) -> list[str]:
    """Return the `ray start` options for this node's part of the job. Ray would use all of it."""
    cpu_count = int(environment["SLURM_CPUS_ON_NODE"])
    gpu_count = int(environment.get("SLURM_GPUS_ON_NODE", 0))
    mebibytes = sum(
        count * int(environment.get(f"SLURM_MEM_PER_{unit}", 0))
        for unit, count in {"NODE": 1, "CPU": cpu_count, "GPU": gpu_count}.items()
    )
    memory_options = [f"--memory={mebibytes * 2**20}"] if mebibytes else []
    return [f"--num-cpus={cpu_count}", f"--num-gpus={gpu_count}", *memory_options]


def run_node(head_address: str) -> int:
    """Join the cluster. On exit, kill all descendants and delete their temporary files.

    Returns:
        The exit code of `ray start` if it ended by itself, else 0.
    """
    become_subreaper()
    with create_temp_directory() as temp_directory:
        command = [
            *(sys.executable, "-m", "ray.scripts.scripts", "start", "--block"),
            *(f"--address={head_address}", f"--temp-dir={temp_directory}"),
            *("--include-log-monitor=false", "--disable-usage-stats"),
            *_PORT_OPTIONS,
            *build_resource_options(os.environ),
        ]
        environment = os.environ | build_node_environment() | {"TMPDIR": temp_directory}
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, env=environment
            )
            while process.poll() is None:
                if select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
                    return 0
            return process.returncode
        finally:
            ignore_signals()
            kill_descendants()


if __name__ == "__main__":
    install_interrupt_handlers()
    with suppress(KeyboardInterrupt):
        sys.exit(run_node(sys.argv[1]))
