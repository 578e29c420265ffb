"""Maps hyperparameters to plot coordinates, and scores to colors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surrogate.analysis.surface import LogGapScale
from surrogate.space.space import Axis, Config
from sweep.report.plots import style
from sweep.reporting.analysis.searched import MetricColumn
from sweep.reporting.formatting import format_hyperparameter, format_value


@dataclass(frozen=True)
class PlotScale:
    """A hyperparameter's plot axis. A number is its own coordinate; other choices use an index."""

    axis: Axis
    is_width: bool = False  # drawn on a log scale, as in the paper

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest coordinate."""
        low, high = self.locate_positions(np.array([0.0, 1.0]))
        return float(low), float(high)

    @cached_property
    def log(self) -> bool:
        """Whether the plot axis is logarithmic."""
        low, high = self.bounds
        if not self.axis.is_ordered or low <= 0:
            return False
        wide_choice = self.axis.kind == "choice" and high >= 16 * low
        return self.axis.log or self.is_width or wide_choice

    def locate_values(self, values: Sequence[Any]) -> np.ndarray:
        """Return the coordinate of each value."""
        if self.axis.is_ordered:
            return np.array(values, float)
        return self.axis.get_cell_indices(self.axis.encode(values))

    def locate_configs(self, configs: Sequence[Config]) -> np.ndarray:
        """Return the coordinate of each configuration, or NaN where this axis is inactive."""
        name, coordinates = self.axis.name, np.full(len(configs), np.nan)
        if rows := [k for k, config in enumerate(configs) if name in config]:
            coordinates[rows] = self.locate_values([configs[k][name] for k in rows])
        return coordinates

    def locate_positions(self, positions: np.ndarray) -> np.ndarray:
        """Return the coordinate of each position in [0, 1]."""
        return self.locate_values(self.axis.decode(positions))

    def compute_grid(self, count: int) -> np.ndarray:
        """Return up to `count` positions with distinct values, or one for each choice."""
        values = self.axis.options or self.axis.decode(np.linspace(0, 1, count))
        return np.unique(self.axis.encode(values))

    def list_choices_between(self, low: float, high: float) -> list[Any]:
        """Return the choices whose coordinates are from `low` to `high`."""
        options = self.axis.options
        return [
            v
            for v, coordinate in zip(options, self.locate_values(options), strict=True)
            if low <= coordinate <= high
        ]

    @cached_property
    def ticks(self) -> tuple[list[float], list[str]]:
        """The ticks' coordinates and their unescaped labels."""
        if self.axis.kind == "choice":
            labels = [format_hyperparameter(value, 12) for value in self.axis.options]
            return self.locate_values(self.axis.options).tolist(), labels
        low, high = self.bounds
        is_integer = self.axis.kind == "int"
        if self.log and is_integer and high >= 4 * low:
            # The paper's widths end at 1023, which is near enough to be marked 1024.
            powers = range(math.ceil(math.log2(low)), math.floor(math.log2(high * 1.002)) + 1)
            coordinates = [2.0**k for k in powers[:: 1 + len(powers) // 9]]
        else:
            coordinates = [
                t for t in compute_round_ticks(low, high, self.log) if not is_integer or t == int(t)
            ]
        return coordinates, [format_value(coordinate, 6) for coordinate in coordinates]

    @cached_property
    def limits(self) -> list[float]:
        """The plot axis's range, as powers of ten if it is logarithmic."""
        bounds = np.log10(self.bounds) if self.log else np.array(self.bounds)
        margin = (0.012 * np.ptp(bounds) or 0.5) if self.axis.is_ordered else 0.5
        return [float(bounds[0] - margin), float(bounds[1] + margin)]

    @cached_property
    def layout(self) -> dict[str, Any]:
        """The layout of a 2-D axis."""
        return style.build_axis(
            self.axis.name,
            type="log" if self.log else "linear",
            tickvals=self.ticks[0],
            ticktext=[style.escape_text(tick) for tick in style.truncate_uniquely(self.ticks[1])],
            range=self.limits,
        )

    @cached_property
    def x_layout(self) -> dict[str, Any]:
        """`layout` with labels truncated to fit horizontally, clear of the slider."""
        if self.axis.is_ordered:
            return self.layout
        labels, max_length = self.ticks[1], max(4, 42 // len(self.ticks[1]))
        truncated_labels = [
            style.escape_text(label) for label in style.truncate_uniquely(labels, max_length)
        ]
        return self.layout | {"ticktext": truncated_labels, "tickangle": 0}


@dataclass(frozen=True)
class ColorScale:
    """Maps the log of a score's gap from the best to a color, to resolve the best scores."""

    gap: LogGapScale
    top: float

    @staticmethod
    def from_metric_column(metric_column: MetricColumn, survey: np.ndarray) -> "ColorScale":
        """Fit the scale to a metric. `survey` is the mask of the survey's trials."""
        values = metric_column.values[metric_column.scored]
        if not len(values):
            return ColorScale(LogGapScale(0, 1, metric_column.sign), 1)
        # Clip at the third percentile, so that one outlier does not set the scale.
        best = np.sort(metric_column.sign * values)[len(values) * 3 // 100]
        # The zoom's trials cluster at the optimum, where differences are mostly noise.
        spread = metric_column.values[metric_column.scored & survey]
        costs = metric_column.sign * (spread if len(spread) >= 5 else values)
        spread = metric_column.sign * np.append(np.maximum(costs, best), best)
        gap = LogGapScale.from_values(spread, metric_column.sign, 0.2)
        return ColorScale(gap, float(np.quantile(gap.transform(spread), 0.98)) or 1.0)

    def normalize_scores(self, values: np.ndarray) -> np.ndarray:
        """Return each score's color value, from 0 for the best to 1."""
        return np.minimum(self.gap.transform(values) / self.top, 1)

    def build_marker_style(self, values: np.ndarray) -> dict[str, Any]:
        """Return the Plotly marker settings that color each marker by its score."""
        # Plotly's legend cannot draw a marker that uses a shared color axis.
        return {"color": self.normalize_scores(values), "showscale": False} | self.layout

    @cached_property
    def layout(self) -> dict[str, Any]:
        """The Plotly color scale, with its bar labeled in the metric's units."""
        color_values = np.linspace(0, 1, 6)
        values = self.gap.inverse_transform(color_values * self.top)
        digits = next((d for d in range(2, 7) if _has_enough_digits(values, d)), 7)
        labels = [format_value(value, digits) for value in values]
        better, worse = ("≤", "≥")[:: self.gap.sign]
        labels[0], labels[-1] = better + labels[0], worse + labels[-1]
        bar = {
            "tickvals": color_values.tolist(),
            "ticktext": labels,
            "thickness": 10,
            "outlinewidth": 0,
            "xpad": 4,
            "len": 0.9,
        }
        return {"colorscale": style.BEST_TO_WORST, "cmin": 0, "cmax": 1, "colorbar": bar}


def choose_value_scale(values: np.ndarray, max_tick_count: int = 7) -> dict[str, Any]:
    """Return the axis settings for scores: logarithmic if they are positive and span 4x or more."""
    values = values[np.isfinite(values)]
    if not len(values) or values.min() <= 0 or values.max() < 4 * values.min():
        return {"type": "linear"}
    ticks = compute_round_ticks(values.min(), values.max(), log=True, max_tick_count=max_tick_count)
    return {"type": "log", "tickvals": ticks, "ticktext": [format_value(tick) for tick in ticks]}


def compute_round_ticks(low: float, high: float, log: bool, max_tick_count: int = 7) -> list[float]:
    """Return about `max_tick_count` round numbers from `low` to `high`."""
    if high <= low:
        return [low]
    if log and high >= 4 * low:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        for multiples in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
            ticks = [float(f"{m}e{p}") for p in powers for m in multiples]
            ticks = [tick for tick in ticks if low <= tick <= high]
            if len(ticks) <= max_tick_count:
                break
        return ticks[:: 1 + len(ticks) // (max_tick_count + 1)]
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(m * power for m in (1, 2, 5, 10, 20) if m * power * 6 >= high - low)
    steps = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return [float(f"{k * step:.12g}") for k in steps]


def _has_enough_digits(values: np.ndarray, digits: int) -> bool:
    """Return whether rounding moves the two best ticks by under a sixth of the smallest gap."""
    rounded = np.array([float(f"{value:.{digits}g}") for value in values])
    return bool(np.abs(rounded - values)[:2].max() <= np.abs(np.diff(values)).min() / 6)
