"""The section on the exported model: its test diagnostics and its members."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sweep.report.panels import Panel, ReportTable, Section
from sweep.report.plots import model
from sweep.report.sections.predictions import iter_prediction_panels
from sweep.reporting.answer import BASELINES, COMPARISON_PHRASES, get_test_metric
from sweep.reporting.formatting import capitalize_first, get_metric_label
from sweep.reporting.phrases import format_count
from sweep.storage.run import Run

Entry = dict[str, Any]

_SCORES = ("loss", "mae", "accuracy", "auc", "average_precision", "precision", "recall")


def build_model_section(run: Run) -> Section | None:
    """Build the section, or return None if the run has neither test rows nor an ensemble."""
    summary = run.summary or {}
    panels, introduction = [], ""
    if summary and summary["test"]["loss"] is not None:
        rows = format_count(summary["rows"]["test"], "test row")
        introduction = f"The exported model on {rows}, which were not used to train or tune it."
        if refit := summary.get("refit"):
            introduction = (
                f"{refit['scored_model']} on {rows}, which were not used to train or tune it. "
                "model.keras was then trained on all rows, and has no test score."
            )
        if summary["test"].get("weighted"):
            introduction += " Each row counts by its weight."
        panels += [
            *_iter_diagnostic_panels(summary, run.task),
            _build_scores_panel(summary, run.task),
        ]
    if summary.get("ensemble"):
        panels.append(_build_ensemble_panel(run, summary["ensemble"]))
    return Section("model", "The model", introduction, panels) if panels else None


def _iter_diagnostic_panels(summary: Entry, task: str) -> Iterator[Panel]:
    diagnostics = summary.get("diagnostics") or {}
    if confusion := diagnostics.get("confusion"):
        yield _build_confusion_panel(confusion)
    if curves := diagnostics.get("precision_recall"):
        yield _build_precision_recall_panel(curves, summary["test"])
    if bins := diagnostics.get("calibration"):
        yield _build_calibration_panel(bins)
    if pairs := diagnostics.get("predictions"):
        yield _build_predictions_panel(pairs, summary["rows"]["test"])
    if (importance := diagnostics.get("importance")) and importance["columns"]:
        yield _build_column_importance_panel(
            importance, get_metric_label("loss", task), summary["rows"]["test"]
        )
    yield from iter_prediction_panels(diagnostics, task)


def _build_confusion_panel(confusion: Entry) -> Panel:
    others = confusion["others"]
    classes = confusion["classes"] + [format_count(others, "other")] * bool(others)
    rows = [[name, *counts] for name, counts in zip(classes, confusion["counts"], strict=True)]
    return Panel(
        "confusion",
        "Confusion matrix",
        "Test rows by their true and their predicted class. Those on the diagonal are right.",
        model.plot_confusion_matrix(classes, np.array(confusion["counts"], float)),
        numbers=ReportTable(["true class", *(f"predicted {name}" for name in classes)], rows),
    )


def _build_precision_recall_panel(curves: list[Entry], test: Entry) -> Panel:
    class_label = f"the class {curves[0]['class']!r}" if len(curves) == 1 else "a class"
    rows = [
        [curve["class"], *point]
        for curve in curves
        for point in zip(curve["recall"], curve["precision"], strict=True)
    ]
    return Panel(
        "precision_recall",
        "Precision against recall",
        f"A lower threshold finds more of {class_label} (recall), but fewer of the "
        "rows that it picks"
        " are right (precision).",
        model.plot_precision_recall(curves, test),
        numbers=ReportTable(["class", "recall", "precision"], rows),
    )


def _build_calibration_panel(bins: Entry) -> Panel:
    event = "the predicted class" if bins["class"] is None else f"the class {bins['class']!r}"
    header = ["predicted", "observed", "rows"]
    return Panel(
        "calibration",
        "Calibration",
        f"Rows are grouped by the probability given to {event}. If the probabilities can be"
        " trusted, that share of each group has the class, and the dots lie near the diagonal.",
        model.plot_calibration(bins),
        numbers=ReportTable(header, list(zip(*(bins[name] for name in header), strict=True))),
    )


def _build_predictions_panel(pairs: Entry, rows: int) -> Panel:
    true, predicted = pairs["true"], pairs["predicted"]
    sample = f" This is a sample of {len(true):,}." * (len(true) < rows)
    return Panel(
        "predicted",
        "Predicted against true",
        f"Each dot is a test row. The nearer the diagonal, the better.{sample}",
        model.plot_predictions(true, predicted),
        numbers=ReportTable(["true", "predicted"], list(zip(true, predicted, strict=True))),
    )


def _build_column_importance_panel(importance: Entry, loss: str, test_row_count: int) -> Panel:
    columns = importance["columns"]
    caption = (
        f"How much the test {loss} rises when one column is shuffled, with 95% intervals. A pale"
        " bar may be chance. Columns that can stand in for each other all look small."
    )
    if importance["rows"] < test_row_count:
        caption += f" It is measured on {importance['rows']:,} of the {test_row_count:,} test rows."
    if (count := len(columns) + importance["left_out"]) > model.MAX_BARS:
        caption += f" These are the first {model.MAX_BARS} of {count:,}."
    rows = [[item["name"], item["increase"], *(item["interval"] or [None] * 2)] for item in columns]
    return Panel(
        "columns",
        "Which columns matter",
        caption,
        model.plot_column_importance(columns, loss),
        numbers=ReportTable(["column", f"rise in test {loss}", "low", "high"], rows),
    )


def _build_scores_panel(summary: Entry, task: str) -> Panel:
    test, metric = summary["test"], get_test_metric(summary)
    names = [name for name in dict.fromkeys((metric, *_SCORES)) if test.get(name) is not None]
    rows = [["The winner", "", *(test[name] for name in names)]]
    rows += [
        [
            capitalize_first(BASELINES[kind]),
            COMPARISON_PHRASES[baseline["verdict"]],
            *map(baseline.get, names),
        ]
        for kind, baseline in summary["baselines"].items()
        if baseline and baseline["verdict"]
    ]
    header = ["Model", "Verdict"]
    header += [capitalize_first(get_metric_label(name, task)) for name in names]
    caption = f"The verdict compares {get_metric_label(metric, task)}, row by row."
    return Panel(
        "scores",
        "Test scores",
        caption,
        table=ReportTable(header, rows, text_column_count=2),
        wide=True,
    )


def _build_ensemble_panel(run: Run, ensemble: Entry) -> Panel:
    rows = [
        [
            str(member["trial"]) + " (warm start)" * bool(member.get("earlier")),
            {name: value for name, value in member["config"].items() if name in run.space.names},
            *(member[key] for key in ("epoch", "weight", "score", "parameters")),
        ]
        for member in ensemble["members"]
    ]
    score = f"Validation {get_metric_label(run.metric.name, run.task)}"
    header = ["Trial", "Configuration", "Epoch", "Weight", score, "Parameters"]
    caption = "The model is a weighted average of these, each taken at its last or its best epoch."
    return Panel(
        "ensemble",
        "The ensemble",
        caption,
        table=ReportTable(header, rows, text_column_count=3),
        wide=True,
    )
