"""A trained part of the exported model."""

from dataclasses import dataclass

from sweep.training.network import Network
from sweep.training.stack import LayerArrays


@dataclass(frozen=True)
class Member:
    network: Network
    weights: LayerArrays  # each [fold, ...]
    ensemble_weight: float = 1.0  # the member's weight in the model's logits
    folds: range = range(1)  # whose networks divide that weight equally
