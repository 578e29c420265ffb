"""python -m sweep.report RUN --export DIRECTORY"""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sweep.errors import InputError
from sweep.report.export import export_panels, find_image_browser
from sweep.report.figures import build_figures, build_panels, build_standalone_figure
from sweep.reporting.analysis.findings import analyze_run
from tests.report import synthetic
from tests.report.synthetic import WIDTH_DROPOUT_SPACE, make_run


def run_report_command(*arguments):
    command = [sys.executable, "-m", "sweep.report", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_each_figure_is_a_page_without_a_slider_and_each_table_a_csv(page, survey, tmp_path):
    run, findings = survey
    written = export_panels(run, findings, tmp_path, "html")
    assert {path.stem for path in written if path.suffix == ".html"} == set(build_figures(*survey))
    for key, title in (("metric_map", "from above"), ("linear", "(best 25%, error")):
        page.goto((tmp_path / f"{key}.html").as_uri())
        assert title in page.locator(".gtitle").text_content()
        assert page.locator(".slider-group").count() == 0
        assert "drag" not in page.locator(".main-svg").last.text_content().lower()

    lines, table = findings.survey.replication.lines, pd.read_csv(tmp_path / "linear.csv")
    fitted = [
        [line.intercept, line.slope] for line in (*lines.by_percentile.values(), *lines.by_cost)
    ]
    np.testing.assert_allclose(table[["Intercept", "Slope"]], fitted, rtol=1e-12)
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "trials.csv")["val_loss"], run.trials["val_loss"]
    )
    for path in written:
        path.unlink()  # each page holds all of Plotly


def test_users_text_stays_text_in_a_spreadsheet(tmp_path):
    run = make_run(tmp_path / "run", 3, finish=synthetic.make_test_sections("multiclass"), space={})
    findings = analyze_run(run)
    export_panels(replace(run, trials=run.trials.assign(error="=1+1")), findings, tmp_path, "html")
    assert set(pd.read_csv(tmp_path / "trials.csv")["error"]) == {"'=1+1"}
    assert "'=<b>noise" in list(pd.read_csv(tmp_path / "columns.csv")["column"])
    confusion = pd.read_csv(tmp_path / "confusion.csv", index_col=0)
    assert "'=other" in confusion.index
    assert confusion.to_numpy().tolist() == run.summary["diagnostics"]["confusion"]["counts"]


def test_the_command_writes_images(tmp_path):
    if not (shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium or google-chrome on PATH")
    run = make_run(tmp_path / "run", 1, space={"dropout": WIDTH_DROPOUT_SPACE["dropout"]})
    completed_process = run_report_command(
        run.folder, "--export", tmp_path / "out", "--format", "svg"
    )
    assert (completed_process.returncode, completed_process.stderr) == (0, "")
    assert sorted(completed_process.stdout.split()) == sorted(
        map(str, (tmp_path / "out").iterdir())
    )
    assert "validation loss" in (tmp_path / "out" / "metric_profile.svg").read_text()


def test_what_images_need_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="chromium"):
        find_image_browser()
    monkeypatch.setitem(sys.modules, "kaleido", None)
    with pytest.raises(InputError, match="`images` extra"):
        find_image_browser()


def test_a_format_without_export_or_a_file_as_export_gives_a_one_line_error(survey):
    directory = survey[0].folder
    for arguments in (["--format", "png"], ["--export", directory / "run.json"]):
        completed_process = run_report_command(directory, *arguments)
        assert (completed_process.returncode, completed_process.stderr.count("\n")) == (2, 1)


def test_an_export_into_a_run_follows_no_link_out_of_it(tmp_path):
    run = make_run(tmp_path / "run", 3, space={"dropout": WIDTH_DROPOUT_SPACE["dropout"]})
    findings, outside_file = analyze_run(run), tmp_path / "outside" / "kept.txt"
    outside_file.parent.mkdir()
    outside_file.write_text("kept")
    (run.folder / "figures").symlink_to(outside_file.parent)
    with pytest.raises(InputError, match="symbolic link"):
        export_panels(run, findings, run.folder / "figures" / "new", "html")
    for name in ("trials.csv", "metric_profile.html"):
        (run.folder / name).symlink_to(outside_file)
    export_panels(run, findings, run.folder, "html")
    assert [path.read_text() for path in outside_file.parent.iterdir()] == ["kept"]


def test_an_export_keeps_every_digit_of_a_configuration_and_each_caption(churn):
    run, findings = churn
    panels = {panel.key: panel for panel in build_panels(run, findings)}
    table = panels["ensemble"].table.expand_configs()
    exported = pd.DataFrame(table.rows, columns=table.header)[list(run.space.names)]
    assert exported.to_dict("records") == [m["config"] for m in run.summary["ensemble"]["members"]]
    assert "do not rank" in build_standalone_figure(panels["importance"]).layout.title.subtitle.text
