"""A worker's side of each job. Importing this module does not import the Keras backend."""

import platform
import re
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeVar

import ray

from sweep.backends.pack import gpu
from sweep.backends.pack.messages import (
    DeviceInfo,
    ExportJob,
    Job,
    ObjectHandle,
    Outcome,
    RefitJob,
    RetrainJob,
    TrainJob,
    WorkerConfig,
    Workload,
)
from sweep.backends.pack.runtime import import_backend
from sweep.events import end_worker_span
from sweep.training import costs
from sweep.training.folds import Folds
from sweep.training.member import Member
from sweep.training.network import Pack, Shape
from sweep.training.plan import split_pack
from sweep.trial import TrialResult

if TYPE_CHECKING:
    from sweep.training.table import DeviceTable

# Receives the completed fraction of a job, and may raise `TaskCancelledError`.
ProgressCallback = Callable[[float], None]
Item = TypeVar("Item")

_MAX_COUNTED_PROGRAM_COPIES = 8  # more cores come with more memory
# TensorFlow names the condition in the error's class or in one of several texts, JAX in its text.
_OUT_OF_MEMORY_PATTERN = re.compile(
    "MemoryError|RESOURCE_?EXHAUSTED|OUT.OF.MEMORY|ALLOC_FAILED|Dst tensor is not initialized",
    re.IGNORECASE,
)


class TaskCancelledError(Exception):
    """The driver has cancelled the task, or its deadline has passed."""


class Engine:
    """Runs the jobs of one table, in several threads once `load_backend` has returned."""

    # TensorFlow never frees a compiled program, which takes about 2.5 MB for each layer.
    max_compiled_layers = 1200
    _compiled: ClassVar[set[tuple[Shape, object]]] = set()  # in this process, for any table

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._program_copy_count = 1
        self._table: DeviceTable
        self._refit_table: DeviceTable | None = None
        self._refit_lock = threading.Lock()

    @property
    def is_full(self) -> bool:
        """Whether the process holds so many compiled programs that it must be replaced."""
        shapes = [shape for shape, _ in self._compiled.copy()]
        layer_count = sum((len(shape.widths) + 1) * shape.step_variant_count for shape in shapes)
        return layer_count * self._program_copy_count >= self.max_compiled_layers

    def load_backend(self) -> DeviceInfo:
        """Import the Keras backend, check the device and copy the table to it."""
        config, workload = self._config, Workload.from_folds(self._config.folds)
        import_backend(config.device, config.slot_count, workload)
        from sweep.training import backend
        from sweep.training.table import DeviceTable

        is_on_cpu = config.device == "cpu"
        hardware, free_bytes = f"{platform.machine()} CPU", 0.0
        if not is_on_cpu:
            hardware, free_bytes = gpu.query_device()
        has_device_per_slot = workload.few_shapes and is_on_cpu
        backend.configure_threads(config.slot_count, has_device_per_slot)
        if has_device_per_slot:
            self._program_copy_count = min(config.slot_count, _MAX_COUNTED_PROGRAM_COPIES)
        if not (is_on_cpu or config.pretend_gpus) and (cause := backend.find_gpu_error()):
            error = f"{gpu.format_unusable_message(backend.get_backend_name())} ({cause})"
            return DeviceInfo(backend.get_backend_name(), hardware, free_bytes, error)
        self._table = DeviceTable(config.task, config.folds)
        speed = costs.measure_core_speed() if is_on_cpu else 1.0
        return DeviceInfo(backend.get_backend_name(), hardware, free_bytes, speed=speed)

    def prepare_job(self, job: Job) -> None:
        """Called when a job arrives, which may be long before a slot is free. It must not block."""
        if type(job) is TrainJob and hasattr(self, "_table"):  # `load_backend` may not have ended
            self._table.precompile(job.pack)

    def run_job(self, job: Job, on_progress: ProgressCallback) -> Outcome:
        match job:
            case RefitJob():
                return self.refit_pack(job, on_progress)
            case ExportJob(folds=ObjectHandle() as folds):
                table = self._get_refit_table(folds)
                return Outcome(models=[_serialize_model(table, m) for m in job.models.fetch()])
            case TrainJob():
                return self.train_pack(job, on_progress)
            case RetrainJob():
                return Outcome(models=[self.retrain_model(job, on_progress)])
            case ExportJob():
                return Outcome(
                    models=[self.export_model(members) for members in job.models.fetch()]
                )

    def train_pack(self, job: TrainJob, on_progress: ProgressCallback) -> Outcome:
        start_time, program = time.monotonic(), (job.pack.shape, self._table_signature)
        is_new = program not in self._compiled
        run_pack = partial(self.run_pack, record_curves=job.record_curves)
        results = _run_within_memory(
            run_pack, job.pack, len(self._config.folds.splits), on_progress
        )
        self._compiled.add(program)
        if job.weight_filter:
            results = list(map(job.weight_filter.filter_result, results))
        return Outcome(
            results,
            seconds=time.monotonic() - start_time,
            includes_compilation=is_new,
            node=ray.get_runtime_context().get_node_id(),
            span=end_worker_span(start_time),
        )

    def run_pack(
        self, pack: Pack, on_progress: ProgressCallback, record_curves: bool
    ) -> list[TrialResult]:
        from sweep.training import backend
        from sweep.training.trials import train_pack

        with backend.use_slot_device():
            return train_pack(self._table, pack, on_progress, record_curves, self._config.metric)

    def retrain_model(self, job: RetrainJob, on_progress: ProgressCallback) -> bytes:
        from sweep.training.table import DeviceTable
        from sweep.training.training import Training

        table = self._table
        if job.train_rows:
            table = DeviceTable(self._config.task, Folds.from_training_rows(job.train_rows.fetch()))

        def train_member(pack: Pack, on_progress: ProgressCallback) -> list[Member]:
            training = Training(table, pack)
            for step in training.advance(training.get_epoch_end_step(0, job.epoch)):
                on_progress(step / training.step_count)
            return [Member(pack.networks[0], training.fetch_weights([0])[0])]

        return _serialize_model(table, _run_within_memory(train_member, job.pack, 1, on_progress))

    def refit_pack(self, job: RefitJob, on_progress: ProgressCallback) -> Outcome:
        from sweep.training import backend
        from sweep.training.refit import train_to_epochs

        start_time = time.monotonic()
        run_pack = partial(train_to_epochs, self._get_refit_table(job.folds), job.epochs)
        with backend.use_slot_device():
            results = _run_within_memory(run_pack, job.pack, 1, on_progress)
        return Outcome(results, seconds=time.monotonic() - start_time, includes_compilation=True)

    def _get_refit_table(self, folds: ObjectHandle[Folds]) -> "DeviceTable":
        """A run has one such table, which all slots share."""
        from sweep.training.table import DeviceTable

        with self._refit_lock:
            self._refit_table = self._refit_table or DeviceTable(self._config.task, folds.fetch())
            return self._refit_table

    def export_model(self, members: list[Member]) -> bytes:
        return _serialize_model(self._table, members)

    @cached_property
    def _table_signature(self) -> object:
        """Tables with the same signature share their compiled programs."""
        task, folds = self._config.task, self._config.folds
        return (
            task.kind,
            folds.describe_columns(task.outputs),
            len(folds.rows.y),
            folds.rows.weight is None,
        )


def _run_within_memory(
    run: Callable[[Pack, ProgressCallback], list[Item]],
    pack: Pack,
    fold_count: int,
    on_progress: ProgressCallback,
) -> list[Item]:
    """Call `run` on the pack, or on its halves if it runs out of memory."""
    try:
        return run(pack, on_progress)
    except Exception as error:
        is_out_of_memory = _OUT_OF_MEMORY_PATTERN.search(f"{type(error)} {error}")
        if pack.shape.size == fold_count or not is_out_of_memory:
            raise
    # Outside the handler, whose traceback holds the failed pack's tensors.
    items = []
    for index, half in enumerate(split_pack(pack, fold_count)):
        on_half_progress = partial(_report_half_progress, on_progress, index)
        items += _run_within_memory(run, half, fold_count, on_half_progress)
    return items


def _report_half_progress(on_progress: ProgressCallback, half_index: int, fraction: float) -> None:
    on_progress((half_index + fraction) / 2)


def _serialize_model(table: "DeviceTable", members: list[Member]) -> bytes:
    from sweep.training.export import build_keras_model

    with tempfile.TemporaryDirectory() as directory:
        build_keras_model(table, members).save(path := Path(directory, "model.keras"))
        return path.read_bytes()
