"""The paper's analyses, in its order."""

from dataclasses import replace
from functools import partial

from surrogate.analysis.holdout import AnalysisNotApplicableError, try_analysis
from surrogate.analysis.inverse import Inverse
from surrogate.analysis.linear import Lines
from surrogate.analysis.logistic import Boundary
from surrogate.analysis.networks import PaperNetwork
from sweep.report.panels import Panel, ReportTable, Section, build_panel
from sweep.report.plots import paper
from sweep.report.plots.canvas import Canvas
from sweep.report.sections.maps import PRUNING_CAVEAT
from sweep.reporting.analysis.dropout import compute_best_dropout, get_width_and_dropout_names
from sweep.reporting.analysis.findings import Findings, build_paper_summary
from sweep.reporting.analysis.replication import (
    PAPER_TERMS,
    Replication,
    Survey,
    get_paper_columns,
)
from sweep.reporting.formatting import format_value
from sweep.reporting.phrases import format_list


def build_paper_section(canvas: Canvas, findings: Findings, results: Replication) -> Section:
    """Build the section with the paper's linear, logistic and neural analyses."""
    survey, run = results.survey, canvas.searched.run
    panels = [
        build_panel(
            "linear",
            "A line through the trough",
            results.lines,
            partial(_fill_linear_panel, canvas, survey),
        ),
        build_panel(
            "logistic",
            "A boundary around the best trials",
            results.boundaries,
            partial(_fill_logistic_panel, canvas, survey),
        ),
        build_panel(
            "inverse",
            "Asking a network for the dropout",
            results.inverse,
            partial(_fill_inverse_panel, canvas),
        ),
        build_panel(
            "vertical_line",
            "The vertical line test",
            results.inverse,
            partial(_fill_vertical_line_panel, canvas, survey),
        ),
    ]
    for term in PAPER_TERMS:
        key, title = f"paper_{term}_3d", f"The paper's network for {term}"
        fill_panel = partial(_fill_network_panel, canvas, findings, term)
        panels.append(build_panel(key, title, results.networks[term], fill_panel))
    introduction = (
        "The methods of Sharma, Maiti and Sun (2021), on this run's survey trials. Cost is the"
        f" {paper.get_cost_label(canvas)}, an error is a mean absolute error, and scores are on"
        " held-out trials."
    )
    if canvas.searched.pruned.any():
        introduction += f" {PRUNING_CAVEAT}"
    if others := [n for n in run.space.names if n not in get_width_and_dropout_names(run)]:
        introduction += (
            " These methods see only the width and the dropout, so the effect of"
            f" {format_list(others, 5)} is noise to them."
        )
    return Section("paper", "The paper's analyses", introduction, panels)


def _fill_linear_panel(canvas: Canvas, survey: Survey, panel: Panel, lines: Lines) -> Panel:
    named = [(f"Best {p}%", line) for p, line in lines.by_percentile.items()]
    named += [(f"Cost up to {format_value(line.threshold, 8)}", line) for line in lines.by_cost]
    rows = [[name, item.trials, item.intercept, item.slope, item.error] for name, item in named]
    header = ["Threshold", "Trials", "Intercept", "Slope", "Error"]
    width, dropout = get_width_and_dropout_names(canvas.searched.run)
    return replace(
        panel,
        caption=f"{dropout} = intercept + slope × log₂ {width}, through the trials under a"
        " threshold.",
        figure=paper.plot_linear_fits(canvas, survey, lines),
        table=ReportTable(header, rows[: len(lines.by_percentile)]),
        numbers=ReportTable(header, rows),
        hint="The slider sets the threshold.",
    )


def _fill_logistic_panel(
    canvas: Canvas, survey: Survey, panel: Panel, boundaries: list[Boundary]
) -> Panel:
    rows = [[f"Best {b.percentile}%", b.degree, b.accuracy, b.majority] for b in boundaries]
    width, dropout = get_width_and_dropout_names(canvas.searched.run)
    return replace(
        panel,
        caption=f"Logistic regression on polynomials of log₂ {width} and {dropout}.",
        figure=paper.plot_logistic_boundaries(canvas, survey, boundaries),
        table=ReportTable(["Threshold", "Degree", "Accuracy", "Naming the larger class"], rows),
    )


def _fill_inverse_panel(canvas: Canvas, panel: Panel, inverse: Inverse) -> Panel:
    caption = (
        "A network learns dropout from width, cost and accuracy, with an error of"
        f" {format_value(inverse.error, 2)}. Here it is asked for the best of each seen: a cost of"
        f" {format_value(inverse.target_cost)} and an accuracy of "
        f"{format_value(inverse.target_accuracy)}."
    )
    best_dropout_result = try_analysis(
        compute_best_dropout, canvas.searched, canvas.surfaces[canvas.searched.metric.column]
    )
    trough = (
        None if isinstance(best_dropout_result, AnalysisNotApplicableError) else best_dropout_result
    )
    return replace(
        panel, caption=caption, figure=paper.plot_inverse_prediction(canvas, inverse, trough)
    )


def _fill_vertical_line_panel(
    canvas: Canvas, survey: Survey, panel: Panel, inverse: Inverse
) -> Panel:
    pair = inverse.conflicting_pair
    if pair is None:
        reason = "No two trials alike in width, cost and accuracy are far apart in dropout."
        return replace(panel, left_out=reason)
    numbers = canvas.searched.table["trial"].to_numpy()[survey.rows]
    columns = survey.units, survey.cost, survey.accuracy, survey.dropout
    rows = [[str(numbers[i]), *(float(column[i]) for column in columns)] for i in pair]
    return replace(
        panel,
        caption="These two trials give that network nearly the same inputs, yet their dropouts are"
        " far apart. No function can return both.",
        figure=paper.plot_vertical_line_test(canvas, survey, pair),
        table=ReportTable(["Trial", "Units", "Cost", "Accuracy", "Dropout"], rows),
    )


def _fill_network_panel(
    canvas: Canvas, findings: Findings, term: str, panel: Panel, network: PaperNetwork
) -> Panel:
    rows = [
        ["The paper's network", network.error],
        [
            "This report's surrogate",
            build_paper_summary(findings)[f"surrogate_{term}_mae"],
        ],
        ["Guessing the median", network.constant_error],
    ]
    column = get_paper_columns(canvas.searched)[term].column
    metric_column = next((m for m in canvas.searched.metric_columns if m.column == column), None)
    sign = metric_column.sign if metric_column and term == "cost" else 1
    return replace(
        panel,
        caption="Six layers of 16 units with dropout 0.1, from width and dropout alone.",
        figure=paper.plot_network_surface(canvas, metric_column, network, sign)
        if metric_column
        else None,
        table=ReportTable(["Model", "Error"], rows),
    )
