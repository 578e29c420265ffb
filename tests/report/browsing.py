"""Browser actions that the page tests share."""

import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from sweep.dashboard.server import create_server
from sweep.process.threads import limit_to_one_thread

GET_AXIS_RANGES_JS = "plot => ['xaxis', 'yaxis'].flatMap(side => plot._fullLayout[side].range)"
in_both_browsers = pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
in_firefox_if_slow = pytest.mark.parametrize(
    "browser_name", ["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
)


@contextmanager
def serve_dashboard(directory, port=0):
    with limit_to_one_thread(), create_server(directory, "127.0.0.1", port) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server
        finally:
            server.shutdown()


def scroll_to_plot(page, key):
    """Scroll to a figure of the report, wait until it is drawn, and return its locator."""
    plot = page.locator(f"#plot-{key}")
    plot.scroll_into_view_if_needed()
    expect(plot).to_contain_class("drawn")
    return plot


def hover_over_point(page, plot, point):
    box = point.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=2)
    return plot.locator(".hovertext")


def click_point(page, plot, point):
    """Plotly sends a click to the point whose hover label is shown."""
    expect(hover_over_point(page, plot, point)).to_be_visible()
    page.mouse.down()
    page.mouse.up()


def to_pixel(plot, x, y):
    """Return the pixel at fractions `x` and `y` of the plot area's width and height."""
    area = plot.locator(".nsewdrag").bounding_box()
    return area["x"] + x * area["width"], area["y"] + y * area["height"]


def drag_box(page, plot, start, end):
    plot.scroll_into_view_if_needed()
    page.mouse.move(*to_pixel(plot, *start))
    page.mouse.down()
    page.mouse.move(*to_pixel(plot, *end), steps=3)
    page.mouse.up()
