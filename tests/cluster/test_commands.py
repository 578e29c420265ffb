"""The Makefile's targets and install.sh, with stubs for the programs that they call."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[2]
RAY_STUB = f"""#!{sys.executable} -S
import json, os, sys
print(json.dumps(sys.argv[1:]))
sys.exit(sys.argv[1] == os.environ.get("FAILING"))
"""


def write_executable(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def run_make(directory, *message):
    """Return the calls to the `ray` stub, and the completed make process."""
    write_executable(directory / "bin/ray", RAY_STUB)
    command = ["make", "-s", "-f", ROOT / "cluster/targets.mk", "VENV=.", "PYTHON=true", *message]
    process = subprocess.run(
        command, cwd=directory, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True
    )
    return [json.loads(line) for line in process.stdout.splitlines()], process


def test_targets_pass_arguments_to_ray_unchanged(tmp_path):
    arguments = ["dataset.path=data/my table (1).csv", "dataset.ignore=[a,b]"]
    targets = [f"cluster-{step}" for step in ("up", "submit", "watch", "fetch", "down")]
    calls, process = run_make(
        tmp_path, *targets, f"ARGS={shlex.join(arguments)}", "DATA=my table (1).csv"
    )
    steps = ["up", "rsync-up", "exec", "attach", "rsync-down", "rsync-down", "down"]
    assert ([call[0] for call in calls], process.returncode) == (steps, 0)
    assert "my table (1).csv" in calls[1]
    assert shlex.split(calls[2][-1])[-3:] == ["compute=cluster", *arguments]


@pytest.mark.parametrize(("force", "is_terminated"), [("", False), ("0", False), ("1", True)])
def test_a_failed_fetch_keeps_the_cluster_unless_forced(tmp_path, force, is_terminated):
    calls, process = run_make(tmp_path, "cluster-down", "FAILING=rsync-down", f"FORCE={force}")
    assert [call[0] for call in calls] == ["rsync-down", *["down"] * is_terminated]
    assert (process.returncode == 0) == is_terminated
    assert ("FORCE=1" in process.stderr) != is_terminated


def run_installer(home, version="3.12.3", venv=True, tmux=True):
    """Run install.sh. The Python stub exits with 99 when asked to create the environment."""
    if version:
        cases = f"--version) echo Python {version};; -c) exit {int(not venv)};; -m) exit 99;;"
        write_executable(home / "bin/python3", f"#!/bin/sh\ncase $1 in {cases} esac\n")
    if tmux:
        write_executable(home / "bin/tmux", "")
    for name in ("uname", "basename", "dirname"):
        (home / "bin" / name).symlink_to(shutil.which(name))
    command = [shutil.which("sh"), ROOT / "cluster/install.sh", "."]
    environment = {"PATH": home / "bin", "HOME": home}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("version", [f"3.{minor}.2" for minor in (1, *range(9, 17))])
def test_install_accepts_the_supported_python_versions(tmp_path, version):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    is_supported = version in SpecifierSet(project["requires-python"])
    assert run_installer(tmp_path, version).returncode == (99 if is_supported else 1)


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ({"version": "3.10.12"}, "python3 is Python 3.10.12"),
        ({"version": None}, "python3 is missing"),
        ({"venv": False}, "apt install python3-venv"),
        ({"tmux": False}, "apt install tmux"),
    ],
)
def test_a_missing_requirement_is_reported_in_one_line(tmp_path, machine, message):
    process = run_installer(tmp_path, **machine)
    [line] = process.stderr.splitlines()
    assert (process.returncode, process.stdout) == (1, "")
    assert message in line
