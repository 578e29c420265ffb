"""The data that a run's figures share, computed once for all pairs of axes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surrogate.analysis.surface import Surface, build_slice_grid
from surrogate.space.space import Config
from sweep.report.plots import style
from sweep.report.plots.scales import ColorScale, PlotScale
from sweep.reporting.analysis.dropout import get_width_and_dropout_names
from sweep.reporting.analysis.searched import MetricColumn, SearchedTrials, Surfaces
from sweep.reporting.formatting import format_hyperparameter, format_value

MAX_POINTS = 3000  # more markers overlap, and make the page slow


@dataclass(frozen=True)
class Canvas:
    """The shared data of a run's figures. Arrays have an entry for each trial in `rows`."""

    searched: SearchedTrials
    surfaces: Surfaces
    rows: np.ndarray
    hover: np.ndarray
    scales: list[PlotScale]
    coordinates: list[np.ndarray]  # by axis
    grids: list[np.ndarray]  # by axis: the positions at which a surface is drawn
    color_scales: dict[str, ColorScale]  # by column
    anchor: np.ndarray
    steps: dict[tuple[int, str], dict[str, list[Any]]] = field(
        default_factory=dict
    )  # see rounds.py

    def get_values(self, metric_column: MetricColumn) -> np.ndarray:
        """Return the metric's value for each plotted trial."""
        return metric_column.values[self.rows]

    def predict_slice(self, metric_column: MetricColumn, *axes: int) -> np.ndarray | None:
        """Return the surrogate's predictions on the grids of `axes`, through the anchor.

        A prediction is NaN where one of those axes is inactive. The result is None if there is no
        surrogate, or if every prediction is NaN.
        """
        surface = self.surfaces.get(metric_column.column)
        if not isinstance(surface, Surface):
            return None
        points = build_slice_grid(self.anchor, {j: self.grids[j] for j in axes})
        applies = surface.space.get_active_mask(points)[:, axes].all(axis=1)
        if not applies.any():
            return None
        predicted = np.where(applies, surface.predict(points), np.nan)
        return predicted.reshape([len(self.grids[j]) for j in axes])

    def get_grid_coordinates(self, axis: int) -> np.ndarray:
        """Return the plot coordinates of an axis's grid."""
        return self.scales[axis].locate_positions(self.grids[axis])


def make_canvas(searched: SearchedTrials, surfaces: Surfaces) -> Canvas:
    """Select the trials to plot, and compute their coordinates, colors and hover texts."""
    space, rows = searched.run.space, _select_plotted_rows(searched)
    width, _ = get_width_and_dropout_names(searched.run)
    scales, coordinates = [PlotScale(axis, axis.name == width) for axis in space.axes], []
    for j, scale in enumerate(scales):
        coordinate = scale.locate_configs([searched.configs[row] for row in rows])
        if not scale.axis.is_ordered:  # jitter, so that a choice's trials do not overlap
            coordinate = (
                coordinate
                + np.random.default_rng(j).uniform(-0.3, 0.3, len(searched.is_from_this_run))[rows]
            )
        coordinates.append(coordinate)
    # The report holds a surface for every pair of axes, so many axes get coarser grids.
    grid_size = 64 if len(scales) <= 3 else 36 if len(scales) <= 7 else 16
    return Canvas(
        searched,
        surfaces,
        rows,
        np.array(format_trial_hovers(searched, rows), object),
        scales,
        coordinates,
        [scale.compute_grid(grid_size) for scale in scales],
        {
            m.column: ColorScale.from_metric_column(m, searched.survey)
            for m in searched.metric_columns
        },
        searched.anchor_point,
    )


def format_config_hover(config: Config) -> str:
    """Return a configuration as escaped hover text."""
    return "<br>".join(
        f"{name} {style.escape_text(format_hyperparameter(value))}"
        for name, value in config.items()
    )


def format_trial_hovers(searched: SearchedTrials, rows: np.ndarray) -> list[str]:
    """Return the hover text of each trial in `rows`."""
    labels = []
    records = searched.table.iloc[rows][["trial", "stage", "round", "status"]].to_numpy()
    for row, (trial, stage, round_, status) in zip(rows, records, strict=True):
        stage_label = "survey" if stage == "survey" else f"round {round_}"
        lines = [
            f"<b>Trial {trial}</b> "
            f"({stage_label if searched.is_from_this_run[row] else 'warm start'})"
        ]
        lines.append(format_config_hover(searched.configs[row]))
        if status == "ok":
            lines += [
                f"{style.format_label(m.label)} {format_value(m.values[row], 4)}"
                for m in searched.metric_columns
            ]
            lines += ["infeasible"] * (not searched.candidates[row])
        else:
            lines.append(style.format_label(status))
        labels.append("<br>".join(lines))
    return labels


def _select_plotted_rows(searched: SearchedTrials) -> np.ndarray:
    """Return up to MAX_POINTS rows: the best, the zoom's latest, and a random sample."""
    priority = np.random.default_rng(0).random(len(searched.table))
    priority[np.flatnonzero(searched.is_from_this_run & ~searched.survey)[-MAX_POINTS // 3 :]] -= 1
    losses = searched.metric.sign * searched.metric.values
    priority[np.lexsort((losses, ~searched.candidates))[:100]] -= 2
    return np.sort(np.argsort(priority)[:MAX_POINTS])
