"""The settings of a run, as OmegaConf structured configs."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from sweep.data.settings import DatasetSettings, SplitSettings

DEFAULT_TIME_LIMIT = "3m"
_SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1}
_DURATION_PATTERN = r"(\d+(?:\.\d+)?)\s*(h|min|m|s)\s*"

_BYTES_PER_UNIT = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_BYTES_PER_UNIT |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass
class ResourceSettings:
    """The resources of one trial of a function. As many trials run at once as fit.

    Attributes:
        cpu: Cores, a whole number or a fraction of one; 1 by default. `OMP_NUM_THREADS`, the BLAS
            thread pools and joblib's `n_jobs=-1` follow it.
        gpu: GPUs, a whole number or a fraction of one. By default 1 if there is a GPU and the
            function imports a GPU framework, and otherwise 0. With a fraction, TensorFlow and JAX
            allocate memory on demand.
        memory: A size such as `4GB`. It limits how many trials share a node, and is not enforced.
    """

    cpu: float | None = None
    gpu: float | None = None
    memory: str | None = None


@dataclass
class ModelSettings:
    """What is tuned. All keys but `name` need `model=custom`.

    Attributes:
        name: `mlp` for the built-in network, or `custom` for a function. `model=` sets it.
        function: `FILE.py:NAME` or `MODULE.NAME`; in Python, also the function itself.
        command: A program in place of a function, as a list of arguments in which `{NAME}` stands
            for a hyperparameter's value. It runs with no shell.
        arguments: Fixed keyword arguments of the function, as in `model.arguments.trees=30`.
        timeout: The maximum duration of one trial, such as `5m`; unlimited by default.
        resources: The cores, GPUs and memory of one trial.
        asha: Whether to prune trials by their reports. By default true, unless there are several
            objectives.
        asha_grace: The first rung; 1 by default. No trial is pruned before it, or at step 1.
        asha_factor: At most one trial in this many passes a rung by its rank; 3 by default.
    """

    name: str = "mlp"
    function: str | None = None
    command: list[str] | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    timeout: str | None = None
    resources: ResourceSettings = field(default_factory=ResourceSettings)
    asha: bool | None = None
    asha_grace: int = 1
    asha_factor: int = 3


@dataclass
class ComputeSettings:
    """Where trials run. `compute=local` is the default, and `compute=cluster` joins a cluster.

    Attributes:
        address: The Ray cluster to join, as `HOST:PORT`; `auto` with `compute=cluster`. By default,
            a private Ray instance starts on this machine.
        device: `cpu`, `gpu`, or `auto` for the GPUs if the Keras backend can use them. The default
            is `auto`, or `gpu` on a cluster.
        workers: The maximum number of workers, which a cluster's autoscaler is also asked for. By
            default as many as fit. The built-in network has one for each GPU, or one for all of a
            node's cores; a function has one for each concurrent trial.
        cpus: The cores to use; all by default. For a function that mostly waits, it may exceed the
            machine's. On a cluster, the cores of one CPU worker of the built-in network; by default
            those of the smallest node.
        wait: The timeout for a worker to answer: `5m`, or `15m` on a cluster.
        pretend_gpus: Train on the CPU of nodes that declare GPUs they do not have, to test a
            cluster file.
    """

    address: str | None = None
    device: str = "auto"
    workers: int | None = None
    cpus: int | None = None
    wait: str = "5m"
    pretend_gpus: bool = False


@dataclass
class StopSettings:
    """Rules that end the search before its budget. The finalists still run.

    Attributes:
        no_improvement: Stop after this many trials in a row have completed without a better
            score. Pruned and failed trials do not count.
        target: Stop when a trial completes with this score, or a better one.
    """

    no_improvement: int | None = None
    target: float | None = None


@dataclass
class AnalysisSettings:
    """The hyperparameters of a function that the paper's analyses use.

    Attributes:
        width: The name of the hyperparameter that is the layers' width.
        dropout: The name of the hyperparameter that is the dropout rate.
    """

    width: str | None = None
    dropout: str | None = None


@dataclass
class Settings:
    """The top-level keys.

    Attributes:
        dataset: The table. `dataset=` selects `file` or one of the paper's data sets.
        split: How the rows are divided.
        space: An entry for each hyperparameter. `space=` selects `tabular`, `paper`, `full`,
            `per_layer` or `empty`.
        search: The searcher and its options. `search=` selects `zoom`, `survey`, `paper_zoom`,
            `random`, `grid` or `optuna`.
        search.name (str): The search's label in the run's name and report.
        search._target_ (str): The import path of a Ray Tune searcher. Its constructor gets any
            `search` key that is not listed here.
        search.round_size (int): The number of trials proposed from one fit; 10 by default. A timed
            ensemble run chooses its own.
        search.zoom_trials (int): The zoom's trials after a survey; by default 5% of `trials`, and
            at least 20.
        search.start (list): Configurations to try first.
        search.steered (bool): Whether the searcher uses results. If not, its `stage` is `survey`.
        model: What is tuned: `model=mlp`, the default, or `model=custom`.
        compute: Where trials run.
        stop: Rules that end the search early.
        analysis: The hyperparameters for the paper's analyses.
        trials: The number of configurations to try, up to a million. By default as many as fit in
            `time_limit` on your own table, up to 5,000; otherwise it depends on `search`.
        finalists: How many of the best configurations run again on five fresh seeds, up to 100. By
            default 5, or 0 with an ensemble.
        ensemble: The maximum number of configurations in the exported model, up to 100; 0 exports
            the single winner. By default 16 with `space=tabular`, and otherwise 0.
        epochs: Passes over the training rows, unless the space sets them; 150 by default. A value
            that you give replaces the space's `auto`.
        metric: `loss` (the default), `accuracy`, `auc`, `average_precision`, `f1`,
            `balanced_accuracy`, `mae`, or a function's own. A list gives up to four objectives.
        mode: `min` or `max`, for a function's metric that is not built in; a list for a list.
        constraints: Bounds on a function's metrics, as in `["size <= 0.6"]`, for the winner.
        callbacks: Ray Tune callbacks, each as a mapping with `_target_`; in Python, also objects.
        refit: After the test rows are scored, train the exported model on all rows.
        seed: The seed of the search and the trials; 0 by default. The split has its own.
        time_limit: The duration of the whole run, such as `90s`, `10m` or `1h30m`; at least `20s`.
            By default `3m` on your own table, unless you give `trials`.
        synchronous: Search in rounds that repeat exactly. By default true, except for a function,
            or your own table under a time limit.
        warm_start: A stored run whose trials the search starts from.
        export: The number of a finished trial to export in place of the winner.
        out: The run directory; by default under `runs/`, named from the run's identity.
    """

    dataset: DatasetSettings = field(default_factory=DatasetSettings)
    split: SplitSettings = field(default_factory=SplitSettings)
    space: dict[str, Any] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)
    model: ModelSettings = field(default_factory=ModelSettings)
    compute: ComputeSettings = field(default_factory=ComputeSettings)
    stop: StopSettings = field(default_factory=StopSettings)
    analysis: AnalysisSettings = field(default_factory=AnalysisSettings)
    trials: int | None = 115  # None for as many as fit in time_limit
    finalists: int = 5
    ensemble: int = 0
    epochs: int = 150
    metric: Any = "loss"
    mode: Any = None
    constraints: list[str] = field(default_factory=list)
    callbacks: list[Any] = field(default_factory=list)
    refit: bool = False
    seed: int = 0
    time_limit: str | None = None
    synchronous: bool = False
    warm_start: str | None = None
    export: int | None = None
    out: str | None = None

    @property
    def is_custom(self) -> bool:
        return self.model.name == "custom"

    @property
    def is_open_ended(self) -> bool:
        return self.trials is None


def parse_duration(duration: str | None) -> float:
    """Convert a duration such as `1h30m` to seconds; infinity for None, and NaN if invalid."""
    if duration is None:
        return math.inf
    if not re.fullmatch(f"(?:{_DURATION_PATTERN})+", duration):
        return math.nan
    return sum(
        float(count) * _SECONDS_PER_UNIT[unit[0]]
        for count, unit in re.findall(_DURATION_PATTERN, duration)
    )


def parse_byte_count(size: str) -> float:
    """Convert a size such as `512MB`, `4GiB` or a number of bytes; NaN for anything else."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\+?\d+)?)\s*([kmgt]i?|)b?", size.lower())
    return float(match[1]) * _BYTES_PER_UNIT[match[2]] if match else math.nan
