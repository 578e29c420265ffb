"""A run of each released format must open, whole, in every later version. Never regenerate."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import sweep
from sweep.__main__ import main
from sweep.config.identity import choose_run_directory, compute_identity
from sweep.config.run_config import build_run_config
from sweep.report.page import write_report
from sweep.reporting.analysis.findings import analyze_run
from sweep.storage import files
from sweep.storage.manifest import read_manifest

TRIALS = {"format_1": {"survey": 12, "zoom": 4, "final": 5}, "format_2": {"survey": 3}}


@pytest.fixture(params=TRIALS)
def run_directory(request, tmp_path):
    # Stored without its report, which is 5 MB of Plotly.
    return shutil.copytree(
        Path(__file__).with_name("released") / request.param, tmp_path / request.param
    )


@pytest.fixture
def patients():
    [table] = (Path(sweep.__file__).parent / "data" / "heart").glob("*.csv")
    return pd.read_csv(table).head(303)


def test_it_opens_with_its_trials_answer_and_report(run_directory):
    result = sweep.open_run(run_directory)
    pd.testing.assert_frame_equal(result.trials, pd.read_parquet(run_directory / files.TRIALS))
    assert result.trials["stage"].value_counts().to_dict() == TRIALS[run_directory.name]
    if run_directory.name == "format_1":
        assert (len(result.stored.regions), result.stored.curves["trial"].nunique()) == (1, 5)
        assert result.answer[0].startswith(f"Winner: units={result.winner['units']}")
    else:
        assert result.answer[0].startswith("Winner: an ensemble of 2 configurations")
    assert result.answer[0] in write_report(result.stored, analyze_run(result.stored)).read_text()


def test_its_command_still_names_the_same_run(run_directory, capsys):
    (run_directory / files.REPORT).touch()
    overrides = (f"trials={TRIALS[run_directory.name]['survey']}", f"out={run_directory}")
    assert main([*sweep.open_run(run_directory).stored.overrides, *overrides]) == 0
    assert "already finished" in capsys.readouterr().out


def test_its_model_still_predicts(run_directory, patients):
    result = sweep.open_run(run_directory)
    right = result.predict(patients)["prediction"].astype(int) == (patients["num"] > 0)
    assert right.mean() > 0.8


def test_its_identity_is_unchanged_so_its_default_directory_is_found(run_directory):
    stored = read_manifest(run_directory)
    request = build_run_config(stored["overrides"])
    identity = compute_identity(request, stored["identity"]["data"], None)
    name = f"cleveland-{request.settings.search['name']}-{stored['id']}"
    directory = run_directory.rename(run_directory.with_name(name))
    assert choose_run_directory(request, identity, directory.parent) == directory


@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize("run_directory", ["format_2"], indirect=True)
def test_its_stored_networks_still_make_the_same_ensemble(run_directory, patients):
    before = sweep.open_run(run_directory)
    predicted = before.predict(patients)
    (run_directory / files.MODEL).unlink()
    after = sweep.run(*before.stored.overrides, trials=3, out=run_directory, quiet=True)
    pd.testing.assert_frame_equal(after.trials, before.trials)
    old, new = (logit(one["probability_1"]) for one in (predicted, after.predict(patients)))
    assert_allclose(new, old * after.summary["ensemble"]["factor"], atol=1e-4)


@pytest.mark.usefixtures("local_ray")
def test_it_extends_in_the_current_format(run_directory, patients):
    before = sweep.open_run(run_directory)
    searched = before.trials[before.trials["stage"] != "final"]
    count = TRIALS[run_directory.name]["survey"] + 1
    after = sweep.run(*before.stored.overrides, trials=count, out=run_directory, quiet=True)
    assert files.read_json(run_directory / files.MANIFEST)["format"] == files.FORMAT
    assert after.stored.overrides == before.stored.overrides
    assert (after.trials["stage"] != "final").sum() == len(searched) + 1
    pd.testing.assert_frame_equal(after.trials[: len(searched)], searched)
    assert len(after.predict(patients)) == len(patients)


@pytest.mark.usefixtures("local_ray")
def test_a_run_of_a_function_opens_and_extends_with_its_old_default_search(tmp_path, monkeypatch):
    source = Path(__file__).with_name("released") / "format_2_function"
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "copy"))
    before = sweep.open_run("run")
    pd.testing.assert_frame_equal(before.trials, pd.read_parquet("run/trials.parquet"))
    assert (before.files / "step").read_text() == "3"
    assert before.answer[0] in write_report(before.stored, analyze_run(before.stored)).read_text()

    overrides = files.read_json(Path("run", files.MANIFEST))["overrides"]
    after = sweep.run(*overrides, trials=8, out="run", quiet=True)
    pd.testing.assert_frame_equal(after.trials[:6], before.trials)
    assert list(after.trials["trial"]) == list(range(8))
    assert set(after.curves["trial"]) == {6, 7}
