"""Learning curves, pruned trials and failed runs, on both pages."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import sweep
from sweep.report.figures import build_figures
from sweep.report.page import write_report
from sweep.reporting.analysis import curves
from sweep.reporting.analysis.findings import analyze_run
from sweep.reporting.analysis.searched import collect_searched_trials
from sweep.storage.run import read_run
from tests.report.browsing import hover_over_point, scroll_to_plot, serve_dashboard
from tests.report.synthetic import compute_optimal_dropout, open_active_run, simulate_trial

PRUNED_LOSS = 0.01  # better than every completed trial's


def add_function_trials(writer):
    for index in range(12):
        writer.add_reporting_trial([2, 1.5, 1 + index / 100], "ok")
        writer.add_reporting_trial([2, PRUNED_LOSS], "pruned")


@pytest.fixture(scope="module")
def pruned_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pruned")
    with open_active_run(directory, task="custom") as writer:
        add_function_trials(writer)
        writer.score = lambda *_: {"status": "ok", "val_loss": 1.5}
        writer.finish_run(directory)
    run = read_run(directory)
    return run, analyze_run(run)


def test_a_pruned_trial_is_never_the_best(pruned_run):
    figures = build_figures(*pruned_run)
    assert np.nanmin(np.concatenate([trace.y for trace in figures["best_so_far"].data])) == 1
    assert np.min(figures["metric_map"].data[0].customdata) >= 1
    traces = {trace.name: trace for trace in figures["metric_map"].data}
    assert len(traces["Pruned"].x) == len(traces["Trial"].x) == 12


def test_a_region_in_which_every_trial_was_pruned_is_rated_as_poor(tmp_path):
    with open_active_run(tmp_path, task="custom") as writer:
        for config in writer.space.decode(writer.rng.random((36, 2))):
            final_loss = simulate_trial(config, writer.rng)["val_loss"]
            losses = [final_loss + 1 / step for step in range(1, 10)]
            is_pruned = final_loss > 0.55
            status = "pruned" if is_pruned else "ok"
            writer.add_reporting_trial(losses[:2] if is_pruned else losses, status, config)
    run = read_run(tmp_path)
    findings = analyze_run(run)
    searched = findings.searched
    predictions = findings.surfaces["val_loss"].predict(searched.points)
    assert predictions[searched.pruned].min() > np.nanmedian(searched.metric.values)
    line = build_figures(run, findings)["best_dropout"].data[-1]
    assert np.abs(line.y - compute_optimal_dropout(line.x)).mean() < 0.08
    assert len(findings.survey.replication.survey.rows) == 36 > 2 * searched.metric.scored.sum()


def test_the_sample_is_bounded_and_keeps_the_best_curves_and_their_ends(pruned_run, monkeypatch):
    monkeypatch.setattr(curves, "MAX_CURVES_PER_GROUP", 4)
    monkeypatch.setattr(curves, "MAX_POINTS_PER_CURVE", 2)
    pruned, completed, winner = curves.sample_curves(collect_searched_trials(pruned_run[0]))
    assert (len(pruned.curves), pruned.trial_count) == (4, 12)
    assert list(completed.curves) == [2, 4, 6, 8]
    assert {trial: curve.to_dict() for trial, curve in winner.curves.items()} == {0: {1: 2, 3: 1}}


def test_result_curves_has_one_shape_for_functions_and_networks(pruned_run, survey):
    format_2 = Path(__file__).parents[1] / "storage" / "released" / "format_2"
    directories = (pruned_run[0].folder, survey[0].folder, format_2)
    function, network, empty = (sweep.open_run(directory).curves for directory in directories)
    for table in (function, network, empty):
        assert table.dtypes[:3].to_dict() == {"trial": int, "step": int, "elapsed_seconds": float}
    assert function.query("trial == 1")["val_loss"].tolist() == [2, PRUNED_LOSS]
    assert network.groupby("trial")["step"].max().tolist() == [30] * 6


def test_the_report_distinguishes_pruned_trials(page, pruned_run):
    page.goto(write_report(*pruned_run).as_uri())
    expect(page.locator(".facts")).to_contain_text("12 pruned")
    plot = scroll_to_plot(page, "curves")
    expect(plot.locator(".legendtext")).to_have_text(["Pruned", "Completed", "Winner"])
    expect(
        hover_over_point(page, plot, plot.locator(".scatterlayer .point").first)
    ).to_contain_text("(pruned)")
    expect(page.locator("#trial-table tr.demoted")).to_have_count(0)
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#trial-table tr.demoted")).to_have_count(12)


def test_the_dashboard_follows_a_running_curve_and_then_shows_the_failure(page, tmp_path):
    last_step = "() => document.querySelector('#curves .js-plotly-plot').data.at(-1).x[0]"
    with serve_dashboard(tmp_path) as server:
        with open_active_run(tmp_path / "run", task="custom") as writer:
            trial = writer.add_reporting_trial([3, 2], None)
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            expect(page.locator("#curves .legendtext")).to_have_text(["Running"])
            writer.report_loss(trial, 3, 1.5)
            page.wait_for_function(f"({last_step})() === 3")
            writer.journal.append_record("error", message="<b>out of memory")
        expect(page.locator("h1")).to_have_text("This run failed.")
        expect(page.locator("header pre.error")).to_have_text("<b>out of memory")
        expect(page.locator("#resume")).to_contain_text(f"out={tmp_path / 'run'}")
        page.goto("about:blank")
    run = read_run(tmp_path / "run")
    page.goto(write_report(run, analyze_run(run)).as_uri())
    expect(page.locator("header pre.error")).to_have_text("<b>out of memory")
