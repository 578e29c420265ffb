"""scikit-learn's `param_distributions` as a search space.

The searcher sees only quantiles and indices, so a parameter's values may be any Python objects.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from surrogate.space.axis import is_number
from surrogate.space.space import Axis, Config, Space
from sweep.errors import InputError

# The searcher tries the bounds of an axis. A distribution's own may be infinite, or invalid for
# the estimator, as 0 is for `C=uniform(0, 10)`.
_TAIL_PROBABILITY = 0.001
_SAMPLE_COUNT = 1000  # drawn from a distribution that has `rvs` but no `ppf`
_GRID_AXIS = "grid"  # selects one dictionary of a list


@dataclass(frozen=True)
class _Parameter:
    name: str
    axis: Axis
    decode: Callable[[Any], Any]  # from the axis's value to the estimator's


class ParameterSpace:
    """A dictionary of distributions and lists, or a list of such dictionaries.

    Attributes:
        space: The axes of all dictionaries, each conditional on its dictionary being selected.
        size: The number of distinct candidates; infinite if a distribution is continuous.

    Raises:
        InputError: If a parameter has no values, or its distribution is invalid.
    """

    def __init__(self, distributions: Any, random_state: np.random.RandomState) -> None:
        grids = [distributions] if isinstance(distributions, Mapping) else distributions
        if not grids:
            raise InputError("param_distributions must not be an empty list")
        axes = [_build_choice_axis(_GRID_AXIS, len(grids))] if len(grids) > 1 else []
        self._parameters: dict[str, _Parameter] = {}  # by axis name
        self.size = 0.0
        for index, grid in enumerate(grids):
            parameters = [_parse_parameter(name, grid[name], random_state) for name in sorted(grid)]
            self.size += Space(tuple(parameter.axis for parameter in parameters)).size
            when = {_GRID_AXIS: [str(index)]} if len(grids) > 1 else {}
            for parameter in parameters:
                axes.append(replace(parameter.axis, name=f"{index}.{parameter.name}", when=when))
                self._parameters[axes[-1].name] = parameter
        self.space = Space(tuple(axes))

    def decode_config(self, config: Config) -> dict[str, Any]:
        """Return the estimator's parameters for one of the searcher's configurations."""
        return {
            p.name: p.decode(config[key]) for key, p in self._parameters.items() if key in config
        }


def _parse_parameter(name: str, domain: Any, random_state: np.random.RandomState) -> _Parameter:
    if hasattr(domain, "rvs") and hasattr(domain, "ppf"):
        return _parse_distribution(name, domain)
    if hasattr(domain, "rvs"):
        samples = [domain.rvs(random_state=random_state) for _ in range(_SAMPLE_COUNT)]
        distinct = list({repr(sample): sample for sample in samples}.values())
        # A choice has an input of the surrogate for each value, which is too many here.
        return _parse_values(name, distinct, is_range=len(distinct) > math.sqrt(_SAMPLE_COUNT))
    if isinstance(domain, str) or not isinstance(domain, Sequence | np.ndarray) or not len(domain):
        raise InputError(
            f"param_distributions[{name!r}] must be a non-empty list or a distribution, "
            f"not {domain!r}"
        )
    return _parse_values(name, list(domain))


def _parse_distribution(name: str, distribution: Any) -> _Parameter:
    if not np.isfinite(distribution.ppf(0.5)).all():
        raise InputError(f"param_distributions[{name!r}]: the distribution's arguments are invalid")
    if isinstance(getattr(distribution, "dist", None), type(stats.randint)):
        low, high = distribution.support()
        return _Parameter(name, Axis(name, "int", int(low), int(high)), int)
    dtype = np.asarray(distribution.rvs(random_state=0)).dtype  # `ppf` always returns floats

    def decode_quantile(quantile: float) -> Any:
        return np.asarray(distribution.ppf(quantile), dtype).tolist()

    return _Parameter(
        name, Axis(name, "float", _TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY), decode_quantile
    )


def _parse_values(name: str, values: list[Any], is_range: bool = False) -> _Parameter:
    if is_numeric := all(map(is_number, values)):
        values = sorted(values)
    if is_numeric or is_range:
        axis = Axis(name, "int", 0, len(values) - 1)
    else:
        axis = _build_choice_axis(name, len(values))
    return _Parameter(name, axis, lambda index: values[int(index)])


def _build_choice_axis(name: str, count: int) -> Axis:
    """The indices are strings, because the surrogate takes a choice among numbers as ordered."""
    return Axis(name, "choice", values=tuple(map(str, range(count))))
