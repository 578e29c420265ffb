import gc
import os

import pytest

from sweep.backends import start

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
start.prepare_import(local=True)
# Each full collection would traverse the modules of TensorFlow, Ray and Plotly.
gc.set_threshold(100_000)


@pytest.fixture(scope="module")
def local_ray():
    with start.start_local_ray(cpus=4):
        yield
