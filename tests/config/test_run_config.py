import subprocess
import sys
from pathlib import Path

import pytest

from sweep.config.compose import list_group_options
from sweep.config.overrides import format_override, parse_override
from sweep.config.run_config import build_run_config
from sweep.config.schema import parse_duration
from sweep.config.sources import ConfigSources
from sweep.errors import InputError


def test_the_default_is_the_papers_survey():
    run_config = build_run_config([])
    units, dropout = run_config.space.varying.axes
    assert (run_config.settings.trials, run_config.space.constants) == (2000, {"epochs": 150})
    assert (units.low, units.high, units.log, dropout.low, dropout.high) == (8, 1023, True, 0, 1)


@pytest.mark.parametrize("space", sorted(set(list_group_options("space")) - {"empty"}))
def test_every_shipped_space_is_valid(space):
    assert len(build_run_config([f"space={space}"]).space.varying.axes) >= 2


@pytest.mark.parametrize(
    ("overrides", "name", "expected"),
    [
        (["space.units.high=64"], "units", {"type": "int", "low": 8, "high": 64, "log": True}),
        (
            ["space.units={type:choice,values:[8,16]}"],
            "units",
            {"type": "choice", "values": [8, 16]},
        ),
        (["space.units=32"], "units", 32),
        (
            ["space.depth={type: int, low: 1, high: 3}"],
            "depth",
            {"type": "int", "low": 1, "high": 3},
        ),
        (["+space.learning_rate=1e-2"], "learning_rate", 0.01),
        (
            ["space.depth.low=1", "space.depth.high=2"],
            "depth",
            {"type": "int", "low": 1, "high": 2},
        ),
        (["epochs=5"], "epochs", 5),
        (["epochs=5", "space.epochs=7"], "epochs", 7),
        (["~space.dropout"], "dropout", None),
    ],
)
def test_space_overrides(overrides, name, expected):
    assert build_run_config(overrides).entries.get(name) == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("trails=3", "trails is not a setting; did you mean 'trials'"),
        ("split.tset=0", "split.tset is not a setting; did you mean 'split.test'"),
        ("search.zoom_trails=3", "search.zoom_trails is not a setting"),
        ("units=3", "did you mean 'space.units'"),
        ("dataset=clevland", "did you mean 'cleveland'"),
        ("cleveland", "not of the form key=value"),
        ("trials=many", "trials: "),
        ("trials=0", "trials must be a whole number from 1"),
        ("seed=-1", "seed must be"),
        ("seed=0,1", "need --multirun"),
        ("space.units={", "space.units: cannot read"),
        ("space.units.hgih=3", "space.units.hgih is not a field of type int; did you mean 'high'"),
        ("space.units.low=2000", r"space.units: low \(2000\) must not exceed high \(1023\)"),
        ("space.units.high=1e6", "space.units must be a whole number"),
        ("space.units.low=8.5", "space.units.low must be a whole number"),
        ("space.dropout.high=1.5", "space.dropout must be a number from 0 to 1"),
        ("space.dropout.log=true", "space.dropout: low .* above 0"),
        ("space.dropout=nan", "space.dropout: a value is a finite number"),
        ("space.unit=8", "space.unit: the model has no such name; did you mean 'units'"),
        ("space.val_loss=1", "fixed column"),
        ("space.seed=1", "fixed column"),
        ("space.units_7=8", "no effect: depth is at most 6"),
        ("space=per_layer space.units=8", "no effect: every layer has its own"),
        ("space.activation=rleu", "did you mean 'relu'"),
        ("metric=f2", "metric: 'f2' is not known; did you mean 'f1'"),
        ("mode=max", "mode must be min"),
        ("time_limit=10", "time_limit must be a span"),
        ("time_limit=1s", "must be at least"),
        ("compute.device=tpu", "compute.device must be"),
        ("model=custom", "needs model.function"),
        ("model=custom model.function=a.b space.x=1 metric=bleu", "mode must be min or max"),
        ("model.asha=true", "need model=custom"),
        ("model.timeout=5s", "need model=custom"),
        ("metric=parameters", "needs a score beside it"),
        ("metric=[loss,val_loss]", "twice"),
        ("metric=[loss,f1]", "f1 can only be the first"),
        ("metric=[loss,parameters] mode=min", "for each of the metrics"),
        ("metric=[loss,parameters] ensemble=4", "need ensemble=0"),
        ("dataset=file export=3", "needs ensemble=0"),
        ("+trails=3", "trails is not a setting; did you mean 'trials'"),
        ("+split.tset=3", "split.tset is not a setting"),
        ("split=3", "split must be a mapping"),
        ("search=zoom search.zoom_trials=3", "search.zoom_trials is not a setting"),
        ("~space.depth", "'space.depth' does not exist"),
        ("~trials", "nothing to remove"),
        ("seed=${sead}", "'sead' not found"),
        ("+experiment=none", "experiment is not a setting"),
        ("hydra.run.dir=here", "does not apply here; use out="),
        ("--config-name=nowhere", "has no nowhere.yaml"),
        ("warm_start=nowhere", "is not a run"),
    ],
)
def test_bad_settings_get_one_line_naming_the_cause(overrides, message):
    with pytest.raises(InputError, match=message) as exception_info:
        build_run_config(overrides.split())
    assert "\n" not in str(exception_info.value)


@pytest.mark.parametrize(
    "text", ["données.csv", "my data (1).csv", "2020", "a=b,c", "${x}", "[y]", "it's"]
)
def test_text_stays_text(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    Path(text).touch()
    run_config = build_run_config(
        ["dataset=file", f"dataset.path={text}", f"dataset.target={text}"]
    )
    dataset = run_config.settings.dataset
    assert (dataset.path, dataset.target) == (str(tmp_path / text), text)
    monkeypatch.chdir("/")
    assert build_run_config(run_config.overrides).settings == run_config.settings


@pytest.mark.parametrize(
    "value", [1, 1e-5, True, None, "a b,'c'", "12", [1, "x"], {"low": 1, "v": ["é"]}]
)
def test_a_python_value_survives_as_an_override(value):
    assert parse_override(format_override("space.x", value)).parse_value() == value


def test_a_users_file_is_found_and_never_shadowed(tmp_path):
    (tmp_path / "space").mkdir()
    for name in ("mine", "paper"):
        (tmp_path / "space" / f"{name}.yaml").write_text(
            "learning_rate: {low: 1e-4, high: 1e-2, log: true}"
        )
    for overrides in (["space=mine"], []):
        assert build_run_config(overrides, ConfigSources(tmp_path)).space.varying.names == (
            "learning_rate",
        )
    (tmp_path / "space" / "mine.yaml").write_text("units: {low: [")
    with pytest.raises(InputError, match=r"mine\.yaml"):
        build_run_config(["space=mine"], ConfigSources(tmp_path))


def test_spans():
    assert [parse_duration(span) for span in ("90s", "10m", "1h30m", "1.5min")] == [
        90,
        600,
        5400,
        90,
    ]


@pytest.mark.parametrize(("override", "status"), [("--help", 0), ("trails=3", 2), ("--bogus", 2)])
def test_help_and_typos_are_answered_before_anything_heavy_is_imported(override, status):
    completed_process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sweep", override],
        capture_output=True,
        text=True,
    )
    lines = completed_process.stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time")}
    assert completed_process.returncode == status
    assert "hydra" in imported or override == "--bogus"
    assert not imported & {"ray", "tensorflow", "keras", "pandas", "scipy"}
    assert len([line for line in lines if not line.startswith("import time")]) == bool(status)
