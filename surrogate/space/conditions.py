"""The axes' `when`, checked and turned into cells."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from surrogate.space.axis import Axis

# For each conditional axis, by number: the cells that it needs of every axis that it depends on,
# directly or not. An axis comes after those that it depends on.
Conditions = dict[int, dict[int, list[int]]]


def resolve_conditions(axes: Sequence[Axis]) -> Conditions:
    """A listed value that the other axis lacks is allowed, so that a space can be narrowed."""
    indices = {axis.name: j for j, axis in enumerate(axes)}
    conditions: Conditions = {}
    for axis in sort_topologically(axes):
        requirements: dict[int, list[int]] = {}
        for name, values in axis.when.items():
            parent = axes[k := indices[name]]
            if parent.level_count is None:
                raise ValueError(
                    f"{axis.name}.when: {name} is a continuous range; a condition needs a "
                    "choice, whole numbers or a step"
                )
            cells = sorted(
                {cell for cell in map(parent.find_cell_index, values) if cell is not None}
            )
            if not cells:
                raise ValueError(f"{axis.name} never applies: {name} is never in {list(values)}")
            for i, allowed in (conditions.get(k, {}) | {k: cells}).items():
                requirements[i] = [cell for cell in requirements.get(i, allowed) if cell in allowed]
                if not requirements[i]:
                    raise ValueError(
                        f"{axis.name} never applies: its conditions disagree on {axes[i].name}"
                    )
        if requirements:
            conditions[indices[axis.name]] = requirements
    return conditions


def sort_topologically(axes: Sequence[Axis]) -> list[Axis]:
    """Each axis after those that its `when` names."""
    named = {axis.name: axis for axis in axes}
    for axis in axes:
        if unknown := [name for name in axis.when if name not in named]:
            raise ValueError(
                f"{axis.name}.when: {unknown[0]!r} must be one of the space's {', '.join(named)}"
            )
    try:
        order = TopologicalSorter({axis.name: axis.when for axis in axes}).static_order()
        return [named[name] for name in order]
    except CycleError as error:
        cycle = error.args[1]
        raise ValueError(
            f"{cycle[0]}.when: conditions must not go in a circle ({', '.join(cycle)})"
        ) from None
