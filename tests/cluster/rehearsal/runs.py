"""A run on a simulated head node, monitored through its journal and its process."""

import json
import shutil
from pathlib import Path
from typing import Any

import psutil

from tests.cluster.rehearsal.checks import CheckFailedError, assert_true, wait_until
from tests.cluster.rehearsal.client import ClientMachine
from tests.cluster.rehearsal.machine import Machine

# Narrow networks, so that a pack takes about a second and all have one shape to compile.
QUICK_PACKS = (
    *("dataset=cleveland", "search=random", "space.units=64", "space.depth=2", "epochs=300"),
    *("finalists=0", "compute.pretend_gpus=true"),
)
FUNCTION_RUN = (
    *("model=custom", "model.function=model.py:train", "model.asha=false", "search=random"),
    *("space.x={type: float, low: 0, high: 1}", "finalists=0"),
)


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    """Return the complete lines of a file that may not exist yet."""
    return list(map(json.loads, path.read_bytes().split(b"\n")[:-1] if path.exists() else []))


def read_records(run_directory: Path, kind: str) -> list[dict[str, Any]]:
    records = read_json_lines(run_directory / "journal.jsonl")
    return [record for record in records if record["kind"] == kind]


def copy_function(machine: Machine, directory: str) -> None:
    """Copy the user's function and its helper module to `directory` in the home directory."""
    target = machine.home / directory
    shutil.copytree(Path(__file__).parent / "function", target, dirs_exist_ok=True)
    machine.set_user_ownership(target)


def read_steps(machine: Machine) -> list[dict[str, Any]]:
    """Return what that function has logged in the machine's home directory."""
    return read_json_lines(machine.home / "steps.jsonl")


class ClusterRun:
    def __init__(
        self, client: ClientMachine, head: Machine, name: str, *overrides: str, **variables: str
    ) -> None:
        self.name, self._head = name, head
        client.submit_run(*overrides, f"out=runs/{name}", **variables)
        pattern = rf"^\S*python -m sweep .*out=runs/{name}$"
        [self.driver] = wait_until(f"the run {name} to start", lambda: head.find_processes(pattern))

    def read_records(self, kind: str) -> list[dict[str, Any]]:
        return read_records(self._head.home / "runs" / self.name, kind)

    def list_trial_ids(self) -> list[int]:
        return [
            result["trial"]
            for record in self.read_records("completed")
            for result in record["results"]
        ]

    def is_running(self) -> bool:
        try:
            return self.driver.is_running() and self.driver.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def has_trained_on(self, machine: Machine) -> bool:
        """Return whether `machine` has completed a trial since Ray last started on it.

        Raises:
            CheckFailedError: The run ended before it did.
        """
        is_running, node = self.is_running(), machine.get_ray_node_id()
        trained = node and any(record["node"] == node for record in self.read_records("completed"))
        if not (trained or is_running):
            raise CheckFailedError(
                f"{self.name} ended without training on {machine.name}:\n{self.capture_screen()}"
            )
        return bool(trained)

    def wait_for_finish(self) -> None:
        wait_until(f"the run {self.name} to end", lambda: not self.is_running())
        assert_true(
            f"the run `{self.name}` finishes", self.read_records("finished"), self.capture_screen()
        )

    def capture_screen(self) -> str:
        return self._head.run_command("tmux", "capture-pane", "-p", "-J", "-S", "-").stdout.strip()
