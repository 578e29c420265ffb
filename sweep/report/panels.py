"""The content of a page, which the report and the dashboard each render."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from surrogate.analysis.holdout import AnalysisNotApplicableError
from sweep.report.plots.style import Figure
from sweep.reporting.formatting import format_cell, format_config

T = TypeVar("T")


@dataclass(frozen=True)
class ReportTable:
    """A cell is a string, an unrounded number, a configuration, or None for a missing value."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    text_column_count: int = 1  # the leading columns that hold text, and are left-aligned

    @property
    def formatted_rows(self) -> list[list[str]]:
        """The rows with each cell as display text."""
        return [
            [format_config(v) if isinstance(v, dict) else format_cell(v) for v in row]
            for row in self.rows
        ]

    def expand_configs(self) -> "ReportTable":
        """Return the table with a column for each hyperparameter in place of a configuration."""
        for index, value in enumerate(self.rows[0] if self.rows else ()):
            if isinstance(value, dict):
                names = list(dict.fromkeys(name for row in self.rows for name in row[index]))
                header = [*self.header[:index], *names, *self.header[index + 1 :]]
                rows = [[*r[:index], *map(r[index].get, names), *r[index + 1 :]] for r in self.rows]
                return ReportTable(header, rows)
        return self


@dataclass(frozen=True)
class Panel:
    """A figure, a table or both, with plain text. An omitted panel has the reason in `left_out`."""

    key: str
    title: str
    caption: str = ""
    figure: Figure | None = None
    table: ReportTable | None = None
    numbers: ReportTable | None = None  # exported instead of `table`
    hint: str = ""  # how to interact with the figure; hidden in print
    wide: bool = False
    min_width: int = 0  # pixels; a narrower window scrolls horizontally
    left_out: str | None = None


@dataclass(frozen=True)
class Section:
    """A titled group of panels."""

    key: str
    title: str
    introduction: str
    panels: list[Panel]

    @property
    def shown(self) -> list[Panel]:
        """The panels that are not omitted."""
        return [panel for panel in self.panels if panel.left_out is None]

    @property
    def omissions(self) -> list[str]:
        """A line for each distinct reason for omitting panels."""
        titles: dict[str, list[str]] = {}
        for panel in self.panels:
            if panel.left_out is not None:
                titles.setdefault(panel.left_out, []).append(panel.title)
        return [f"Left out: {'; '.join(names)}. {reason}" for reason, names in titles.items()]


def build_panel(
    key: str,
    title: str,
    result: T | AnalysisNotApplicableError,
    fill_panel: Callable[[Panel, T], Panel],
) -> Panel:
    """Return the panel that `fill_panel` builds from `result`, or an omitted one if it failed."""
    panel = Panel(key, title)
    if isinstance(result, AnalysisNotApplicableError):
        return replace(panel, left_out=str(result))
    return fill_panel(panel, result)
