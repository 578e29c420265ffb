import importlib
import threading

import pytest

from sweep.errors import InputError

LITERAL_SOURCE = """
import math
from os import path as os_path

TARGET = 1
SETTINGS = {"scale": 1}

class Config:
    offset = 0

    @property
    def size(self):
        return 1

def transform(value, settings=SETTINGS):
    return value * settings["scale"]

def compute():
    return transform(TARGET) + Config.offset
"""
COMPUTED_SOURCE = f"""{LITERAL_SOURCE}
import logging, threading, time
LOGGER, LOCK, START, TABLE = logging.getLogger("x"), threading.Lock(), time.time(), list(range(9))
"""


def train(config):
    import options

    return options.compute()


@pytest.mark.parametrize(
    "statement",
    [
        "options.TARGET = 5",
        "options.SETTINGS['scale'] = 5",
        "options.Config.offset = 4",
        "options.transform = lambda value: 5",
    ],
)
def test_modified_value_reaches_the_worker_and_the_identity(start_worker, write_module, statement):
    write_module("options", LITERAL_SOURCE)
    original_identity = start_worker(train).identity
    exec(statement, {"options": importlib.import_module("options"), "__name__": "__main__"})
    worker = start_worker(train)
    assert worker.compute_losses(1) == [5]
    assert worker.identity != original_identity


@pytest.mark.parametrize("source", [LITERAL_SOURCE, COMPUTED_SOURCE], ids=["literal", "computed"])
def test_only_modified_values_count_in_the_identity(start_worker, write_module, source):
    write_module("options", source)
    original_identity = start_worker(train).identity
    options = importlib.import_module("options")
    assert start_worker(train).identity == original_identity
    assert "module_values" not in original_identity
    options.TARGET = 2
    first_identity = start_worker(train).identity
    assert list(first_identity["module_values"]) == ["options.TARGET"]
    options.TARGET = 2.0
    assert start_worker(train).identity != first_identity
    options.TARGET = threading.Lock()
    with pytest.raises(InputError, match=r"options\.TARGET .* cannot be sent"):
        start_worker(train)


def test_literal_module_is_not_imported_again(start_worker, write_module, monkeypatch):
    write_module("options", LITERAL_SOURCE)
    importlib.import_module("options")
    monkeypatch.setattr("subprocess.run", None)
    assert start_worker(train).compute_losses(1) == [1]


def test_edit_between_runs_is_not_taken_for_an_assignment(start_worker, write_module):
    write_module("options", LITERAL_SOURCE)
    options = importlib.import_module("options")
    start_worker(train)
    options.Config.offset = 100
    write_module("options", LITERAL_SOURCE.replace("TARGET = 1", "TARGET = 20"))
    assert start_worker(train).compute_losses(1) == [120]


def test_value_is_assigned_before_dependent_modules_are_imported(start_worker, write_module):
    write_module("settings", "RATE = None")
    write_module(
        "options", "from settings import RATE\nSCALED = RATE * 2\ncompute = lambda: SCALED"
    )
    importlib.import_module("settings").RATE = 3
    assert start_worker(train).compute_losses(1) == [6]
    importlib.import_module("options")
    assert start_worker(train).compute_losses(1) == [6]
