"""Random and grid search, which do not look at results."""

import math

import numpy as np

from surrogate.searchers.search import Search
from surrogate.space.lattice import build_even_grid
from surrogate.space.space import Space

BLOCK_SIZE = 256  # decoding is far cheaper in bulk


class Random(Search):
    """Independent uniform draws. A larger budget extends the same sequence."""

    def _propose_points(self) -> np.ndarray:
        while True:
            points = self._rng.random((BLOCK_SIZE, len(self.space.axes)))
            if len(self.configs) == self.asked or math.isfinite(self.space.size):
                return points
            # A warm start from a search with the same seed already holds this sequence's start.
            if len(points := self._remove_tried(self.space.snap_points(points))):
                return points


class Grid(Search):
    """The finest even grid within the budget, less the points already tried."""

    def __init__(self, space: Space, budget: int, seed: int = 0) -> None:
        super().__init__(space, budget, seed)
        self._is_generated = False

    def _propose_points(self) -> np.ndarray:
        if self._is_generated:
            self._is_exhausted = True
            return np.empty((0, len(self.space.axes)))
        points = build_even_grid(self.space, self.budget - self.asked)
        # Shuffled, so that a search cut short still covers the space.
        points = self._remove_tried(self._rng.permutation(points))
        self._is_generated, self._is_exhausted = True, not len(points)
        return points
