"""`networks/`: each trial's out-of-fold predictions and weights, for building an ensemble."""

import io
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from sweep.storage import files
from sweep.storage.manifest import read_manifest
from sweep.trial import WeightSnapshot

_PREDICTIONS_SUFFIX, _WEIGHTS_SUFFIX = ".predictions.npz", ".weights.npz"


class NetworkStore:
    """A trial's name includes its run's ID, because a warm start copies other runs' trials."""

    def __init__(self, run_directory: Path) -> None:
        self._run_directory, self._directory = (
            run_directory,
            files.resolve_inside(run_directory, files.NETWORKS),
        )

    def get_name(self, trial: int) -> str:
        return f"{self._prefix}-{trial}"

    def add_predictions(self, name: str, snapshots: Sequence[WeightSnapshot]) -> None:
        self._get_path(name, _WEIGHTS_SUFFIX).unlink(missing_ok=True)
        self._write_arrays(
            self._get_path(name, _PREDICTIONS_SUFFIX),
            {snapshot.epoch: snapshot.logits for snapshot in snapshots},
        )

    def add_snapshots(self, name: str, snapshots: Sequence[WeightSnapshot]) -> None:
        """Weights come last, so that those on disk always belong to the predictions."""
        weights = {
            f"{snapshot.epoch}.layers": np.array(list(map(len, snapshot.weights)))
            for snapshot in snapshots
        }
        for snapshot in snapshots:
            for i, layer in enumerate(snapshot.weights):
                weights |= {f"{snapshot.epoch}.{i}.{j}": array for j, array in enumerate(layer)}
        self.add_predictions(name, snapshots)
        self._write_arrays(self._get_path(name, _WEIGHTS_SUFFIX), weights)

    def read_predictions(self, name: str) -> dict[str, np.ndarray]:
        """Return the logits by epoch (`last` or `best`); empty if the file was deleted."""
        if not (path := self._get_path(name, _PREDICTIONS_SUFFIX)).exists():
            return {}
        with np.load(path) as stored:
            return dict(stored)

    def has_weights(self, name: str) -> bool:
        return self._get_path(name, _WEIGHTS_SUFFIX).exists()

    def read_weights(self, name: str, epoch: str) -> tuple[tuple[np.ndarray, ...], ...]:
        with np.load(self._get_path(name, _WEIGHTS_SUFFIX)) as stored:
            counts = enumerate(stored[f"{epoch}.layers"])
            return tuple(tuple(stored[f"{epoch}.{i}.{j}"] for j in range(n)) for i, n in counts)

    def measure_weight_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._directory.glob(f"*{_WEIGHTS_SUFFIX}"))

    def prune_weights(self, names: Sequence[str], required_count: int, byte_budget: float) -> None:
        """Keep the weights of the first `required_count` names, and more up to `byte_budget`."""
        kept = set()
        for index, name in enumerate(names):
            if (path := self._get_path(name, _WEIGHTS_SUFFIX)).exists() and path not in kept:
                byte_budget -= path.stat().st_size
                if index >= required_count and byte_budget < 0:
                    break
                kept.add(path)
        for path in set(self._directory.glob(f"*{_WEIGHTS_SUFFIX}")) - kept:
            path.unlink()

    def copy_from(self, source: "NetworkStore", names: Sequence[str]) -> None:
        self._directory.mkdir(exist_ok=True)
        for name in names:
            for suffix in (_PREDICTIONS_SUFFIX, _WEIGHTS_SUFFIX):
                if source._get_path(name, suffix).exists():
                    files.copy_atomically(
                        source._get_path(name, suffix), self._get_path(name, suffix)
                    )

    @cached_property
    def _prefix(self) -> str:
        return read_manifest(self._run_directory)["id"]

    def _get_path(self, name: str, suffix: str) -> Path:
        return self._directory / (Path(name).name + suffix)

    def _write_arrays(self, path: Path, arrays: Mapping[str, np.ndarray]) -> None:
        self._directory.mkdir(exist_ok=True)
        np.savez(stored := io.BytesIO(), allow_pickle=False, **arrays)
        files.write_atomically(path, stored.getvalue())
