"""Starting and stopping a private Ray, and what each of Ray's private names is there for."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import ray
from ray._private.accelerators import NvidiaGPUAcceleratorManager

from sweep.backends import ray_internals
from tests.runs import command

# Asking Ray for the LAN address fails the test, and so never reaches a socket.
NOTEBOOK = """
import json, os, signal, psutil, ray
ray._private.services.node_ip_address_from_perspective = None
from ray._private.runtime_env import uv_runtime_env_hook
uv_runtime_env_hook._get_uv_run_cmdline = None
from ray._private.accelerators import AppleGPUAcceleratorManager, NvidiaGPUAcceleratorManager
AppleGPUAcceleratorManager.get_current_node_num_accelerators = lambda: 1
NvidiaGPUAcceleratorManager.get_current_node_num_accelerators = lambda: 0
from sweep.backends.start import start_local_ray

handlers = []
set_handler = signal.signal
signal.signal = lambda *args: handlers.append(repr(args[1])) or set_handler(*args)
for _ in range(2):
    with start_local_ray(cpus=1):
        processes = psutil.Process().children(recursive=True)
        sockets = [one for process in processes for one in process.net_connections()]
        print(json.dumps({
            "addresses": [ray.nodes()[0]["NodeManagerAddress"], *(one.laddr.ip for one in sockets)],
            "programs": [os.path.basename(arg) for child in processes for arg in child.cmdline()],
            "in_our_group": [one.pid for one in processes if os.getpgid(one.pid) == os.getpgrp()],
            "resources": ray.cluster_resources(),
            "handlers": handlers,
            "auth": str(ray._raylet.get_authentication_mode()),
        }))
"""
DRIVER = """
import sys, time
from sweep.process.exit_codes import run_with_exit_code, install_interrupt_handlers
from sweep.backends.start import start_local_ray

def main():
    with start_local_ray(cpus=1):
        import ray
        try:
            print("ready", flush=True)
            time.sleep(300)
        finally:
            print("alive:", ray.nodes()[0]["Alive"], flush=True)

install_interrupt_handlers()
sys.exit(run_with_exit_code(main))
"""
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    """Two starts in a process that imported Ray first, on a Mac's GPU, with no usable home."""
    home = tmp_path_factory.mktemp("home") / "a file, so that not even root can write below it"
    home.touch()
    clean = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    done = subprocess.run([sys.executable, "-c", NOTEBOOK], env=clean | {"HOME": home}, **PIPES)
    assert (done.returncode, done.stderr) == (0, "")
    first, second = map(json.loads, done.stdout.splitlines())
    return first, second


def test_ray_listens_on_loopback_alone_and_asks_for_a_token(notebook):
    for seen in notebook:
        assert {one.removeprefix("::ffff:") for one in seen["addresses"]} == {"127.0.0.1"}
        assert seen["auth"] == str(ray._raylet.AuthenticationMode.TOKEN)


def test_no_api_server_and_no_monitor_is_started(notebook):
    for seen in notebook:
        assert {"gcs_server", "raylet"} <= set(seen["programs"])
        assert not {"dashboard.py", "monitor.py", "log_monitor.py"} & set(seen["programs"])


def test_signals_are_left_to_the_caller(notebook):
    for seen in notebook:
        assert not seen["in_our_group"]
        assert not any("sigterm_handler" in handler for handler in seen["handlers"])


def test_only_nvidias_gpus_are_counted(notebook, monkeypatch):
    assert not any("GPU" in seen["resources"] for seen in notebook)
    monkeypatch.setattr(NvidiaGPUAcceleratorManager, "get_current_node_num_accelerators", lambda: 2)
    assert ray_internals.has_nvidia_gpu()


def test_private_ray_names_are_used_in_two_modules_only():
    pattern = re.compile(r"\bray(\.\w+)*\._[a-z]|__internal")
    paths = Path(ray_internals.__file__).parents[1].rglob("*.py")
    names = {path.name for path in paths if pattern.search(path.read_text(encoding="utf-8"))}
    assert names == {"ray_internals.py", "controller.py"}


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_the_whole_group_ends_the_driver_as_ctrl_c_does(stop):
    process = subprocess.Popen([sys.executable, "-c", DRIVER], start_new_session=True, **PIPES)
    assert process.stdout.readline() == "ready\n"
    children = command.list_descendants(process)
    os.killpg(process.pid, stop)
    done = command.wait_for_exit(process)
    assert (done.returncode, done.stdout, done.stderr) == (130, "alive: True\n", "Interrupted.\n")
    command.wait_until(lambda: not command.filter_running(children), 20)


def test_nohup_still_ignores_a_hang_up():
    script = (
        "import signal, sweep.process.exit_codes as e;"
        "e.install_interrupt_handlers(); signal.raise_signal(1)"
    )
    done = subprocess.run(
        ["nohup", sys.executable, "-c", script], stdin=subprocess.DEVNULL, **PIPES
    )
    assert done.returncode == 0, done.stderr


def test_a_closed_terminal_ends_the_command_as_ctrl_c_does():
    script = (
        "import sys, time, sweep.process.exit_codes as e; e.install_interrupt_handlers();"
        "sys.exit(e.run_with_exit_code(lambda: print('ready') or time.sleep(300)))"
    )
    window, terminal = pty.openpty()
    process = subprocess.Popen([sys.executable, "-c", script], stdout=terminal, stderr=terminal)
    os.close(terminal)
    with os.fdopen(window, "rb", buffering=0) as screen:
        screen.readline()
    process.send_signal(signal.SIGHUP)
    assert process.wait() == 130
