"""cluster/on_premises.yaml, exactly as shipped, on three machines with a simulated GPU each."""

from collections.abc import Iterable
from pathlib import Path

from tests.cluster.rehearsal.checks import assert_true, wait_and_assert, wait_until
from tests.cluster.rehearsal.client import ClientMachine
from tests.cluster.rehearsal.datacenter import DataCenter, generate_ssh_key
from tests.cluster.rehearsal.machine import Machine
from tests.cluster.rehearsal.runs import QUICK_PACKS, ClusterRun

# More than the rehearsal ever lets it finish.
_LONG_RUN = (*QUICK_PACKS, "trials=10000")
_RAY_PROCESS_PATTERN = r"^ray::|/ray/|^\S*python -m sweep"
SCENARIOS = ["on-premises"]


def run_scenarios(datacenter: DataCenter, scenario_names: Iterable[str]) -> None:
    client = ClientMachine(datacenter, "office", "192.0.2.2/24", "cluster/on_premises.yaml")
    key = generate_ssh_key(
        client.home / ".ssh" / Path(client.config["auth"]["ssh_private_key"]).name
    )
    client.set_user_ownership(client.home / ".ssh")
    provider = client.config["provider"]
    machines = [
        Machine(datacenter, f"server{number}", [f"{address}/24"], key)
        for number, address in enumerate([provider["head_ip"], *provider["worker_ips"]])
    ]
    _check_startup(client, machines)
    _check_training_and_interrupt(client, machines)
    _check_reboot(machines[-1])
    _check_code_update(client, machines)
    _check_resume_and_shutdown(client, machines)
    for machine in (client, *machines):
        machine.shut_down()


def _check_startup(client: ClientMachine, machines: list[Machine]) -> None:
    head, *workers = machines
    head.start_up()
    client.run_make("cluster-up")
    assert_true(
        "cluster-up installs the project on the head and starts Ray", head.get_ray_node_id()
    )
    head.cache_installed_packages()
    for worker in workers:
        worker.start_up()
    wait_and_assert(
        "the head sets up every listed machine", lambda: all(map(Machine.get_ray_node_id, workers))
    )


def _check_training_and_interrupt(client: ClientMachine, machines: list[Machine]) -> None:
    run = ClusterRun(client, machines[0], "long", *_LONG_RUN)
    wait_and_assert("every machine trains", lambda: all(map(run.has_trained_on, machines)))
    terminal = client.spawn_make("cluster-watch")
    terminal.expect("trials")
    terminal.sendintr()
    terminal.expect("resumes")
    terminal.send("\x02d")  # Ctrl-B, then D
    terminal.read()
    assert_true("cluster-watch shows the run, and Ctrl-C interrupts it", terminal.wait() == 0)
    wait_until("the run to end", lambda: not run.is_running())


def _check_reboot(machine: Machine) -> None:
    machine.shut_down()
    machine.start_up()
    wait_and_assert("Ray is started again on a rebooted machine", machine.get_ray_node_id)


def _check_code_update(client: ClientMachine, machines: list[Machine]) -> None:
    before = {machine.get_ray_node_id() for machine in machines}
    (client.checkout / "sweep/added.py").write_text('"""A change."""\n')
    client.run_make("cluster-up")
    wait_and_assert(
        "a second cluster-up installs changed code and restarts Ray on every machine",
        lambda: all(
            machine.is_installed("sweep/added.py")
            and machine.get_ray_node_id() not in {None, *before}
            for machine in machines
        ),
    )


def _check_resume_and_shutdown(client: ClientMachine, machines: list[Machine]) -> None:
    def list_ray_processes() -> list[str]:
        return [
            line
            for machine in machines
            for line in machine.find_processes(_RAY_PROCESS_PATTERN).values()
        ]

    fetched = client.checkout / "runs/cluster"
    fetched.mkdir(parents=True)  # as root, so that the user cannot write there
    run = ClusterRun(client, machines[0], "long", *_LONG_RUN)
    failed_shutdown = client.try_make("cluster-down")
    assert_true(
        "cluster-down stops when the fetch fails",
        failed_shutdown.status
        and "FORCE=1" in failed_shutdown.output
        and all(map(Machine.get_ray_node_id, machines)),
        failed_shutdown.output,
    )
    wait_and_assert(
        "the run resumes on every machine, the rebooted one included",
        lambda: all(map(run.has_trained_on, machines)),
    )
    client.set_user_ownership(fetched.parent)
    client.run_make("cluster-down")
    assert_true("cluster-down fetches the run", (fetched / "long/journal.jsonl").exists())
    remaining = list_ray_processes()
    assert_true("cluster-down leaves no Ray process on any machine", not remaining, remaining)
    assert_true(
        "no trial was recorded twice", len(run.list_trial_ids()) == len(set(run.list_trial_ids()))
    )
