"""The report's panels as Dash components. Dash escapes every string."""

from collections.abc import Sequence
from typing import Any

from dash import dcc, html

from sweep.errors import InputError
from sweep.report.header import RunHeader
from sweep.report.panels import Panel, ReportTable, Section
from sweep.report.plots.style import CONFIG, Figure


def render_graph(key: str, figure: Figure, min_width: int = 0, **options: Any) -> html.Div:
    """Render a figure in a scrollable container. `options` are passed to `dcc.Graph`."""
    options.setdefault("config", CONFIG)
    plot = dcc.Graph(figure=figure, responsive=True, **options)
    attributes: dict[str, Any] = {"data-key": key, "style": {"minWidth": min_width}}
    attributes |= {"id": f"{options['id']}-container"} if "id" in options else {}
    if "sliders" in figure["layout"] or key == "metric_map":  # the live map gains one later
        attributes["tabIndex"] = 0
    container = html.Div(plot, className="plot", key=compute_container_key(figure), **attributes)
    return html.Div(container, className="frame")


def compute_container_key(figure: Figure) -> str:
    """Return the React key of a graph's container, which is remounted when the key changes.

    Plotly's Reset restores the ranges of the first figure drawn in an element, so a figure with
    other ranges needs a new element.
    """
    return str([figure["layout"].get(side, {}).get("range") for side in ("xaxis", "yaxis")])


def render_table(content: ReportTable, min_width: int = 0) -> html.Div:
    """Render a table in a scrollable container."""

    def render_row(tag: type[html.Th | html.Td], cells: Sequence[str]) -> html.Tr:
        css_classes = ["text" if k < content.text_column_count else "" for k in range(len(cells))]
        return html.Tr(
            [
                tag(cell, className=css_class)
                for cell, css_class in zip(cells, css_classes, strict=True)
            ]
        )

    head = html.Thead(render_row(html.Th, content.header))
    body = html.Tbody([render_row(html.Td, cells) for cells in content.formatted_rows])
    return html.Div(html.Table([head, body], style={"minWidth": min_width}), className="frame")


def render_card(
    title: Any, caption: Any, *body: Any, wide: bool = False, **options: Any
) -> html.Article:
    """Render a card with a title and a caption. `options` are passed to `html.Article`."""
    heading = [html.H3(title), html.P(caption, className="caption")]
    return html.Article([*heading, *body], className="panel wide" if wide else "panel", **options)


def render_panel(content: Panel) -> html.Article:
    """Render a panel's figure and table in a card."""
    body = [render_graph(content.key, content.figure, content.min_width)] if content.figure else []
    body += [render_table(content.table, content.min_width)] if content.table else []
    return render_card(content.title, f"{content.caption} {content.hint}", *body, wide=content.wide)


def render_section(content: Section) -> html.Section:
    """Render a section's panels, and the reasons for any that are omitted."""
    return html.Section(
        [
            html.H2(content.title),
            html.P(content.introduction if content.shown else "", className="introduction"),
            html.Div([render_panel(item) for item in content.shown], className="panels"),
            *(render_note(line) for line in content.omissions),
        ],
        id=content.key,
    )


def render_header(name: str, content: RunHeader) -> list[Any]:
    """Render the run's name, status, headline, error and resume command."""
    state = html.Span(content.state, className="state")
    lines = [
        html.P([html.B(name), state, *map(html.Span, content.facts)], className="facts"),
        html.H1(content.headline, className=content.headline_class),
    ]
    if content.error:
        lines.append(html.Pre(content.error, className="error", role="alert"))
    if content.resume_command:
        lines.append(html.P(content.resume_label, className="resume"))
        lines.append(html.Pre(content.resume_command, id="resume"))
    return lines


def render_details(content: RunHeader) -> list[Any]:
    """Render the closing lines after the headline, and the data warnings."""
    return [
        html.Ul([html.Li(line) for line in content.details]),
        *(html.P(line, className="warning") for line in content.warnings),
    ]


def render_error(error: Exception) -> html.P:
    """Render an exception as an alert."""
    reason = str(error) if isinstance(error, InputError) else f"This cannot be shown: {error!r}"
    return html.P(reason, className="warning error-message", role="alert")


def render_dropdown(label: str, component_id: str, **options: Any) -> html.Div:
    """Render a labeled dropdown. `options` are passed to `dcc.Dropdown`."""
    dropdown = dcc.Dropdown(id=component_id, clearable=False, **options)
    return html.Div([html.Label(label, htmlFor=component_id), dropdown], className="picker")


def render_note(line: str) -> html.P:
    """Render a line of secondary text."""
    return html.P(line, className="omission")
