import os
import subprocess
import sys

import pytest

from sweep.backends import cuda


@pytest.fixture
def wheel_directory(tmp_path, monkeypatch):
    directory = tmp_path / "site packages/nvidia"
    for name in ("cudnn/lib", "cublas/lib", "cuda_nvcc/bin/ptxas"):
        (directory / name).mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(directory.parent)] * 2)
    return directory


def test_wheel_libraries_precede_the_library_path(wheel_directory, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/local/cuda/lib")
    expected = f"{wheel_directory}/cublas/lib:{wheel_directory}/cudnn/lib:/usr/local/cuda/lib"
    assert cuda.build_library_environment() == {"LD_LIBRARY_PATH": expected}

    environment = os.environ | {"PYTHONPATH": str(wheel_directory.parent)}
    command = [sys.executable, "-S", "-m", cuda.__name__]
    assert subprocess.check_output(command, env=environment, text=True) == f"{expected}\n"


def test_an_unset_library_path_stays_unset(wheel_directory, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    assert cuda.build_library_environment() == {}


def test_the_wheel_compiler_is_selected_only_if_installed(wheel_directory):
    flag = f'--xla_gpu_cuda_data_dir="{wheel_directory}/cuda_nvcc"'
    assert cuda.build_compiler_flags() == [flag]
    (wheel_directory / "cuda_nvcc/bin/ptxas").rmdir()
    assert cuda.build_compiler_flags() == []
