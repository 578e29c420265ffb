"""The panels on prediction intervals and on contributions, for the section on the model."""

from collections.abc import Iterator
from typing import Any

from sweep.report.panels import Panel, ReportTable
from sweep.report.plots.predictions import COVERAGE_SUBSETS, plot_contributions, plot_coverage


def iter_prediction_panels(diagnostics: dict[str, Any], task: str) -> Iterator[Panel]:
    """Yield a panel for each of `coverage` and `contributions` that the diagnostics have."""
    if levels := diagnostics.get("coverage"):
        yield _build_coverage_panel(levels)
    if contributions := diagnostics.get("contributions"):
        yield _build_contributions_panel(contributions, task)


def _build_coverage_panel(levels: list[dict[str, Any]]) -> Panel:
    shown = min(levels, key=lambda entry: abs(entry["level"] - 0.9))
    rows = [
        [name, entry["level"], subset["covered"], subset["width"]]
        for entry in levels
        for name, subset in zip(COVERAGE_SUBSETS, [entry, *entry["thirds"]], strict=True)
    ]
    return Panel(
        "coverage",
        "Prediction intervals",
        f"The {shown['level']:.0%} intervals hold {shown['covered']:.1%} of the test rows, and "
        f"{shown['thirds'][-1]['covered']:.1%} of the third with the widest intervals. "
        "Well calibrated intervals lie on the diagonal.",
        plot_coverage(levels),
        numbers=ReportTable(["rows", "requested", "covered", "mean width"], rows),
    )


def _build_contributions_panel(contributions: dict[str, Any], task: str) -> Panel:
    columns = contributions["columns"]
    output = {
        "regression": "prediction",
        "binary": f"probability of the class {contributions['class']!r}",
        "multiclass": "probability of the predicted class",
    }[task]
    rows = list(zip(*(column["values"] for column in columns), strict=True))
    return Panel(
        "contributions",
        "What moves each prediction",
        f"For {len(rows)} test rows, how far each column moves the {output} from that of a typical "
        "row (Shapley values). The color is the rank of a number or a date; categories are gray.",
        plot_contributions(columns, output.split()[0]),
        numbers=ReportTable([column["name"] for column in columns], rows, text_column_count=0),
    )
