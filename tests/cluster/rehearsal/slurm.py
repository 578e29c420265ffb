"""cluster/slurm.sbatch, exactly as shipped, under real `slurmctld` and `slurmd`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from tests.cluster.rehearsal.checks import CheckFailedError, assert_true, wait_until
from tests.cluster.rehearsal.datacenter import DataCenter
from tests.cluster.rehearsal.machine import CHECKOUT_DIRECTORY, PROJECT_FILES, VENV_DIRECTORY
from tests.cluster.rehearsal.runs import (
    FUNCTION_RUN,
    QUICK_PACKS,
    copy_function,
    read_records,
    read_steps,
)
from tests.cluster.rehearsal.slurm_daemons import start_slurm

REQUIRED_PROGRAMS = ["munged", "slurmctld", "slurmd", "sbatch"]
_ACTIVE_STATES = ("PENDING", "RUNNING", "COMPLETING")


class SlurmCluster:
    def __init__(self, datacenter: DataCenter) -> None:
        self.login, *self.nodes = start_slurm(datacenter)
        self.checkout = self.login.home / CHECKOUT_DIRECTORY
        self.login.copy_files(PROJECT_FILES)
        self.login.install_packages(".[gpu]")
        self.login.cache_installed_packages()
        (self.checkout / ".venv").symlink_to(f"../{VENV_DIRECTORY}")
        copy_function(self.login, CHECKOUT_DIRECTORY)

    def check_network_run(self) -> None:
        job = self._submit_job([], "dataset=cleveland", "epochs=none")
        self._assert_exit_code("invalid input fails the job", job, 2)

        overrides = [*QUICK_PACKS, "trials=20", "out=runs/network"]
        job = self._submit_job(["--nodes=2", "--gpus-per-node=1"], *overrides)
        self._assert_exit_code("the built-in network's job completes", job, 0)
        directory = self.checkout / "runs/network"
        [environment] = read_records(directory, "environment")
        assert_true(
            "it trains on the GPUs, and writes the model and the report",
            environment["device"] == "gpu"
            and all((directory / name).exists() for name in ("model.keras", "report.html")),
            environment,
        )
        self._assert_nothing_remains()

    def check_shared_nodes(self) -> None:
        jobs = {
            self._submit_job(
                ["--nodes=2", f"--cpus-per-task={count + 1}", f"--gpus-per-node={count}"],
                *(*FUNCTION_RUN, "compute.device=gpu", "trials=20"),
            ): count
            for count in (1, 2)
        }
        gpus = {}
        for job, count in jobs.items():
            self._wait_for_steps(job, lambda steps, n=count: _count_trials(steps) == 2 * n)  # type: ignore[misc]
            expected = f"nodes=2 CPUs={2 * count + 2} GPUs={2 * count}"
            assert_true(f"Ray has {expected}", expected in self._read_log(job), self._read_log(job))
            gpus[job] = {(step["host"], step["gpu"]) for step in self._read_steps(job)}
        first, second = jobs
        assert_true(
            "two jobs share both nodes, and each trial has a GPU of its own job",
            (len(gpus[first]), len(gpus[second]), len(gpus[first] | gpus[second])) == (2, 4, 6),
            gpus,
        )
        self.login.read_output("scancel", first)
        self._assert_clean_interrupt("scancel", first)
        step_count = len(self._read_steps(second))
        self._wait_for_steps(second, lambda steps: len(steps) > step_count + 12)
        assert_true(
            "the other job continues, and none of its trials restarts",
            not any(step["first_step"] for step in self._read_steps(second)),
        )
        self.login.read_output("scancel", second)
        self._assert_clean_interrupt("scancel", second)
        self._assert_nothing_remains()

    def check_requeue_and_time_limit(self) -> None:
        job = self._submit_job(["--nodes=2", "--cpus-per-task=1"], *FUNCTION_RUN, "trials=4")
        self._wait_for_steps(job, lambda steps: _count_trials(steps) == 2)
        self.login.read_output("scontrol", "requeue", job)
        self._wait_for_steps(
            job, lambda steps: _count_trials([step for step in steps if step["first_step"]]) == 2
        )
        assert_true(
            "after `scontrol requeue`, the same two trials continue from their checkpoints",
            _count_trials(self._read_steps(job)) == 2,
        )

        self.login.read_output("scontrol", "update", f"JobId={job}", "EndTime=now+100")
        self._assert_exit_code("the job ends by itself before its time limit", job, 130)
        self._assert_clean_interrupt("the time limit", job, interrupt_count=2)
        self._assert_nothing_remains()

        (self.login.home / "finish").touch()
        self.login.read_output("scontrol", "requeue", job)
        self.login.read_output("scontrol", "update", f"JobId={job}", "TimeLimit=60")
        self._assert_exit_code("requeued again, it completes", job, 0)
        (self.login.home / "finish").unlink()
        records = read_records(self.checkout / f"runs/slurm-{job}", "completed")
        results = sorted((item["trial"], item["status"]) for r in records for item in r["results"])
        assert_true("every trial is recorded once", results == list(enumerate(["ok"] * 4)), results)
        counts = Counter((step["x"], step["step"]) for step in self._read_steps(job))
        assert_true("no step with a checkpoint was repeated", set(counts.values()) == {1}, counts)
        self._assert_nothing_remains()

    def _submit_job(self, options: list[str], *overrides: str) -> str:
        command = ["sbatch", "--parsable", *options, "cluster/slurm.sbatch", *overrides]
        return self.login.read_output(*command, directory=CHECKOUT_DIRECTORY).strip()

    def _get_field(self, job: str, name: str) -> str:
        description = self.login.read_output("scontrol", "show", "job", job)
        return re.findall(rf"\b{name}=(\S+)", description)[0]

    def _is_active(self, job: str) -> bool:
        return self._get_field(job, "JobState") in _ACTIVE_STATES

    def _read_log(self, job: str) -> str:
        return (self.checkout / f"slurm-{job}.out").read_text()

    def _read_steps(self, job: str) -> list[dict[str, Any]]:
        return [step for step in read_steps(self.login) if step["job"] == job]

    def _wait_for_steps(self, job: str, condition: Callable[[list[dict[str, Any]]], bool]) -> None:
        def is_met() -> bool:
            if not self._is_active(job):
                raise CheckFailedError(f"job {job} has ended:\n{self._read_log(job)}")
            return condition(self._read_steps(job))

        wait_until(f"the trials of job {job}", is_met)

    def _assert_exit_code(self, description: str, job: str, expected: int) -> None:
        wait_until(f"job {job} to end", lambda: not self._is_active(job))
        exit_code = self._get_field(job, "ExitCode")
        assert_true(
            description, exit_code == f"{expected}:0", f"{exit_code}\n{self._read_log(job)}"
        )

    def _assert_clean_interrupt(self, cause: str, job: str, interrupt_count: int = 1) -> None:
        wait_until(f"job {job} to end", lambda: not self._is_active(job))
        log = self._read_log(job)
        assert_true(
            f"{cause} interrupts the run, which says how to resume",
            log.count(f"needs out=runs/slurm-{job}") == interrupt_count and "Traceback" not in log,
            log,
        )

    def _assert_nothing_remains(self) -> None:
        remaining: list[str] = []
        for node in self.nodes:
            remaining += node.find_processes("python|ray|srun").values()
            remaining += node.read_output("find", "/tmp", "/dev/shm", "-mindepth", "1").split()
        assert_true("no process and no temporary file remains", not remaining, remaining[:20])


def _count_trials(steps: list[dict[str, Any]]) -> int:
    return len({step["x"] for step in steps})


SCENARIOS = {
    "slurm-network": SlurmCluster.check_network_run,
    "slurm-shared-nodes": SlurmCluster.check_shared_nodes,
    "slurm-requeue": SlurmCluster.check_requeue_and_time_limit,
}


def run_scenarios(datacenter: DataCenter, scenario_names: Iterable[str]) -> None:
    cluster = SlurmCluster(datacenter)
    for name in scenario_names:
        SCENARIOS[name](cluster)
    for machine in (cluster.login, *cluster.nodes):
        machine.shut_down()
