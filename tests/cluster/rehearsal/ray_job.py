"""`ray job submit` to a running Ray cluster on which the project is not installed."""

import json
import secrets
from collections.abc import Iterable

from tests.cluster.rehearsal.checks import assert_true, wait_until
from tests.cluster.rehearsal.datacenter import USER, DataCenter
from tests.cluster.rehearsal.machine import (
    CHECKOUT_DIRECTORY,
    PROJECT_FILES,
    VENV_DIRECTORY,
    Machine,
)
from tests.cluster.rehearsal.runs import FUNCTION_RUN, copy_function, read_records, read_steps

SCENARIOS = ["ray-job"]
_PROJECT_DIRECTORY = "project"


def run_scenarios(datacenter: DataCenter, scenario_names: Iterable[str]) -> None:
    client, head, worker = machines = _start_cluster(datacenter)
    (client.home / "finish").touch()
    copy_function(client, _PROJECT_DIRECTORY)
    client.read_output(
        "pip", "wheel", "--no-deps", f"../{CHECKOUT_DIRECTORY}", directory=_PROJECT_DIRECTORY
    )
    [wheel] = (client.home / _PROJECT_DIRECTORY).glob("*.whl")
    runtime_environment = {"pip": [f"${{RAY_RUNTIME_ENV_CREATE_WORKING_DIR}}/{wheel.name}"]}
    address = f"--address=http://{head.address}:8265"

    def submit_job(*overrides: str) -> tuple[int, str]:
        process = client.run_command(
            *("ray", "job", "submit", address, "--working-dir=."),
            f"--runtime-env-json={json.dumps(runtime_environment)}",
            *("--", "python", "-m", "sweep", "compute=cluster", "compute.device=cpu"),
            *FUNCTION_RUN,
            *overrides,
            directory=_PROJECT_DIRECTORY,
        )
        return process.returncode, process.stdout + process.stderr

    exit_code, output = submit_job("trials=2")
    assert_true(
        "a run in the job's temporary working directory is rejected",
        exit_code and "out must be an absolute path" in output,
        output,
    )
    out = f"out=/home/{USER}/runs/job"
    exit_code, output = submit_job("trials=2", out)
    assert_true(
        "the function and its helper module run on the worker",
        not exit_code and [step["host"] for step in read_steps(worker)] == [worker.name] * 2,
        output,
    )
    (client.home / _PROJECT_DIRECTORY / "notes.txt").write_text("Ray now uploads a new directory.")
    exit_code, output = submit_job("trials=3", out)
    assert_true(
        "a second job extends the run",
        not exit_code
        and len(read_steps(worker)) == len(read_records(head.home / "runs/job", "completed")) == 3,
        output,
    )
    for machine in machines:
        machine.shut_down()


def _start_cluster(datacenter: DataCenter) -> list[Machine]:
    """Return the submitter, the head and a worker, which share a home directory to save time."""
    client = Machine(datacenter, "submitter", ["192.0.2.30/24"])
    head = Machine(datacenter, "head", ["192.0.2.31/24"], shared_home=client.home)
    worker = Machine(datacenter, "worker", ["192.0.2.32/24"], shared_home=client.home)
    token = secrets.token_hex(32)
    for machine in (client, head, worker):
        machine.environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
        machine.activate_environment()
        machine.start_up()
    client.copy_files(PROJECT_FILES)
    client.install_packages("ray[default]")
    # Ray copies a node's environment for the job, so this one only refers to the large one.
    client.read_output("python3", "-m", "venv", "--without-pip", "thin-env")
    [packages] = (client.home / VENV_DIRECTORY).glob("lib/*/site-packages")
    relative_path = packages.relative_to(client.home / VENV_DIRECTORY)
    link = client.home / "thin-env" / relative_path / "large.pth"
    link.write_text(f"/home/{USER}/{VENV_DIRECTORY}/{relative_path}\n")
    start = [f"/home/{USER}/thin-env/bin/python", "-m", "ray.scripts.scripts", "start"]

    def start_node(machine: Machine, *options: str) -> bool:
        if machine.run_command(*start, *options).returncode == 0:
            return True
        machine.shut_down()  # on a loaded host, `ray start` may time out
        machine.start_up()
        return False

    head_options = ["--head", "--num-cpus=0", f"--dashboard-host={head.address}"]
    wait_until("the head", lambda: start_node(head, *head_options))
    worker_options = [f"--address={head.address}:6379", "--num-cpus=1"]
    wait_until("the worker", lambda: start_node(worker, *worker_options))
    return [client, head, worker]
