"""The Dash application and its tabs.

The view state is in the URL. `assets/state.js` maintains it, polls /runs, and writes each request
into a store, so each callback is a function of one store.
"""

from pathlib import Path
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output, dcc, html

from sweep.dashboard import components, run_tab, trials_tab
from sweep.dashboard.compare import build_comparison
from sweep.dashboard.run_cache import RunCache
from sweep.errors import InputError
from sweep.report.figures import build_analysis_sections, build_result_sections
from sweep.report.static import build_style_sheet, read_shared_scripts

TABS = {"run": "Run", "trials": "Trials", "analyses": "Analyses", "compare": "Compare"}
DROPDOWNS = ("run", "tab", "compared", "measure", "axis-x", "axis-y")
STORES = ("opened", "asked", "executed", "analysed", "comparing", "controls", "answered")
PAGE = """<!doctype html>
<html lang="en"><head>{%metas%}<title>{%title%}</title><link rel="icon" href="data:,">{%css%}
<style>STYLE</style><script>SCRIPTS</script></head>
<body>{%app_entry%}{%config%}{%scripts%}{%renderer%}</body></html>"""
DISCONNECTED = (
    "The dashboard is disconnected: its server, or the tunnel to it, does not answer. This page"
    " may be out of date. It reconnects by itself."
)


def make_app(directory: Path) -> Dash:
    """Create the Dash application for a run, or for a directory of runs."""
    run_cache = RunCache(directory)
    page = PAGE.replace("STYLE", build_style_sheet()).replace("SCRIPTS", read_shared_scripts())
    app = Dash(__name__, title="zoomsweep", update_title="", index_string=page)
    app.layout = _build_layout()
    app.server.add_url_rule("/runs", view_func=run_cache.list_states)
    app.clientside_callback(
        ClientsideFunction("state", "picked"), [Input(dropdown, "value") for dropdown in DROPDOWNS]
    )
    for store in ("controls", "answered"):
        app.clientside_callback(ClientsideFunction("state", store), Input(store, "data"))
    run_tab.register_callbacks(app, run_cache)
    trials_tab.register_callbacks(app, run_cache)
    _register_tab_callbacks(app, run_cache)
    return app


def _build_layout() -> html.Div:
    tabs = dcc.RadioItems(TABS, id="tab", className="tabs", inline=True)
    one_run = [
        html.Div(
            [components.render_dropdown("Run", "run"), run_tab.build_dropdowns()],
            className="controls",
        ),
        html.Header(id="opening", className="opening"),
    ]
    compare = [
        html.Div(components.render_dropdown("Runs", "compared", multi=True), className="controls"),
        html.Div(id="comparison"),
    ]
    analyses_tab = [
        dcc.Loading(html.Div(id=name), type="dot", color="var(--blue)")
        for name in ("results", "analysis")
    ]
    return html.Div(
        [
            html.Nav([html.Span("zoomsweep", className="brand"), tabs], className="bar"),
            html.P(DISCONNECTED, id="disconnected", role="alert"),
            html.Main(
                [
                    html.Div(one_run, id="one-run"),
                    html.Div(run_tab.build_layout(), id="follow"),
                    html.Div(trials_tab.build_layout(), id="trials"),
                    html.Div(analyses_tab, id="analyses"),
                    html.Div(compare, id="compare"),
                ]
            ),
            *(dcc.Store(id=name) for name in STORES),
        ]
    )


def _register_tab_callbacks(app: Dash, run_cache: RunCache) -> None:
    # Without on_error, a failed callback would leave the previous run's figures on the page.
    options: dict[str, Any] = {"prevent_initial_call": True, "on_error": components.render_error}

    # Two callbacks, so that the results do not wait for the analyses, which take seconds.
    @app.callback(Output("results", "children"), Input("analysed", "data"), **options)
    def render_results(request: dict[str, Any]) -> list[Any]:
        if not request["run"]:
            return []
        canvas = run_cache.get_snapshot(request["run"]).canvas
        sections = list(map(components.render_section, build_result_sections(canvas)))
        if (run := canvas.searched.run).active:
            note = f"As of {len(run.trials):,} trials. Reopen this tab to refresh."
            return [components.render_note(note), *sections]
        return sections

    @app.callback(Output("analysis", "children"), Input("analysed", "data"), **options)
    def render_analyses(request: dict[str, Any]) -> list[Any]:
        if not request["run"]:
            return []
        sections = build_analysis_sections(*run_cache.get_findings(request["run"]))
        return list(map(components.render_section, sections))

    @app.callback(Output("comparison", "children"), Input("comparing", "data"), **options)
    def render_comparison(request: dict[str, Any]) -> list[Any]:
        canvases, errors = {}, []
        for name in request["runs"]:
            try:
                canvases[name] = run_cache.get_snapshot(name).canvas
            except InputError as error:
                errors.append(components.render_error(error))
        return errors + [
            components.render_section(section) for section in build_comparison(canvases)
        ]
