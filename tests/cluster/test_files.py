"""The cluster files, as Ray's own classes read them. `make rehearse` runs them."""

import ipaddress
import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.autoscaler import StandardAutoscaler
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.node_provider_availability_tracker import (
    NodeProviderAvailabilityTracker,
)
from ray.autoscaler._private.resource_demand_scheduler import ResourceDemandScheduler
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.node_provider import NodeProvider
from ray.autoscaler.tags import TAG_RAY_USER_NODE_TYPE
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig

ROOT = Path(__file__).parents[2]
FILES = ("gpu.yaml", "on_premises.yaml")


class NodesNamedByType(NodeProvider):
    def node_tags(self, node_id):
        return {TAG_RAY_USER_NODE_TYPE: node_id}


def load_config(name):
    """The file with Ray's defaults filled in, as `ray up` sees it."""
    return prepare_config(yaml.safe_load((ROOT / "cluster" / name).read_text()))


@pytest.mark.parametrize("name", FILES)
def test_ray_accepts_the_file(name):
    config = load_config(name)
    validate_config(config)
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())
    assert not {".", ".venv", "runs"} & set(config["file_mounts"].values())


def test_nodes_and_the_image_get_all_that_the_wheel_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    required = {*wheel["packages"], *wheel["force-include"], project["project"]["readme"]}
    for name in FILES:
        assert required <= set(load_config(name)["file_mounts"].values())
    copied = re.findall(r"^COPY (.*) \S+$", (ROOT / "cluster/Dockerfile").read_text(), re.MULTILINE)
    assert required <= set(" ".join(copied).split())


def test_the_ray_job_scales_gpu_workers_from_zero_and_stores_its_run_in_s3():
    job = yaml.safe_load((ROOT / "cluster/kuberay.yaml").read_text())["spec"]
    spec = job["rayClusterSpec"]
    assert f"\nray=={spec['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    assert spec["authOptions"] == {"mode": "token"}
    assert " out=s3://" in job["entrypoint"]
    cluster = {"metadata": {"name": "job", "namespace": "default"}, "spec": spec}
    node_types = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert not node_types["headgroup"]["resources"]["CPU"]
    assert (node_types["gpu"]["min_workers"], node_types["gpu"]["resources"]["GPU"]) == (0, 1)


@pytest.mark.parametrize("name", FILES)
def test_both_of_rays_autoscalers_can_set_up_every_node_type(name):
    config = load_config(name)
    autoscaler_v2 = AutoscalingConfig(config, skip_content_hash=True)
    autoscaler_v1 = StandardAutoscaler.__new__(StandardAutoscaler)
    autoscaler_v1.config, autoscaler_v1.provider = config, NodesNamedByType({}, "")
    autoscaler_v1.available_node_types = config["available_node_types"]
    for node_type in config["available_node_types"]:
        assert not autoscaler_v2.get_docker_config(node_type)
        assert not autoscaler_v1._get_node_specific_docker_config(node_type)
        commands = autoscaler_v2.get_worker_setup_commands(node_type)
        assert commands == autoscaler_v1._get_node_type_specific_fields(
            node_type, "worker_setup_commands"
        )
        assert commands[-1].endswith('install.sh ".[gpu]"')


@pytest.mark.parametrize("name", FILES)
def test_no_port_is_exposed_publicly(name):
    config = load_config(name)
    provider = config["provider"]
    assert config["auth_mode"] == "token"
    assert "--include-dashboard=false" in config["head_start_ray_commands"][-1]
    for pattern in ("0.0.0.0", "::/0", "IpPermissions", "SecurityGroup", "ray-debugger-external"):
        assert pattern not in json.dumps(config)
    if provider["type"] == "local":
        addresses = [provider["head_ip"], *provider["worker_ips"]]
        assert not any(ipaddress.ip_address(address).is_global for address in addresses)


def test_aws_workers_are_spot_gpus_that_scale_to_zero():
    config = load_config("gpu.yaml")
    workers = config["available_node_types"]
    assert "GPU" not in workers.pop(config["head_node_type"])["resources"]
    assert workers and config["idle_timeout_minutes"] <= 10
    for worker in workers.values():
        assert worker["min_workers"] == 0 and worker["resources"]["GPU"] >= 1
        assert worker["node_config"]["InstanceMarketOptions"]["MarketType"] == "spot"


def test_an_unavailable_instance_type_is_requested_last(monkeypatch):
    config = load_config("gpu.yaml")
    setting = r"(RAY_AUTOSCALER_UTILIZATION_SCORER)=(\S+)"
    monkeypatch.setenv(*re.search(setting, config["head_start_ray_commands"][-1]).groups())
    node_types = config["available_node_types"]
    scheduler = ResourceDemandScheduler(NodesNamedByType({}, ""), node_types, 8, "head", 8.0)
    availability, requested = NodeProviderAvailabilityTracker(timer=lambda: 0), []
    for second in range(1, 7):
        launches, _ = scheduler.get_nodes_to_launch(
            [], {}, [], {}, [], {}, [{"GPU": 1}] * 2, availability.summary()
        )
        [(node_type, count)] = [pair for pair in launches.items() if pair[0] != "head"]
        assert count == 2
        requested.append(node_types[node_type]["node_config"]["InstanceType"])
        availability.update_node_availability(
            node_type, second, NodeLaunchException("sold out", "", None)
        )
    assert requested == ["g5.xlarge", "g6.xlarge", "g5.2xlarge"] * 2
