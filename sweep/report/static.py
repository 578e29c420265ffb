"""The style sheet and the scripts that the report and the dashboard share."""

from pathlib import Path

from plotly.colors import hex_to_rgb

from sweep.report.plots import style

ASSETS = Path(__file__).with_name("assets")
_SHARED_SCRIPTS = ("touch.js", "keyboard.js", "payload.js", "table.js", "trial.js")
# Figures hold only light colors, and CSS replaces these in their SVG. So a printout and a
# downloaded image are light, and a page follows the system's theme without a redraw.
_DARK_COLORS = {
    style.TEXT_COLOR: "var(--ink)",
    style.MUTED: "var(--muted)",
    style.GRID: "var(--rule)",
    style.LIGHT_GRAY: "#667187",
    style.LIGHT_BLUE: "#3b4f80",
    style.BLUE: "var(--blue)",
}


def read_asset(name: str) -> str:
    """Return the text of a file in the assets directory."""
    return (ASSETS / name).read_text(encoding="utf-8")


def read_shared_scripts() -> str:
    """Return the JavaScript that both pages run."""
    return "".join(map(read_asset, _SHARED_SCRIPTS))


def build_style_sheet() -> str:
    """Return style.css, followed by a rule for each color that the dark theme replaces."""
    rules = [
        f'.plot [style*="{name}: rgb{hex_to_rgb(light)}"] {{ {name}: {dark} !important; }}'
        for light, dark in _DARK_COLORS.items()
        for name in ("fill", "stroke")
    ]
    media_query = "@media screen and (prefers-color-scheme: dark)"
    return f"{read_asset('style.css')}{media_query} {{ {' '.join(rules)} }}"
