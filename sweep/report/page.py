"""Writes report.html: one file that needs no network."""

from itertools import permutations
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from sweep.process.threads import limit_to_one_thread
from sweep.report.commands import build_resume_command, describe_python_variables
from sweep.report.figures import build_run_canvas, build_sections
from sweep.report.header import build_header
from sweep.report.payload import serialize_payload
from sweep.report.plots.canvas import Canvas
from sweep.report.plots.style import CONFIG
from sweep.report.sections.maps import build_surface_section, choose_default_axes, rank_axes
from sweep.report.static import ASSETS, build_style_sheet, read_asset, read_shared_scripts
from sweep.report.trial_details import REPORT_LIMITS, build_trial_details, select_embedded_trials
from sweep.report.trial_table import build_trial_table, describe_table
from sweep.reporting.analysis.findings import Findings
from sweep.reporting.answer import explain_selection
from sweep.storage import files
from sweep.storage.run import Run

MAX_AXES = 15  # the file holds figures for every pair


def write_report(run: Run, findings: Findings) -> Path:
    """Write report.html in the run's directory, and return its path."""
    path = run.folder / files.REPORT
    with limit_to_one_thread():
        page = render_report(run, findings)
    files.write_atomically(path, page.encode(errors="replace"))
    return path


def render_report(run: Run, findings: Findings) -> str:
    """Return the report's HTML."""
    canvas = build_run_canvas(run, findings)
    sections = build_sections(canvas, findings)
    axes = sorted(rank_axes(canvas, findings.importances)[:MAX_AXES])
    pairs = _build_figures_by_axis_pair(canvas, axes)
    data = {
        "config": CONFIG,
        "figures": {p.key: p.figure for section in sections for p in section.panels if p.figure},
        "pairs": pairs,
        "table": build_trial_table(canvas.searched),
        "details": build_trial_details(run, select_embedded_trials(canvas.searched), REPORT_LIMITS),
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("report.html").render(
        name=run.name,
        header=build_header(canvas.searched),
        sections=sections,
        selection_notes=list(explain_selection(run.summary, run.trials)) if run.summary else [],
        table_hint=describe_table(canvas.searched),
        axes={j: run.space.names[j] for j in axes} if pairs else {},
        chosen=choose_default_axes(canvas, findings.importances),
        command=build_resume_command(run),
        command_variables=describe_python_variables(run),
        data=serialize_payload(data),
        style=build_style_sheet(),
        scripts=[get_plotlyjs(), read_shared_scripts(), read_asset("report.js")],
    )


def _build_figures_by_axis_pair(canvas: Canvas, axes: list[int]) -> dict[str, dict[str, Any]]:
    """Return the surface's figures for each ordered pair of axes; none for two axes or fewer."""
    if len(axes) <= 2 or not canvas.searched.has_score:
        return {}
    return {
        f"{x},{y}": {panel.key: panel.figure for panel in build_surface_section(canvas, x, y).shown}
        for x, y in permutations(axes, 2)
    }
