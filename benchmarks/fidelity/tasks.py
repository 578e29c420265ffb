"""Learning curves: the LCBench surrogate, and a synthetic task with slow starters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from surrogate.space.space import Axis, Space

EPOCH_COUNT = 52
RESTART_COUNT = 5
SPACE = Space(
    (
        Axis("batch_size", "int", 16, 512, log=True),
        Axis("learning_rate", "float", 1e-4, 0.1, log=True),
        Axis("momentum", "float", 0.1, 0.99),
        Axis("weight_decay", "float", 1e-5, 0.1),
        Axis("layers", "int", 1, 5),
        Axis("units", "int", 64, 1024, log=True),
        Axis("dropout", "float", 0, 1),
    )
)
_LCBENCH_TASKS = [str(number) for number in range(1, 36) if number != 5]
TUNING_TASKS, HELD_OUT_TASKS = _LCBENCH_TASKS[0::2], _LCBENCH_TASKS[1::2]
SLOW_STARTER = "slow-starter"


@dataclass(frozen=True)
class Scale:
    """The reference values of a task, which make its regrets and times comparable."""

    mean_duration: float
    median_loss: float
    best_final_loss: float
    best_reported_loss: float


class Task(ABC):
    """A deterministic learning curve for each configuration of `SPACE`."""

    @abstractmethod
    def evaluate(self, values: np.ndarray, epochs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cumulative seconds and the loss for each row of `values` [n, 7]."""

    def compute_curve(self, config: Mapping[str, float]) -> tuple[list[float], list[float]]:
        """Return the cumulative seconds and the loss after each epoch."""
        values = np.tile([config[name] for name in SPACE.names], (EPOCH_COUNT, 1))
        seconds, losses = self.evaluate(values, np.arange(1, EPOCH_COUNT + 1))
        return np.maximum.accumulate(np.maximum(seconds, 0)).tolist(), losses.tolist()

    @cached_property
    def scale(self) -> Scale:
        """The mean and median of 500 random trials, and the minima by differential evolution."""
        configs = SPACE.decode(np.random.default_rng(0).random((500, len(SPACE.axes))))
        seconds, losses = np.array([self.compute_curve(config) for config in configs]).T[-1]
        best_final_loss = self._minimize_loss(first_epoch=EPOCH_COUNT)
        return Scale(
            mean_duration=float(seconds.mean()),
            median_loss=float(np.median(losses)),
            best_final_loss=best_final_loss,
            best_reported_loss=min(best_final_loss, self._minimize_loss(first_epoch=1)),
        )

    def _minimize_loss(self, first_epoch: int) -> float:
        from scipy.optimize import differential_evolution

        def compute_losses(columns: np.ndarray) -> np.ndarray:
            values = np.array([axis.decode(columns[j]) for j, axis in enumerate(SPACE.axes)])
            epochs = np.round(first_epoch + columns[-1] * (EPOCH_COUNT - first_epoch))
            return self.evaluate(values.T, epochs)[1]

        bounds = [(0, 1)] * (len(SPACE.axes) + 1)
        options = {"maxiter": 60, "tol": 0, "polish": False, "updating": "deferred"}
        return min(
            float(
                differential_evolution(
                    compute_losses, bounds, rng=seed, vectorized=True, **options
                ).fun
            )
            for seed in range(RESTART_COUNT)
        )


class LcbenchTask(Task):
    """One table of YAHPO Gym's surrogate. The loss is the validation error in percent."""

    def __init__(self, model_path: Path, number: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model_path, options)
        self._number = number

    def evaluate(self, values: np.ndarray, epochs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = {
            "x_cont": np.column_stack([epochs, values]).astype(np.float32),
            "x_cat": np.full((len(values), 1), self._number, np.int32),
        }
        outputs = self._session.run(None, inputs)[0].astype(float)
        return outputs[:, 0], 100 - outputs[:, 1]


class SlowStarterTask(Task):
    """The better a configuration ends, the worse it starts. The order reverses at epoch 11."""

    def evaluate(self, values: np.ndarray, epochs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = np.column_stack(
            [axis.encode(values[:, j].tolist()) for j, axis in enumerate(SPACE.axes)]
        )
        distance = np.square(points[:, [1, 2, 6]] - [0.2, 0.7, 0.4]).sum(axis=1)
        final_loss = 1 - np.exp(-2 * distance)
        losses = final_loss + 3 * (1 - final_loss) * np.exp(-epochs / 10)
        return epochs * (1 + 2 * points[:, 5]), losses


def load_task(name: str, model_path: Path) -> Task:
    """Return the task that `name` identifies: an LCBench number, or `SLOW_STARTER`."""
    return SlowStarterTask() if name == SLOW_STARTER else LcbenchTask(model_path, int(name))
