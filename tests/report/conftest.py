"""The browsers, one server and one directory of synthetic runs, shared by these tests."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from sweep.reporting.analysis.findings import analyze_run
from tests.report import synthetic
from tests.report.browsing import serve_dashboard
from tests.report.synthetic import make_run

TIMEOUT_MS = 60_000  # WebGL in software, on a busy machine


@pytest.fixture(scope="package")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="package")
def survey(runs):
    """A finished run of the paper's kind, and its findings."""
    run = make_run(runs / "survey", 300, zoom_rounds=3, finish=True)
    return run, analyze_run(run)


@pytest.fixture(scope="package")
def churn(runs):
    """A classification of a user's table: ten hyperparameters, no signal, and an ensemble."""
    closing = synthetic.make_test_sections("binary", "f1") | {"signal": False}
    run = make_run(
        runs / "churn",
        12,
        11,
        closing,
        ensemble=True,
        space=synthetic.TABULAR_SPACE,
        dataset="file",
    )
    return run, analyze_run(run)


@pytest.fixture(scope="package")
def prices(runs):
    """A regression whose space has conditions, null and lists."""
    options = {
        "space": synthetic.CONDITIONAL_SPACE,
        "score": synthetic.simulate_regression_trial,
        "task": "regression",
    }
    run = make_run(
        runs / "prices",
        30,
        1,
        synthetic.make_test_sections("regression"),
        dataset="file",
        **options,
    )
    return run, analyze_run(run)


@pytest.fixture(scope="package")
def address(runs, survey, churn, prices):
    with serve_dashboard(runs) as server:
        yield f"http://127.0.0.1:{server.server_port}/"


@pytest.fixture(scope="package")
def driver():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="package")
def chromium(driver):
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("needs chromium or google-chrome on PATH")
    flags = ["--enable-unsafe-swiftshader"]
    with driver.chromium.launch(executable_path=path, args=flags) as browser:
        yield browser


@pytest.fixture(scope="package")
def firefox(driver):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if path is None:
        pytest.skip("needs firefox-esr or firefox on PATH")
    # This channel drives an unpatched Firefox, through WebDriver BiDi.
    options = {"channel": "moz-firefox", "firefox_user_prefs": {"network.dns.disabled": True}}
    with driver.firefox.launch(executable_path=path, **options) as browser:
        yield browser


@pytest.fixture
def browser_name():
    """The fixture that `page` opens in. `browsing.in_both_browsers` parametrizes it."""
    return "chromium"


@pytest.fixture
def has_webgl(browser_name):
    """Headless Firefox has no software renderer of its own."""
    return browser_name == "chromium"


@pytest.fixture
def problems():
    """The page's errors. A test that causes some deliberately removes them."""
    return []


@pytest.fixture
def device():
    return {"viewport": {"width": 1280, "height": 800}}


@pytest.fixture
def page(request, browser_name, device, problems):
    """A page that fails its test on any console error or any request beyond this machine."""
    page = request.getfixturevalue(browser_name).new_page(**device)

    def is_outside(address):
        url = urlsplit(address)
        return url.scheme != "file" and url.hostname != "127.0.0.1"

    def block_request(route):
        problems.append(f"request for {route.request.url}")
        route.abort()

    page.set_default_timeout(TIMEOUT_MS)
    page.route(is_outside, block_request)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda line: line.type == "error" and problems.append(line.text))
    yield page
    seen = list(problems)
    page.unroute_all(behavior="ignoreErrors")
    page.close()
    assert seen == []
