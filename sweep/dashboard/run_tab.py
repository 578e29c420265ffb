"""The Run tab, which updates while the run trains."""

from dataclasses import replace
from typing import Any

from dash import Dash, Input, Output, ctx, html

from sweep.config.paths import get_location
from sweep.dashboard import components, what_if
from sweep.dashboard.region import build_region_command
from sweep.dashboard.run_cache import RunCache, RunSnapshot
from sweep.errors import InputError
from sweep.report.panels import Panel
from sweep.report.plots import maps, style
from sweep.report.plots.canvas import Canvas
from sweep.report.sections.maps import CONSTRAINTS_CAVEAT
from sweep.report.sections.search import build_progress_panel

NO_BOX = "Drag a box on the map."
_MAP_CAPTION = (
    "A dot is a trial and the shading is the surrogate. Yellow is best, and pale parts are far from"
    " any trial. Drag a box to get the command that searches it."
)
_PROFILE_CAPTION = (
    "A dot is a trial and the red line is the surrogate. Drag across a range to get the command"
    " that searches it."
)
ViewRequest = dict[str, Any]  # run, show, x, y, moved, box and scene, from state.js


def build_dropdowns() -> html.Div:
    """Build the dropdowns for the metric and the two axes."""
    names = [("Show", "measure"), ("Across", "axis-x"), ("Up", "axis-y")]
    return html.Div(
        [components.render_dropdown(*name, searchable=False) for name in names], id="axes"
    )


def build_layout() -> list[html.Div | html.Section]:
    """Build the tab's cards, with empty figures."""
    selection_config = style.CONFIG | {"modeBarButtons": [["select2d", "zoom2d", "resetViews"]]}
    empty = _plot_placeholder("")
    map_card = components.render_card(
        "The surface",
        html.Span(id="map-caption"),
        components.render_graph("metric_map", empty, id="map", config=selection_config),
    )
    region_card = components.render_card(
        [
            "Search this region",
            html.Button("Clear the box", id="clear", className="aside"),
            html.Button("Copy", id="copy", className="aside"),
        ],
        "A zoom inside your box. It starts from this run's trials, if any of them apply there.",
        html.Pre(NO_BOX, id="command"),
        id="region",
    )
    what_if_card = components.render_card(
        ["What if", html.Button("Reset the sliders", id="reset-sliders", className="aside")],
        "Ask the surrogate about a configuration. The orange marker on the map follows.",
        html.Div(id="sliders"),
        html.Div(id="prediction"),
    )
    curves_card = components.render_card(
        "Learning curves",
        html.Span(id="curves-caption"),
        components.render_graph("curves", empty, id="curves"),
        wide=True,
        id="curves-card",
    )
    other_cards = [
        curves_card,
        components.render_card(
            "The surface in 3-D",
            "Drag to turn it.",
            components.render_graph("metric_3d", empty, id="scene"),
            id="scene-card",
        ),
        components.render_card(
            "Best so far",
            "Completed trials in the order proposed. Double-click to show any poorer ones.",
            components.render_graph("best_so_far", empty, id="progress"),
        ),
    ]
    side_column = html.Div([region_card, what_if_card], id="side-column")
    return [
        html.Div([map_card, side_column], className="panels", id="explore"),
        html.Section(id="details", className="opening"),
        html.Div(other_cards, className="panels"),
    ]


def register_callbacks(app: Dash, run_cache: RunCache) -> None:
    """Register the callbacks that render the selected run and its surface."""

    @app.callback(
        Output("opening", "children"),
        Output("details", "children"),
        *_list_graph_outputs("progress"),
        Output("curves", "figure"),
        Output("curves-caption", "children"),
        Output("controls", "data"),
        Input("opened", "data"),
        prevent_initial_call=True,
        on_error=lambda error: _render_empty_outputs(components.render_error(error)),
    )
    def open_run(opened: dict[str, Any]) -> list[Any]:
        if not (name := opened["run"]):
            waiting = html.H1(
                f"Waiting for a run in {get_location(run_cache.directory)}", className="nothing"
            )
            return _render_empty_outputs(waiting)
        snapshot = run_cache.get_snapshot(name)
        canvas, run_header = snapshot.canvas, snapshot.header
        header, run = components.render_header(name, run_header), canvas.searched.run
        if run.active and run.planned and not run.is_open_ended:
            header.append(html.Progress(value=str(len(run.trials)), max=run.planned))
        progress = _add_container_key(_plot_progress(canvas, name))
        curves = _render_curves(snapshot.curves_panel, name)
        return [
            header,
            components.render_details(run_header),
            *progress,
            *curves,
            _describe_controls(snapshot, name),
        ]

    @app.callback(
        Output("scene", "figure"),
        *_list_graph_outputs("map"),
        Output("prediction", "children"),
        Output("command", "children"),
        Output("answered", "data"),
        Input("asked", "data"),
        prevent_initial_call=True,
        on_error=_render_view_error,
    )
    def render_view(request: ViewRequest) -> list[Any]:
        snapshot = run_cache.get_snapshot(request["run"])
        canvas = snapshot.canvas
        point, (x, y) = (
            what_if.resolve_point(canvas, request["moved"]),
            _resolve_axes(snapshot, request),
        )
        scene, map_figure = _plot_surfaces(replace(canvas, anchor=point), request["show"], x, y)
        for figure in (scene, map_figure):  # preserves the user's zoom and camera
            figure["layout"]["uirevision"] = f"{request['run']} {request['show']} {x} {y}"
        command = _mark_region(map_figure, canvas, request, x, y)
        scene = scene if request["scene"] else _plot_placeholder("")
        return [
            scene,
            *_add_container_key(map_figure),
            what_if.render_prediction(canvas, point),
            command,
            request,
        ]


def _render_empty_outputs(header: Any) -> list[Any]:
    return [header, [], *_add_container_key(_plot_placeholder("")), *_render_curves(None, ""), None]


def _render_curves(panel: Panel | None, run_name: str) -> list[Any]:
    """Return the figure and the caption of the curves. An empty caption hides their card."""
    if panel is None or panel.figure is None:
        return [_plot_placeholder(""), None]
    layout = panel.figure["layout"] | {"uirevision": run_name}
    return [panel.figure | {"layout": layout}, f"{panel.caption} {panel.hint}"]


def _render_view_error(error: Exception) -> list[Any]:
    request = ctx.inputs["asked.data"]
    return [
        _plot_placeholder(""),
        *_add_container_key(_plot_placeholder("")),
        components.render_error(error),
        NO_BOX,
        request,
    ]


def _list_graph_outputs(graph: str) -> list[Output]:
    return [Output(graph, "figure"), Output(f"{graph}-container", "key")]


def _add_container_key(figure: style.Figure) -> list[Any]:
    return [figure, components.compute_container_key(figure)]


def _plot_progress(canvas: Canvas, name: str) -> style.Figure:
    panel = build_progress_panel(canvas)
    figure = panel.figure or _plot_placeholder(panel.left_out or "")
    figure["layout"]["uirevision"] = name
    return figure


def _describe_controls(snapshot: RunSnapshot, name: str) -> dict[str, Any]:
    canvas = snapshot.canvas
    names = canvas.searched.run.space.names
    return {
        "run": name,
        "measures": [{"value": m.column, "label": m.label} for m in canvas.searched.metric_columns],
        "axes": [names[j] for j in snapshot.default_axes] if names else [],
        "sliders": what_if.describe_sliders(canvas),
        "caption": (_MAP_CAPTION if len(names) > 1 else _PROFILE_CAPTION)
        + f" {CONSTRAINTS_CAVEAT}" * bool(canvas.searched.constraints),
    }


def _resolve_axes(snapshot: RunSnapshot, request: ViewRequest) -> tuple[int, int]:
    names, x, y = snapshot.canvas.searched.run.space.names, request["x"], request["y"]
    if x != y and x in names and y in names:
        return names.index(x), names.index(y)
    return snapshot.default_axes


def _plot_surfaces(canvas: Canvas, column: str | None, x: int, y: int) -> list[style.Figure]:
    """Return the 3-D figure and the map, sliced through the canvas's anchor."""
    searched, count = canvas.searched, len(canvas.scales)
    metric_column = next(
        (m for m in searched.metric_columns if m.column == column), searched.metric
    )
    if not count or not searched.has_score:
        return [
            _plot_placeholder("No trial has a score yet." if count else "Nothing varies.")
            for _ in "ab"
        ]
    if count == 1:
        scene, map_figure = (
            _plot_placeholder("Only one hyperparameter varies."),
            maps.plot_profile(canvas, metric_column),
        )
        [value] = canvas.scales[0].locate_positions(canvas.anchor)
        marker = style.build_line_trace("What if", [value] * 2, [0, 1], "#ff7a00") | {"yaxis": "y2"}
        map_figure["data"].append(
            marker | {"showlegend": False, "hoverinfo": "skip", "hovertemplate": ""}
        )
        map_figure["layout"]["yaxis2"] = {"overlaying": "y", "range": [0, 1], "visible": False}
    else:
        scene = maps.plot_3d_surface(
            canvas, metric_column, x, y, canvas.predict_slice(metric_column, y, x)
        )
        map_figure = maps.plot_contour_map(canvas, metric_column, x, y)
        config = searched.run.space.decode(canvas.anchor[None])
        marker_coordinates = (canvas.scales[j].locate_configs(config) for j in (x, y))
        ring = {"symbol": "circle-open", "size": 22, "color": "#ff7a00", "line": {"width": 3}}
        map_figure["data"].append(
            style.build_marker_trace("What if", *marker_coordinates, **ring) | {"showlegend": False}
        )
    # By default, Plotly extends a thin box over the whole of the other axis.
    map_figure["layout"] |= {"dragmode": "select", "selectdirection": "h" if count == 1 else "d"}
    for trace in map_figure["data"]:
        if trace["type"] == "scatter":  # a box marks a region; it does not filter the trials
            trace["unselected"] = {"marker": {"opacity": 1}}
    return [scene, map_figure]


def _mark_region(
    map_figure: style.Figure, canvas: Canvas, request: ViewRequest, x: int, y: int
) -> str:
    """Add the selected box to the map, and return the command that searches it."""
    box = request["box"]
    map_figure["layout"]["selectionrevision"] = str(box)  # removes Plotly's own outline
    if not box or not canvas.scales:
        return NO_BOX
    shape = {"type": "rect", "line": {"color": "#ff7a00", "width": 2}}
    shape |= dict(zip(("x0", "x1", "y0", "y1"), (*box["x"], *box["y"]), strict=True))
    map_figure["layout"]["shapes"] = [shape]
    try:
        return build_region_command(canvas.searched, {y: box["y"]} | {x: box["x"]})
    except InputError as error:
        return str(error)


def _plot_placeholder(message: str) -> style.Figure:
    annotation = {"text": message, "showarrow": False, "xref": "paper", "yref": "paper"}
    return style.build_figure(
        [], xaxis={"visible": False}, yaxis={"visible": False}, annotations=[annotation]
    )
