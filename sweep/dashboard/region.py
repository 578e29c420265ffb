"""Converts a box selection on the map to the command that searches that region."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from surrogate.space.space import Axis, Config
from sweep.config.overrides import format_override
from sweep.config.paths import get_location
from sweep.errors import InputError
from sweep.report.commands import format_command, get_hydra_command, list_current_overrides
from sweep.report.plots.scales import PlotScale
from sweep.reporting.analysis.searched import SearchedTrials
from sweep.storage.identity import compute_digest

REGION_INFIX = "-region-"  # between the source run's name and a digest, in a region run's name


def build_region_command(searched: SearchedTrials, box: Mapping[int, Sequence[float]]) -> str:
    """Return the command for a zoom search inside `box`, clipped to the run's space.

    Args:
        searched: The source run's trials.
        box: Two plot coordinates for each selected axis, by the axis's index.

    Raises:
        InputError: If the box contains no value of an axis, or the run is a Hydra sweep.
    """
    run = searched.run
    if get_hydra_command(run):
        raise InputError("This is a Hydra application's sweep: narrow the ranges in its command.")
    narrowed = [
        _narrow_axis(PlotScale(run.space.axes[index]), min(coordinates), max(coordinates))
        for index, coordinates in box.items()
    ]
    overrides = [
        "search=zoom",
        *(override for axis in narrowed for override in _format_axis_overrides(axis)),
    ]
    # A sibling directory, so that the dashboard lists it. The same box gives the same name.
    out = run.folder.with_name(f"{run.name}{REGION_INFIX}{compute_digest(overrides)[:6]}")
    # A warm start with no usable trial would be rejected.
    if any(
        all(_is_usable_on_axis(config, axis) for axis in narrowed) for config in searched.configs
    ):
        overrides.append(f"warm_start={run.location}")
    # Another searcher's options are invalid for the zoom.
    base_overrides = [
        override
        for override in list_current_overrides(run)
        if not override.lstrip("+").startswith(("search.", "search="))
    ]
    return format_command(run, [*base_overrides, *overrides, f"out={get_location(out)}"])


def _is_usable_on_axis(config: Config, axis: Axis) -> bool:
    """Return whether a warm start can use `config`. A single-valued axis needs that value."""
    usable = axis.contains if axis.level_count == 1 else axis.can_encode
    return axis.name in config and usable(config[axis.name])


def _format_axis_overrides(axis: Axis) -> list[str]:
    fields = ("values",) if axis.kind == "choice" else ("low", "high")
    return [format_override(f"space.{axis.name}.{field}", getattr(axis, field)) for field in fields]


def _narrow_axis(scale: PlotScale, low: float, high: float) -> Axis:
    axis = scale.axis
    empty_box_error = InputError(f"The box holds no value of {axis.name}.")
    if axis.kind == "choice":
        margin = 0 if axis.is_ordered else 0.3  # the jitter of a choice's markers
        if not (values := scale.list_choices_between(low - margin, high + margin)):
            raise empty_box_error
        return replace(axis, values=tuple(values))
    first, last = scale.bounds
    low, high = max(low, first), min(high, last)
    if step := axis.step or (axis.kind == "int"):
        low = first + math.ceil((low - first) / step - 1e-9) * step
        high = first + math.floor((high - first) / step + 1e-9) * step
    elif low < high:
        # Round to the precision of a mouse selection.
        low, high = (
            _round_to_scale(end, min(end, high - low) if scale.log else high - low)
            for end in (low, high)
        )
        low, high = max(low, first), min(high, last)
    if low > high:
        raise empty_box_error
    bounds = [int(end) if axis.kind == "int" else float(f"{end:.12g}") for end in (low, high)]
    return replace(axis, low=bounds[0], high=bounds[1])


def _round_to_scale(value: float, size: float) -> float:
    return round(value, 2 - math.floor(math.log10(size)))
