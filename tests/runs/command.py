"""Run the command line as a user does."""

import subprocess
import sys
import time

import psutil

from sweep.storage import files
from sweep.storage.journal import read_history


def start_command(*arguments, module="sweep", prefix=(), **options):
    command = [*prefix, sys.executable, "-m", module, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, start_new_session=True, **pipes, **options)


def wait_for_exit(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run_command(*arguments, **options):
    return wait_for_exit(start_command(*arguments, **options))


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition did not hold within the timeout"
        time.sleep(0.02)


def count_trials(directory):
    return len(read_history(directory / files.JOURNAL).results)


def list_descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def filter_running(processes):
    def is_running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_running(process)]
