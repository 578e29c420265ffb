"""Writes each figure of a run as a file, and each table as CSV."""

import csv
import importlib.util
import io
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

from sweep.errors import InputError
from sweep.report.figures import build_panels, build_standalone_figure
from sweep.report.panels import Panel, ReportTable
from sweep.report.plots import style
from sweep.reporting.analysis.findings import Findings
from sweep.reporting.formatting import escape_spreadsheet_formula
from sweep.storage import files
from sweep.storage.run import Run

_DEFAULT_WIDTH, _WIDE_PANEL_WIDTH = 720, 1100  # pixels; a PNG has twice as many


def find_image_browser() -> str:
    """Return the path of the browser that renders images.

    Raises:
        InputError: If Kaleido or the browser is not installed.
    """
    if not importlib.util.find_spec("kaleido"):
        raise InputError("images need the `images` extra: pip install '.[images]'")
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        raise InputError("images need chromium or google-chrome on PATH; --format html does not")
    return path


def export_panels(
    run: Run, findings: Findings, output_directory: Path, figure_format: str
) -> list[Path]:
    """Write each figure as `KEY.figure_format` and each table as `KEY.csv`; return the paths."""
    panels = build_panels(run, findings)
    figures = {
        output_directory / f"{p.key}.{figure_format}": _build_static_figure(p)
        for p in panels
        if p.figure
    }
    tables = {
        output_directory / f"{panel.key}.csv": table.expand_configs()
        for panel in panels
        if (table := panel.numbers or panel.table)
    }
    tables[output_directory / "trials.csv"] = _build_trials_table(run.trials)
    _make_output_directory(run, output_directory)
    for path, table in tables.items():
        _write_csv(path, [table.header, *table.rows])
    if figure_format == "html":
        for path, figure in figures.items():
            files.write_atomically(
                path, figure.to_html(config=style.CONFIG).encode(errors="replace")
            )
    elif figures:
        from sweep.report.images import write_images

        write_images(figures, figure_format, find_image_browser())
    return [*figures, *tables]


def _make_output_directory(run: Run, output_directory: Path) -> None:
    """Create `output_directory`. The part of its path inside the run must not be a link."""
    path = output_directory.absolute()
    for parent in path.parents:
        relative_path = path.relative_to(parent)
        if parent.resolve() == run.folder and ".." not in relative_path.parts:
            files.resolve_inside(parent, relative_path)
    path.mkdir(parents=True, exist_ok=True)


def _build_static_figure(panel: Panel) -> go.Figure:
    """Return the figure without its slider, at the initial step, which the title names."""
    assert panel.figure
    layout = dict(panel.figure["layout"])
    title = panel.title
    for slider in layout.pop("sliders", ()):
        layout["margin"] = layout["margin"] | {"b": style.MARGIN["b"]}
        if (step := slider["steps"][slider["active"]]["label"]) != style.ALL_STEPS_LABEL:
            title += f" ({step})"
    figure = build_standalone_figure(
        replace(panel, title=title, figure=panel.figure | {"layout": layout})
    )
    return figure.update_layout(
        width=max(_WIDE_PANEL_WIDTH if panel.wide else _DEFAULT_WIDTH, panel.min_width)
    )


def _build_trials_table(trials: pd.DataFrame) -> ReportTable:
    cells = trials.astype(object).where(trials.notna(), None)
    return ReportTable(list(trials.columns), cells.to_numpy().tolist())


def _write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(buffer := io.StringIO()).writerows(
        [escape_spreadsheet_formula(cell) if isinstance(cell, str) else cell for cell in row]
        for row in rows
    )
    files.write_atomically(path, buffer.getvalue().encode(errors="backslashreplace"))
