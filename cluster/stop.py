"""Stop Ray on your own machines, which `ray down` leaves running: stop.py CLUSTER_FILE

The work is done by this script's copy on the head, since only the head need reach the workers.
"""

import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import yaml

_RAY_STOP = "zoomsweep-env/bin/ray stop --force"
# The options that Ray's launcher uses.
_SSH_OPTIONS = [
    *("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "IdentitiesOnly=yes"),
    *("ConnectTimeout=20", "LogLevel=ERROR"),
]
_RUN_COMMAND = ["zoomsweep-env/bin/python", "-m", "sweep", "compute=cluster"]
_INTERRUPT_TIMEOUT_SECONDS = 45


def build_ssh_command(auth: dict[str, Any], address: str, command: str) -> list[str]:
    options = [f"-o{option}" for option in _SSH_OPTIONS]
    if "ssh_private_key" in auth:
        options += ["-i", auth["ssh_private_key"]]
    if "ssh_proxy_command" in auth:
        options += [f"-oProxyCommand={auth['ssh_proxy_command']}"]
    return ["ssh", "-n", *options, f"{auth['ssh_user']}@{address}", command]


def stop_from_client(config: dict[str, Any]) -> int:
    provider = config["provider"]
    if provider["type"] != "local":
        return 0
    head = provider.get("external_head_ip") or provider["head_ip"]
    command = "zoomsweep-env/bin/python zoomsweep/cluster/stop.py --on-the-head"
    return subprocess.run(build_ssh_command(config["auth"], head, command)).returncode


def stop_from_head(config: dict[str, Any]) -> int:
    interrupt_runs()
    # Off a terminal, `ray stop` prints pages. The head goes first, or it would restart the workers.
    head = subprocess.run(shlex.split(_RAY_STOP), stdout=subprocess.DEVNULL)
    workers = {
        address: subprocess.Popen(
            build_ssh_command(config["auth"], address, _RAY_STOP), stdout=subprocess.DEVNULL
        )
        for address in config["provider"]["worker_ips"]
    }
    exit_codes = {"the head": head.returncode} | {
        name: process.wait() for name, process in workers.items()
    }
    for name, exit_code in exit_codes.items():
        print(f"error: could not stop Ray on {name}" if exit_code else f"Stopped Ray on {name}.")
    return int(any(exit_codes.values()))


def interrupt_runs() -> None:
    """Send SIGINT to each run, so that it saves its table of trials."""
    runs = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[: len(_RUN_COMMAND)] == _RUN_COMMAND:
                process.send_signal(signal.SIGINT)
                runs.append(process)
    psutil.wait_procs(runs, _INTERRUPT_TIMEOUT_SECONDS)


if __name__ == "__main__":
    if sys.argv[1] == "--on-the-head":
        sys.exit(stop_from_head(yaml.safe_load(Path("ray_bootstrap_config.yaml").read_text())))
    sys.exit(stop_from_client(yaml.safe_load(Path(sys.argv[1]).read_text())))
