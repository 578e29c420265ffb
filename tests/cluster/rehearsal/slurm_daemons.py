"""Real Slurm on three machines that share a home directory. Its CPUs and GPUs are only declared."""

import os
import secrets
import stat

from tests.cluster.rehearsal.checks import wait_until
from tests.cluster.rehearsal.datacenter import SHARED_DIRECTORY, DataCenter
from tests.cluster.rehearsal.machine import Machine

_GPU_COUNT = 3
_DIRECTORY = f"{SHARED_DIRECTORY}/slurm"
_MUNGE_SOCKET = "/run/munge.socket"
# Without cgroups, Slurm neither confines a job nor finds its orphans, so the job must do both.
_SLURM_CONF = f"""
ClusterName=rehearsal
SlurmctldHost=login(192.0.2.20)
AuthInfo=socket={_MUNGE_SOCKET},cred_expire=20
StateSaveLocation=/run/disk/state
SlurmdSpoolDir=/run/disk/spool
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
MailProg=/bin/true
MessageTimeout=60
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node[1-2] NodeAddr=192.0.2.[21-22] CPUs=8 RealMemory=64000 Gres=gpu:{_GPU_COUNT}
PartitionName=all Nodes=ALL Default=YES
"""


def start_slurm(datacenter: DataCenter) -> list[Machine]:
    """Return the login machine, which runs `slurmctld`, and two that run `slurmd`."""
    directory = datacenter.shared / "slurm"
    directory.mkdir(exist_ok=True)
    (directory / "slurm.conf").write_text(_SLURM_CONF)
    (directory / "gres.conf").write_text(f"Name=gpu File={_DIRECTORY}/gpu[0-{_GPU_COUNT - 1}]\n")
    (directory / "munge.key").touch(0o600)
    (directory / "munge.key").write_bytes(secrets.token_bytes(128))
    for path in (directory / f"gpu{index}" for index in range(_GPU_COUNT)):
        path.unlink(missing_ok=True)
        os.mknod(path, stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)  # noqa: PTH116

    login = Machine(datacenter, "login", ["192.0.2.20/24"])
    nodes = [
        Machine(datacenter, f"node{index}", [f"192.0.2.2{index}/24"], shared_home=login.home)
        for index in (1, 2)
    ]
    for machine in (login, *nodes):
        machine.environment["SLURM_CONF"] = f"{_DIRECTORY}/slurm.conf"
        machine.start_up()
        munged = [
            *("munged", "--force", f"--key-file={_DIRECTORY}/munge.key"),
            *(f"--socket={_MUNGE_SOCKET}", "--pid-file=/run/munged.pid"),
            *("--log-file=/run/disk/munged.log", "--seed-file=/run/munged.seed"),
        ]
        machine.start_process("daemons.log", *munged, user_id=0).wait()
        machine.start_process(
            "daemons.log", "slurmctld" if machine is login else "slurmd", "-D", user_id=0
        )
    wait_until(
        "both nodes to be idle",
        lambda: login.run_command("sinfo", "-h", "-o", "%D %t").stdout.strip() == "2 idle",
    )
    return [login, *nodes]
