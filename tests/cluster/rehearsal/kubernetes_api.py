"""A real Kubernetes API server, on the data center's service address."""

import json
import secrets
import subprocess
from typing import Any

from tests.cluster.rehearsal.checks import CheckFailedError, wait_until
from tests.cluster.rehearsal.datacenter import (
    SERVICE_ADDRESS,
    DataCenter,
    run_command,
    start_process,
)

API_PORT = 6443


class KubernetesApi:
    """`kube-apiserver` and `etcd`. With no scheduler and no kubelet, they start no pod."""

    def __init__(self, datacenter: DataCenter) -> None:
        directory = datacenter.disks / "kubernetes"
        directory.mkdir(parents=True)
        self.token, self.certificate = secrets.token_hex(16), directory / "apiserver.crt"
        self._cache_directory, key = directory / "cache", directory / "service-account.key"
        (directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        run_command("ssh-keygen", "-q", "-t", "rsa", "-m", "PEM", "-N", "", "-f", key)
        etcd = "http://127.0.0.1:2379"
        self._processes = [
            start_process(
                directory / "etcd.log",
                *("etcd", f"--data-dir={directory}/etcd"),
                *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            ),
            start_process(
                directory / "apiserver.log",
                *("kube-apiserver", f"--etcd-servers={etcd}", f"--cert-dir={directory}"),
                *(f"--bind-address={SERVICE_ADDRESS}", f"--advertise-address={SERVICE_ADDRESS}"),
                *(f"--secure-port={API_PORT}", f"--token-auth-file={directory}/tokens.csv"),
                f"--service-account-key-file={key}",
                f"--service-account-signing-key-file={key}",
                f"--service-account-issuer=https://{SERVICE_ADDRESS}",
                "--service-cluster-ip-range=10.0.0.0/24",
                "--disable-admission-plugins=ServiceAccount",
            ),
        ]
        wait_until(
            "the Kubernetes API",
            lambda: not self.try_kubectl("get", "namespace", "default").returncode,
        )

    def try_kubectl(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [
            *("kubectl", f"--server=https://{SERVICE_ADDRESS}:{API_PORT}", f"--token={self.token}"),
            *(
                f"--certificate-authority={self.certificate}",
                f"--cache-dir={self._cache_directory}",
            ),
            *arguments,
        ]
        return subprocess.run(command, input=stdin, capture_output=True, text=True)

    def run_kubectl(self, *arguments: str, stdin: str = "") -> str:
        process = self.try_kubectl(*arguments, stdin=stdin)
        if process.returncode:
            raise CheckFailedError(f"kubectl {' '.join(arguments)} failed:\n{process.stderr}")
        return process.stdout

    def create_object(self, api_version: str, kind: str, **fields: Any) -> None:
        manifest = json.dumps({"apiVersion": api_version, "kind": kind, **fields})
        self.run_kubectl("create", "--validate=strict", "-f", "-", stdin=manifest)

    def get_spec(self, kind: str, name: str) -> dict[str, Any]:
        return json.loads(self.run_kubectl("get", kind, name, "-o", "json"))["spec"]

    def shut_down(self) -> None:
        for process in self._processes:
            process.kill()
