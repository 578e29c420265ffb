"""Assign tasks to workers, and end each task exactly once.

This is only bookkeeping: the clock and the workers' reports come from the caller.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from sweep.backends.pack.messages import (
    Assignment,
    Job,
    Outcome,
    TrainJob,
    WorkerReport,
    WorkerRequest,
)
from sweep.training.network import Shape

WorkerKey = TypeVar("WorkerKey", bound=Hashable)

MAX_ATTEMPTS = 3
# A worker's queue holds this much work for each slot, which covers the driver's pauses.
PREFETCH_SECONDS = 2.0
UNRESPONSIVE_SECONDS = 10.0
_DEADLINE_GRACE_SECONDS = 0.5  # for the result of a pack that ended at its deadline
_MAX_FIRST_USE_RATIO = 1.5
_PRIOR_SECONDS = 2.0  # the weight of the initial time ratio


@dataclass(eq=False)
class QueuedTask:
    """A job until its final outcome. `cost` is in the planner's seconds."""

    id: int
    job: Job
    on_end: Callable[[Outcome], None]
    deadline: float
    cost: float
    shape: Shape | None  # None for a job that takes no slot
    failure_count: int = 0


@dataclass(eq=False)
class WorkerState:
    """The driver's view of one worker."""

    slot_count: int
    tasks: dict[int, QueuedTask] = field(default_factory=dict)  # in the order of execution
    sent_ids: set[int] = field(default_factory=set)
    shapes: set[Shape | None] = field(default_factory=set)  # compiled, or about to be
    report: WorkerReport | None = None  # the latest, without its outcomes
    start_times: dict[int, float] = field(default_factory=dict)  # of the running tasks
    request_time: float = math.inf  # of the request that it has not answered yet

    @property
    def is_loaded(self) -> bool:
        return bool(self.report and self.report.device)

    @property
    def is_full(self) -> bool:
        return bool(self.report and self.report.is_full)

    @property
    def has_device_error(self) -> bool:
        return bool(self.report and self.report.device and self.report.device.error)

    @property
    def has_free_slot(self) -> bool:
        return sum(task.shape is not None for task in self.tasks.values()) < self.slot_count

    def get_queued_tasks(self) -> list[QueuedTask]:
        """Return the packs that wait for a slot."""
        return [task for task in self.tasks.values() if task.shape][self.slot_count :]

    def get_total_cost(self) -> float:
        return sum(task.cost for task in self.tasks.values())

    def add_task(self, task: QueuedTask) -> None:
        self.tasks[task.id] = task
        self.shapes.add(task.shape)


class Dispatcher(Generic[WorkerKey]):
    """The queue of a run's tasks.

    Args:
        clock: Returns the time on which deadlines are measured.
        slot_count: The number of packs that one worker trains concurrently.
    """

    def __init__(self, clock: Callable[[], float], slot_count: int) -> None:
        self.workers: dict[WorkerKey, WorkerState] = {}
        self.tasks: dict[int, QueuedTask] = {}  # all that have not ended
        self._clock, self._slot_count = clock, slot_count
        self._ids = itertools.count()
        self._queue: deque[QueuedTask] = deque()
        self._retry_queue: deque[QueuedTask] = (
            deque()
        )  # tasks that were running at a failure; each runs alone
        self._isolated_ids: set[int] = set()
        self._total_cost = 0.0
        self.set_cost_model(time_ratio=1.0, compile_cost=0.0)

    def set_cost_model(self, time_ratio: float, compile_cost: float) -> None:
        """Set the initial `time_ratio`, and the planner's seconds for compiling one shape."""
        self._estimated_seconds = _PRIOR_SECONDS
        self._measured_seconds = _PRIOR_SECONDS * time_ratio
        self._compile_cost = compile_cost

    @property
    def time_ratio(self) -> float:
        """A pack's measured time in its slot, divided by its cost."""
        return self._measured_seconds / self._estimated_seconds

    def add_task(
        self, job: Job, on_end: Callable[[Outcome], None], deadline: float = math.inf
    ) -> QueuedTask:
        """Queue a job. Packs run in this order, and other jobs before them."""
        cost, shape = (job.pack.cost, job.pack.shape) if isinstance(job, TrainJob) else (0.0, None)
        task = QueuedTask(next(self._ids), job, on_end, deadline, cost, shape)
        self.tasks[task.id] = task
        self._total_cost += cost
        if shape:
            self._queue.append(task)
        else:
            self._queue.appendleft(task)
        return task

    def end_task(self, task: QueuedTask, outcome: Outcome) -> None:
        """Deliver the task's first outcome, and cancel it on every worker."""
        if self.tasks.pop(task.id, None) is None:
            return
        self._total_cost -= task.cost
        for worker in self.workers.values():
            worker.tasks.pop(task.id, None)
        if outcome.results:
            self._update_time_ratio(task.cost, outcome)
        task.on_end(outcome)

    def add_worker(self, key: WorkerKey) -> None:
        self.workers[key] = WorkerState(self._slot_count)

    def remove_worker(self, key: WorkerKey, error: str, is_preempted: bool = False) -> None:
        """Requeue a lost worker's tasks. The failure counts only for a task that ran alone.

        With `is_preempted`, its node was drained, so no task has failed.
        """
        worker = self.workers.pop(key)
        queued = list(worker.tasks.values()) if is_preempted else worker.get_queued_tasks()
        running = [task for task in worker.tasks.values() if task not in queued]
        for task in running:
            self._record_failure(task, error, is_counted=len(running) == 1)
        self._queue.extendleft(task for task in reversed(queued) if not self._count_copies(task))

    def build_request(self, key: WorkerKey) -> WorkerRequest | None:
        """Return the worker's next message, or None if it is idle."""
        worker, now = self.workers[key], self._clock()
        if worker.is_loaded and not (worker.tasks or worker.sent_ids):
            return None
        assignments = [
            Assignment(task.id, task.job, task.cost * self.time_ratio, task.deadline - now)
            for task in worker.tasks.values()
            if task.id not in worker.sent_ids
        ]
        cancelled_ids = list(worker.sent_ids - worker.tasks.keys())
        worker.sent_ids, worker.request_time = set(worker.tasks), now
        return WorkerRequest(assignments, cancelled_ids)

    def record_report(self, key: WorkerKey, report: WorkerReport) -> None:
        worker, now = self.workers[key], self._clock()
        worker.report = WorkerReport(report.device, {}, report.progress, report.is_full)
        worker.request_time = math.inf
        worker.start_times = {i: worker.start_times.get(i, now) for i in report.progress}
        worker.sent_ids -= report.outcomes.keys()
        for task_id, outcome in report.outcomes.items():
            was_assigned = worker.tasks.pop(task_id, None) is not None
            if (task := self.tasks.get(task_id)) is None:
                continue
            if outcome.results or outcome.models:
                self.end_task(task, outcome)
            elif was_assigned and outcome.error:
                self._record_failure(task, outcome.error, is_counted=True)
            elif was_assigned and not self._count_copies(task):
                self.end_task(task, outcome)

    def assign_tasks(self) -> None:
        """Fill the workers' slots, and then their queues."""
        workers = self._assign_retries(self._get_available_workers())
        while task := self._get_next_task(self._queue):
            if not (worker := self._choose_worker(task, workers)):
                return
            worker.add_task(self._queue.popleft())
        self._steal_queued_tasks(workers)

    def handle_overdue_tasks(self) -> None:
        """End the tasks that are past their deadline, and copy those of slow or silent workers."""
        now = self._clock()
        for task in list(self.tasks.values()):
            if now > task.deadline + _DEADLINE_GRACE_SECONDS:
                self.end_task(task, Outcome())
        available = self._get_available_workers()
        for source in self.workers.values():
            if self.is_responsive(source) and not self._is_slow(source):
                continue
            others = [worker for worker in available if worker is not source]
            for task in source.tasks.values():
                if self._count_copies(task) == 1 and (target := self._choose_worker(task, others)):
                    target.add_task(task)

    def is_responsive(self, worker: WorkerState) -> bool:
        return self._clock() - worker.request_time < UNRESPONSIVE_SECONDS

    def needs_tasks(self) -> bool:
        """Return whether some worker would run out of tasks within `PREFETCH_SECONDS`."""
        return not self._queue and any(map(self._has_capacity, self._get_available_workers()))

    def get_remaining_cost(self) -> float:
        """Return the planner's seconds for the work that is not done yet."""
        reports = [worker.report for worker in self.workers.values() if worker.report]
        progress = {i: fraction for report in reports for i, fraction in report.progress.items()}
        done = sum(self.tasks[i].cost * progress[i] for i in progress.keys() & self.tasks.keys())
        return max(self._total_cost - done, 0.0)

    def _update_time_ratio(self, cost: float, outcome: Outcome) -> None:
        seconds = outcome.seconds
        if outcome.includes_compilation:
            # It may also have waited for one-time work, such as profiling a wide table.
            cost += self._compile_cost
            seconds = min(seconds, _MAX_FIRST_USE_RATIO * cost * self.time_ratio)
        self._measured_seconds += seconds
        self._estimated_seconds += cost

    def _get_available_workers(self) -> list[WorkerState]:
        return [
            worker
            for worker in self.workers.values()
            if worker.is_loaded
            and self.is_responsive(worker)
            and not (worker.is_full or worker.has_device_error)
            and self._isolated_ids.isdisjoint(worker.tasks)
        ]

    def _has_capacity(self, worker: WorkerState) -> bool:
        queued_seconds = self.time_ratio * sum(task.cost for task in worker.get_queued_tasks())
        return queued_seconds < PREFETCH_SECONDS * self._slot_count

    def _is_slow(self, worker: WorkerState) -> bool:
        return any(
            self._clock() - start_time > 2 * (task.cost + self._compile_cost) * self.time_ratio
            for task_id, start_time in worker.start_times.items()
            if (task := worker.tasks.get(task_id)) and task.shape
        )

    def _choose_worker(self, task: QueuedTask, workers: list[WorkerState]) -> WorkerState | None:
        """Prefer a free slot, and then the worker that would finish first."""
        return min(
            (worker for worker in workers if not task.shape or self._has_capacity(worker)),
            key=lambda worker: (
                not worker.has_free_slot,
                worker.get_total_cost() + self._compile_cost * (task.shape not in worker.shapes),
            ),
            default=None,
        )

    def _get_next_task(self, queue: deque[QueuedTask]) -> QueuedTask | None:
        """Drop tasks that have ended or cannot finish in time, and return the first one left."""
        while queue:
            task = queue[0]
            if self._clock() + task.cost * self.time_ratio > task.deadline:
                self.end_task(task, Outcome())
            if task.id in self.tasks:
                return task
            queue.popleft()
        return None

    def _assign_retries(self, workers: list[WorkerState]) -> list[WorkerState]:
        """Reserve a whole worker for each retry, and return the other workers."""
        workers = sorted(workers, key=WorkerState.get_total_cost)
        while workers and (task := self._get_next_task(self._retry_queue)):
            worker = workers.pop(0)
            if worker.tasks:
                break
            worker.add_task(self._retry_queue.popleft())
            self._isolated_ids.add(task.id)
        return workers

    def _steal_queued_tasks(self, workers: list[WorkerState]) -> None:
        """Move the longest waiting packs to free slots, so that the workers finish together."""
        for target in workers:
            while target.has_free_slot:
                queued = [
                    (task, source)
                    for source in self.workers.values()
                    for task in source.get_queued_tasks()
                    if task.id not in target.tasks
                ]
                if not queued:
                    break
                task, source = max(queued, key=lambda pair: pair[0].cost)
                target.add_task(source.tasks.pop(task.id))

    def _count_copies(self, task: QueuedTask) -> int:
        return sum(task.id in worker.tasks for worker in self.workers.values())

    def _record_failure(self, task: QueuedTask, error: str, is_counted: bool) -> None:
        task.failure_count += is_counted
        if task.failure_count >= MAX_ATTEMPTS:
            self.end_task(task, Outcome(error=error))
        elif not self._count_copies(task):
            self._retry_queue.append(task)
