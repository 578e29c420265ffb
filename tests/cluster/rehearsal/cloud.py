"""A simulated EC2: moto serves the API, and each running instance gets a simulated machine."""

import itertools
import logging
import os
import signal
import threading
import time
import traceback
from collections import Counter
from typing import Any
from unittest.mock import patch

from moto.core import DEFAULT_ACCOUNT_ID
from moto.ec2 import ec2_backends
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models import elastic_network_interfaces
from moto.ec2.responses.instances import InstanceResponse
from moto.server import ThreadedMotoServer

from tests.cluster.rehearsal.datacenter import EC2_PORT, SERVICE_ADDRESS, DataCenter
from tests.cluster.rehearsal.machine import Machine


class Cloud:
    def __init__(self, datacenter: DataCenter, region: str) -> None:
        self._datacenter, self._ec2 = datacenter, ec2_backends[DEFAULT_ACCOUNT_ID][region]
        self.capacity: Counter[str] = Counter()  # available spot instances, by type
        self.requests: list[int] = []  # the spot instance count of each launch request
        self._machines: dict[str, Machine] = {}
        self._lock = threading.Lock()
        os.environ["MOTO_IAM_LOAD_MANAGED_POLICIES"] = "true"
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        addresses = (f"198.51.100.{number}" for number in itertools.count(10))
        patch.object(elastic_network_interfaces, "random_public_ip", addresses.__next__).start()
        self._limit_spot_capacity()
        ThreadedMotoServer(SERVICE_ADDRESS, EC2_PORT, verbose=False).start()
        threading.Thread(target=self._poll_instances, daemon=True).start()

    def list_instances(self) -> list[Any]:
        """Return the running instances."""
        return list(self._ec2.all_running_instances())

    def list_spot_instances(self) -> list[Any]:
        return [instance for instance in self.list_instances() if instance.lifecycle == "spot"]

    def get_machine(self, instance: Any) -> Machine | None:
        return self._machines.get(instance.id)

    def reclaim_instance(self, instance: Any) -> None:
        self._ec2.terminate_instances([instance.id])
        self.sync_machines()

    def sync_machines(self) -> None:
        """Boot the machines of new instances, and shut down those of terminated instances."""
        with self._lock:
            running = {instance.id: instance for instance in self.list_instances()}
            for name in self._machines.keys() - running:
                self._machines[name].shut_down()
            for name in running.keys() - self._machines:
                instance = running[name]
                addresses = [f"{instance.private_ip}/16", f"{instance.public_ip}/24"]
                key = self._ec2.key_pairs[instance.key_name].public_key
                machine = Machine(self._datacenter, name, addresses, key)
                machine.start_up()
                self._machines[name] = machine

    def _poll_instances(self) -> None:
        try:
            while True:
                self.sync_machines()
                time.sleep(0.5)
        except Exception:
            traceback.print_exc()
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def _limit_spot_capacity(self) -> None:
        """EC2 starts as many of MaxCount as it can spare. Moto always starts MinCount."""
        launch = InstanceResponse.run_instances

        def launch_within_capacity(request: Any) -> Any:
            get_param = request._get_param
            instance_type, count = get_param("InstanceType"), int(get_param("MaxCount"))
            if get_param("InstanceMarketOptions.MarketType") == "spot":
                self.requests.append(count)
                count = min(count, self.capacity[instance_type])
                self.capacity[instance_type] -= count
            if not count:
                raise EC2ClientError(
                    "InsufficientInstanceCapacity", f"No spot {instance_type} is free."
                )
            request._get_param = lambda name, *args, **kwargs: (
                count if name == "MinCount" else get_param(name, *args, **kwargs)
            )
            return launch(request)

        patch.object(InstanceResponse, "run_instances", launch_within_capacity).start()
