"""The user's own computer, with a copy of the checkout in which the Makefile's targets are run."""

import shlex
import sys
from dataclasses import dataclass

import pexpect
import yaml

from tests.cluster.rehearsal.checks import TIMEOUT_SECONDS, CheckFailedError
from tests.cluster.rehearsal.datacenter import DataCenter
from tests.cluster.rehearsal.dependencies import ROOT
from tests.cluster.rehearsal.machine import CHECKOUT_DIRECTORY, Machine

_CONFIRMATION_PROMPT = r"Confirm \[y/N\]"


@dataclass(frozen=True)
class MakeResult:
    status: int
    output: str


class ClientMachine(Machine):
    def __init__(self, datacenter: DataCenter, name: str, address: str, cluster_file: str) -> None:
        super().__init__(datacenter, name, [address])
        self.checkout, self._cluster_file = self.home / CHECKOUT_DIRECTORY, cluster_file
        self.config = yaml.safe_load((ROOT / cluster_file).read_text())
        self.copy_files(["Makefile", *self.config["file_mounts"].values()])
        self.start_up(sys.prefix)

    def spawn_make(self, target: str, **variables: str) -> pexpect.spawn:
        """Start `make target` on a pseudo-terminal, because Ray prompts only on a terminal."""
        variables |= {"VENV": sys.prefix, "CLUSTER": self._cluster_file}
        assignments = [f"{name}={value}" for name, value in variables.items()]
        installed = f"--assume-old={sys.prefix}/.installed-launcher"
        program, *arguments = self.build_command(
            "make", installed, target, *assignments, directory=CHECKOUT_DIRECTORY
        )
        return pexpect.spawn(
            program,
            arguments,
            timeout=TIMEOUT_SECONDS,
            encoding="utf-8",
            codec_errors="replace",
            dimensions=(50, 200),
        )

    def try_make(self, target: str, answer: str = "y", **variables: str) -> MakeResult:
        terminal, output = self.spawn_make(target, **variables), ""
        while terminal.expect([pexpect.EOF, _CONFIRMATION_PROMPT]):
            output += terminal.before + terminal.after
            terminal.sendline(answer)
        output += terminal.before
        with (self.disk / "make.log").open("a") as log:
            log.write(output)
        return MakeResult(terminal.wait(), output)

    def run_make(self, target: str, **variables: str) -> str:
        result = self.try_make(target, **variables)
        if result.status:
            raise CheckFailedError(
                f"make {target} exited with {result.status}:\n{result.output[-4000:]}"
            )
        return result.output

    def submit_run(self, *overrides: str, **variables: str) -> None:
        self.run_make("cluster-submit", ARGS=shlex.join(overrides), **variables)

    def run_python(self, *arguments: str) -> str:
        return self.read_output(sys.executable, *arguments, directory=CHECKOUT_DIRECTORY)
