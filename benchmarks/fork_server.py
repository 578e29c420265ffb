"""CPU time of a trial that returns at once, and of a report, in the fork server without Ray.

python benchmarks/fork_server.py [MODULE]: the function refers to MODULE, such as `keras`.
"""

import importlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from sweep.backends.function.fork_server import ForkServer
from sweep.backends.function.messages import StepReport
from sweep.config.run_config import PythonInputs, build_run_config
from sweep.objectives.function.serialization import serialize_objective
from sweep.trial import Trial


def measure_cpu_seconds() -> float:
    """Return the CPU time of this process, its descendants and their reaped children."""
    descendants = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(process.cpu_times()[:4]) for process in descendants)


def run_trials(server: ForkServer, trial_count: int, report_count: int) -> float:
    """Return the CPU seconds that the trials take."""
    start_seconds, directory = measure_cpu_seconds(), server.scratch_directory
    for number in range(trial_count):
        trial = Trial(number, 0, {"x": report_count})
        process = server.start_trial(trial, 0, directory / "trial", directory / "output.log")
        while isinstance(process.receive(60), StepReport):
            process.resume()
        process.kill()
    return measure_cpu_seconds() - start_seconds


def main() -> None:
    module = importlib.import_module(sys.argv[1] if sys.argv[1:] else "numpy")

    def train(config: dict[str, Any]) -> Iterator[dict[str, float]]:
        for step in range(config["x"]):
            yield {"loss": step, "accuracy": len(module.__name__)}

    overrides = ["model=custom", "model.function=train", "space.x=1"]
    run_config = build_run_config(overrides, python_inputs=PythonInputs(train))
    server = ForkServer(serialize_objective(run_config, train, None)[0], Path.cwd(), {})
    try:
        run_trials(server, 2, 1)
        print(f"trial: {run_trials(server, 200, 1) / 200 * 1000:.1f} ms of CPU")
        print(f"report: {run_trials(server, 1, 10_000) / 10_000 * 1000:.3f} ms of CPU")
    finally:
        server.close()


if __name__ == "__main__":
    main()
