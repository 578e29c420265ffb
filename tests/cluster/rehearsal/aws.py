"""cluster/gpu.yaml on a simulated EC2. Only the idle timeout is changed, to save ten minutes."""

import csv
import json
import random
import re
import time
from collections.abc import Iterable
from typing import Any

from tests.cluster.rehearsal.checks import assert_true, wait_and_assert, wait_until
from tests.cluster.rehearsal.client import ClientMachine
from tests.cluster.rehearsal.cloud import Cloud
from tests.cluster.rehearsal.datacenter import DataCenter
from tests.cluster.rehearsal.runs import QUICK_PACKS, ClusterRun

_CLUSTER_FILE = "cluster/gpu.yaml"
_IDLE_MINUTES = 0.4
_TRIAL_COUNT = 500
_LIMIT_SECONDS = 45
_SPARE_CAPACITY = 8  # on a loaded host `ray start` may time out, and the instance is then replaced
_TABLE_FILE, _ROW_COUNT = "my table.csv", 200


class AwsCluster:
    def __init__(self, datacenter: DataCenter) -> None:
        self.client = ClientMachine(datacenter, "laptop", "198.51.100.2/24", _CLUSTER_FILE)
        file = self.client.checkout / _CLUSTER_FILE
        file.write_text(
            re.sub(r"(?<=idle_timeout_minutes: ).*", str(_IDLE_MINUTES), file.read_text())
        )
        self.cloud = Cloud(datacenter, self.client.config["provider"]["region"])
        self.client.run_make("cluster-up")
        [instance] = self.cloud.list_instances()
        self.head = wait_until("the head", lambda: self.cloud.get_machine(instance))
        assert_true(
            "cluster-up launches a head, installs the project and starts Ray",
            self.head.get_ray_node_id(),
        )
        self.head.cache_installed_packages()
        self._wait_for_autoscaler_iterations(count=2)
        assert_true("no worker is asked for without a run", not self.cloud.requests)

    def check_spot_shortage(self) -> None:
        cloud = self.cloud
        cloud.capacity.update({"g5.xlarge": 1, "g6.xlarge": 1})
        run = self._submit_run("spot", *QUICK_PACKS, f"trials={_TRIAL_COUNT}", "compute.workers=2")
        wait_and_assert(
            "when one type fills half of a launch, another fills the rest",
            lambda: len({item.instance_type for item in cloud.list_spot_instances()}) == 2,
        )
        # Each is reclaimed as soon as it has trained, so only a replacement can finish the run.
        while cloud.list_spot_instances():
            cloud.reclaim_instance(
                wait_until("a worker to train", lambda: self._find_trained_instance(run))
            )
        assert_true(
            "each worker trains, and is then reclaimed",
            0 < len(run.list_trial_ids()) < _TRIAL_COUNT,
        )
        cloud.capacity.update({"g5.2xlarge": _SPARE_CAPACITY})
        wait_and_assert("a replacement trains", lambda: self._find_trained_instance(run))
        run.wait_for_finish()
        assert_true(
            "every trial is recorded exactly once",
            sorted(run.list_trial_ids()) == list(range(_TRIAL_COUNT)),
        )
        statuses = {
            item["status"] for record in run.read_records("completed") for item in record["results"]
        }
        assert_true("no trial failed", statuses == {"ok"}, statuses)
        self._check_kill_during_training()

    def check_concurrent_runs(self) -> None:
        """With no spot capacity, the autoscaler repeats a request for the total demand."""
        requests = self.cloud.requests
        requests.clear()
        first = self._submit_run("first", *QUICK_PACKS, "compute.workers=2")
        second = self._submit_run("second", *QUICK_PACKS, "compute.workers=1")
        wait_and_assert("two runs' requests for workers add up", lambda: requests[-1:] == [3])
        first.driver.kill()
        wait_and_assert("after `kill -9`, only the other's is left", lambda: requests[-1:] == [1])
        self.head.run_command("tmux", "kill-server")
        wait_until("the hang-up to end the run", lambda: not second.is_running())
        wait_and_assert("after a hang-up, nothing more is asked for", self._is_autoscaler_idle)

    def check_cpu_cold_start(self) -> None:
        self._write_table()
        overrides = [
            *(
                "dataset=file",
                f"dataset.path=data/{_TABLE_FILE}",
                "dataset.target=y",
                "space=paper",
            ),
            *("search=random", "trials=8", "finalists=0", "space.units=8", "space.depth=1"),
            *("compute.device=cpu", f"time_limit={_LIMIT_SECONDS}s"),
        ]
        run = self._submit_run("table", *overrides, DATA=_TABLE_FILE)
        time.sleep(_LIMIT_SECONDS)  # the whole time limit elapses with no worker available
        self.cloud.capacity.update({"g5.xlarge": _SPARE_CAPACITY})
        run.wait_for_finish()
        assert_true(
            "time_limit starts when the first worker answers", len(run.list_trial_ids()) == 8
        )
        [environment] = run.read_records("environment")
        assert_true(
            "on a cold cluster, a CPU worker gets its node's 4 cores", environment["lanes"] == 4
        )
        self.client.run_make("cluster-fetch")
        script = "import sweep; print(len(sweep.open_run('runs/cluster/table').trials))"
        assert_true("the fetched run opens", json.loads(self.client.run_python("-c", script)) == 8)
        lines = self.client.run_python(
            "-m", "sweep.predict", "runs/cluster/table", _TABLE_FILE
        ).splitlines()
        assert_true("the fetched run predicts", len(lines) == 1 + _ROW_COUNT, lines[:5])
        wait_and_assert(
            "an idle worker is terminated", lambda: not self.cloud.list_spot_instances()
        )

    def check_object_storage(self) -> None:
        url = "s3://rehearsal/runs/first"
        self.cloud.capacity.update({"g5.xlarge": _SPARE_CAPACITY})
        self.client.run_python(
            "-c", "import boto3; boto3.client('s3').create_bucket(Bucket='rehearsal')"
        )
        self.client.submit_run(*QUICK_PACKS, "trials=8", f"out={url}")
        wait_until("the run to start", lambda: self.head.find_processes(r"^\S*python -m sweep "))
        wait_until("the run to end", lambda: not self.head.find_processes(r"^\S*python -m sweep "))
        script = f"import sweep; print(sweep.open_run({url!r}).summary['trials']['failed'])"
        assert_true(
            "a run in S3 opens on the user's computer without a fetch",
            json.loads(self.client.run_python("-c", script)) == 0,
        )

    def check_shutdown(self) -> None:
        self.cloud.capacity.update({"g5.xlarge": _SPARE_CAPACITY})
        self._submit_run("last", *QUICK_PACKS)
        wait_until("a worker to be launched", self.cloud.list_spot_instances)
        output = self.client.run_make("cluster-down")
        assert_true("cluster-down first stops Ray on the head", "Ray processes" in output, output)
        assert_true(
            "cluster-down fetches the runs", (self.client.checkout / "runs/cluster/last").exists()
        )
        assert_true("cluster-down ends every instance", not self.cloud.list_instances())
        self.cloud.sync_machines()
        self.client.shut_down()

    def _check_kill_during_training(self) -> None:
        run = self._submit_run("killed", *QUICK_PACKS, "trials=5000")
        wait_until("a worker to train", lambda: self._find_trained_instance(run))
        run.driver.kill()
        wait_and_assert(
            "a worker is terminated when its run is killed in mid-training",
            lambda: not self.cloud.list_spot_instances(),
        )

    def _submit_run(self, name: str, *overrides: str, **variables: str) -> ClusterRun:
        return ClusterRun(self.client, self.head, name, *overrides, **variables)

    def _find_trained_instance(self, run: ClusterRun) -> Any:
        for instance in self.cloud.list_spot_instances():
            if (machine := self.cloud.get_machine(instance)) and run.has_trained_on(machine):
                return instance
        return None

    def _wait_for_autoscaler_iterations(self, count: int) -> None:
        def count_iterations() -> int:
            log = next(self.head.disk.glob("tmp/ray/session_2*/logs/monitor.log"), None)
            return log.read_text().count("complete the update iteration") if log else 0

        expected_count = count_iterations() + count
        wait_until(
            "the autoscaler to complete an iteration", lambda: count_iterations() >= expected_count
        )

    def _is_autoscaler_idle(self) -> bool:
        self.cloud.requests.clear()
        self._wait_for_autoscaler_iterations(count=2)
        return not self.cloud.requests

    def _write_table(self) -> None:
        rng = random.Random(0)
        points = [(rng.random(), rng.random()) for _ in range(_ROW_COUNT)]
        with (self.client.checkout / _TABLE_FILE).open("w", newline="") as file:
            csv.writer(file).writerows([("a", "b", "y"), *((a, b, a > b) for a, b in points)])


SCENARIOS = {
    "scarce-spot": AwsCluster.check_spot_shortage,
    "two-runs": AwsCluster.check_concurrent_runs,
    "cold-cpus": AwsCluster.check_cpu_cold_start,
    "aws-s3": AwsCluster.check_object_storage,
}


def run_scenarios(datacenter: DataCenter, scenario_names: Iterable[str]) -> None:
    aws = AwsCluster(datacenter)
    for name in scenario_names:
        aws.cloud.capacity.clear()
        SCENARIOS[name](aws)
    aws.check_shutdown()
