import itertools
import sys
import textwrap
from dataclasses import replace
from functools import cache, cached_property

import pytest

from sweep.backends.function.fork_server import ForkServer
from sweep.backends.function.messages import StepReport
from sweep.config.overrides import format_override
from sweep.config.run_config import PythonInputs, build_run_config
from sweep.objectives.function.command import serialize_command
from sweep.objectives.function.serialization import serialize_objective
from sweep.trial import Trial

TIMEOUT_SECONDS = 240


class Worker:
    """Drives a fork server as the trainable does."""

    def __init__(self, objective, identity, directory, environment):
        self.objective, self.identity = objective, identity
        self.log_path = directory / "output.log"
        self.reports = []
        self._numbers, self._environment = itertools.count(), environment

    @cached_property
    def server(self):
        """Started on first use, since some tests need only the identity."""
        return ForkServer(self.objective, self.log_path.parent, self._environment)

    def start_trial(self, x=1, step=0, last_metrics=None):
        trial = Trial(next(self._numbers), 7, {"x": x})
        directory = self.server.scratch_directory / "trials" / str(trial.number)
        return self.server.start_trial(trial, step, directory, self.log_path, last_metrics)

    def run_trial(self, x=1, prune_step=None, **options):
        process, self.reports = self.start_trial(x, **options), []
        while isinstance(message := process.receive(TIMEOUT_SECONDS), StepReport):
            self.reports.append(message)
            process.resume(prune=message.step == prune_step)
        process.kill()
        assert message is not None
        return message

    def compute_losses(self, *values):
        exits = [self.run_trial(x) for x in values]
        assert [trial_exit.error for trial_exit in exits] == [None] * len(values)
        return [trial_exit.metrics["val_loss"] for trial_exit in exits]


@cache
def compose_run_config(*overrides):
    return build_run_config(["model=custom", "space.x=[1,2]", *overrides])


@pytest.fixture
def workers():
    yield (workers := [])
    for worker in workers:
        if "server" in vars(worker):
            worker.server.close()


@pytest.fixture
def start_worker(workers, tmp_path):
    def start(function, *overrides, arguments=None, environment=None):
        run_config = compose_run_config("model.function=train", *overrides)
        run_config = replace(run_config, python_inputs=PythonInputs(function, arguments or {}))
        serialized = serialize_objective(run_config, function, None)
        workers.append(Worker(*serialized, tmp_path, environment or {}))
        return workers[-1]

    return start


@pytest.fixture
def start_command_worker(workers, tmp_path):
    def start(command):
        run_config = compose_run_config(format_override("model.command", command))
        workers.append(Worker(*serialize_command(run_config), tmp_path, {}))
        return workers[-1]

    return start


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Write an importable module: a helper module, or with `is_library`, an installed one."""
    names = []

    def write(name, source, is_library=False):
        directory = tmp_path / ("site-packages" if is_library else "helpers")
        directory.mkdir(exist_ok=True)
        (directory / f"{name}.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(directory)
        names.append(name)

    yield write
    for name in names:
        sys.modules.pop(name, None)
