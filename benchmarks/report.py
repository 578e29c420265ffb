"""The seconds that both pages take; the surrogate's error; the README's picture.

python -m benchmarks.report                        synthetic runs of 100 and 10,000 trials
python -m benchmarks.report --run RUN [--screenshot FILE.png]
python -m benchmarks.report --surfaces FILE.csv    columns dataset, units, dropout, val_loss,
                                                   val_accuracy and, optionally, design
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
from playwright.sync_api import Page, sync_playwright

from surrogate.analysis.networks import fit_paper_network
from surrogate.analysis.reliability import compute_error_curve
from sweep.config.space import parse_space
from sweep.report.page import write_report
from sweep.reporting.analysis.findings import analyze_run
from sweep.storage.run import Run, read_run
from tests.report.browsing import serve_dashboard
from tests.report.synthetic import WIDTH_DROPOUT_SPACE, make_function_run

TRIAL_COUNTS = (100, 10_000)
_TIMEOUT_MS = 120_000


@contextmanager
def open_page(height: int = 900) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome"),
            args=["--enable-unsafe-swiftshader"],
        )
        page = browser.new_page(viewport={"width": 1280, "height": height})
        page.set_default_timeout(_TIMEOUT_MS)
        page.wait_for_timeout(1000)  # the browser's own start is not the page's
        yield page


def wait_for_mark(page: Page, key: str) -> float:
    """Return the seconds from the start of loading until a figure, or the first text, is drawn."""
    script = "key => performance.getEntriesByName(key)[0]?.startTime / 1000"
    return page.wait_for_function(script, arg=key).json_value()


def time_action(page: Page, action: Callable[[], object], selector: str) -> float:
    """Return the seconds from the start of `action` until `selector` matches and is painted."""
    start = time.perf_counter()
    action()
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
    return time.perf_counter() - start


def measure_report(directory: Path) -> dict[str, float]:
    start = time.perf_counter()
    run = read_run(directory)
    findings = analyze_run(run)
    analysis_end = time.perf_counter()
    report = write_report(run, findings)
    row = {
        "report: read and analyze": analysis_end - start,
        "report: write": time.perf_counter() - analysis_end,
        "report: MB": report.stat().st_size / 1e6,
    }
    with open_page() as page:
        page.goto(report.resolve().as_uri())
        for key in ("first-contentful-paint", "metric_map", "metric_3d"):
            row[f"report: open, to {key}"] = wait_for_mark(page, key)
        actions = {
            "draw the timeline": (
                page.locator("#plot-timeline").scroll_into_view_if_needed,
                "#plot-timeline .point",
            ),
            "sort": (partial(page.dispatch_event, "#trial-table th button", "click"), "table"),
            "open a trial": (
                partial(page.dispatch_event, "#trial-table td button", "click"),
                "dialog[open]",
            ),
        }
        return row | {f"report: {k}": time_action(page, *step) for k, step in actions.items()}


def measure_dashboard(directory: Path) -> dict[str, float]:
    with serve_dashboard(directory) as server, open_page(height=720) as page:
        tabs = page.locator("#tab")
        actions = {
            "open": (partial(page.goto, f"http://127.0.0.1:{server.server_port}/"), "#map .point"),
            "move a slider": (partial(page.press, "#sliders input", "End"), "body:not(.waiting)"),
            "Trials tab": (tabs.get_by_text("Trials").click, "#trials:has(.point):has(td button)"),
            "open a trial": (partial(page.click, "#trial-table td button"), "dialog[open]"),
            "close it": (partial(page.keyboard.press, "Escape"), "dialog:not([open])"),
            "Analyses tab": (tabs.get_by_text("Analyses").click, "#results .point"),
            "the rest of that tab": (lambda: None, "#analysis .point"),
        }
        return {f"dashboard: {k}": time_action(page, *step) for k, step in actions.items()}


def save_screenshot(run: Run, path: Path) -> None:
    """From the top of the report to the end of its first row of figures."""
    with open_page(height=1400) as page:
        page.goto(write_report(run, analyze_run(run)).as_uri())
        wait_for_mark(page, "metric_3d")
        bottom = page.evaluate("document.querySelector('.panel').getBoundingClientRect().bottom")
        page.screenshot(path=path, clip={"x": 0, "y": 0, "width": 1280, "height": bottom + 14})


def compute_surrogate_errors(table: pd.DataFrame) -> Iterator[dict[str, object]]:
    space = parse_space(WIDTH_DROPOUT_SPACE).varying
    for name, trials in table.groupby("dataset"):
        if "design" in trials and (trials["design"] == "random").any():
            trials = trials[trials["design"] == "random"]
        points = space.encode(trials.to_dict("records"))
        units, dropout = trials[["units", "dropout"]].to_numpy().T
        row = {"data": name, "trials": len(trials)}
        for column, sign in (("val_loss", 1), ("val_accuracy", -1)):
            values = trials[column].to_numpy()
            row[f"{column}, paper"] = fit_paper_network(units, dropout, values).error
            row[f"{column}, drawn"] = compute_error_curve(
                space, points, values, sign, sizes=1
            ).errors[-1]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for option in ("--run", "--screenshot", "--surfaces"):
        parser.add_argument(option, type=Path)
    arguments = parser.parse_args()
    if arguments.screenshot:
        if not arguments.run:
            parser.error("--screenshot needs --run")
        save_screenshot(read_run(arguments.run), arguments.screenshot)
    elif arguments.surfaces:
        errors = pd.DataFrame(compute_surrogate_errors(pd.read_csv(arguments.surfaces)))
        print(errors.round(4).to_string(index=False))
    else:
        with tempfile.TemporaryDirectory() as parent:
            runs = (make_function_run(Path(parent, str(n)), n) for n in TRIAL_COUNTS)
            seconds = {
                f"{len(run.trials):,} trials": measure_report(run.folder)
                | measure_dashboard(run.folder)
                for run in ([read_run(arguments.run)] if arguments.run else runs)
            }
        print(pd.DataFrame(seconds).round(2).to_string())


if __name__ == "__main__":
    main()
