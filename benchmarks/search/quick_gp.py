"""Optuna 5.1's GPSampler with less Python overhead. The algorithm is unchanged."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np


def _try_every_level(
    acqf: Any, starts: np.ndarray, values: np.ndarray, axis: int, levels: np.ndarray, _xtol: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Optuna's search along an axis of at most 16 levels, in one call for all starting points."""
    moved = np.repeat(starts[:, None], len(levels), axis=1)
    moved[:, :, axis] = levels
    found = acqf.eval_acqf_no_grad(moved.reshape(-1, starts.shape[1])).reshape(len(starts), -1)
    found[levels == starts[:, [axis]]] = -np.inf
    best = np.arange(len(starts)), found.argmax(axis=1)
    better = found[best] > values
    return np.where(better[:, None], moved[best], starts), np.maximum(found[best], values), better


@contextmanager
def patch_gp_sampler() -> Iterator[None]:
    import torch

    # The sampler's `with torch.device("cpu")` sends every operation through Python.
    with (
        torch._C.DisableTorchFunction(),
        mock.patch("optuna._gp.optim_mixed._local_search_discrete_batched", _try_every_level),
    ):
        yield
