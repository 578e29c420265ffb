"""Learning-rate schedules, and the epochs at which a trial is evaluated for its best epoch."""

import math

from keras import ops

from sweep.training.layers.layer import Tensor
from sweep.training.network import Network

_WARM_UP_FRACTION = 0.05
_MAX_CHECKPOINTS = 6
_CHECKPOINT_EPOCHS = sorted({round(2 ** (exponent / 2)) for exponent in range(40)})


def compute_learning_rate(
    peak_rate: Tensor, is_cosine: Tensor, step_count: Tensor, step: Tensor
) -> Tensor:
    """Return each member's learning rate at `step`, which is 0 from its `step_count` on."""
    progress = (ops.cast(step, "float32") + 0.5) / ops.cast(step_count, "float32")
    warm_up = ops.minimum(progress / _WARM_UP_FRACTION, 1.0)
    factor = ops.where(is_cosine, warm_up * ops.square(ops.cos(progress * (math.pi / 2))), 1.0)
    # XLA never duplicates a division. After a product, each update would repeat the cosine.
    return peak_rate * factor / ops.where(step < step_count, 1.0, math.inf)


def list_checkpoint_epochs(network: Network) -> list[int]:
    """Return the epochs before the last that are candidates for the best.

    All trials take them from one sequence, 1, 2, 3, 4, 6, 8, 11, ..., so a pack pauses seldom.
    """
    if network.keep_epoch == "last":
        return []
    epochs = [epoch for epoch in _CHECKPOINT_EPOCHS if epoch < 0.9 * network.epochs]
    return epochs[-_MAX_CHECKPOINTS:]
