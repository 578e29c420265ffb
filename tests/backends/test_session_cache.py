"""Between a process's runs, the private Ray and its worker stay up, and nothing else notices."""

import json
import subprocess
import sys
from contextlib import ExitStack
from threading import Event, Thread

import psutil
import pytest
import ray

from sweep.backends.pack import session_cache

SCRIPT = """
import json, os, sys, numpy as np, pandas as pd, psutil, sweep

def list_worker_pids():
    names = {one.pid: " ".join(one.cmdline()) for one in psutil.Process().children(recursive=True)}
    return [pid for pid, name in names.items() if name.startswith("ray::")]

def run(name, seed):
    x = np.random.default_rng(seed).normal(size=(80, 3))
    table = pd.DataFrame(x).add_prefix("x").assign(y=x[:, seed] > 0)
    space = {"units": 8, "depth": 1, "epochs": 5}
    result = sweep.run(
        data=table, target="y", space=space, trials=2, quiet=True, out=f"{sys.argv[1]}/{name}"
    )
    return {"workers": list_worker_pids(), "losses": result.trials["val_loss"].to_list()}

seen = {"first": run("a", 0), "other": run("b", 1), "again": run("c", 0)}
os.environ["MINE"] = "kept"
import ray
seen |= {"initialised": ray.is_initialized(), "left": list_worker_pids()}
seen["variables"] = [name for name in os.environ if name.startswith(("TUNE_", "MINE"))]
seen["cold"] = run("d", 1)
seen["at_exit"] = [one.pid for one in psutil.Process().children(recursive=True)]
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def observations(tmp_path_factory):
    command = [sys.executable, "-c", SCRIPT, tmp_path_factory.mktemp("runs")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_a_kept_worker_gives_what_a_new_one_does_on_any_table(observations):
    assert (
        observations["first"]["workers"]
        == observations["other"]["workers"]
        != observations["cold"]["workers"]
    )
    assert observations["again"] == observations["first"]
    assert (
        observations["other"]["losses"]
        == observations["cold"]["losses"]
        != observations["first"]["losses"]
    )


def test_the_caller_sees_no_ray_and_an_unchanged_environment(observations):
    assert (observations["initialised"], observations["left"], observations["variables"]) == (
        False,
        [],
        ["MINE"],
    )


def test_nothing_outlives_the_process(observations):
    processes = [one for one in psutil.process_iter() if one.pid in observations["at_exit"]]
    _, alive = psutil.wait_procs(processes, timeout=10)
    assert observations["at_exit"] and all(one.status() == psutil.STATUS_ZOMBIE for one in alive)


def store_test_session(key="key"):
    with ExitStack() as stack:
        stack.callback((ended := Event()).set)
        session_cache.store_session(key, "value", stack)
    return ended


def test_only_the_same_key_in_the_same_environment_takes_over(monkeypatch):
    ended = store_test_session()
    with ExitStack() as stack:
        assert session_cache.take_session("key", stack) == "value" and not ended.is_set()
    assert ended.is_set()

    ended = store_test_session()
    assert session_cache.take_session("other", ExitStack()) is None and ended.is_set()

    ended = store_test_session()
    monkeypatch.setenv("KERAS_BACKEND", "another")
    assert session_cache.take_session("key", ExitStack()) is None and ended.is_set()


@pytest.mark.parametrize("name", ["init", "is_initialized", "shutdown"])
def test_any_other_use_of_ray_ends_it_first(name, monkeypatch):
    monkeypatch.setattr(ray, name, real := lambda: ended.is_set())
    ended = store_test_session()
    assert not ended.is_set()
    assert getattr(ray, name)() and getattr(ray, name) is real


def test_it_ends_when_idle(monkeypatch):
    monkeypatch.setattr(session_cache, "IDLE_SECONDS", 0.01)
    assert store_test_session().wait(10)


def test_a_thread_keeps_nothing():
    ended = []
    (thread := Thread(target=lambda: ended.append(store_test_session().is_set()))).start()
    thread.join()
    assert ended == [True]
