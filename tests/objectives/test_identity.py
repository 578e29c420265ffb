"""Which changes to a function change the run's identity. No Ray is started."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

from sweep.backends.function.helper_modules import find_helper_modules, list_file_imports
from sweep.config.run_config import PythonInputs, build_run_config
from sweep.errors import InputError
from sweep.objectives.function.fingerprint import Fingerprint
from sweep.objectives.function.objective import FunctionObjective

SCRIPT = """
import dataclasses, functools
import numpy as np, pandas as pd

TABLE = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
WEIGHTS, NAMES, TRIALS = np.arange(3.0), {"p", "q", "r"}, 30

@dataclasses.dataclass
class Net:
    width: int = 8

    @property
    def size(self):
        return self.width * 2

@functools.cache
def depth(n):
    return n and depth(n - 1) + 1

def make(rate):
    def train(config, floor=0.25):
        known = config["name"] in {"u", "v", "w"} or config["name"] in NAMES
        return rate * Net().size + TABLE["a"].sum() + WEIGHTS[0] + depth(3) + floor + known
    return train

train = functools.partial(make(0.5), floor=0.125)
"""
EDITS = {
    "table": ('"y"', '"z"'),
    "column's name": ('"b":', '"c":'),
    "array": ("3.0", "4.0"),
    "set": ('"q"', '"s"'),
    "class": ("= 8", "= 9"),
    "property": ("* 2", "* 3"),
    "cached function": ("1) + 1", "1) + 2"),
    "closure": ("0.5", "0.6"),
    "default": ("0.25", "0.75"),
    "partial": ("0.125", "0.375"),
    "body": ("+ floor", "- floor"),
}


def compute_fingerprint(script):
    names = {"__name__": "__main__"}
    exec(script, names)
    return Fingerprint(names["train"], None).digest


@pytest.mark.parametrize(("old", "new"), EDITS.values(), ids=EDITS)
def test_fingerprint_covers_every_referenced_value(old, new):
    assert compute_fingerprint(SCRIPT.replace(old, new)) != compute_fingerprint(SCRIPT)


def test_fingerprint_ignores_unreferenced_code_and_the_process():
    script = SCRIPT.replace("30", "60").replace("def make", "# A comment.\n\ndef make")
    script += "from sweep.objectives.function.fingerprint import *\n"
    script += "print(Fingerprint(train, None).digest)"
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    assert output.strip() == compute_fingerprint(SCRIPT)


def test_helpers_are_followed_through_functions_and_packages(tmp_path, monkeypatch):
    sources = {
        "main.py": "import json, sweep\ndef f():\n    from kit.a import x\n    __import__('late')",
        "kit/a.py": "from . import b\nx = b.y",
        "kit/b.py": "y = 5",
        "late.py": "",
        "unused.py": "",
    }
    (tmp_path / "kit").mkdir()
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    helpers = find_helper_modules(list_file_imports(tmp_path / "main.py", ""), [tmp_path])
    assert set(helpers.hashes) == {"kit/a.py", "kit/b.py", "late.py"}

    monkeypatch.setattr(sys, "path", list(sys.path))
    helpers.add_to_import_path(tmp_path / "copy")
    assert sys.path[0] == str(tmp_path)
    (tmp_path / "kit/b.py").unlink()  # as on another node
    helpers.add_to_import_path(tmp_path / "copy")
    assert Path(sys.path[0], "kit/b.py").read_text() == "y = 5"


def build_model(function, *overrides, frame=None, **arguments):
    overrides = ["model=custom", "model.function=f", "space.x=1", *overrides]
    return FunctionObjective(
        build_run_config(overrides, None, PythonInputs(function, arguments)), frame
    )


def test_identity_covers_arguments_and_tables():
    def train(config, k, data=None):
        return k

    code = build_model(train, k=1).code_hashes
    assert (
        code
        == build_model(train, "model.arguments.k=1").code_hashes
        != build_model(train, k=2).code_hashes
    )
    frame = pd.DataFrame({"a": [i % 7 for i in range(60)], "y": [i * i / 3 for i in range(60)]})
    overrides = ("dataset=file", "dataset.target=y")
    hashes = {
        build_model(train, *overrides, frame=table, k=1).data_hash for table in (frame, frame + 1)
    }
    assert len(hashes) == 2


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("function", "overrides", "message"),
    [
        (lambda config: 0, ["dataset=cleveland"], "add a parameter named `data`"),
        (lambda config, data: 0, [], "give a table"),
        (lambda config: 0, ["model.arguments.k=1"], "unexpected keyword argument 'k'"),
        (lambda config: LOCK.locked(), [], "cannot be sent to a worker"),
    ],
)
def test_invalid_function_raises_input_error(function, overrides, message):
    with pytest.raises(InputError, match=message):
        build_model(function, *overrides)
