"""The dashboard in a browser."""

import re
import shlex
import shutil

import pytest
from playwright.sync_api import expect

from sweep.storage import files
from tests.report.browsing import (
    GET_AXIS_RANGES_JS,
    drag_box,
    hover_over_point,
    serve_dashboard,
    to_pixel,
)
from tests.report.synthetic import WIDTH_DROPOUT_SPACE, make_run, open_active_run


def select_option(page, picker, name):
    page.locator(f"#{picker}").click()
    page.get_by_role("option", name=name, exact=True).click()


def open_tab(page, name):
    page.locator("#tab").get_by_text(name).click()


def read_region_overrides(page):
    expect(page.locator("#command")).to_contain_text("search=zoom")
    return dict(override.split("=", 1) for override in shlex.split(page.inner_text("#command"))[3:])


def test_it_follows_a_run_and_reports_a_lost_connection(page, problems, tmp_path):
    points = page.locator("#map .scatterlayer .trace").first.locator(".point")
    with serve_dashboard(tmp_path) as server:
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        expect(page.locator("h1")).to_contain_text("Waiting for a run")
        live = open_active_run(tmp_path / "live")
        writer = live.__enter__()
        writer.add_survey(4)
        expect(page.locator(".facts")).to_contain_text("training: 4 of 100 trials")
        expect(page.locator("#prediction")).to_contain_text("no surrogate yet")
        writer.add_survey(26)
        expect(points).to_have_count(30)
        expect(page.locator(".asked")).to_be_visible()
        assert problems == []

    expect(page.get_by_role("alert")).to_contain_text("disconnected")
    page.get_by_role("slider", name="units").press("End")
    assert "training" not in page.inner_text("main")
    expect(page.locator("#prediction")).to_be_hidden()
    live.__exit__(None, None, None)

    with serve_dashboard(tmp_path, server.server_port):
        expect(page.locator(".facts")).to_contain_text("stopped: 30 of 100 trials")
        expect(page.locator("#disconnected")).to_be_hidden()
        expect(page.locator(".asked")).to_contain_text("units=1,024")
        resume = shlex.split(page.inner_text("#resume"))
        assert resume[-2:] == ["trials=100", f"out={tmp_path / 'live'}"]
        page.goto("about:blank")
    problems[:] = [problem for problem in problems if "net::ERR_" not in problem]


@pytest.mark.slow
def test_the_address_holds_the_view_and_compare_keeps_metrics_separate(page, address):
    page.goto(f"{address}?run=survey")
    expect(page.locator(".facts b")).to_have_text("survey")
    select_option(page, "run", "prices")
    select_option(page, "axis-y", "degree")
    expect(page.locator("#map .ytitle")).to_have_text("degree")
    open_tab(page, "Compare")
    names = page.locator("#together table").first.locator("td:first-child")
    expect(names).to_contain_text(["churn", "prices", "survey"])
    select_option(page, "compared", "churn")
    page.keyboard.press("Escape")
    expect(names.filter(has_text="churn")).to_have_count(0)
    chosen = names.all_inner_texts()

    page.reload()
    expect(names).to_have_text(chosen)
    titles = page.locator('[data-key="progress"] .ytitle')
    expect(titles).to_have_text(["validation RMSE", "validation loss"])
    expect(page.get_by_role("row", name="prices").first).to_contain_text("RMSE 11,00")
    expect(page.get_by_role("row", name="dataset.name")).to_contain_text("filecleveland")

    page.go_back()
    expect(names).to_contain_text(["churn", "prices", "survey"])
    page.go_back()
    expect(page.locator("#map .ytitle")).to_have_text("degree")
    expect(page.locator("#axis-y")).to_contain_text("degree")
    open_tab(page, "Analyses")
    expect(page.locator('[data-key="predicted"] .point').first).to_be_visible()
    page.go_back()
    page.go_back()
    page.go_back()
    expect(page.locator(".facts b")).to_have_text("survey")
    expect(page.locator("#run")).to_contain_text("survey")


def test_a_run_that_cannot_be_shown_gives_the_reason_and_affects_no_other(page, tmp_path):
    for name in ("<b>line", "damaged", "doomed", "summaryless"):
        make_run(
            tmp_path / name, 12, finish=True, space={"dropout": WIDTH_DROPOUT_SPACE["dropout"]}
        )
    make_run(tmp_path / "empty", 0, space={})
    (tmp_path / "summaryless" / files.SUMMARY).unlink()
    with (tmp_path / "damaged" / files.JOURNAL).open("r+b") as journal:
        journal.write(b"???")
    error_message, plot = page.locator("#opening .error-message"), page.locator("#map")
    with serve_dashboard(tmp_path) as server:
        page.goto(f"http://127.0.0.1:{server.server_port}/?run=doomed")
        expect(page.locator("h1")).to_contain_text("Winner")
        shutil.rmtree(tmp_path / "doomed")
        expect(error_message).to_contain_text("no run named doomed")
        expect(page.locator("#run")).to_contain_text("doomed")
        for name, reason in (("damaged", "line 1 is damaged"), ("summaryless", "summary.json")):
            select_option(page, "run", "<b>line")
            expect(plot.locator(".xtitle")).to_be_visible()
            select_option(page, "run", name)
            expect(error_message).to_contain_text(reason)
            expect(plot).to_be_hidden()
            assert "Winner" not in page.inner_text("main")
        select_option(page, "run", "empty")
        expect(plot).to_contain_text("Nothing varies")
        expect(page.get_by_role("slider")).to_have_count(0)

        open_tab(page, "Compare")
        expect(page.locator("#comparison .error-message")).to_have_count(2)
        results = page.locator("#together table").first
        expect(results.locator("td:first-child")).to_have_text(["<b>line", "empty"])
        expect(page.locator("#together .legendtext").first).to_have_text("<b>line")
        page.goto("about:blank")


def test_a_box_and_its_command_appear_and_disappear_together(page, address, runs):
    page.set_viewport_size({"width": 1280, "height": 720})  # the 3-D scene starts out of view
    page.goto(f"{address}?run=survey")
    plot, outline = page.locator("#map"), page.locator("#map .shapelayer path")
    first = plot.locator(".scatterlayer .point").first
    expect(hover_over_point(page, plot, first)).to_contain_text("Trial 0")
    expect(page.locator("#scene canvas")).to_have_count(0)

    drag_box(page, plot, (2 / 7, 0.25), (5 / 7, 0.75))
    overrides = read_region_overrides(page)
    bounds = [
        float(overrides[f"space.{name}.{end}"])
        for name in WIDTH_DROPOUT_SPACE
        for end in ("low", "high")
    ]
    assert bounds == pytest.approx([32, 256, 0.25, 0.75], rel=0.08)
    assert overrides["warm_start"] == str(runs / "survey")
    assert overrides["out"].startswith(str(runs / "survey-region-"))

    page.get_by_role("slider", name="units").press("End")
    page.get_by_role("slider", name="dropout").press("Home")
    expect(page.locator(".asked")).to_have_text("units=1,024, dropout=0.0")
    _, predicted, _, at_winner = page.locator("#prediction tbody tr").first.inner_text().split("\t")
    assert float(predicted) > 4 * float(at_winner)
    expect(outline).to_have_count(1)
    assert read_region_overrides(page) == overrides
    expect(page.locator("#command")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Copy")).to_be_visible()

    page.reload()
    expect(page.locator(".asked")).to_have_text("units=1,024, dropout=0.0")
    expect(page.get_by_role("slider", name="units")).to_have_attribute("aria-valuetext", "1,024")
    assert read_region_overrides(page) == overrides
    expect(outline).to_have_count(1)
    plot.hover()  # unlike scrolling, this retries if the page replaces the plot

    page.mouse.dblclick(*to_pixel(plot, 0.1, 0.1))
    expect(page.locator("#command")).to_contain_text("Drag a box")
    expect(outline).to_have_count(0)

    drag_box(page, plot, (0.2, 0.5), (0.8, 0.51))
    thin = read_region_overrides(page)
    assert 0.47 < float(thin["space.dropout.low"]) < float(thin["space.dropout.high"]) < 0.52
    page.get_by_role("button", name="Clear the box").click()
    expect(page.locator("#command")).to_contain_text("Drag a box")
    expect(plot.locator(".shapelayer path, .selectionlayer path")).to_have_count(0)

    page.locator("#scene-container").scroll_into_view_if_needed()
    expect(page.locator("#scene canvas")).to_be_visible()


def test_the_sliders_step_by_key_on_the_same_screen_as_their_results(page, address):
    page.goto(f"{address}?run=churn")
    asked, plot = page.locator(".asked"), page.locator("#map .js-plotly-plot")
    expect(page.get_by_role("slider")).to_have_count(10)
    expect(asked).to_be_visible()
    at_best = asked.inner_text()
    for name, second in (("depth", "2"), ("activation", "tanh"), ("units", "9")):
        slider = page.get_by_role("slider", name=name)
        slider.press("Home")
        slider.press("ArrowRight")
        expect(slider).to_have_attribute("aria-valuetext", second)
        expect(asked).to_contain_text(re.compile(f"{name}={second},"))
    for part in (plot, page.locator("#prediction"), *page.get_by_role("slider").all()):
        expect(part).to_be_in_viewport(ratio=1)
    assert page.evaluate("scrollY") == 0
    page.get_by_role("button", name="Reset the sliders").click()
    expect(asked).to_have_text(at_best)

    select_option(page, "axis-x", "learning_rate")
    expect(plot.locator(".xtitle")).to_have_text("learning_rate")
    plot.locator('[data-title^="Reset"]').click()
    assert plot.evaluate(GET_AXIS_RANGES_JS) == pytest.approx([-4, -1, 0, 1], abs=0.05)
