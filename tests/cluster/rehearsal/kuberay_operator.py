"""A stand-in for KubeRay's operator and the kubelet: each pod of a RayCluster is a machine."""

import itertools
import json
import re
import secrets
import shlex
import shutil
import time
from typing import Any

from tests.cluster.rehearsal.checks import wait_until
from tests.cluster.rehearsal.datacenter import SERVICE_ADDRESS, USER, DataCenter, run_command
from tests.cluster.rehearsal.dependencies import ROOT
from tests.cluster.rehearsal.kubernetes_api import API_PORT, KubernetesApi
from tests.cluster.rehearsal.machine import VENV_DIRECTORY, Machine

_ADDRESSES = (f"198.51.100.{number}/24" for number in itertools.count(100))
_SERVICE_ACCOUNT_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount"
_RUNNING_STATUS = json.dumps(
    {"status": {"containerStatuses": [{"name": "ray", "state": {"running": {}}}]}}
)


def build_image(datacenter: DataCenter) -> Machine:
    """Return a machine on which the Dockerfile's COPY lines and its `pip install` have run."""
    dockerfile = (ROOT / "cluster/Dockerfile").read_text()
    copied = [line.split()[:-1] for line in re.findall(r"^COPY (.*)", dockerfile, re.MULTILINE)]
    [requirements] = re.findall(r"^RUN pip install (.*)", dockerfile, re.MULTILINE)
    image = Machine(datacenter, "image", [next(_ADDRESSES)])
    image.start_up()
    image.copy_files(itertools.chain(*copied))
    image.install_packages(*shlex.split(requirements))
    image.shut_down()
    return image


class RayCluster:
    """Creates a RayJob's cluster. Ray's real autoscaler edits it, and `reconcile_pods` follows.

    Attributes:
        capacity: The number of worker pods that may run at once.
        requested_count: The number of worker pods that the autoscaler has last requested.
    """

    def __init__(
        self, api: KubernetesApi, image: Machine, name: str, spec: Any, secret: dict[str, str]
    ) -> None:
        self._api, self._image, self._name, self._secret = api, image, name, secret
        self.workers: list[Machine] = []
        self.capacity = self.requested_count = 0
        self._pod_names = (f"{name}-{index}" for index in itertools.count())
        self._environment = {
            "RAY_AUTH_MODE": spec["authOptions"]["mode"],
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_enable_autoscaler_v2": str(spec["autoscalerOptions"]["version"] == "v2").lower(),
            "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "2",
        }
        api.create_object("ray.io/v1", "RayCluster", metadata={"name": name}, spec=spec)
        self.head = wait_until("a head", lambda: self._try_start_head(spec["headGroupSpec"]))
        self._start_autoscaler()

    def reconcile_pods(self) -> None:
        """Delete the worker pods that have ended or are to be removed, and start missing ones."""
        [group] = self._api.get_spec("raycluster", self._name)["workerGroupSpecs"]
        removed_names = group.get("scaleStrategy", {}).get("workersToDelete", [])
        for worker in list(self.workers):
            if worker.name in removed_names or not worker.find_processes("ray start"):
                self._delete_pod(worker)
                self.workers.remove(worker)
        self.requested_count = group["replicas"]
        while len(self.workers) < min(self.requested_count, self.capacity):
            self.workers.append(self._start_pod(group, f"--address={self.head.address}:6379"))

    def shut_down(self) -> None:
        for machine in (self.head, *self.workers):
            machine.shut_down()

    def _try_start_head(self, group: dict[str, Any]) -> Machine | None:
        """Return None if `ray start` fails, as it does after 30 s on a loaded host."""
        head = self._start_pod(group, "--head", "--no-monitor", "--dashboard-host=0.0.0.0")
        while head.find_processes("ray start"):
            if "Ray runtime started" in (head.disk / "ray.log").read_text():
                return head
            time.sleep(1)
        self._delete_pod(head)
        return None

    def _delete_pod(self, pod: Machine) -> None:
        pod.shut_down()
        self._api.run_kubectl("delete", "pod", pod.name, "--wait=false")

    def _start_pod(self, group: dict[str, Any], *options: str) -> Machine:
        name, group_name = next(self._pod_names), group.get("groupName", "headgroup")
        labels = {
            "ray.io/cluster": self._name,
            "ray.io/group": group_name,
            "ray.io/node-type": "head" if "--head" in options else "worker",
        }
        template = group["template"]
        metadata = template.get("metadata", {}) | {"name": name, "labels": labels}
        self._api.create_object("v1", "Pod", metadata=metadata, spec=template["spec"])
        self._api.run_kubectl("patch", "pod", name, "--subresource=status", "-p", _RUNNING_STATUS)

        [container] = template["spec"]["containers"]
        pod = Machine(self._image.datacenter, name, [next(_ADDRESSES)])
        run_command("cp", "--archive", "--link", self._image.home / VENV_DIRECTORY, pod.home)
        pod.activate_environment()
        pod.environment |= self._environment | (self._secret if "envFrom" in container else {})
        pod.environment |= {"RAY_CLOUD_INSTANCE_ID": name, "RAY_NODE_TYPE_NAME": group_name}
        pod.start_up()
        limits = container["resources"]["limits"]
        parameters = {
            "num-cpus": limits.get("cpu"),
            "num-gpus": limits.get("nvidia.com/gpu", 0),
            "memory": int(limits["memory"].removesuffix("Gi")) * 2**30,
        } | group["rayStartParams"]
        options += tuple(f"--{key}={value}" for key, value in parameters.items())
        pod.start_process("ray.log", "ray", "start", "--block", *options)
        wait_until("`ray start` to run", lambda: pod.find_processes("ray start"))
        return pod

    def _start_autoscaler(self) -> None:
        head = self.head
        (head.home / "account").mkdir()
        (head.home / "account/token").write_text(self._api.token)
        shutil.copy(self._api.certificate, head.home / "account/ca.crt")
        script = f"mkdir -p $0 && mount --bind /home/{USER}/account $0"
        run_command(*head.build_command("sh", "-c", script, _SERVICE_ACCOUNT_DIRECTORY, user_id=0))
        head.start_process(
            "autoscaler.log",
            *("env", f"KUBERNETES_SERVICE_HOST={SERVICE_ADDRESS}"),
            *(f"KUBERNETES_SERVICE_PORT_HTTPS={API_PORT}", f"RAY_HEAD_POD_NAME={head.name}"),
            *("ray", "kuberay-autoscaler", f"--cluster-name={self._name}"),
            "--cluster-namespace=default",
        )
