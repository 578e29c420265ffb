"""`out=s3://...` against a real server. A machine here is a home directory with its own cache."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep.storage import files
from sweep.storage.journal import read_history
from tests.cluster.rehearsal.checks import assert_true, wait_and_assert, wait_until
from tests.cluster.rehearsal.dependencies import ROOT
from tests.cluster.rehearsal.s3_server import BUCKET, S3Server

REQUIRED_PROGRAMS = ["weed"]
_OUTAGE_SECONDS = 60
_TRIAL_COUNT, _STEP_COUNT, _FILE_COUNT = 130, 3, 8
# A trial fails if its files do not match its step.
_FUNCTION_SOURCE = f"""
import os, time

def train(config, trial):
    first_step = trial.step
    paths = [trial.folder / f"part{{index}}" for index in range({_FILE_COUNT})]
    assert not first_step or all(p.read_text() == f"{{config}} {{first_step}}" for p in paths)
    for step in range(first_step + 1, {_STEP_COUNT + 1}):
        time.sleep(seconds := float(os.environ["STEP_SECONDS"]))
        print("step", step)
        for path in paths:
            path.write_text(f"{{config}} {{step}}")
        trial.report({{"loss": config["x"] + seconds, "first_step": first_step}})
"""
_READ_FUNCTION_RUN = f"""
import json, sys, sweep
result = sweep.open_run(sys.argv[1])
print(json.dumps({{
    "trials": result.trials.to_dict("list"),
    "report_count": len(result.curves),
    "log": result.stored.read_log_tail(0, 100)[0].decode(),
    "winner": result.winner["x"],
    "file": (result.files / "part{_FILE_COUNT - 1}").read_text(),
}}))
"""
# Arrow completes the upload of a stream that is garbage collected, which these must not be.
_ABANDON_UPLOADS = """
import contextlib, io, sys
from sweep.storage.remote.store import ObjectStore
for size in (1, 30 * 2**20):
    with contextlib.suppress(KeyError):
        ObjectStore(sys.argv[1]).upload_object("file", io.BytesIO(bytes(size)), size, {}.popitem)
"""


@dataclass(frozen=True)
class Command:
    process: subprocess.Popen[bytes]
    log_path: Path

    def finish(self, description: str, exit_code: int = 0, expected_text: str = "") -> str:
        """Wait for the command, check its outcome, and return its output."""
        wait_until(description, lambda: self.process.poll() is not None)
        output = self.log_path.read_text()
        is_expected = self.process.returncode == exit_code and expected_text in output
        assert_true(description, is_expected and "Traceback" not in output, output)
        return output


@dataclass(frozen=True)
class Site:
    """The server, and the commands that have been started on any machine."""

    directory: Path
    server: S3Server
    cleanup: ExitStack

    def start_python(self, machine: str, *arguments: object, **variables: str) -> Command:
        (home := self.directory / machine).mkdir(exist_ok=True)
        descriptor, log_path = tempfile.mkstemp(".log", dir=self.directory)
        variables = {"XDG_CACHE_HOME": str(home), "PYTHONPATH": str(ROOT), **variables}
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=home,
            env=os.environ | self.server.environment | variables,
            stdout=descriptor,
            stderr=descriptor,
        )
        os.close(descriptor)
        self.cleanup.callback(process.kill)
        return Command(process, Path(log_path))

    def count_cached_results(self, machine: str, run_name: str) -> int:
        paths = (self.directory / machine).glob(f"zoomsweep/*/{BUCKET}/{run_name}/{files.JOURNAL}")
        return sum(len(read_history(path).results) for path in paths)

    def start_dashboard(self, machine: str, url: str) -> str:
        """Return the address of the list of runs."""
        log_path = self.start_python(machine, "-m", "sweep.dashboard", url, "--port=0").log_path
        match = wait_until(
            "the dashboard", lambda: re.search(r"http://\S+/ ", log_path.read_text())
        )
        return f"{match[0].strip()}runs"


def run_scenarios(_datacenter: object, names: list[str]) -> None:
    """Run the named scenarios. The caller's network namespace must have no route out."""
    with tempfile.TemporaryDirectory(prefix="s3") as directory, ExitStack() as cleanup:
        site = Site(Path(directory), S3Server(Path(directory, "server")), cleanup)
        cleanup.callback(site.server.kill_process)
        for name in names:
            SCENARIOS[name](site)
        texts = [path.read_bytes() for path in site.directory.glob("*.log")]
        texts += site.server.read_objects().values()
        keys = [value.encode() for name, value in site.server.environment.items() if "KEY" in name]
        assert_true("no object or log has a key", not any(k in t for k in keys for t in texts))


def _check_commands(site: Site) -> None:
    upload = site.start_python("head", "-c", _ABANDON_UPLOADS, f"s3://{BUCKET}/abandoned")
    assert_true("abandoning an upload prints nothing", not upload.finish("two abandoned uploads"))
    assert_true(
        "an abandoned upload never appears", "abandoned/file" not in site.server.read_objects()
    )
    url, table = f"s3://{BUCKET}/runs/table", site.directory / "table.csv"
    rows = (f"{index % 17},{index % 5},{int(index % 17 > 8)}\n" for index in range(200))
    table.write_text("".join(("a,b,y\n", *rows)))
    search = (
        *("-m", "sweep", "dataset=file", f"dataset.path={table}", "dataset.target=y", "trials=4"),
        *("epochs=5", "space.units=8", "space.depth=1", "ensemble=2"),
    )
    site.start_python("head", *search, f"out={url}").finish("a table's run", 0, url)
    site.start_python("head", *search, f"out={url}", AWS_SECRET_ACCESS_KEY="wrong").finish(
        "a wrong key is reported", 2, "SIGNATURE"
    )
    site.start_python("head", *search, "out=s3://missing/run").finish(
        "a missing bucket is reported", 2, "does not exist"
    )
    site.start_python("resume", *search, f"out={url}").finish(
        "another machine finds the run finished", 0, "already finished"
    )
    (copy := site.directory / "copy").mkdir()
    for name, contents in site.server.read_objects("runs/table").items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(contents)
    outputs = {
        site.start_python("predict", "-m", "sweep.predict", run, table).finish(f"predict {run}")
        for run in (url, copy)
    }
    assert_true("a plain copy of the objects predicts the same", len(outputs) == 1)
    site.start_python("export", "-m", "sweep.export", url, "model.onnx").finish("export")
    site.server.filesystem.delete_file(f"{BUCKET}/runs/table/{files.REPORT}")
    site.start_python("report", "-m", "sweep.report", url).finish("report", 0, url)
    assert_true("the report is uploaded", files.REPORT in site.server.read_objects("runs/table"))
    warm_start = (f"warm_start={url}", "seed=0", f"out=s3://{BUCKET}/runs/multirun")
    site.start_python("warm", *search, "--multirun", *warm_start).finish("a multirun's warm start")
    source_networks = site.server.read_objects(f"runs/table/{files.NETWORKS}")
    copied_names = {Path(key).name for key in site.server.read_objects("runs/multirun")}
    assert_true("it has copied the source's networks", copied_names & source_networks.keys())
    names = [run["name"] for run in _read_json(site.start_dashboard("all", f"s3://{BUCKET}/runs"))]
    assert_true("the dashboard lists both runs", len(names) == 2 and "table" in names, names)


def _check_failures(site: Site) -> None:
    url, server = f"s3://{BUCKET}/function", site.server
    (source := site.directory / "model.py").write_text(_FUNCTION_SOURCE)

    def start_driver(machine: str, *overrides: str, step_seconds: int = 2) -> Command:
        return site.start_python(
            machine,
            *("-m", "sweep", "model=custom", f"model.function={source}:train", f"out={url}"),
            *("space.x={type:float,low:0,high:1}", f"trials={_TRIAL_COUNT}", "search=random"),
            *("model.asha=false", "finalists=0", "compute.cpus=4", *overrides),
            STEP_SECONDS=str(step_seconds),
        )

    def count_results(machine: str) -> int:
        return site.count_cached_results(machine, "function")

    first = start_driver("first")
    wait_until("the first results", lambda: count_results("first"))
    dashboard = site.start_dashboard("viewer", url)
    assert_true("the dashboard shows the run as active", _read_json(dashboard)[0]["active"])
    start_driver("second").finish("a second driver is refused", 2, "already running")

    server.kill_process()
    time.sleep(_OUTAGE_SECONDS)
    result_count = count_results("first")
    server.start_process()
    wait_and_assert(
        f"the {result_count} results from before and during an outage reach the dashboard",
        lambda: count_results("viewer") >= result_count,
    )
    assert_true("the driver has survived", first.process.poll() is None, first.log_path.read_text())

    # More results have arrived during that long upload.
    result_count = count_results("first")
    wait_until("the end of the backlog", lambda: count_results("viewer") >= result_count)
    first.process.kill()
    first.process.wait()
    result_count = count_results("first")
    shutil.rmtree(site.directory / "first", ignore_errors=True)
    frozen = start_driver("frozen")
    match = wait_until("a resume", lambda: re.search(r"from (\d+)", frozen.log_path.read_text()))
    assert_true(
        f"another machine resumes a killed driver's run from {match[1]} of {result_count} results",
        int(match[1]) >= result_count - 4,  # one for each worker
    )

    wait_until("new results", lambda: count_results("viewer") > result_count + 4)
    frozen.process.send_signal(signal.SIGSTOP)
    start_driver("last", step_seconds=0).finish("another driver takes over from a frozen one")
    objects = _read_run_objects(server)
    frozen.process.send_signal(signal.SIGCONT)
    frozen.finish("the frozen driver stops when it continues", 1, "taken over")
    assert_true("it has changed no object", _read_run_objects(server) == objects)
    assert_true(
        f"the run has {len(objects):,} objects, and no checkpoint",
        len(objects) > 1000 and not any(key.startswith(files.CHECKPOINTS) for key in objects),
    )
    _check_function_run(site, url, objects)

    # Its own trial is slower, and so worse, than those of the source.
    overrides = (f"warm_start={url}", f"out={url}-warm", "trials=1")
    start_driver("warm", *overrides).finish("a warm start from that run")
    site.start_python("warm-reader", "-c", _READ_FUNCTION_RUN, f"{url}-warm").finish(
        "its winner's files are downloaded from the source run"
    )


def _check_function_run(site: Site, url: str, objects: dict[str, bytes]) -> None:
    run = json.loads(site.start_python("reader", "-c", _READ_FUNCTION_RUN, url).finish("open_run"))
    trials = run["trials"]
    expectations = {
        "each trial has one result": trials["trial"] == list(range(_TRIAL_COUNT)),
        "no trial has failed": set(trials["status"]) == {"ok"},
        "each report is kept": run["report_count"] == _TRIAL_COUNT * _STEP_COUNT,
        "trials have continued from checkpoints": any(trials["first_step"]),
        "each trial has its own files": all(
            f"{x}".encode() in objects[f"{files.get_trial_path(trial)}/part0"]
            for trial, x in zip(trials["trial"], trials["x"], strict=True)
        ),
        "the winner's files are downloaded": str(run["winner"]) in run["file"],
        "a log is downloaded": f"step {_STEP_COUNT}" in run["log"],
    }
    for description, is_met in expectations.items():
        assert_true(description, is_met, run)


def _read_run_objects(server: S3Server) -> dict[str, bytes]:
    objects = server.read_objects("function")
    return {key: contents for key, contents in objects.items() if "/leases/" not in key}


def _read_json(url: str) -> Any:
    with urllib.request.urlopen(url) as response:
        return json.load(response)


SCENARIOS = {"s3-commands": _check_commands, "s3-failures": _check_failures}
