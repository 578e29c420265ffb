"""The Trials tab, and the routes from which `assets/trials.js` fills its table and dialog."""

from typing import Any

import flask
from dash import Dash, Input, Output, html

from sweep.dashboard import components
from sweep.dashboard.run_cache import RunCache
from sweep.errors import InputError
from sweep.report.payload import serialize_payload
from sweep.report.plots.style import CONFIG
from sweep.report.sections.search import build_execution_panels
from sweep.report.trial_details import DASHBOARD_LIMITS, build_trial_details
from sweep.report.trial_table import build_trial_table, describe_table


def build_layout() -> list[html.P | html.Div]:
    """Build the tab's empty containers."""
    return [
        html.P(id="table-hint", className="omission"),
        html.Div(html.Div(id="trial-list", className="panel wide"), className="panels"),
        html.Div(id="execution", className="panels"),
    ]


def register_callbacks(app: Dash, run_cache: RunCache) -> None:
    """Register the tab's callback and its two routes."""

    @app.callback(
        Output("execution", "children"),
        Input("executed", "data"),
        prevent_initial_call=True,
        on_error=components.render_error,
    )
    def render_execution(request: dict[str, Any]) -> list[html.Article]:
        if not (name := request["run"]):
            return []
        panels = build_execution_panels(run_cache.get_snapshot(name).canvas.searched.run)
        for panel in panels:
            if panel.figure:  # preserves the user's zoom
                panel.figure["layout"]["uirevision"] = name
        return [components.render_panel(panel) for panel in panels]

    @app.server.get("/trials")
    def get_table() -> flask.Response:
        searched = run_cache.get_snapshot(flask.request.args["run"]).canvas.searched
        return _build_response(build_trial_table(searched) | {"hint": describe_table(searched)})

    @app.server.get("/trials/<int:trial>")
    def get_details(trial: int) -> flask.Response:
        run = run_cache.get_snapshot(flask.request.args["run"]).canvas.searched.run
        details = build_trial_details(run, [trial], DASHBOARD_LIMITS)[trial]
        return _build_response(details | {"config": CONFIG})

    @app.server.errorhandler(InputError)
    def handle_error(error: InputError) -> flask.Response:
        return flask.Response(str(error), 404, mimetype="text/plain")


def _build_response(tree: dict[str, Any]) -> flask.Response:
    body = serialize_payload(tree).encode(errors="replace")
    return flask.Response(body, mimetype="application/json")
