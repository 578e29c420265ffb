"""Every figure of a run, as the report and the dashboard show it."""

import textwrap
from dataclasses import replace

import plotly.graph_objects as go

from sweep.process.threads import limit_to_one_thread
from sweep.report.panels import Panel, Section
from sweep.report.plots.canvas import Canvas, make_canvas
from sweep.report.plots.style import escape_text
from sweep.report.sections.maps import build_surface_section, choose_default_axes
from sweep.report.sections.model import build_model_section
from sweep.report.sections.objectives import build_objectives_section
from sweep.report.sections.paper import build_paper_section
from sweep.report.sections.search import build_search_section
from sweep.report.sections.surrogate import build_importance_section, build_surrogate_error_section
from sweep.reporting.analysis.findings import Findings
from sweep.storage.run import Run

_CAPTION_LINE_LENGTH = 110  # characters that fit the narrowest exported figure


def build_run_canvas(run: Run, findings: Findings) -> Canvas:
    """Build the canvas for `run`, which may be newer than `findings` and have a winner."""
    return make_canvas(replace(findings.searched, run=run), findings.surfaces)


def build_sections(canvas: Canvas, findings: Findings) -> list[Section]:
    """Return the report's sections. The surface precedes the model on the paper's data sets."""
    sections = build_result_sections(canvas)
    surface = build_surface_section(canvas, *choose_default_axes(canvas, findings.importances))
    is_paper_run = (
        findings.survey.replication and canvas.searched.run.settings["dataset"]["name"] != "file"
    )
    following_keys = ("model", "search") if is_paper_run else ("search",)
    sections.insert(next(k for k, s in enumerate(sections) if s.key in following_keys), surface)
    return [*sections, *build_analysis_sections(canvas, findings)]


def build_result_sections(canvas: Canvas) -> list[Section]:
    """Return the sections that need no analysis, and so are quick."""
    model_section = build_model_section(canvas.searched.run)
    sections = [build_objectives_section(canvas), model_section, build_search_section(canvas)]
    return [section for section in sections if section]


def build_analysis_sections(canvas: Canvas, findings: Findings) -> list[Section]:
    """Return the sections on importance, the surrogate's error and the paper's analyses."""
    replication = findings.survey.replication
    return [
        build_importance_section(canvas, findings),
        build_surrogate_error_section(canvas, findings),
        *([build_paper_section(canvas, findings, replication)] if replication else []),
    ]


def build_panels(run: Run, findings: Findings) -> list[Panel]:
    """Return every panel that is not omitted, in the report's order."""
    with limit_to_one_thread():
        sections = build_sections(build_run_canvas(run, findings), findings)
    return [panel for section in sections for panel in section.shown]


def build_figures(run: Run, findings: Findings) -> dict[str, go.Figure]:
    """Return the Plotly figures by key, in the report's order, without omitted analyses."""
    return {
        panel.key: build_standalone_figure(panel)
        for panel in build_panels(run, findings)
        if panel.figure
    }


def build_standalone_figure(panel: Panel) -> go.Figure:
    """Return the panel's figure with its title and caption, for use outside a page."""
    caption_lines = textwrap.wrap(panel.caption, _CAPTION_LINE_LENGTH)
    caption_height = 16 * len(caption_lines)
    subtitle = {"text": "<br>".join(map(escape_text, caption_lines)), "font": {"size": 11}}
    title = {"text": escape_text(panel.title), "x": 0.01, "y": 0.98, "yanchor": "top"}
    return go.Figure(panel.figure).update_layout(
        title=title | {"subtitle": subtitle},
        margin={"t": 84 + caption_height},
        height=480 + caption_height,
    )
