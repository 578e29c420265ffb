"""compute=cluster on a real Ray cluster of several nodes, all on loopback, with simulated GPUs."""

import json
import os
import subprocess
import sys
from collections import Counter
from unittest.mock import patch

import pandas as pd
import pytest
from ray._private import ray_constants
from ray._private.ray_constants import AUTOSCALER_RESOURCE_REQUEST_CHANNEL as REQUEST_CHANNEL
from ray.cluster_utils import Cluster

from sweep.backends.ray_internals import disable_api_server, ensure_token
from sweep.storage import files
from tests.runs import command

NODE = {"num_cpus": 1, "num_gpus": 1, "object_store_memory": 100_000_000}
REQUESTER_SCRIPT = """
import sys
from sweep.backends.start import connect_to_cluster
from sweep.backends.workers import choose_pack_workers, request_workers
from sweep.config.schema import ComputeSettings

compute = ComputeSettings(address=sys.argv[1], device=sys.argv[2], workers=int(sys.argv[3]))
with connect_to_cluster(compute.address):
    workers = choose_pack_workers(compute, lambda _: None)
    with request_workers(compute, workers):
        sys.stdin.read()
print(workers.slot_count)
"""
SIMULATED_RUN_SCRIPT = """
import sys
from benchmarks.simulated import use_engine
from sweep.__main__ import main

with use_engine(speed=0.2):
    sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def cluster(monkeypatch):
    # A head reports once even when opted out, unless it is sent nowhere.
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or other tests starve the workers
    # Ray would write a token to the home directory.
    ensure_token()
    with disable_api_server():
        head = NODE | {"num_cpus": 0, "num_gpus": 0, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
    yield cluster
    cluster.shutdown()


def read_result_records(directory):
    path = directory / files.JOURNAL
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [record for record in map(json.loads, lines) if record["kind"] == "completed"]


def get_reporting_nodes(directory):
    return {record["node"] for record in read_result_records(directory)}


def drain_node(node):
    """Do what `ray start --block` does on SIGTERM, with a grace period of 1 s instead of 30."""
    with patch.object(ray_constants, "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", 1):
        node._drain_node_before_shutdown()
    node.kill_all_processes(check_alive=False, allow_graceful=True)


@pytest.mark.slow
def test_nodes_join_late_are_drained_or_killed_and_the_count_is_exact(cluster, tmp_path):
    arguments = ["compute=cluster", f"compute.address={cluster.address}", "compute.workers=2"]
    arguments += ["compute.pretend_gpus=true", "search=random", "space.units=64", "space.depth=2"]
    directory = tmp_path / "run"

    without_nodes = command.run_command(*arguments, "compute.wait=2s", f"out={directory}")
    assert without_nodes.returncode == 1
    assert "waiting for GPU workers: 0 of 2 up" in without_nodes.stdout
    assert "no GPU worker answered within compute.wait" in without_nodes.stderr

    process = command.start_command(
        *arguments, "trials=1400", "epochs=300", "finalists=1", f"out={directory}"
    )
    try:
        command.wait_until((directory / files.JOURNAL).exists)
        nodes = [cluster.add_node(**NODE), cluster.add_node(**NODE)]
        command.wait_until(lambda: len(get_reporting_nodes(directory)) == 2)
        drain_node(nodes[0])
        nodes.append(cluster.add_node(**NODE))
        # With the other gone too, only the newcomer can finish the run.
        cluster.remove_node(nodes[1], allow_graceful=False)
    finally:
        done = command.wait_for_exit(process)

    assert done.returncode == 0, done.stderr
    assert get_reporting_nodes(directory) == {node.node_id for node in nodes}
    recorded = [
        result["trial"] for record in read_result_records(directory) for result in record["results"]
    ]
    assert sorted(recorded) == list(range(1405))
    assert set(pd.read_parquet(directory / files.TRIALS)["status"]) == {"ok"}
    assert (directory / files.MODEL).stat().st_size > 0


def test_a_run_outlives_the_draining_of_its_only_node(cluster, tmp_path):
    arguments = ["compute=cluster", f"compute.address={cluster.address}", "compute.workers=1"]
    arguments += ["compute.pretend_gpus=true", "search=random", "trials=100", "finalists=0"]
    first = cluster.add_node(**NODE)
    script = [sys.executable, "-c", SIMULATED_RUN_SCRIPT, *arguments, f"out={tmp_path}"]
    process = subprocess.Popen(script, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        command.wait_until(lambda: get_reporting_nodes(tmp_path))
        drain_node(first)
        second = cluster.add_node(**NODE)
    finally:
        done = command.wait_for_exit(process)

    assert done.returncode == 0, done.stderr
    assert get_reporting_nodes(tmp_path) == {first.node_id, second.node_id}
    assert pd.read_parquet(tmp_path / files.TRIALS)["status"].to_list() == ["ok"] * 100


def start_requester(cluster, device, workers):
    arguments = [sys.executable, "-c", REQUESTER_SCRIPT, cluster.address, device, str(workers)]
    return subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def get_requested_bundles(cluster):
    """As the autoscaler sees it: how many workers of each size."""
    stored = cluster.head_node.get_gcs_client().internal_kv_get(REQUEST_CHANNEL) or "[]"
    return Counter(size for bundle in json.loads(stored) for size in bundle.items())


def test_requests_add_up_and_end_with_their_drivers_and_cores_are_learnt(cluster):
    with start_requester(cluster, "gpu", 2) as first, start_requester(cluster, "cpu", 3) as second:
        try:
            command.wait_until(
                lambda: get_requested_bundles(cluster) == {("GPU", 1): 2, ("CPU", 1): 1}
            )
            cluster.add_node(**NODE | {"num_cpus": 2})
            command.wait_until(
                lambda: get_requested_bundles(cluster) == {("GPU", 1): 2, ("CPU", 2): 3}
            )
            assert command.wait_for_exit(second).stdout == "2\n"
            command.wait_until(lambda: get_requested_bundles(cluster) == {("GPU", 1): 2})
        finally:
            first.kill()
            second.kill()
    command.wait_until(lambda: not get_requested_bundles(cluster))


def test_a_wrong_token_is_called_a_wrong_token(cluster, tmp_path):
    arguments = ["compute=cluster", f"compute.address={cluster.address}", f"out={tmp_path}"]
    done = command.run_command(*arguments, env=os.environ | {"RAY_AUTH_TOKEN": "another"})
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("error: the token for the Ray cluster")
