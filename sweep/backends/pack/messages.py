"""The messages between the driver and a pack worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeVar

import ray

from sweep.data.rows import Rows
from sweep.events import WorkerSpan
from sweep.metrics.metric import Metric
from sweep.metrics.scores import Task
from sweep.training.folds import Folds
from sweep.training.member import Member
from sweep.training.network import Pack
from sweep.trial import TrialResult

Value = TypeVar("Value")

_MANY_ROWS = 20_000


class ObjectHandle(Generic[Value]):
    """A large value in Ray's object store, which every node fetches at most once."""

    def __init__(self, value: Value) -> None:
        self._reference = ray.put(value)

    def fetch(self) -> Value:
        return ray.get(self._reference)

    def __deepcopy__(self, memo: object) -> Self:
        """Tune copies a trial's config, and a copied reference would have no owner."""
        return self


@dataclass(frozen=True)
class Workload:
    """What a worker's compiler is configured for, which is fixed for the life of its process."""

    few_shapes: bool  # an ensemble's trials differ in rates, not in shapes
    many_rows: bool

    @staticmethod
    def from_folds(folds: Folds) -> "Workload":
        return Workload(folds.are_averaged, len(folds.splits[0][0]) >= _MANY_ROWS)


@dataclass(frozen=True)
class WorkerConfig:
    """All that a worker needs for one run."""

    task: Task
    folds: Folds
    device: str
    slot_count: int  # packs that the worker trains concurrently
    pretend_gpus: bool = False
    metric: str = "loss"


@dataclass(frozen=True)
class DeviceInfo:
    """What a worker reports once it has loaded the Keras backend."""

    backend: str
    hardware: str
    free_bytes: float
    error: str | None = None  # why the worker's GPU cannot be used
    speed: float = 1.0  # relative to the device that the cost model describes


@dataclass(frozen=True)
class WeightFilter:
    """Trials with a search loss above `max_loss` return their predictions but not their weights."""

    metric: Metric
    max_loss: float

    def filter_result(self, result: TrialResult) -> TrialResult:
        if not self.metric.compute_search_loss(result.journal_record) > self.max_loss:
            return result
        return replace(result, snapshots=tuple(replace(s, weights=()) for s in result.snapshots))


@dataclass(frozen=True)
class TrainJob:
    """Train a pack in one of the worker's slots."""

    pack: Pack
    record_curves: bool = False
    weight_filter: WeightFilter | None = None


@dataclass(frozen=True, kw_only=True)
class RefitJob(TrainJob):
    """Train a pack on another table than the worker's, each trial up to its epoch."""

    folds: ObjectHandle[Folds]
    epochs: Mapping[int, int]


@dataclass(frozen=True)
class RetrainJob:
    """Train a one-trial pack up to `epoch`, and export it."""

    pack: Pack
    train_rows: ObjectHandle[Rows] | None  # None for the worker's only fold
    epoch: int


@dataclass(frozen=True)
class ExportJob:
    """Build one model from each list of members."""

    models: ObjectHandle[list[list[Member]]]
    folds: ObjectHandle[Folds] | None = None  # that they trained on, if not the worker's


Job = TrainJob | RetrainJob | ExportJob


@dataclass(frozen=True)
class Assignment:
    """A job for one worker. Its times are relative, since nodes have different clocks."""

    task_id: int
    job: Job
    expected_seconds: float
    timeout_seconds: float


@dataclass(frozen=True)
class WorkerRequest:
    """The changes to a worker's tasks since the previous request."""

    assignments: Sequence[Assignment] = ()
    cancelled_ids: Sequence[int] = ()


@dataclass(frozen=True)
class Outcome:
    """The end of a job. If it is empty, the job could not finish by its deadline."""

    results: Sequence[TrialResult] = ()
    models: Sequence[bytes] = ()  # each a model.keras
    error: str | None = None
    seconds: float = 0.0
    includes_compilation: bool = False
    node: str = ""
    span: WorkerSpan | None = None


@dataclass(frozen=True)
class WorkerReport:
    """A worker's response. The dictionaries are keyed by task id."""

    device: DeviceInfo | None  # None while the Keras backend loads
    # Tune formats every result for its debug log, which takes milliseconds for each array.
    outcomes: dict[int, Outcome] = field(default_factory=dict, repr=False)
    progress: dict[int, float] = field(default_factory=dict)  # of running tasks, from 0 to 1
    is_full: bool = False  # of compiled programs
