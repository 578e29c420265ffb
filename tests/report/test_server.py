"""The dashboard's server, and the commands that it writes."""

import http.client
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sweep.config.overrides import parse_override
from sweep.config.run_config import build_run_config
from sweep.dashboard.region import build_region_command
from sweep.dashboard.run_cache import RunCache
from sweep.dashboard.server import create_server
from sweep.errors import InputError
from sweep.reporting.analysis.searched import collect_searched_trials
from sweep.storage.manifest import read_manifest
from sweep.storage.run import read_run
from sweep.tuning.warm_start import load_warm_start
from tests.report.browsing import serve_dashboard
from tests.report.synthetic import MIXED_SPACE, WIDTH_DROPOUT_SPACE, make_run, open_active_run


def parse_command(command):
    return dict(override.split("=", 1) for override in shlex.split(command)[3:])


def test_a_regions_bounds_lie_inside_the_space_and_the_box(tmp_path):
    searched, rng = (
        collect_searched_trials(make_run(tmp_path, 0, space=MIXED_SPACE)),
        np.random.default_rng(0),
    )
    for _ in range(200):
        units, rate = 2 ** rng.uniform([2, 7], [6, 11]), 10 ** rng.uniform([-2.5, -5], [0, -3])
        overrides = parse_command(
            build_region_command(searched, {0: units + np.array([0, 1]), 3: rate})
        )
        low, high = (int(overrides[f"space.units.{end}"]) for end in ("low", "high"))
        assert max(8, units[0]) <= low <= high <= min(1024, units[1] + 1)
        bounds = [float(overrides[f"space.learning_rate.{end}"]) for end in ("high", "low")]
        assert bounds == pytest.approx(np.clip(rate, 1e-4, 0.1), rel=0.01)


def test_a_regions_command_is_accepted_whether_or_not_its_values_were_tried(tmp_path):
    directory = shutil.copytree(
        Path(__file__).parents[1] / "storage" / "released" / "format_1", tmp_path / "run"
    )
    searched, identity = (
        collect_searched_trials(read_run(directory)),
        read_manifest(directory)["identity"],
    )
    tried = {config["units"] for config in searched.configs}

    for width in (min(tried), min(set(range(8, 17)) - tried)):
        command = build_region_command(searched, {0: [width - 0.4, width + 0.4], 1: [0.1, 0.3]})
        request = build_run_config(shlex.split(command)[3:])
        assert request.space.constants["units"] == width
        assert bool(load_warm_start(request, identity)[0]) == (width in tried)


def test_a_regions_command_quotes_names_and_drops_the_old_search(tmp_path):
    space = WIDTH_DROPOUT_SPACE | {
        "kind": {"type": "choice", "values": ["a", "it's", "$(b) c", "d"]}
    }
    run = make_run(tmp_path / "my run; x", 9, space=space)
    searched = collect_searched_trials(replace(run, overrides=[*run.overrides, "search=grid"]))
    *overrides, values, source, _ = shlex.split(build_region_command(searched, {2: [0.6, 2.4]}))[3:]
    assert [*overrides, source] == ["dataset=cleveland", "search=zoom", f"warm_start={run.folder}"]
    assert parse_override(values).parse_value() == ["it's", "$(b) c"]
    for box in ({0: [8.2, 8.7]}, {1: [1.1, 1.2]}, {2: [0.4, 0.6]}):
        with pytest.raises(InputError, match="holds no value"):
            build_region_command(searched, box)


@pytest.mark.parametrize("watched", ["", "group", "group/run"])
def test_a_regions_run_appears_in_the_dashboard_that_proposed_it(watched, tmp_path):
    searched = collect_searched_trials(make_run(tmp_path / "group" / "run", 3))
    out = Path(parse_command(build_region_command(searched, {1: [0.1, 0.3]}))["out"])
    make_run(out, 1)
    assert RunCache(tmp_path / watched).list_states()[0]["name"].endswith(out.name)


def test_the_surrogate_is_refitted_only_when_the_run_has_grown_or_ended(tmp_path):
    watcher = RunCache(tmp_path)
    with open_active_run(tmp_path / "run") as writer:
        writer.add_survey(30)
        first = watcher.get_snapshot("run").canvas
        assert watcher.get_snapshot("run").canvas is first
        writer.add_survey(1)
        assert len(watcher.get_snapshot("run").canvas.rows) == 31
        assert watcher.get_snapshot("run").canvas.surfaces is first.surfaces
    assert watcher.get_snapshot("run").canvas.surfaces is not first.surfaces
    with pytest.raises(InputError, match="no run named"):
        watcher.get_snapshot("../run")


def test_only_loopback_host_headers_are_accepted(tmp_path):
    def get_status(host, path):
        connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
        connection.request("GET", path, headers={"Host": host})
        with connection.getresponse() as response:
            return response.status

    with serve_dashboard(tmp_path) as server:
        for path in ("/_dash-layout", "/runs"):
            assert (get_status("localhost:1", path), get_status("other.invalid", path)) == (
                200,
                400,
            )


def test_a_busy_port_or_a_missing_directory_gives_a_one_line_error(tmp_path):
    with serve_dashboard(tmp_path) as server, pytest.raises(InputError, match="try another --port"):
        create_server(tmp_path, "127.0.0.1", server.server_port)
    overrides = [sys.executable, "-m", "sweep.dashboard", tmp_path / "none"]
    completed_process = subprocess.run(overrides, capture_output=True, text=True)
    assert (completed_process.returncode, completed_process.stderr.count("\n")) == (2, 1)


def test_a_training_run_is_listed_before_a_more_recent_one(tmp_path):
    with open_active_run(tmp_path / "training"):
        make_run(tmp_path / "later", 1)
        assert [state["name"] for state in RunCache(tmp_path).list_states()] == [
            "training",
            "later",
        ]
