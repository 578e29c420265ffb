import os
import subprocess
import sys

import pytest

from sweep.backends.pack.runtime import merge_xla_flags


@pytest.mark.parametrize(
    ("user_flags", "expected"),
    [
        ("", "--a=1 --b=2"),
        ("--c=3", "--a=1 --b=2 --c=3"),
        ("--b=0", "--a=1 --b=0"),
        ("--a --bb=0", "--b=2 --a --bb=0"),
        ("--c='x  y'", "--a=1 --b=2 --c='x  y'"),
        ("flags.txt", "flags.txt"),
    ],
)
def test_user_flags_are_added_to_the_defaults_and_take_precedence(user_flags, expected):
    assert merge_xla_flags(["--a=1", "--b=2"], user_flags) == expected


def test_importing_the_backend_merges_flags_and_defers_optional_modules():
    script = """
import os, sys
from sweep.backends.pack.messages import Workload
from sweep.backends.pack.runtime import import_backend
import_backend("cpu", 2, Workload(False, False))
assert "keras" in sys.modules and "sklearn" not in sys.modules
import sklearn.ensemble
print(os.environ["XLA_FLAGS"])
"""
    environment = os.environ | {"XLA_FLAGS": "--xla_cpu_enable_fast_math=false"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.startswith("--xla_disable_hlo_passes=")
    assert output.split()[-1] == environment["XLA_FLAGS"]


@pytest.mark.parametrize("name", ["tensorflow", pytest.param("jax", marks=pytest.mark.slow)])
def test_the_device_and_the_flags_can_be_chosen_after_the_import(name, tmp_path):
    script = f"""
import os, sys
from sweep.backends.pack.runtime import import_trainer
import_trainer()
if "{name}" == "jax":
    assert not sys.modules["jax._src.xla_bridge"].backends_are_initialized()
else:
    assert sys.modules["tensorflow.python.eager.context"].context()._physical_devices is None
os.environ["XLA_FLAGS"] = "--xla_dump_to={tmp_path}"
from sweep.training import backend
backend.compile_function(lambda x: x * x)(backend.copy_to_device(2.0))
"""
    subprocess.check_call([sys.executable, "-c", script], env=os.environ | {"KERAS_BACKEND": name})
    assert any(tmp_path.iterdir())
