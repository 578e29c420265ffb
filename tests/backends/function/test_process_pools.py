import sys
from pathlib import Path
from types import ModuleType

import pytest

SCRIPT = """
import dataclasses, multiprocessing, pickle
from concurrent.futures import ProcessPoolExecutor

OFFSET = 0

@dataclasses.dataclass
class Square:
    value: int

def initialize(offset):
    global OFFSET
    OFFSET = offset

def compute_square(value):
    return Square(value * value + OFFSET)

def train(config):
    if config["x"] == "joblib":
        from joblib import Parallel, delayed
        squares = Parallel(2)(delayed(compute_square)(value) for value in (2, 3))
    elif config["x"] == "executor":
        with ProcessPoolExecutor(2) as executor:
            squares = list(executor.map(compute_square, (2, 3)))
    elif config["x"] == "pickle":
        squares = pickle.loads(pickle.dumps([Square(13)]))
    else:
        with multiprocessing.get_context(config["x"]).Pool(2, initialize, [4]) as pool:
            squares = pool.map(compute_square, (1, 2))
    assert all(type(square) is Square for square in squares)
    return sum(square.value for square in squares)
"""


@pytest.mark.parametrize("module_name", ["__main__", "user_script"])
def test_pools_run_the_definitions_of_a_script(start_worker, monkeypatch, module_name):
    module = ModuleType(module_name)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module_name, module)
        exec(SCRIPT, vars(module))
        worker = start_worker(module.train)
    kinds = ["fork", "spawn", "forkserver", "executor", "joblib", "joblib"]
    kinds += ["pickle"] * (module_name == "__main__")
    assert worker.compute_losses(*kinds) == [13] * len(kinds)
    assert worker.log_path.read_text() == ""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /dev/shm")
def test_shared_memory_of_a_killed_trial_is_released(start_worker):
    def train(config):
        from multiprocessing.shared_memory import SharedMemory

        yield {"loss": 0, "name": SharedMemory(create=True, size=8).name}

    process = start_worker(train).start_trial()
    path = Path("/dev/shm", process.receive(60).metrics["name"])
    assert path.exists()
    process.kill()
    assert not path.exists()
