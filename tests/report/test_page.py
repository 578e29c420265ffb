"""report.html, in a browser."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from sweep.metrics.metric import Metric
from sweep.report.page import write_report
from sweep.report.payload import serialize_payload
from sweep.report.plots.scales import compute_round_ticks
from sweep.reporting.analysis.findings import analyze_run
from sweep.reporting.answer import build_closing_lines
from tests.report.browsing import (
    GET_AXIS_RANGES_JS,
    drag_box,
    hover_over_point,
    in_both_browsers,
    in_firefox_if_slow,
    scroll_to_plot,
    to_pixel,
)
from tests.report.synthetic import WIDTH_DROPOUT_SPACE, make_run, make_test_sections, simulate_trial

MARKUP = ["<b>x</b>", "</script><!--", "<img src=x onerror=alert(1)>", "$a$ &lt; %{x}"]


SCROLL_TO_CENTER_JS = """async plot => {
    do {  // a swipe's momentum carries the page on
        plot.scrollIntoView({block: "center"});
        var before = scrollY;
        for (let k = 0; k < 5; k++) await new Promise(requestAnimationFrame);
    } while (scrollY !== before);
}"""
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def open_report(page, run, findings):
    page.goto(write_report(run, findings).as_uri())


def hover_over_first_trial(page, plot):
    return hover_over_point(page, plot, plot.locator(".scatterlayer .point").first)


def wait_for_ranges(page, plot, relation, ranges):
    test = f"([plot, ranges]) => String(({GET_AXIS_RANGES_JS})(plot)) {relation} String(ranges)"
    page.wait_for_function(test, arg=[plot.element_handle(), ranges])


def read_column(page, name):
    names = page.locator("#trial-table th").all_inner_texts()
    return page.locator(f"#trial-table td:nth-child({names.index(name) + 1})").all_inner_texts()


@in_both_browsers
def test_a_reader_can_hover_step_through_rounds_and_sort(page, survey):
    run, findings = survey
    open_report(page, run, findings)
    expect(page.locator("h1")).to_have_text(build_closing_lines(run.summary, run.trials)[0])
    assert page.locator("section").first.get_attribute("id") == "surface"

    plot = scroll_to_plot(page, "metric_map")
    expect(hover_over_first_trial(page, plot)).to_contain_text("Trial 0 (survey)")
    zoom_trials = plot.locator(".scatterlayer .trace").nth(2).locator(".point")
    expect(zoom_trials).to_have_count(30)
    rail = plot.locator(".slider-rail-touch-rect")
    rail.click(position={"x": rail.bounding_box()["width"] - 5, "y": 5})
    expect(zoom_trials).to_have_count(10)
    expect(plot.locator(".slider-group")).to_contain_text("Zoom round: 3")
    expect(plot.locator(".legend")).to_contain_text("Centre")
    for key, round_number in (("ArrowLeft", 2), ("ArrowRight", 3)):
        plot.press(key)
        expect(plot.locator(".slider-group")).to_contain_text(f"Zoom round: {round_number}")

    # A ring leaves the trial's own dot, with its colour, to be seen and hovered over.
    assert zoom_trials.first.evaluate("ring => getComputedStyle(ring).fill") == "none"
    plot.scroll_into_view_if_needed()
    expect(hover_over_point(page, plot, zoom_trials.last)).to_contain_text(
        re.compile(r"units \d+dropout 0")
    )
    later = scroll_to_plot(page, "forecast")
    expect(hover_over_first_trial(page, later)).to_contain_text(re.compile(r"units \d+dropout 0"))

    first = page.locator("#trial-table td").first
    expect(first).to_have_text(str(run.trials["val_loss"].idxmin()))
    first.get_by_role("button").click()
    expect(page.get_by_role("dialog")).to_contain_text(str(run.trials["val_loss"].min()))
    page.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="validation loss").click()
    expect(first).to_have_text(str(run.trials["val_loss"].idxmax()))
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#shown")).to_have_text(f"16 to 30 of {len(run.trials)}")
    page.get_by_role("button", name="Show the winner").click()
    winners = run.trials["trial"][run.trials["dropout"] == run.summary["best"]["config"]["dropout"]]
    marked = page.locator("tr.marked td:first-child").all_inner_texts()
    assert sorted(map(int, marked)) == list(winners) and len(marked) == 3


@pytest.mark.slow
def test_every_figure_is_drawn_for_printing(page, survey):
    open_report(page, *survey)
    page.evaluate("""addEventListener("beforeprint", () => {
        window.printed = [...document.querySelectorAll("main .plot")].map(plot => ({
            key: plot.dataset.key,
            marks: plot.querySelectorAll(".trace, .y-axis").length,
            snapshot: plot.querySelector(".snapshot")?.src.length,
            width: plot.querySelector(".main-svg")?.getBoundingClientRect().width,
        }));
        const table = document.getElementById("trial-table");
        window.printedTable = [table.tBodies[0].rows.length, Number(table.style.zoom)];
    })""")
    page.pdf()
    printed, (row_count, zoom) = page.evaluate("[printed, printedTable]")
    assert row_count == 200 and zoom >= 0.8
    scenes = [plot for plot in printed if plot["key"].endswith("_3d")]
    assert len(printed) >= 17 and len(scenes) == 4
    assert all(plot["snapshot"] > 30_000 for plot in scenes)  # a blank image takes a tenth of that
    assert all(plot["marks"] for plot in printed if plot not in scenes)
    assert all(600 < plot["width"] < 700 for plot in printed)
    expect(page.locator(".no-webgl:visible")).to_have_count(0)
    expect(page.locator("nav")).to_be_visible()


@in_firefox_if_slow
def test_a_tables_report_opens_with_the_model_and_claims_no_more_than_it_shows(
    page, churn, has_webgl
):
    run, findings = churn
    open_report(page, run, findings)
    expect(page.locator("h1")).to_contain_text("an ensemble of 3 configurations")
    assert page.locator("section").first.get_attribute("id") == "model"
    expect(page.locator("#paper")).to_have_count(0)
    counts = run.summary["diagnostics"]["confusion"]["counts"]
    drawn = scroll_to_plot(page, "confusion").locator(".heatmap-label text").all_text_contents()
    assert sorted(map(int, drawn)) == sorted(np.ravel(counts))
    expect(scroll_to_plot(page, "precision_recall").locator(".legend")).to_contain_text(
        "At its threshold"
    )
    expect(scroll_to_plot(page, "calibration").locator(".point").first).to_be_visible()
    labels = scroll_to_plot(page, "columns").locator(".ytick text").all()
    labels.sort(key=lambda label: label.bounding_box()["y"])
    ranked = run.summary["diagnostics"]["importance"]["columns"]
    assert [label.text_content() for label in labels] == [item["name"] for item in ranked]
    expect(page.locator("#model")).to_contain_text("Gradient boosting")

    expect(page.locator("#influence")).to_contain_text("Importance (may be only noise)")
    expect(page.locator("#influence")).not_to_contain_text("has a part in")
    if has_webgl:
        axis = scroll_to_plot(page, "parallel").locator(".y-axis", has_text="booster")
        small, large = axis.locator(".tick text").all_text_contents()
        assert small.endswith("small") and large.endswith("large")
    page.get_by_role("button", name="leaves").click()
    seen = []
    while page.locator("#next").is_enabled():
        seen += read_column(page, "leaves")
        page.locator("#next").click()
    assert list(dict.fromkeys(seen + read_column(page, "leaves"))) == ["2", "10", "100", "auto"]


@in_firefox_if_slow
@pytest.mark.slow
def test_reset_returns_to_the_whole_map_of_the_chosen_axes(page, churn):
    open_report(page, *churn)
    plot = scroll_to_plot(page, "metric_map")
    assert plot.evaluate("plot => plot.layout.sliders[0].steps.length") == 1 + 11
    page.mouse.move(*to_pixel(plot, 0.03, 0.04), steps=2)
    expect(plot.locator(".hovertext")).to_contain_text(
        re.compile(r"units \d+dropout [\d.]+predicted")
    )
    page.select_option("#axis-x", label="learning_rate")
    page.select_option("#axis-y", label="depth")
    expect(scroll_to_plot(page, "metric_map").locator(".ytitle")).to_have_text("depth")
    initial_view = plot.evaluate(GET_AXIS_RANGES_JS)
    assert initial_view == pytest.approx([-4, -1, 1, 4], abs=0.05)
    resets = (
        lambda: plot.locator('[data-title^="Reset"]').click(),
        lambda: page.mouse.dblclick(*to_pixel(plot, 0.5, 0.5)),
    )
    for reset in resets:
        drag_box(page, plot, (0.2, 0.2), (0.5, 0.5))
        wait_for_ranges(page, plot, "!==", initial_view)
        page.wait_for_timeout(400)  # or Plotly counts the drag as the first click of a double click
        reset()
        wait_for_ranges(page, plot, "===", initial_view)


@in_firefox_if_slow
def test_a_regression_with_conditions_is_shown_with_regression_labels(page, prices, has_webgl):
    run, findings = prices
    open_report(page, run, findings)
    expect(scroll_to_plot(page, "predicted").locator(".point")).to_have_count(
        run.summary["rows"]["test"]
    )
    if has_webgl:
        expect(scroll_to_plot(page, "parallel")).to_contain_text("(unused)")
    page.select_option("#axis-y", label="gamma")
    dots = (
        scroll_to_plot(page, "metric_map").locator(".scatterlayer .trace").first.locator(".point")
    )
    expect(dots).to_have_count(int((run.trials.query("stage != 'final'")["kernel"] == "rbf").sum()))
    assert read_column(page, "validation RMSE")[0] == f"{run.trials['val_loss'].min():,.1f}"
    assert set(read_column(page, "gamma")) == {"–"}
    assert set(read_column(page, "layers")) == {"null", "[8]", "[8, 4]"}
    assert "loss" not in page.inner_text("main").lower()


@in_firefox_if_slow
def test_several_objectives_open_with_their_front(page, tmp_path):
    run = make_run(tmp_path, 9)
    run = replace(run, other_objectives=(Metric("parameters", "min"),))
    scores = run.trials[["val_loss", "parameters"]].to_numpy()
    front = [k for k, item in enumerate(scores) if (scores <= item).all(axis=1).sum() == 1]
    open_report(page, run, analyze_run(run))
    points = scroll_to_plot(page, "pareto").locator(".scatterlayer .trace").last.locator(".point")
    expect(points).to_have_count(len(front))
    listed = page.locator("section").first.locator("td:first-child").all_inner_texts()
    assert sorted(map(int, listed)) == front and 1 < len(front) < 9


def compute_contrast(foreground, background):
    """Return the WCAG contrast ratio of two CSS `rgb()` colors."""
    colors = np.array([re.findall(r"\d+", c)[:3] for c in (foreground, background)], float) / 255
    luminances = ((colors + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05
    return luminances.max() / luminances.min()


def test_a_multiclass_report_is_legible_in_the_dark_theme_and_prints_light(page, tmp_path):
    sections = make_test_sections("multiclass")
    run = make_run(tmp_path, 8, finish=sections, space={}, task="multiclass", dataset="file")
    page.emulate_media(color_scheme="dark")
    open_report(page, run, analyze_run(run))
    expect(scroll_to_plot(page, "confusion").locator(".heatmap-label")).to_have_count(9)
    plot = scroll_to_plot(page, "precision_recall")
    expect(plot.locator(".legendtext")).to_have_text(sections["dataset"]["classes"])

    def read_style(selector, name):
        return page.eval_on_selector(selector, f"element => getComputedStyle(element).{name}")

    for media, is_dark in (("screen", True), ("print", False)):
        page.emulate_media(media=media)
        background = read_style(".panel", "backgroundColor")
        assert (background != "rgb(255, 255, 255)") == is_dark
        assert read_style(".main-svg", "backgroundColor") in (background, "rgba(0, 0, 0, 0)")
        colors = [read_style(selector, "color") for selector in ("h3", ".caption", "td button")]
        colors += [read_style(selector, "fill") for selector in (".xtick text", ".legendtext")]
        assert min(compute_contrast(color, background) for color in colors) > 4.5


@pytest.mark.parametrize("device", [PHONE])
@pytest.mark.slow
def test_a_swipe_over_a_figure_scrolls_until_the_figure_is_tapped(page, survey):
    def swipe_up(plot):
        plot.evaluate(SCROLL_TO_CENTER_JS)
        before, box = page.evaluate("scrollY"), plot.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        session = page.context.new_cdp_session(page)
        for kind, rise in [("Start", 0), *(("Move", 15 * k) for k in range(1, 7)), ("End", None)]:
            at = [] if rise is None else [{"x": x, "y": y - rise}]
            session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": at})
        return before

    open_report(page, *survey)
    for key in ("metric_3d", "metric_map"):
        plot = scroll_to_plot(page, key)
        initial_view = plot.evaluate("plot => JSON.stringify(plot.layout)")
        page.wait_for_function("before => scrollY > before + 40", arg=swipe_up(plot))
        assert plot.evaluate("plot => JSON.stringify(plot.layout)") == initial_view
    plot.evaluate(SCROLL_TO_CENTER_JS)
    ranges = plot.evaluate(GET_AXIS_RANGES_JS)
    plot.tap()
    expect(plot).to_contain_class("held")
    swipe_up(plot)
    wait_for_ranges(page, plot, "!==", ranges)


@in_both_browsers
def test_the_reader_picks_axes_and_names_stay_text_on_a_phone(page, tmp_path, has_webgl):
    def simulate_score(config, rng):
        return (
            {"status": "failed", "error": MARKUP[2]}
            if rng.random() < 0.2
            else simulate_trial(config, rng)
        )

    space = WIDTH_DROPOUT_SPACE | {"kind": {"type": "choice", "values": MARKUP}}
    run = make_run(tmp_path / "<i>run", 14, zoom_rounds=1, space=space, score=simulate_score)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(write_report(run, analyze_run(run)).as_uri())
    expect(page.locator(".facts b")).to_have_text("<i>run")

    page.select_option("#axis-y", label="kind")
    plot = scroll_to_plot(page, "metric_map")
    expect(plot.locator(".ytick text")).to_have_text(MARKUP)
    first = run.trials[run.trials["status"] == "ok"].iloc[0]
    expect(hover_over_first_trial(page, plot)).to_contain_text(f"kind {first['kind']}")
    page.select_option("#axis-x", label="kind")
    plot.scroll_into_view_if_needed()
    expect(plot.locator(".ytitle")).to_have_text("units")

    if has_webgl:
        expect(scroll_to_plot(page, "parallel")).to_contain_text(MARKUP[0])
    page.get_by_role("button", name="error").click()
    expect(page.locator("#trial-table tbody tr").first).to_contain_text(MARKUP[2])
    expect(page.locator("main img, main i, main a")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_repeated_parts_are_packed_once():
    values = np.arange(1000.0)
    once, often = (
        serialize_payload([values]),
        serialize_payload([{"x": values.copy()} for _ in range(20)]),
    )
    assert len(often) < 1.1 * len(once)
    assert json.loads(serialize_payload(MARKUP[1]))["root"] == MARKUP[1]


@pytest.mark.parametrize("log", [False, True])
def test_any_range_gets_a_few_ticks_inside_it(log):
    rng = np.random.default_rng(0)
    for low, ratio in zip(
        10 ** rng.uniform(-9, 9, 300), 10 ** rng.uniform(-3, 9, 300), strict=True
    ):
        ticks = compute_round_ticks(low, low * (1 + ratio), log)
        assert 2 <= len(ticks) <= 8
        assert low * 0.999999 <= min(ticks) < max(ticks) <= low * (1.000001 + ratio)


def test_the_command_rebuilds_a_report_or_says_why_not(tmp_path):
    def rebuild_report(directory):
        command = [sys.executable, "-m", "sweep.report", directory]
        return subprocess.run(command, capture_output=True, text=True)

    run = make_run(tmp_path / "run", 8)
    assert rebuild_report(run.folder).stdout.strip() == str(run.folder / "report.html")
    assert "Best so far" in (run.folder / "report.html").read_text(encoding="utf-8")
    completed_process = rebuild_report(tmp_path)
    assert (completed_process.returncode, completed_process.stderr.count("\n")) == (2, 1)
