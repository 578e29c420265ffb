"""The trial view, the timeline, failures and constraints, on both pages."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from sweep.report import trial_details
from sweep.report.figures import build_figures
from sweep.report.header import build_header
from sweep.report.page import render_report, write_report
from sweep.report.sections.search import build_execution_panels
from sweep.reporting.analysis.failures import group_failures
from sweep.reporting.analysis.findings import analyze_run
from sweep.reporting.analysis.timeline import assign_slots, remove_idle_intervals
from sweep.storage.run import read_run
from tests.report.browsing import click_point, in_both_browsers, scroll_to_plot, serve_dashboard
from tests.report.synthetic import CONDITIONAL_SPACE, make_run, open_active_run

MARKUP = "</script><img src=x onerror=alert(1)>"
TRACEBACK = (
    'Traceback (most recent call last):\n  File "model.py", line 3, in train\n    fit()\n'
    "MemoryError: needs {} of 16 GiB on gpu0\n" + MARKUP
)
SPACE = CONDITIONAL_SPACE | {"batch": 32}


def add_function_trials(writer):
    """Trials 0 to 11 complete, the best 4 of them infeasible. 12 is pruned, and 13 to 15 fail."""
    for index in range(12):
        writer.add_reporting_trial([3, 2, 1 + index / 100], "ok", size=12 - index, batch=32)
    writer.add_reporting_trial([3, 2.5], "pruned", size=1, batch=32)
    for error in (TRACEBACK.format(17.5), TRACEBACK.format(20), "the trial timed out"):
        writer.add_reporting_trial([3], "failed", error=error, batch=32)
    writer.append_log(13, "é" * 10**6 + f"\n10%\r\x1b[32m100%\x1b[0m\r\n{MARKUP}\n")


@pytest.fixture(scope="module")
def function_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("function")
    with open_active_run(directory, SPACE, task="custom", constraints=["size <= 8"]) as writer:
        add_function_trials(writer)
    run = read_run(directory)
    return run, analyze_run(run)


@in_both_browsers
def test_the_report_opens_a_trial_from_the_table_and_from_the_timeline(page, function_run):
    run, _ = function_run
    page.goto(write_report(*function_run).as_uri())
    expect(page.locator("h1")).to_contain_text("Best feasible so far: validation loss 1.04")
    expect(page.get_by_role("row", name="needs … of 16 GiB")).to_contain_text("13, 14")
    first_button = page.locator("#trial-table td button").first
    expect(first_button).to_have_text("4")

    page.get_by_role("searchbox").fill("memoryerror")
    expect(page.locator("#shown")).to_have_text("1 to 2 of 2")
    first_button.press("Enter")
    expect(page.locator("#trial-error")).to_have_text(TRACEBACK.format(17.5))
    log = page.text_content("#trial-log")
    assert log.endswith(f"é\n100%\n{MARKUP}\n") and len(log) < 6000
    expect(page.locator("#trial-log-note")).to_contain_text("The last 6,000 of 2,000,0")
    expect(page.locator("img")).to_have_count(0)
    page.keyboard.press("Escape")

    timeline = scroll_to_plot(page, "timeline")
    expect(timeline.locator(".ytick text")).to_have_text(["worker 1", "worker 2"])
    expect(timeline.locator(".legendtext")).to_have_text(["Completed", "Pruned", "Failed"])
    click_point(page, timeline, timeline.locator(".barlayer .point").nth(3))
    expect(page.get_by_role("dialog", name="Trial 3")).to_be_visible()
    config = run.space.drop_inactive_values(run.trials.iloc[3].to_dict())
    expect(page.locator("#trial-config dt")).to_have_text([*config, "batch"])
    expect(page.locator("#trial-result")).to_contain_text("worker 2")
    expect(page.locator("#trial-curve .scatterlayer .point")).to_have_count(3)
    expect(page.locator("#trial-error, #trial-log").filter(visible=True)).to_have_count(0)


def test_the_dashboard_follows_a_running_trial_and_keeps_it_in_the_address(page, tmp_path):
    points = page.locator("#trial-curve .scatterlayer .point")
    with serve_dashboard(tmp_path) as server:
        with open_active_run(tmp_path / "run", SPACE, task="custom") as writer:
            writer.add_reporting_trial([2, 1], "ok")
            trial = writer.add_reporting_trial([3, 2], None)
            page.goto(f"http://127.0.0.1:{server.server_port}/?tab=trials")
            expect(page.locator("#execution .legendtext")).to_have_text(["Completed", "Running"])
            page.get_by_role("searchbox").fill("running")
            page.locator("#trial-table td button").click()
            expect(points).to_have_count(2)
            writer.append_log(trial, MARKUP)
            expect(page.locator("#trial-log")).to_have_text(MARKUP)
            writer.report_loss(trial, 3, 1.5)
            writer.complete_trials([{"trial": trial, "status": "failed", "error": "<b>lost"}])
        expect(page.locator("#trial-error")).to_have_text("<b>lost")
        expect(page.locator("#shown")).to_have_text("No trial matches the filter.")
        page.reload()
        expect(points).to_have_count(3)
        page.get_by_role("button", name="Close").click()
        expect(page.locator("#execution")).to_contain_text("<b>lost")
        assert "trial=" not in page.url
        page.goto("about:blank")


def test_the_report_holds_the_details_of_the_most_useful_trials(function_run, monkeypatch):
    monkeypatch.setattr(trial_details, "MAX_EMBEDDED_TRIALS", 4)
    assert trial_details.select_embedded_trials(function_run[1].searched) == [13, 15, 14, 4]


def test_a_long_error_is_bounded_and_a_linked_log_is_not_read(tmp_path):
    run = make_run(tmp_path / "run", 2, score=lambda *_: {"status": "failed", "error": "x" * 10**6})
    (tmp_path / "private").write_text("private text")
    (run.folder / "trials" / "0").mkdir(parents=True)
    (run.folder / "trials" / "0" / "output.log").symlink_to(tmp_path / "private")
    page = render_report(run, analyze_run(run))
    assert "x" * 3000 in page and "x" * 3001 not in page and "private text" not in page


def test_failures_that_differ_only_in_numbers_share_a_reason(function_run):
    assert group_failures(function_run[0]) == [
        ("MemoryError: needs … of 16 GiB on gpu0", [13, 14]),
        ("the trial timed out", [15]),
    ]


def test_only_a_feasible_trial_is_best(function_run):
    figures = build_figures(*function_run)
    traces = {trace.name: trace for trace in figures["best_so_far"].data}
    assert min(traces["Best so far"].y) == 1.04
    assert list(traces["Infeasible"].y) == [1, 1.01, 1.02, 1.03]
    assert "4 infeasible" in build_header(function_run[1].searched).facts


def test_nothing_is_marked_as_best_until_a_trial_is_feasible(tmp_path):
    run = make_run(tmp_path, 18, constraints=["parameters <= 1"])
    findings = analyze_run(run)
    headline = build_header(findings.searched).headline
    assert headline == "No trial meets the constraints (parameters <= 1) yet."
    names = {
        trace.name for figure in build_figures(run, findings).values() for trace in figure.data
    }
    assert "Infeasible" in names and not names & {"Best so far", "Best trial", "Winner", "Front"}


def test_overlapping_packs_get_the_fewest_slots_that_separate_them():
    rng = np.random.default_rng(0)
    for _ in range(50):
        starts = np.sort(rng.integers(0, 30, 20))
        ends = starts + rng.integers(1, 8, 20)
        slots = assign_slots(starts, ends)
        is_active = (starts <= starts[:, None]) & (starts[:, None] < ends)
        assert all(len(set(slots[mask])) == mask.sum() for mask in is_active)
        assert slots.max() + 1 == is_active.sum(axis=1).max()


def test_the_timeline_omits_a_pause_but_not_a_long_trial():
    times, removed_times = remove_idle_intervals(
        np.array([5, 6, 400, 9000]), np.array([505, 7, 401, 9001])
    )
    assert (list(times), list(removed_times)) == ([0, 1, 395, 500], [500])


def test_the_timeline_names_nodes_and_counts_the_trials_without_times(function_run):
    run, _ = function_run
    spans = [span | {"node": f"id{index % 3}"} for index, span in enumerate(run.spans[:4])]
    timeline, _ = build_execution_panels(replace(run, spans=spans))
    labels = ["node 1, worker 1", "node 1, worker 2", "node 2, worker 1", "node 3, worker 1"]
    assert timeline.figure["layout"]["yaxis"]["ticktext"] == labels
    assert "No times are recorded for 12 trials" in timeline.caption


def test_a_run_that_was_resumed_on_one_machine_names_no_nodes(function_run):
    run, _ = function_run
    spans = [run.spans[0] | {"node": "first"}, run.spans[3] | {"node": "second"}]
    timeline, _ = build_execution_panels(replace(run, spans=spans))
    assert timeline.figure["layout"]["yaxis"]["ticktext"] == ["worker 1", "worker 2"]
