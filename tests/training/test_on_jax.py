import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "selection", ["test_draws or modern", pytest.param("", marks=pytest.mark.slow, id="all")]
)
def test_the_trainer_passes_its_tests_on_jax(selection):
    """Keras picks its backend once, so this takes another process."""
    names = ("test_against_keras.py", "test_training.py", "test_draws.py")
    paths = [Path(__file__).with_name(name) for name in names]
    check = "import keras, pytest; assert keras.backend.backend() == 'jax'; exit(pytest.main())"
    done = subprocess.run(
        [sys.executable, "-c", check, "-q", "-p", "no:cacheprovider", "-k", selection, *paths],
        env=os.environ | {"KERAS_BACKEND": "jax"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
