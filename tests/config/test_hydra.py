"""What Hydra's own documentation leads a user to expect."""

from dataclasses import asdict
from pathlib import Path

import pytest
import yaml

from sweep.__main__ import main
from sweep.config.multirun import expand_jobs
from sweep.config.run_config import build_run_config
from sweep.config.sources import ConfigSources
from sweep.errors import InputError

FILES = {
    "space/linked.yaml": "epochs: {type: int, low: 2, high: '${epochs}'}",
    "experiment/quick.yaml": """# @package _global_
defaults:
  - override /dataset: combined
  - override /search: random
trials: 7
width: 24
space: {units: {high: '${width}'}}
""",
    "keys.yaml": "{dataset: {name: file, target: y}, trials: 7}",
    "groups.yaml": "{defaults: [{dataset: file}, _self_], dataset: {target: y}, trials: 7}",
    "overriding.yaml": "{defaults: [override dataset: file], dataset: {target: y}, trials: 7}",
    "extending.yaml": "{defaults: [config, _self_], dataset: {name: file, target: y}, trials: 7}",
    "nested.yaml": "{defaults: [groups, _self_], seed: 0}",
    "mistyped.yaml": "trails: 7",
    "unfinished.yaml": "{n: '???', seed: '${n}'}",
    "launching.yaml": "hydra: {sweeper: {params: {seed: '1,2'}}}",
    "listed.yaml": "[1, 2]",
}


@pytest.fixture
def config_directory(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_interpolation_sees_the_command_line(config_directory, monkeypatch):
    monkeypatch.setenv("HOME_OF_RUNS", "/somewhere")
    overrides = ["space=linked", "epochs=20", "seed=3", "out=${oc.env:HOME_OF_RUNS}/s${seed}"]
    run_config = build_run_config(
        [*overrides, "+n=9", "trials=${n}"], ConfigSources(config_directory)
    )
    assert (run_config.space.get_extreme_values("epochs"), run_config.warnings) == ((2, 20), [])
    assert (run_config.settings.out, run_config.settings.trials) == ("/somewhere/s3", 9)
    assert build_run_config(["out=${hydra:runtime.cwd}/a"]).settings.out == f"{Path.cwd()}/a"


@pytest.mark.parametrize("name", ["keys", "groups", "overriding", "extending.yaml", "nested"])
def test_a_main_file_in_any_of_hydras_styles_equals_its_overrides(config_directory, name):
    run_config = build_run_config(["seed=2"], ConfigSources(config_directory, name))
    overrides = ["dataset=file", "dataset.target=y", "trials=7", "seed=2"]
    assert run_config.settings == build_run_config(overrides).settings


def test_config_yaml_is_the_main_file_and_the_stored_overrides_find_it_again(config_directory):
    (config_directory / "config.yaml").write_text(
        "{defaults: [{space: full}, _self_], trials: 7, epochs: 3}"
    )
    run_config = build_run_config(["dataset=combined"], ConfigSources(config_directory))
    assert (run_config.settings.trials, "depth" in run_config.entries) == (7, True)
    assert build_run_config(run_config.overrides).settings == run_config.settings


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mistyped", "trails is not a setting; did you mean 'trials'"),
        ("unfinished", "Missing mandatory value: n"),
        ("launching", "hydra.sweeper.params does not apply"),
        ("listed", "must be a mapping"),
        ("kays", "did you mean 'keys'"),
    ],
)
def test_a_bad_main_file_gets_one_line(config_directory, name, message):
    with pytest.raises(InputError, match=message) as exception_info:
        build_run_config([], ConfigSources(config_directory, name))
    assert "\n" not in str(exception_info.value)


def test_an_experiment_chooses_groups_and_the_command_line_wins(config_directory):
    run_config = build_run_config(
        ["+experiment=quick", "width=16", "dataset=cleveland"], ConfigSources(config_directory)
    )
    settings = run_config.settings
    assert (settings.dataset.name, settings.search["name"]) == ("cleveland", "random")
    assert (settings.trials, run_config.space.get_extreme_values("units")) == (7, (8, 16))


def test_the_manuals_main_file(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    (tmp_path / "config.yaml").write_text(page.partition("```yaml\n")[2].partition("```")[0])
    (tmp_path / "customers.csv").touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    space = build_run_config(["epochs=20", "widest=64"], ConfigSources(tmp_path)).space
    assert (space.get_extreme_values("units"), space.get_extreme_values("epochs")) == (
        (8, 64),
        (5, 20),
    )


def test_a_replaced_entry_keeps_its_position_so_a_stored_run_replays():
    assert list(build_run_config(["space.units={values:[8,9]}"]).entries)[:2] == [
        "units",
        "dropout",
    ]


def test_cfg_job_prints_the_settings(config_directory, capsys):
    def read_printed_config(*flags):
        assert (
            main(
                ["-cd", str(config_directory), "space=linked", "epochs=20", "--cfg", "job", *flags]
            )
            == 0
        )
        return yaml.safe_load(capsys.readouterr().out)

    assert read_printed_config()["space"]["epochs"]["high"] == "${epochs}"
    assert read_printed_config("--resolve", "-p", "space.epochs")["high"] == 20


@pytest.mark.parametrize("overrides", [[], ["dataset=file"]])
def test_help_lists_every_key_with_its_true_default(overrides, capsys):
    main([*overrides, "--help"])
    lines = capsys.readouterr().out.partition("keys, ")[2].partition("examples:")[0].splitlines()
    pairs = (line.strip().split("=", 1) for line in lines[1:] if line)
    listed = {key: yaml.safe_load(text) for key, text in pairs}
    expected = {}
    for key, value in asdict(build_run_config(overrides).settings).items():
        is_section = isinstance(value, dict)
        expected |= {f"{key}.{k}": v for k, v in value.items()} if is_section else {key: value}
    assert listed == expected


def test_multirun_takes_hydras_sweeps_and_names_runs_by_what_differs():
    overrides = [
        "dataset=glob(c*,exclude=*kaggle)",
        "seed=range(0,2)",
        "space.units={low:1,high:2}",
    ]
    jobs = expand_jobs([*overrides, "metric=[loss,parameters]"], ConfigSources())
    assert [job.label for job in jobs] == [
        f"dataset={name},seed={seed}" for name in ("cleveland", "combined") for seed in (0, 1)
    ]
    assert jobs[0].overrides[2:] == ["space.units={low:1,high:2}", "metric=[loss,parameters]"]
    paths = expand_jobs(["dataset.path=../a (1).csv,b/c.csv"], ConfigSources())
    assert [job.label for job in paths] == ["dataset.path=a_1_.csv", "dataset.path=c.csv"]
    for override in ("seed=range(0,1000000000)", "seed=interval(0,1)", "space=glob(z*)"):
        with pytest.raises(InputError):
            expand_jobs([override], ConfigSources())
