"""`python -m sweep.slurm key=value ...`: one run on the allocation of cluster/slurm.sbatch."""

import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from sweep.__main__ import main as run_command_line
from sweep.backends.slurm.allocation import start_ray_on_allocation
from sweep.errors import InputError
from sweep.process.exit_codes import ignore_signals, install_interrupt_handlers, run_with_exit_code


def run_job(overrides: Sequence[str]) -> int:
    """Start Ray on the job's nodes, run `python -m sweep` there, and return its exit code."""
    if not (job_id := os.environ.get("SLURM_JOB_ID")):
        raise InputError("SLURM_JOB_ID is not set: submit cluster/slurm.sbatch with sbatch")
    # A function's run resumes only if `out` names it, and a requeued job keeps its ID.
    function_out = f"runs/slurm-{job_id}"
    try:
        with start_ray_on_allocation(int(os.environ["SLURM_JOB_NUM_NODES"])):
            try:
                return run_command_line(["compute.address=auto", *overrides], function_out)
            finally:
                ignore_signals()
    except KeyboardInterrupt as interrupt:
        if Path(function_out).exists():
            interrupt.add_note(f"In a new Slurm job, that command needs out={function_out}.")
        raise


if __name__ == "__main__":
    install_interrupt_handlers()
    signal.signal(signal.SIGUSR1, lambda *_: signal.raise_signal(signal.SIGTERM))
    sys.exit(run_with_exit_code(lambda: run_job(sys.argv[1:])))
