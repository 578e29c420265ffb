"""Defaults that follow from other settings."""

import json

import pytest

from sweep.config.run_config import build_run_config

SIZES = {
    "units": {"low": 96, "high": 192},
    "epochs": {"low": 8, "high": 32},
    "batch_size": 256,
    "round_size": 4,
}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", ("survey", 2000, None, 0, 5)),
        ("dataset=file", ("zoom", None, "3m", 16, 0)),
        ("space=tabular", ("zoom", None, "3m", 16, 0)),
        ("dataset=file time_limit=1m", ("zoom", None, "1m", 16, 0)),
        ("dataset=file trials=30 finalists=2", ("zoom", 30, None, 16, 2)),
        ("dataset=file ensemble=0 search=random", ("random", 2000, None, 0, 5)),
        ("dataset=file space=full", ("survey", 2000, None, 0, 5)),
        ("dataset=file metric=[loss,parameters]", ("zoom", None, "3m", 0, 5)),
        ("space.units=8 space.dropout=0.1", ("survey", 1, None, 0, 0)),
        ("space=empty search=zoom trials=9 finalists=3", ("zoom", 1, None, 0, 1)),
        ("search=paper_zoom search.schedule=[9,3]", ("paper_zoom", 12, None, 0, 5)),
    ],
)
def test_search_trials_time_ensemble_and_finalists(overrides, expected):
    s = build_run_config(overrides.split()).settings
    assert (s.search["name"], s.trials, s.time_limit, s.ensemble, s.finalists) == expected


@pytest.mark.parametrize(
    ("override", "name", "expected", "round_size"),
    [
        ("seed=0", "units", (96, 192), 4),
        ("seed=0", "batch_size", (256,), 4),
        ("space.units.high=64", "units", (64,), 4),
        ("space.units.high=150", "units", (96, 150), 4),
        ("epochs=20", "epochs", (20,), 4),
        ("search.round_size=7", "epochs", (8, 32), None),
    ],
)
def test_explicit_values_override_auto(override, name, expected, round_size):
    run_config = build_run_config(["dataset=file", override]).resolve_sizes(SIZES)
    assert (run_config.space.get_extreme_values(name), run_config.round_size) == (
        expected,
        round_size,
    )
    assert not run_config.warnings


@pytest.mark.parametrize("key", ["out", "warm_start"])
@pytest.mark.parametrize(("version", "is_tabular"), [(1, False), (2, True)])
def test_a_table_stored_in_format_1_keeps_the_papers_space(tmp_path, key, version, is_tabular):
    stored = {"format": version, "identity": {}, "task": "binary", "overrides": ["dataset=file"]}
    (tmp_path / "run.json").write_text(json.dumps(stored))
    run_config = build_run_config(["dataset=file", f"{key}={tmp_path}"])
    assert ("frequencies" in run_config.entries, bool(run_config.settings.ensemble)) == (
        is_tabular,
    ) * 2
    assert run_config.settings.search["name"] == (
        "survey" if (key, version) == ("out", 1) else "zoom"
    )
