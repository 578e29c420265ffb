"""cluster/kuberay.yaml on a real Kubernetes API server, with its commands run on machines."""

import re
import shlex
import signal
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tests.cluster.rehearsal.checks import CheckFailedError, assert_true, wait_until
from tests.cluster.rehearsal.datacenter import SERVICE_ADDRESS, DataCenter
from tests.cluster.rehearsal.dependencies import ROOT
from tests.cluster.rehearsal.kuberay_operator import RayCluster, build_image
from tests.cluster.rehearsal.kubernetes_api import KubernetesApi
from tests.cluster.rehearsal.machine import Machine
from tests.cluster.rehearsal.runs import QUICK_PACKS, read_records
from tests.cluster.rehearsal.s3_server import BUCKET, S3Server

SCENARIOS = ["kuberay"]
REQUIRED_PROGRAMS = ["etcd", "kube-apiserver", "kubectl", "weed"]
_TRIAL_COUNT = 1000
# The autoscaler needs the kind to exist. Its spec has been validated as part of the RayJob.
_RAY_CLUSTER_DEFINITION = {
    "group": "ray.io",
    "scope": "Namespaced",
    "names": {"kind": "RayCluster", "plural": "rayclusters"},
    "versions": [
        {
            **{"name": "v1", "served": True, "storage": True},
            "schema": {
                "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
            },
        }
    ],
}


class JobAttempt:
    """One attempt of the RayJob: a new cluster, and the entrypoint submitted to it."""

    def __init__(self, cluster: RayCluster, entrypoint: str) -> None:
        self.cluster, self._log_path = cluster, cluster.head.disk / "job.log"
        self.submitter = cluster.head.start_process(
            self._log_path.name, "bash", "-c", f"ray job submit -- {entrypoint}"
        )

    def read_log(self) -> str:
        return self._log_path.read_text()

    def wait_until(self, description: str, condition: Callable[[], object]) -> None:
        """Reconcile the pods until `condition` holds, which must be before the job ends."""

        def is_met() -> bool:
            has_ended = self.submitter.poll() is not None
            self.cluster.reconcile_pods()
            if (result := bool(condition())) or not has_ended:
                return result
            raise CheckFailedError(f"the job ended before: {description}\n{self.read_log()}")

        assert_true(description, wait_until(description, is_met))

    def has_trained_on_worker(self) -> bool:
        """Return whether the head's copy of the run has a result of a live worker."""
        node_ids = {worker.get_ray_node_id() for worker in self.cluster.workers}
        return any(
            record["node"] in node_ids
            for journal in self.cluster.head.home.glob(".cache/zoomsweep/**/journal.jsonl")
            for record in read_records(journal.parent, "completed")
        )


def run_scenarios(datacenter: DataCenter, scenario_names: Iterable[str]) -> None:
    api = KubernetesApi(datacenter)
    store = S3Server(datacenter.disks / "seaweedfs", SERVICE_ADDRESS)
    spec = _apply_manifest(api, datacenter.kuberay_crd)
    image = build_image(datacenter)
    entrypoint = spec["entrypoint"].replace("YOUR_BUCKET", BUCKET)
    entrypoint += " " + shlex.join([*QUICK_PACKS, f"trials={_TRIAL_COUNT}"])

    def start_attempt(name: str) -> JobAttempt:
        cluster = RayCluster(api, image, name, spec["rayClusterSpec"], store.environment)
        return JobAttempt(cluster, entrypoint)

    first = start_attempt("first")
    _check_scaling_and_eviction(first)
    first.cluster.shut_down()
    second = start_attempt("second")
    second.cluster.capacity = 1
    second.wait_until("the second attempt ends", lambda: second.submitter.poll() is not None)
    assert_true(
        "after the head is lost with its disk, the job resumes from S3 and succeeds",
        second.submitter.returncode == 0 and "going on from" in second.read_log(),
        second.read_log(),
    )
    _check_stored_run(second.cluster.head, re.findall(r"out=(\S+)", entrypoint)[0])
    second.cluster.shut_down()
    _check_secret_is_not_stored(datacenter, store)
    api.shut_down()
    store.kill_process()


def _apply_manifest(api: KubernetesApi, definition_path: Path | None) -> dict[str, Any]:
    """Return the RayJob's spec as the API server has stored it."""
    api.run_kubectl("create", "-f", str(definition_path))
    api.create_object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        metadata={"name": "rayclusters.ray.io"},
        spec=_RAY_CLUSTER_DEFINITION,
    )
    wait_until(
        "both definitions", lambda: not api.try_kubectl("get", "rayjobs,rayclusters").returncode
    )
    manifest, apply = (ROOT / "cluster/kuberay.yaml").read_text(), ("apply", "-f", "-")
    misspelled = api.try_kubectl(*apply, stdin=manifest.replace("maxReplicas", "maxReplica"))
    assert_true("a misspelled field is rejected", "unknown field" in misspelled.stderr, misspelled)
    applied = api.try_kubectl(*apply, stdin=manifest)
    assert_true("the manifest is accepted", not (applied.returncode or applied.stderr), applied)
    return api.get_spec("rayjob", "zoomsweep")


def _check_scaling_and_eviction(attempt: JobAttempt) -> None:
    cluster = attempt.cluster
    attempt.wait_until(
        "Ray's autoscaler raises the GPU group from 0 replicas to compute.workers",
        lambda: cluster.requested_count == 4,
    )
    cluster.capacity = 1
    attempt.wait_until("the run trains on the only pod that starts", attempt.has_trained_on_worker)
    [worker] = cluster.workers
    for process in worker.find_processes(r"^\S*python\S* \S*ray start"):
        process.send_signal(signal.SIGTERM)
    attempt.wait_until("SIGTERM drains that pod", lambda: worker not in cluster.workers)
    attempt.wait_until("its replacement trains", attempt.has_trained_on_worker)


def _check_stored_run(machine: Machine, url: str) -> None:
    script = f"import sweep; print(*sweep.open_run({url!r}).trials['status'])"
    statuses = machine.read_output("python", "-c", script).split()
    assert_true("every trial is in S3 once, and none failed", statuses == ["ok"] * _TRIAL_COUNT)


def _check_secret_is_not_stored(datacenter: DataCenter, store: S3Server) -> None:
    secret = store.environment["AWS_SECRET_ACCESS_KEY"]
    command = ["grep", "-rlF", "--exclude-dir=site-packages", "--exclude-dir=seaweedfs", secret]
    leaks = subprocess.run(
        [*command, datacenter.disks], capture_output=True, text=True
    ).stdout.split()
    leaks += [key for key, content in store.read_objects().items() if secret.encode() in content]
    assert_true("the S3 key is in no file of any pod, and not in the run", not leaks, leaks)
