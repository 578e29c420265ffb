"""Every command on a page runs as shown."""

import ast
import shlex
from dataclasses import asdict, replace
from unittest import mock

import pandas as pd
import pytest

import sweep
from sweep.config.run_config import build_run_config
from sweep.dashboard.region import build_region_command
from sweep.errors import InputError
from sweep.report.commands import build_resume_command
from sweep.report.header import build_header
from sweep.reporting.analysis.searched import collect_searched_trials
from tests.report.synthetic import WIDTH_DROPOUT_SPACE, make_run

FUNCTION_OVERRIDES = (
    "model=custom model.function=a.py:f space.x={values:[1,2]} space.y={values:[0,1]}"
)


def train(config, data=None):
    return config["dropout"]


def capture_request(call):
    """Return the request and the table that a call of `sweep.run` would execute."""
    with mock.patch("sweep.pipeline.execute_run") as execute, mock.patch("sweep.api.open_run"):
        call()
    return execute.call_args.args


def make_run_for(directory, first_run_config, latest_request=None):
    settings = asdict((latest_request or first_run_config).settings)
    return replace(make_run(directory, 3), overrides=first_run_config.overrides, settings=settings)


@pytest.mark.parametrize(
    ("first", "latest"),
    [
        ("time_limit=1m finalists=2 compute.cpus=8", "trials=40"),
        ("trials=9", "time_limit=2m search.zoom_trials=7 export=2"),
        (
            f"{FUNCTION_OVERRIDES} stop.no_improvement=9 constraints=['size<=2']",
            f"{FUNCTION_OVERRIDES} stop.target=0 constraints=['size<=1']",
        ),
        (FUNCTION_OVERRIDES, f"{FUNCTION_OVERRIDES} analysis.width=x analysis.dropout=y"),
        ("space=tabular", "space=tabular time_limit=9m"),
        ("model=custom model.command=[Rscript,a.R,'{x}'] space.x={values:[1,2]}",) * 2,
    ],
)
def test_the_resume_command_gives_the_latest_invocations_settings(tmp_path, first, latest):
    latest_request = build_run_config([*latest.split(), f"out={tmp_path}"])
    run = make_run_for(tmp_path, build_run_config(first.split()), latest_request)
    command = build_resume_command(run)
    assert build_run_config(shlex.split(command)[3:]).settings == latest_request.settings
    assert "5000" not in command.replace(str(tmp_path), "")


@pytest.mark.parametrize("keywords", [{"model": train}, {}, {"model": lambda config: 0}])
def test_a_run_from_python_shows_an_equivalent_python_call(tmp_path, keywords):
    frame, directory = pd.DataFrame({"it's": [1]}), tmp_path / "my 'run'"
    settings = {"data": frame, "target": "it's", "space": WIDTH_DROPOUT_SPACE, "out": directory}
    run_config, _ = capture_request(lambda: sweep.run(**keywords, **settings))
    run = make_run_for(directory, run_config)
    variables = {"sweep": sweep, "data": frame, "train": train, "function": keywords.get("model")}

    command = build_resume_command(run)
    repeated, repeated_frame = capture_request(lambda: eval(command, variables))
    assert (repeated.settings, repeated.python_inputs) == (
        run_config.settings,
        run_config.python_inputs,
    )
    assert repeated_frame is frame

    command = build_region_command(collect_searched_trials(run), {1: [0.1, 0.3]})
    narrowed, _ = capture_request(lambda: eval(command, variables))
    assert narrowed.space.get_extreme_values("dropout") == (0.1, 0.3)
    assert ast.parse(command).body[0].value.func.attr == "run"


def test_an_unfinished_run_is_named_after_its_function_and_shows_no_placeholder(tmp_path):
    run_config, _ = capture_request(lambda: sweep.run(model=train, space=WIDTH_DROPOUT_SPACE))
    run = replace(make_run_for(tmp_path, run_config), task="custom", planned=0)
    header = build_header(collect_searched_trials(run))
    assert (header.facts, header.state) == (["train"], "stopped before its first trial")


def test_a_hydra_sweep_shows_only_its_own_command(tmp_path):
    model = {"function": "app", "arguments": {"hydra_command": "python app.py -m"}}
    searched = collect_searched_trials(replace(make_run(tmp_path, 3), settings={"model": model}))
    header = build_header(searched)
    assert header.resume_command == "python app.py -m" and "Python" not in header.resume_label
    with pytest.raises(InputError, match="Hydra"):
        build_region_command(searched, {1: [0.1, 0.3]})
