"""The simulated data center: an isolated network, and the files that its machines share."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.cluster.rehearsal.dependencies import SYSTEM_PATH

USER, USER_ID = "ubuntu", 61000
BRIDGE = "datacenter"
# Public addresses are from the ranges kept for documentation, as cluster/on_premises.yaml's are.
SERVICE_ADDRESS = (
    "198.51.100.1"  # of EC2, S3 and the Kubernetes API, which run outside the machines
)
EC2_PORT = 5000
SHARED_DIRECTORY = "/run/rehearsal"  # the mount point on each machine

ENVIRONMENT = {
    "PATH": f"{SHARED_DIRECTORY}/bin:{SYSTEM_PATH}",
    "LANG": "C.UTF-8",
    "PYTHONPATH": f"{SHARED_DIRECTORY}/site",
    "AWS_ENDPOINT_URL": f"http://{SERVICE_ADDRESS}:{EC2_PORT}",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "fake",
    "AWS_SECRET_ACCESS_KEY": "fake",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1",
    # On AWS, the launcher replaces this with the node type's resources.
    "RAY_OVERRIDE_RESOURCES": json.dumps({"GPU": 1}),
    "PIP_CONFIG_FILE": os.devnull,
    "PIP_NO_INDEX": "1",
    "PIP_FIND_LINKS": f"{SHARED_DIRECTORY}/wheels",
    # All machines share the host's cores.
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "600",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "600",
    "RAY_agent_register_timeout_ms": "600000",
    "RAY_worker_register_timeout_seconds": "600",
    # The rest only saves time: a module is compiled once for all machines, when it is first used.
    "PIP_COMPILE": "0",
    "PYTHONPYCACHEPREFIX": f"{SHARED_DIRECTORY}/bytecode",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_niceness": "0",
}
_ETC_FILES = {
    "passwd": (
        "root:*:0:0::/root:/bin/false\n"
        "sshd:*:100:65534::/run/sshd:/bin/false\n"
        f"{USER}:*:{USER_ID}:{USER_ID}::/home/{USER}:/bin/bash\n"
    ),
    "group": f"root:x:0:\ntty:x:5:\n{USER}:x:{USER_ID}:\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "resolv.conf": "nameserver 127.0.0.1\n",
    "profile": "",
    "bash.bashrc": "",
}


def run_command(*command: object) -> None:
    subprocess.run([str(argument) for argument in command], check=True)


def start_process(log_path: Path, *command: object) -> subprocess.Popen:
    """Start a command whose output is appended to `log_path`."""
    with log_path.open("a") as log:
        arguments = [str(argument) for argument in command]
        return subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def generate_ssh_key(path: Path) -> str:
    """Generate an SSH key pair at `path` and return the public key."""
    path.unlink(missing_ok=True)
    run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path)
    return path.with_suffix(".pub").read_text()


def count_unrouted_packets(pid: int) -> int:
    """Count the packets without a route in the network namespace of process `pid`."""
    names, values = Path(f"/proc/{pid}/net/snmp").read_text().splitlines()[:2]
    return int(values.split()[names.split().index("OutNoRoutes")])


class DataCenter:
    def __init__(self, work_directory: Path, wheels: Path, kuberay_crd: Path | None) -> None:
        self.kuberay_crd = kuberay_crd
        self.disks, self.shared = work_directory / "disks", work_directory / "shared"
        self.installed_environment = work_directory / "installed"
        self.unrouted_counts: dict[str, int] = {}  # by machine name, updated at shutdown
        shutil.rmtree(self.disks, ignore_errors=True)
        self._write_shared_files(wheels)
        # Moto's server looks up its own name, which would go to the real machine's DNS server.
        run_command("mount", "--bind", self.shared / "etc/nsswitch.conf", "/etc/nsswitch.conf")
        run_command("ip", "link", "set", "lo", "up")
        run_command("ip", "link", "add", BRIDGE, "up", "type", "bridge")
        run_command("ip", "address", "add", f"{SERVICE_ADDRESS}/24", "dev", BRIDGE)

    def _write_shared_files(self, wheels: Path) -> None:
        for name in ("bin", "bytecode", "etc", "site"):
            (self.shared / name).mkdir(parents=True, exist_ok=True)
        os.chown(self.shared / "bytecode", USER_ID, USER_ID)
        shutil.copytree(
            wheels, self.shared / "wheels", copy_function=shutil.copyfile, dirs_exist_ok=True
        )
        shutil.copyfile(
            Path(__file__).parent / "node/sitecustomize.py", self.shared / "site/sitecustomize.py"
        )
        for name, text in _ETC_FILES.items():
            (self.shared / "etc" / name).write_text(text)
        python = self.shared / "bin/python3"
        python.write_text(f'#!/bin/sh\nexec {shlex.quote(os.path.realpath(sys.executable))} "$@"\n')
        python.chmod(0o755)
        generate_ssh_key(self.shared / "host_key")
        variables = [f"{name}={value}".replace('"', r"\"") for name, value in ENVIRONMENT.items()]
        settings = [
            f"HostKey {SHARED_DIRECTORY}/host_key",
            "PidFile none",
            "PasswordAuthentication no",
            "SetEnv " + " ".join(f'"{variable}"' for variable in variables),
        ]
        (self.shared / "sshd_config").write_text("\n".join(settings) + "\n")
