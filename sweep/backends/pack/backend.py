"""The backend for the built-in network: it plans batches into packs, and queues those."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from sweep.backends.backend import Backend, Log, TrialBatch
from sweep.backends.pack import cpu_load
from sweep.backends.pack.dispatcher import MAX_ATTEMPTS, QueuedTask
from sweep.backends.pack.messages import (
    DeviceInfo,
    ExportJob,
    Job,
    ObjectHandle,
    Outcome,
    RefitJob,
    RetrainJob,
    TrainJob,
    WeightFilter,
)
from sweep.backends.pack.ordering import order_packs
from sweep.config.mlp import to_network
from sweep.data.rows import Rows
from sweep.errors import RunError
from sweep.events import TrialEvent, TrialsCompleted, TrialsSkipped
from sweep.training import costs
from sweep.training.folds import Folds
from sweep.training.member import Member
from sweep.training.network import Extras, Network, Pack, Shape
from sweep.training.plan import plan_packs
from sweep.training.sizing import choose_sizes
from sweep.trial import Trial, TrialResult, build_failed_result

if TYPE_CHECKING:
    from sweep.backends.pack.pool import WorkerPool

# Very quick trials would otherwise be proposed by the hundred, before any result is known.
_MAX_QUEUED_ROUNDS = 3
_POLL_SECONDS = 0.1


class PackBackend(Backend):
    """Trains the built-in network's trials, and exports models, on a started pool."""

    def __init__(self, pool: "WorkerPool", device: DeviceInfo, log: Log) -> None:
        config = pool.config
        self._pool, self._dispatcher, self._log = pool, pool.dispatcher, log
        self._slot_count = config.slot_count
        self.speed = device.speed  # relative to the cost model
        self.weight_filter: WeightFilter | None = None  # for the search's packs from now on
        self._events: list[TrialEvent] = []
        self._background_export: QueuedTask | None = None
        self._compiled_shapes: set[Shape] = set()
        self._planned_shapes: set[Shape] = set()
        is_on_gpu = config.device == "gpu" and not config.pretend_gpus
        # Half of the free memory, since the compiler needs scratch space beside the packs.
        slot_bytes = device.free_bytes / 2 / config.slot_count
        self._device = costs.build_gpu_model(slot_bytes) if is_on_gpu else costs.build_cpu_model()
        # A GPU's slots take turns; a CPU's each have a core.
        self._parallelism = 1 if is_on_gpu else config.slot_count
        self._set_cost_model()
        self.problem = costs.Problem.from_folds(config.folds, config.task.outputs)
        self.hardware = {
            "device": config.device,
            "hardware": device.hardware,
            "backend": device.backend,
            "workers": pool.workers.count_workers(),
            "lanes": config.slot_count,
        }

    def get_capacity(self, round_size: int) -> int:
        if not self._dispatcher.needs_tasks():
            return 0
        workers = self._dispatcher.workers.values()
        queued_count = sum(
            len(task.job.pack.trials)
            for worker in workers
            for task in worker.get_queued_tasks()
            if isinstance(task.job, TrainJob)
        )
        return round_size if queued_count < _MAX_QUEUED_ROUNDS * round_size else 0

    def submit_batch(self, batch: TrialBatch) -> None:
        packs = self._plan_batch(batch)
        planned = {number for pack in packs for number in pack.trials}.union(batch.completed)
        if too_long := [trial.number for trial in batch.trials if trial.number not in planned]:
            self._events.append(TrialsSkipped(too_long))
        packs = order_packs(packs, self._get_total_slot_count())
        if packs and math.isfinite(batch.deadline) and not self._planned_shapes:
            # The cheapest pack gives an early model, and corrects the estimates for the others.
            packs.remove(cheapest := min(packs, key=lambda pack: pack.cost))
            self._add_pack(cheapest, batch, max(batch.deadline, batch.first_result_deadline))
        for pack in packs:
            self._add_pack(pack, batch, batch.deadline)
        self._dispatcher.assign_tasks()

    def poll_events(self, timeout: float) -> list[TrialEvent]:
        self._pool.poll(0 if self._events else timeout)
        events, self._events = self._events, []
        return events

    def estimate_seconds(self, trials: Sequence[Trial]) -> float:
        packs = plan_packs(_build_networks(trials), self.problem, self._device)
        longest = max((pack.cost for pack in packs), default=0.0) * self._dispatcher.time_ratio
        shapes = {pack.shape for pack in packs}
        return max(self._to_wall_seconds(sum(pack.cost for pack in packs), len(shapes)), longest)

    def estimate_remaining_seconds(self) -> float:
        if not self._dispatcher.tasks:
            return 0.0
        new_shape_count = len(self._planned_shapes - self._compiled_shapes)
        return self._to_wall_seconds(self._dispatcher.get_remaining_cost(), new_shape_count)

    def get_status_note(self) -> str:
        return self._pool.status_note

    def measure_slowdown(self, is_local: bool) -> float:
        """Return the factor by which other processes slow the driver's one thread down.

        If the workers train on this machine's CPU, `speed` and the estimates now include their own.
        """
        if is_local and self._device.kind == "cpu":
            self.speed /= cpu_load.measure_slowdown(self._slot_count)
            self._set_cost_model()
        return cpu_load.measure_slowdown(thread_count=1)

    def run_batch(self, batch: TrialBatch) -> Iterator[TrialResult]:
        """Train a batch after the search, and yield its results with all their weights."""
        self.weight_filter = None
        self._cancel_background_export()
        self.submit_batch(batch)
        while self._dispatcher.tasks or self._events:
            for event in self.poll_events(_POLL_SECONDS):
                if isinstance(event, TrialsCompleted):
                    yield from event.results

    def choose_sizes(self, seconds: float, can_disable_embedding: bool) -> dict[str, Any]:
        """Return the values of `auto` for `seconds` of training at the cost model's speed."""
        worker_count = self._pool.workers.requested_count or max(
            self._pool.workers.count_workers(), 1
        )
        slot_count = self._parallelism * worker_count
        return choose_sizes(self.problem, self._device, slot_count, seconds, can_disable_embedding)

    def retrain_model(
        self, trial: Trial, shape: dict[str, Any] | None, train_rows: Rows | None, epoch: int | None
    ) -> bytes:
        """Train the trial again, on its only fold or on `train_rows`, and return model.keras."""
        network, problem = to_network(trial.config, trial.seed), self.problem
        if train_rows:
            problem = replace(problem, train_rows=(len(train_rows.y),))
        [pack] = plan_packs({trial.number: network}, problem, self._device)
        if shape and not train_rows:
            # The same program gives exactly the network that was scored, and is compiled already.
            pack = replace(pack, shape=_parse_shape(shape))
        handle = ObjectHandle(train_rows) if train_rows else None
        return self._run_job(RetrainJob(pack, handle, epoch or network.epochs))[0]

    def train_on_folds(
        self,
        folds: Folds,
        networks: Mapping[int, Network],
        epochs: Mapping[int, int],
        deadline: float,
    ) -> list[TrialResult]:
        """Train networks on another table. Network 0 is exempt from the deadline."""
        problem = costs.Problem.from_folds(folds, self.problem.columns.outputs)
        packs, handle = plan_packs(networks, problem, self._device), ObjectHandle(folds)
        outcomes: list[Outcome] = []
        for pack in sorted(packs, key=lambda pack: min(pack.trials)):
            job = RefitJob(pack, folds=handle, epochs=epochs)
            self._dispatcher.add_task(
                job, outcomes.append, math.inf if 0 in pack.trials else deadline
            )
        self._pool.wait_until(lambda: len(outcomes) == len(packs), self._log)
        if error := next((outcome.error for outcome in outcomes if outcome.error), None):
            raise RunError(f"a worker failed {MAX_ATTEMPTS} times: {error}")
        return [result for outcome in outcomes for result in outcome.results]

    def export_models(
        self, models: list[list[Member]], folds: Folds | None = None
    ) -> Sequence[bytes]:
        """Return a model.keras for each list of members. `folds` are those of `train_on_folds`."""
        handle = ObjectHandle(folds) if folds else None
        return self._run_job(ExportJob(ObjectHandle(models), handle))

    def start_export(self, members: list[Member], on_exported: Callable[[bytes], None]) -> None:
        """Export a model while the packs train. A later `poll_events` passes it to `on_exported`.

        The next export cancels this one, so an older model never replaces a newer one.
        """

        def on_end(outcome: Outcome) -> None:
            if outcome.models:
                on_exported(outcome.models[0])

        self._cancel_background_export()
        job = ExportJob(ObjectHandle([members]))
        self._background_export = self._dispatcher.add_task(job, on_end)

    def _add_pack(self, pack: Pack, batch: TrialBatch, deadline: float) -> None:
        self._planned_shapes.add(pack.shape)
        job = TrainJob(pack, batch.is_final, self.weight_filter)
        self._dispatcher.add_task(job, partial(self._emit_event, pack), deadline)

    def _set_cost_model(self) -> None:
        time_ratio = self._slot_count / self._parallelism / self.speed
        self._dispatcher.set_cost_model(time_ratio, self._device.compile_seconds)

    def _cancel_background_export(self) -> None:
        if self._background_export:
            self._dispatcher.end_task(self._background_export, Outcome())
            self._background_export = None

    def _run_job(self, job: Job) -> Sequence[bytes]:
        self._cancel_background_export()
        outcomes: list[Outcome] = []
        self._dispatcher.add_task(job, outcomes.append)
        self._pool.wait_until(lambda: bool(outcomes), self._log)
        if error := outcomes[0].error:
            raise RunError(f"a worker failed {MAX_ATTEMPTS} times: {error}")
        return outcomes[0].models

    def _emit_event(self, pack: Pack, outcome: Outcome) -> None:
        results = outcome.results
        if outcome.error:
            results = [build_failed_result(number, outcome.error) for number in pack.trials]
        if results:
            self._compiled_shapes.add(pack.shape)
            shape = asdict(pack.shape)
            self._events.append(TrialsCompleted(results, shape, outcome.node, outcome.span))
        else:
            self._events.append(TrialsSkipped(pack.trials))

    def _get_total_slot_count(self) -> int:
        return self._slot_count * max(self._pool.workers.count_workers(), 1)

    def _to_wall_seconds(self, cost: float, new_shape_count: int) -> float:
        cost += new_shape_count * self._device.seconds_per_program
        return cost * self._dispatcher.time_ratio / self._get_total_slot_count()

    def _plan_batch(self, batch: TrialBatch) -> list[Pack]:
        """Return the packs of the trials that have no result and are short enough."""
        known_shapes = {_parse_shape(shape) for shape in batch.known_shapes}
        known_shapes |= {task.shape for task in self._dispatcher.tasks.values() if task.shape}
        networks, max_seconds = _build_networks(batch.trials), batch.max_trial_seconds
        packs = plan_packs(networks, self.problem, self._device, known_shapes, max_seconds)
        trial_seconds = [
            pack.cost * self._dispatcher.time_ratio / len(pack.trials) for pack in packs
        ]
        # The cheapest pack may always start, so that a tight limit still gives a result.
        max_seconds = math.inf if batch.is_final else max(max_seconds, min(trial_seconds))
        remaining_packs = []
        for pack, seconds in zip(packs, trial_seconds, strict=True):
            numbers = tuple(number for number in pack.trials if number not in batch.completed)
            if numbers and seconds <= max_seconds:
                remaining = tuple(networks[number] for number in numbers)
                remaining_packs.append(replace(pack, trials=numbers, networks=remaining))
        return remaining_packs


def _build_networks(trials: Sequence[Trial]) -> dict[int, Network]:
    return {trial.number: to_network(trial.config, trial.seed) for trial in trials}


def _parse_shape(stored: dict[str, Any]) -> Shape:
    extras = Extras(*stored.get("extras", ()))
    return Shape(**{**stored, "widths": tuple(stored["widths"]), "extras": extras})
