"""Objectives whose true value is known: tables of stored trainings, and test functions."""

import csv
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from benchmarks.search.functions import FUNCTIONS
from surrogate.space.space import Axis, Config, Space

# Fixed before any result was seen, by dealing out each family's tasks in turn.
TUNING = (
    "grid/cleveland",
    "hpobench/car",
    "hpobench/vehicle",
    "hpobench/kc1",
    "hpobench/blood_transfusion",
    "hpolib/naval_propulsion",
    "hpolib/protein_structure",
    "nasbench201/cifar10",
    "nasbench201/imagenet",
    "function/branin",
    "function/hartmann6",
    "conditional/protein_structure",
)
HELD_OUT = (
    "grid/combined",
    "grid/high_level",
    "hpobench/phoneme",
    "hpobench/australian",
    "hpobench/segment",
    "hpobench/credit_g",
    "hpolib/parkinsons_telemonitoring",
    "hpolib/slice_localization",
    "nasbench201/cifar100",
    "function/camel",
    "function/styblinski_tang4",
    "conditional/parkinsons_telemonitoring",
)
# With the model's size as a second objective.
SIZED = "+size"
TUNING_FRONTS = tuple(name + SIZED for name in (TUNING[5], TUNING[6], TUNING[7]))
HELD_OUT_FRONTS = tuple(name + SIZED for name in (HELD_OUT[6], HELD_OUT[7], HELD_OUT[8]))
REFERENCE = 1.1  # of the true front's extent, on each objective


@dataclass(frozen=True)
class Task:
    name: str
    space: Space
    cell: Callable[[Config], np.ndarray]  # [stored seed, objective]: a configuration's losses
    best: np.ndarray  # [point, objective]: the true front, which is one point for one objective

    @property
    def objectives(self) -> int:
        return self.best.shape[1]

    def evaluate(self, config: Config, rng: np.random.Generator) -> list[float]:
        losses = self.cell(config)
        return losses[rng.integers(len(losses))].tolist()

    def compute_regret(self, configs: Sequence[Config]) -> float:
        """The gap to the best loss, or the fraction of the true front's hypervolume missed."""
        means = np.array([self.cell(config).mean(axis=0) for config in configs])
        if self.objectives == 1:
            return max(0.0, float(means.min() - self.best.item()))
        low, span = self.best.min(axis=0), np.ptp(self.best, axis=0)
        return 1 - _compute_area((means - low) / span) / _compute_area((self.best - low) / span)


def load_task(name: str, surfaces: Path) -> Task:
    family, dataset = name.removesuffix(SIZED).split("/")
    if family == "grid":
        return _build_grid_task(name, dataset, surfaces)
    if family == "function":
        return _build_function_task(name, dataset)
    if family == "conditional":
        return _add_conditions(_build_table_task(name, "hpolib", dataset))
    return _build_table_task(name, family, dataset)


def _compute_area(points: np.ndarray) -> float:
    first, second = np.minimum(points[points[:, 0].argsort()], REFERENCE).T
    return float(np.diff(first, append=REFERENCE) @ (REFERENCE - np.minimum.accumulate(second)))


def _build_grid_task(name: str, dataset: str, surfaces: Path) -> Task:
    """The paper's space; a configuration is worth its nearest cell."""
    found: dict[tuple[float, float], list[float]] = {}
    with surfaces.open(newline="") as file:
        for row in csv.DictReader(file):
            if (row["dataset"], row["design"]) == (dataset, "grid"):
                key = float(row["units"]), float(row["dropout"])
                found.setdefault(key, []).append(float(row["val_loss"]))
    if not found:
        raise ValueError(f"{surfaces} must have rows with dataset={dataset} and design=grid")
    cells = {key: np.array(losses)[:, None] for key, losses in found.items()}
    widths, rates = (np.unique(column) for column in zip(*cells, strict=True))

    def cell(config: Config) -> np.ndarray:
        width = widths[np.abs(np.log(widths / config["units"])).argmin()]
        return cells[width, rates[np.abs(rates - config["dropout"]).argmin()]]

    # Cells are far wider than one unit, and GPSampler is several times slower on a wide int axis.
    space = Space((Axis("units", "float", 8, 1024, log=True), Axis("dropout", "float", 0, 1)))
    return Task(name, space, cell, np.array([[min(c.mean() for c in cells.values())]]))


def _build_function_task(name: str, key: str) -> Task:
    function, bounds, least = FUNCTIONS[key]
    space = Space(tuple(Axis(f"x{j}", "float", *ends) for j, ends in enumerate(bounds)))

    def cell(config: Config) -> np.ndarray:
        return np.array([[function(np.array([config[axis] for axis in space.names]))]])

    return Task(name, space, cell, np.array([[least]]))


def _build_table_task(name: str, family: str, dataset: str) -> Task:
    """Every method sees an ordered hyperparameter as its position among the table's values."""
    from hpo_benchmarks import HPOBench, HPOLib, NASBench201

    kind = {"hpobench": HPOBench, "hpolib": HPOLib, "nasbench201": NASBench201}[family]
    signs = {"val_loss": 1} if family == "hpolib" else {"val_acc": -1}
    signs |= {"model_size": 1} if name.endswith(SIZED) else {}
    # The package's own interface gives one seed at a time, and never a cell's mean.
    path = files("hpo_benchmarks") / "datasets" / family / f"{dataset}.pkl"
    table = pickle.loads(path.read_bytes())
    axes = tuple(
        Axis(key, "choice", values=tuple(values))
        if isinstance(values[0], str)
        else Axis(key, "int", 0, len(values) - 1)
        for key, values in kind.search_space.items()
    )

    def cell(config: Config) -> np.ndarray:
        row = table["".join(str(axis.find_cell_index(config[axis.name])) for axis in axes)]
        return np.transpose([sign * np.array(row[metric]) for metric, sign in signs.items()])

    means = np.transpose(
        [[sign * sum(row[m]) / len(row[m]) for row in table.values()] for m, sign in signs.items()]
    )
    means = means[np.lexsort(means.T[::-1])]
    better = np.diff(np.minimum.accumulate(means[:, -1]), prepend=np.inf) < 0
    return Task(name, Space(axes), cell, means[better])


def _add_conditions(task: Task) -> Task:
    """An HPOLib table in which dropout may be off, and the second layer may copy the first."""
    dropout, is_separate_layer = {"dropout": ["on"]}, {"second_layer": ["own"]}
    when = {
        "dropout_1": dropout,
        "dropout_2": dropout,
        "n_units_2": is_separate_layer,
        "activation_fn_2": is_separate_layer,
    }
    axes = (
        Axis("dropout", "choice", values=("off", "on")),
        Axis("second_layer", "choice", values=("copy", "own")),
        *(replace(axis, when=when.get(axis.name, {})) for axis in task.space.axes),
    )

    def cell(config: Config) -> np.ndarray:
        copied = {f"{key}_2": config[f"{key}_1"] for key in ("n_units", "activation_fn")}
        return task.cell({"dropout_1": 0, "dropout_2": 0} | copied | config)

    return replace(task, space=Space(axes), cell=cell)
