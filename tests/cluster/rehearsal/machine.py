"""A simulated machine: separate network, process and mount namespaces, and a real sshd."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import psutil

from tests.cluster.rehearsal.checks import CheckFailedError
from tests.cluster.rehearsal.datacenter import (
    BRIDGE,
    ENVIRONMENT,
    USER,
    USER_ID,
    DataCenter,
    count_unrouted_packets,
    run_command,
    start_process,
)
from tests.cluster.rehearsal.dependencies import ROOT

NEW_NAMESPACES = ["unshare", "--net", "--pid", "--uts", "--ipc", "--kill-child", "--mount-proc"]
VENV_DIRECTORY, CHECKOUT_DIRECTORY = "zoomsweep-env", "checkout"  # in the home directory
PROJECT_FILES = [
    *("pyproject.toml", "constraints.txt", "README.md"),
    *("cluster", "conf", "hydra_plugins", "surrogate", "sweep"),
]
_VETH_INDICES = itertools.count()


class Machine:
    """A machine, which is off until `start_up`.

    Args:
        name: Its host name, which resolves to the first of `addresses`.
        addresses: Of the form 192.0.2.10/24.
        public_key: The SSH key that its user accepts.
        shared_home: Another machine's `home`, to mount as a network file system would be.
    """

    def __init__(
        self,
        datacenter: DataCenter,
        name: str,
        addresses: Sequence[str],
        public_key: str = "",
        shared_home: Path | None = None,
    ) -> None:
        self.datacenter, self.name, self._addresses = datacenter, name, addresses
        self.address = addresses[0].partition("/")[0]
        self.disk = datacenter.disks / name
        self.home = shared_home or self.disk / "home" / USER
        self.environment = dict(ENVIRONMENT)  # of the commands that `build_command` returns
        self._init: psutil.Process | None = None
        (self.disk / "etc").mkdir(parents=True)
        (self.disk / "etc/hosts").write_text(f"127.0.0.1 localhost\n{self.address} {name}\n")
        if not shared_home:
            (self.home / ".ssh").mkdir(parents=True)
            (self.home / ".ssh/authorized_keys").write_text(public_key)
            (self.home / ".bashrc").touch()
            self.set_user_ownership(self.home)

    def set_user_ownership(self, path: Path) -> None:
        run_command("chown", "-R", f"{USER_ID}:{USER_ID}", path)

    def start_up(self, *readonly_directories: str) -> None:
        """Boot with the host's Python and `readonly_directories` mounted read-only."""
        self._copy_installed_packages()
        shutil.rmtree(self.disk / "tmp", ignore_errors=True)
        run_command("mkdir", "-m", "1777", self.disk / "tmp")
        script = [
            str(Path(__file__).parent / "node/boot.sh"),
            self.name,
            self.disk,
            self.home.parent,
            self.datacenter.shared,
        ]
        self._unshare_process = subprocess.Popen(
            [*NEW_NAMESPACES, "bash", *map(str, script), sys.base_prefix, *readonly_directories],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            cwd="/",
        )
        if not (self._unshare_process.stdout and self._unshare_process.stdout.readline()):
            raise CheckFailedError(f"{self.name} did not boot")
        [self._init] = psutil.Process(self._unshare_process.pid).children()
        self._veth_name = f"veth{next(_VETH_INDICES)}"
        peer = ["peer", "name", "eth0", "netns", self._init.pid]
        run_command(
            "ip", "link", "add", self._veth_name, "master", BRIDGE, "up", "type", "veth", *peer
        )
        ip_command = ["nsenter", "--net", "--target", self._init.pid, "ip"]
        for address in self._addresses:
            run_command(*ip_command, "address", "add", address, "dev", "eth0")
        run_command(*ip_command, "link", "set", "eth0", "up")

    def shut_down(self) -> None:
        """Kill the machine without notifying its processes or peers."""
        if not self._init:
            return
        init, self._init = self._init, None
        unrouted_counts = self.datacenter.unrouted_counts
        unrouted_counts[self.name] = unrouted_counts.get(self.name, 0) + count_unrouted_packets(
            init.pid
        )
        run_command("ip", "link", "delete", self._veth_name)
        self._unshare_process.kill()
        self._unshare_process.communicate()

    def build_command(
        self, *arguments: str, directory: str = "", user_id: int = USER_ID
    ) -> list[str]:
        """Return the command line that runs `arguments` on this machine, by default as its user."""
        assert self._init, f"{self.name} is off"
        home = f"/home/{USER}"
        variables = self.environment | {"HOME": home, "USER": USER, "TERM": "xterm"}
        return [
            *("nsenter", "--all", f"--target={self._init.pid}"),
            *(f"--setuid={user_id}", f"--setgid={user_id}"),
            *("env", "--ignore-environment", f"--chdir={home}/{directory}"),
            *(f"{name}={value}" for name, value in variables.items()),
            *arguments,
        ]

    def run_command(self, *arguments: str, directory: str = "") -> subprocess.CompletedProcess[str]:
        command = self.build_command(*arguments, directory=directory)
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def read_output(self, *arguments: str, directory: str = "") -> str:
        """Run a command that must succeed, and return its standard output."""
        process = self.run_command(*arguments, directory=directory)
        if process.returncode:
            output = process.stdout + process.stderr
            raise CheckFailedError(f"{shlex.join(arguments)} failed:\n{output[-4000:]}")
        return process.stdout

    def start_process(self, log_name: str, *arguments: str, **options: Any) -> subprocess.Popen:
        """Start a command with `build_command`'s options. Its output goes to `log_name` on disk."""
        return start_process(self.disk / log_name, *self.build_command(*arguments, **options))

    def copy_files(self, sources: Iterable[str]) -> None:
        """Copy these paths of the repository to `CHECKOUT_DIRECTORY`."""
        checkout = self.home / CHECKOUT_DIRECTORY
        checkout.mkdir()
        for source in sources:
            copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
            copy(ROOT / source, checkout / source)
        self.set_user_ownership(checkout)

    def install_packages(self, *requirements: str) -> None:
        """Install into `VENV_DIRECTORY`, which then comes first in `PATH`."""
        self.read_output("python3", "-m", "venv", VENV_DIRECTORY)
        self.activate_environment()
        self.read_output(
            "pip", "install", "-c", "constraints.txt", *requirements, directory=CHECKOUT_DIRECTORY
        )

    def activate_environment(self) -> None:
        """Put `VENV_DIRECTORY` in `PATH`, and leave the GPU count to `ray start`'s options."""
        self.environment["PATH"] = f"/home/{USER}/{VENV_DIRECTORY}/bin:{ENVIRONMENT['PATH']}"
        self.environment.pop("RAY_OVERRIDE_RESOURCES", None)

    def find_processes(self, pattern: str) -> dict[psutil.Process, str]:
        """Map each process whose command line matches `pattern` to that command line."""
        if not self._init:
            return {}
        matches, namespace = {}, _get_pid_namespace(self._init)
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_local = _get_pid_namespace(process) == namespace
                if is_local and re.search(pattern, line := " ".join(process.cmdline())):
                    matches[process] = line
        return matches

    def get_ray_node_id(self) -> str | None:
        """Return the machine's current Ray node ID, or None if no raylet is running."""
        for line in self.find_processes(r"^\S+/raylet ").values():
            return re.findall(r"--node_id=(\w+)", line)[0]
        return None

    def is_installed(self, file: str) -> bool:
        return any(self.home.glob(f"{VENV_DIRECTORY}/lib/*/site-packages/{file}"))

    def cache_installed_packages(self) -> None:
        """Later machines start with this one's dependencies, and `install.sh` adds the project.

        Unpacking the same 2 GB on each would take most of the rehearsal's time.
        """
        if self.datacenter.installed_environment.exists():
            return
        target = self.disk / "cached"
        run_command("cp", "--archive", "--link", self.home / VENV_DIRECTORY, target)
        [packages] = target.glob("lib/*/site-packages")
        [project] = distributions(name="zoomsweep", path=[str(packages)])
        for top in {file.parts[0] for file in project.files or ()} - {os.pardir}:
            shutil.rmtree(packages / top)
        # `venv` writes these again in place, which would show through every link.
        for file in (target / "pyvenv.cfg", *target.glob("bin/[Aa]ctivate*")):
            file.unlink()
        target.rename(self.datacenter.installed_environment)

    def _copy_installed_packages(self) -> None:
        environment = self.home / VENV_DIRECTORY
        if self.datacenter.installed_environment.exists() and not environment.exists():
            run_command(
                "cp", "--archive", "--link", self.datacenter.installed_environment, environment
            )


def _get_pid_namespace(process: psutil.Process) -> Path:
    return Path(f"/proc/{process.pid}/ns/pid").readlink()
