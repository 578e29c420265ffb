"""The Hydra sweeper's own CPU time, with jobs that Hydra neither composes nor runs.

python -m benchmarks.hydra_sweeper -m hydra.sweeper.trials=100 hydra.sweep.dir=DIRECTORY

Run it again with more trials to time resuming.
"""

import os
import sys
from collections.abc import Sequence
from unittest.mock import patch

import hydra
from hydra._internal.core_plugins.basic_launcher import BasicLauncher
from hydra.core.utils import JobReturn, JobStatus


def launch_instantly(
    launcher: BasicLauncher, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
) -> list[JobReturn]:
    losses = [sum(float(o.partition("=")[2]) ** 2 for o in job) for job in job_overrides]
    return [JobReturn(status=JobStatus.COMPLETED, _return_value=loss) for loss in losses]


@hydra.main(version_base="1.3")
def main(config: object) -> None:
    """Never called."""


if __name__ == "__main__":
    sys.argv += ["hydra/sweeper=zoom", "+a=interval(-1.0,2)", "+b=interval(-1.0,2)"]
    hydra.core.plugins.Plugins.instance()  # discovery executes the launcher's module again
    with patch(f"{BasicLauncher.__module__}.BasicLauncher.launch", launch_instantly):
        main()
    print(f"{sum(os.times()[:4]):.1f} s of CPU")
