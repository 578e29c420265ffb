"""A run with several objectives: its Pareto front, in a figure for each pair with the first."""

import numpy as np

from surrogate.pareto import undominated
from sweep.report.panels import Panel, ReportTable, Section
from sweep.report.plots import search
from sweep.report.plots.canvas import Canvas, format_config_hover, format_trial_hovers
from sweep.reporting.analysis.searched import MetricColumn, get_nested
from sweep.reporting.formatting import capitalize_first, format_value


def build_objectives_section(canvas: Canvas) -> Section | None:
    """Build the section, or return None if the run has one objective."""
    searched, run = canvas.searched, canvas.searched.run
    if len(run.objectives) < 2:
        return None
    first, *others = metric_columns = [
        searched.read_metric_column(item.column, item.sign) for item in run.objectives
    ]
    scores, hover, table = _collect_front(canvas, metric_columns)
    panels = [
        Panel(
            "pareto" + f"_{k}" * (k > 1),
            capitalize_first(f"{first.label} against {other.label}"),
            figure=search.plot_pareto_front(canvas, other, first, scores[:, [k, 0]], hover),
        )
        for k, other in enumerate(others, 1)
    ]
    caption = "A configuration that was trained several times has its mean."
    panels.append(Panel("pareto_points", "The front", caption, table=table, wide=True))
    introduction = (
        "A configuration is on the Pareto front if no other is better in every objective."
        f" The other sections are about the first objective, {first.label}."
    )
    return Section("objectives", "The trade-off", introduction, panels)


def _collect_front(
    canvas: Canvas, metric_columns: list[MetricColumn]
) -> tuple[np.ndarray, list[str], ReportTable]:
    """Return the scores, hover texts and table of the final front, or of the front so far."""
    searched, run = canvas.searched, canvas.searched.run
    if points := get_nested(run.summary, "front"):
        scores = np.array(
            [[item["scores"][m.name] for m in run.objectives] for item in points], float
        )
        configs = [run.space.drop_inactive_values(item["config"]) for item in points]
        trials = [item["trials"][0] for item in points]
        hover = [
            "<br>".join(
                [
                    f"<b>Trial {trial}</b>",
                    format_config_hover(config),
                    ", ".join(map(format_value, row)),
                ]
            )
            for trial, config, row in zip(trials, configs, scores, strict=True)
        ]
    else:
        values = np.column_stack([metric_column.values for metric_column in metric_columns])
        values[~searched.candidates] = np.nan
        rows = undominated(values * [metric_column.sign for metric_column in metric_columns])
        scores, hover = values[rows], format_trial_hovers(searched, rows)
        configs = [searched.configs[row] for row in rows]
        trials = searched.table["trial"].to_numpy()[rows].tolist()
    cells = [
        [str(trial), config, *row]
        for trial, config, row in zip(trials, configs, scores.tolist(), strict=True)
    ]
    header = ["Trial", "Configuration", *(metric_column.label for metric_column in metric_columns)]
    return scores, hover, ReportTable(header, cells, text_column_count=2)
