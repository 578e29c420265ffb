"""A process that imports Keras while Ray starts, and then becomes the first worker."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sweep.backends.pack import worker_stub
from tests.runs import command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux prestarts a worker")

DRIVER = """
import json, os, sys, time, psutil
from sweep.backends.pack import prestart
from sweep.backends.start import start_local_ray
from sweep.config.run_config import build_run_config

def describe_worker():
    connections = psutil.Process().net_connections()
    addresses = sorted({one.laddr.ip.removeprefix("::ffff:") for one in connections})
    return os.getpid(), "keras" in sys.modules, addresses

with prestart.prestart_worker(build_run_config([]).settings):
    [child] = psutil.Process().children()
    seen = {"pid": child.pid, "socket": prestart._socket_paths[0]}
    if "ray" in sys.argv:
        with prestart.use_prestarted_worker(), start_local_ray(cpus=1):
            import ray
            task = ray.remote(max_calls=1)(describe_worker)
            seen["workers"] = [ray.get(task.remote()) for _ in range(2)]
    print(json.dumps(seen), flush=True)
    time.sleep(300 * ("wait" in sys.argv))
"""


def test_the_first_worker_is_the_prestarted_process_and_the_next_is_a_new_one():
    seen = json.loads(subprocess.check_output([sys.executable, "-c", DRIVER, "ray"]))
    first, second = seen["workers"]
    assert first == [seen["pid"], True, ["127.0.0.1"]]
    assert second[1:] == [False, ["127.0.0.1"]]
    assert not Path(seen["socket"]).parent.exists()


def test_an_unused_process_and_its_socket_do_not_outlive_a_killed_driver():
    with subprocess.Popen([sys.executable, "-c", DRIVER, "wait"], stdout=subprocess.PIPE) as driver:
        seen = json.loads(driver.stdout.readline())
        children = command.list_descendants(driver)
        driver.kill()
    assert seen["pid"] in [child.pid for child in children]
    command.wait_until(lambda: not command.filter_running(children), 20)
    assert not Path(seen["socket"]).parent.exists()


def test_a_command_is_not_accepted_by_a_process_that_has_died(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not worker_stub.send_command("worker", ["script.py"])
    server = socket.create_server("worker", family=socket.AF_UNIX)
    with server, ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: server.accept()[0].close())
        assert not worker_stub.send_command("worker", ["script.py"])
