from pathlib import Path

import pytest

from sweep.backends.ray_job import reject_temporary_directory
from sweep.errors import InputError


def test_a_run_directory_in_a_jobs_working_directory_is_rejected(tmp_path, monkeypatch):
    directory = tmp_path / "session/runtime_resources/working_dir_files/_ray_pkg_0"
    directory.mkdir(parents=True)
    monkeypatch.chdir(directory)
    reject_temporary_directory(tmp_path / "runs/first")
    with pytest.raises(InputError, match="out must be an absolute path"):
        reject_temporary_directory(Path("runs/first"))
