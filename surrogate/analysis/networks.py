"""The paper's surface network: six layers of 16 units, with dropout 0.1."""

from dataclasses import dataclass

import numpy as np

from surrogate.analysis.holdout import compute_mean_error, split_holdout
from surrogate.models import mlp


@dataclass(frozen=True)
class PaperNetwork:
    fitted: mlp.Fitted
    error: float  # mean absolute error on the held-out fifth
    constant_error: float  # the same, for always predicting the median

    def predict(self, units: np.ndarray, dropout: np.ndarray) -> np.ndarray:
        return self.fitted.predict(np.column_stack([np.log2(units), dropout]))


def fit_paper_network(units: np.ndarray, dropout: np.ndarray, values: np.ndarray) -> PaperNetwork:
    x = np.column_stack([np.log2(units), dropout])
    fitted, held = split_holdout(len(x))
    network = mlp.fit(x[fitted], values[fitted], mlp.PAPER)
    return PaperNetwork(
        network,
        compute_mean_error(network.predict(x[held]), values[held]),
        compute_mean_error(np.median(values[fitted]), values[held]),
    )
