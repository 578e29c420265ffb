"""The dispatcher against simulated workers and a simulated clock."""

import math
from collections import Counter

import numpy as np
import pytest

from sweep.backends.pack.dispatcher import MAX_ATTEMPTS, Dispatcher
from sweep.backends.pack.messages import DeviceInfo, ExportJob, Outcome, TrainJob, WorkerReport
from sweep.backends.pack.ordering import MAX_SHAPES_PER_WAVE, order_packs
from sweep.training import costs
from sweep.training.plan import plan_packs
from sweep.trial import TrialResult
from tests.training.test_plan import CLEVELAND, make_paper_trials, make_per_layer_trials

TICK_SECONDS = 0.1
DEVICE = DeviceInfo("any", "any", 0.0)


class Simulation:
    """Workers that take `slowdowns[i]` times a pack's cost; an infinite one never answers."""

    def __init__(self, slowdowns, slot_count=2, should_crash=lambda pack: False):
        self.now, self.busy_seconds, self.ended, self.started = 0.0, 0.0, [], set()
        self.slowdowns, self.slot_count, self.should_crash = slowdowns, slot_count, should_crash
        self.dispatcher = Dispatcher(lambda: self.now, slot_count)
        self.dispatcher.set_cost_model(time_ratio=1.0, compile_cost=1.0)
        self.executions = {}
        for worker in range(len(slowdowns)):
            self.start_worker(worker)

    def start_worker(self, worker):
        self.executions[worker] = {}
        self.dispatcher.add_worker(worker)
        self.dispatcher.record_report(worker, WorkerReport(DEVICE))

    def submit(self, packs, deadline=math.inf):
        for pack in order_packs(packs, self.slot_count * len(self.slowdowns)):
            self.dispatcher.add_task(
                TrainJob(pack), lambda outcome, p=pack: self.ended.append((p, outcome)), deadline
            )

    def run(self, packs, deadline=math.inf):
        self.submit(packs, deadline)
        while self.dispatcher.tasks:
            self.step()
        return self

    def step(self):
        self.dispatcher.assign_tasks()
        self.now += TICK_SECONDS
        assert self.now < 1e4, "the batch never ends"
        for worker in self.executions:
            self.step_worker(worker)
        self.dispatcher.handle_overdue_tasks()

    def step_worker(self, worker):
        slowdown, executions = self.slowdowns[worker], self.executions[worker]
        if math.isinf(slowdown) and executions:
            return
        if not (request := self.dispatcher.build_request(worker)):
            return
        for task_id in request.cancelled_ids:
            del executions[task_id]
        executions |= {one.task_id: (one.job.pack, 0.0) for one in request.assignments}
        if math.isinf(slowdown):
            return
        outcomes, progress = {}, {}
        for task_id, (pack, fraction) in list(executions.items())[: self.slot_count]:
            if self.should_crash(pack):
                self.dispatcher.remove_worker(worker, "killed")
                self.start_worker(worker)
                return
            self.started.add(pack)
            self.busy_seconds += TICK_SECONDS
            progress[task_id] = fraction + TICK_SECONDS / slowdown / pack.cost
            executions[task_id] = pack, progress[task_id]
            if progress[task_id] >= 1:
                del executions[task_id], progress[task_id]
                results = [TrialResult(trial, "ok") for trial in pack.trials]
                outcomes[task_id] = Outcome(results, seconds=pack.cost * slowdown)
        self.dispatcher.record_report(worker, WorkerReport(DEVICE, outcomes, progress))

    def get_completed_trials(self):
        assert max(Counter(pack for pack, _ in self.ended).values()) == 1
        return sorted(result.trial for _, outcome in self.ended for result in outcome.results)

    def get_utilization(self):
        return self.busy_seconds / (self.now * self.slot_count * len(self.slowdowns))


@pytest.fixture(scope="module")
def packs():
    return plan_packs(make_paper_trials(400), CLEVELAND, costs.build_cpu_model())


@pytest.mark.parametrize("seed", range(6))
def test_each_trial_ends_once_whatever_workers_are_lost(packs, seed):
    rng = np.random.default_rng(seed)
    slowdowns = rng.uniform(0.5, 3, rng.integers(1, 6))
    simulation = Simulation(slowdowns, should_crash=lambda _: rng.random() < 0.0004).run(packs)
    assert simulation.get_completed_trials() == list(range(400))


def test_only_the_pack_that_always_crashes_fails(packs):
    poison, attempts = packs[len(packs) // 2], []

    def should_crash(pack):
        attempts.extend([pack] * (pack is poison))
        return pack is poison

    simulation = Simulation([1, 1], should_crash=should_crash).run(packs)
    assert simulation.get_completed_trials() == sorted(set(range(400)) - set(poison.trials))
    assert [(pack, one.error) for pack, one in simulation.ended if one.error] == [
        (poison, "killed")
    ]
    assert len(attempts) == 1 + MAX_ATTEMPTS  # the first was beside another pack


def test_preemptions_never_fail_a_pack(packs):
    simulation = Simulation([1], slot_count=1)
    simulation.submit(packs[:1])
    for _ in range(MAX_ATTEMPTS + 1):
        simulation.dispatcher.assign_tasks()
        simulation.dispatcher.remove_worker(0, "drained", is_preempted=True)
        simulation.start_worker(0)
    assert simulation.run([]).get_completed_trials() == sorted(packs[0].trials)


@pytest.mark.parametrize("slowdown", [50, math.inf])
def test_a_slow_or_silent_worker_does_not_delay_the_batch(packs, slowdown):
    expected = Simulation([1, 1, 1]).run(packs).now
    simulation = Simulation([1, 1, 1, slowdown]).run(packs)
    assert len(simulation.get_completed_trials()) == 400
    assert simulation.now < expected + 1.5 * max(pack.cost for pack in packs)


def test_eight_workers_stay_busy_on_the_papers_survey():
    survey = plan_packs(make_paper_trials(2000), CLEVELAND, costs.build_cpu_model())
    assert Simulation([1] * 8, slot_count=4).run(survey).get_utilization() > 0.95


def test_no_slot_idles_between_batches_that_are_submitted_on_demand(packs):
    simulation, remaining = Simulation([1, 1]), list(packs)
    while remaining:
        if simulation.dispatcher.needs_tasks():
            simulation.submit([remaining.pop() for _ in remaining[:10]])
        simulation.step()
    assert simulation.get_utilization() > 0.99
    assert len(simulation.ended) > len(packs) / 2


def test_the_first_quarter_covers_every_doubling_of_the_width(packs):
    first_quarter = order_packs(packs, 2)[: len(packs) // 4]
    widths = [network.widths[0] for pack in first_quarter for network in pack.networks]
    assert {int(math.log2(width)) for width in widths} == set(range(3, 10))


def test_many_shapes_come_in_waves_that_each_cover_the_space():
    packs = order_packs(
        plan_packs(make_per_layer_trials(3000), CLEVELAND, costs.build_cpu_model()), 2
    )
    shapes = {pack.shape for pack in packs}
    assert len(shapes) > 2 * MAX_SHAPES_PER_WAVE
    early = {pack.shape for pack in packs[: len(packs) // 6]}
    assert len(early) <= MAX_SHAPES_PER_WAVE
    low, high = np.quantile([sum(shape.widths) for shape in shapes], [0.1, 0.9])
    sizes = [sum(shape.widths) for shape in early]
    assert min(sizes) <= low and max(sizes) >= high


def test_a_pack_that_cannot_finish_in_time_is_never_started(packs):
    simulation = Simulation([1]).run(packs, deadline=5)
    assert 0 < len(simulation.get_completed_trials()) < 400
    assert max(pack.cost for pack in simulation.started) <= 5


@pytest.mark.parametrize("slowdowns", [[], [50], [math.inf]])
def test_every_task_ends_soon_after_its_deadline(packs, slowdowns):
    simulation = Simulation(slowdowns)
    for pack in packs:
        simulation.dispatcher.add_task(TrainJob(pack), simulation.ended.append, deadline=5)
    while simulation.now < 6:
        simulation.step()
    assert len(simulation.ended) == len(packs)


@pytest.mark.parametrize(("includes_compilation", "is_learnt"), [(True, False), (False, True)])
def test_one_time_work_hardly_changes_the_estimates(packs, includes_compilation, is_learnt):
    dispatcher, pack = Simulation([1]).dispatcher, max(packs, key=lambda pack: pack.cost)
    task = dispatcher.add_task(TrainJob(pack), lambda _: None)
    results, seconds = [TrialResult(0, "ok")], 10 * pack.cost
    dispatcher.end_task(task, Outcome(results, (), None, seconds, includes_compilation))
    assert (dispatcher.time_ratio > 2) == is_learnt


def test_an_export_does_not_wait_for_a_slot(packs):
    simulation = Simulation([1])
    simulation.submit(packs)
    simulation.step()
    task = simulation.dispatcher.add_task(ExportJob(None), simulation.ended.append)
    simulation.dispatcher.assign_tasks()
    assert task.id in [one.task_id for one in simulation.dispatcher.build_request(0).assignments]


def test_an_idle_worker_gets_no_message_and_a_full_one_no_task(packs):
    simulation = Simulation([1, 1])
    simulation.dispatcher.record_report(0, WorkerReport(DEVICE, is_full=True))
    simulation.submit(packs)
    simulation.dispatcher.assign_tasks()
    assert simulation.dispatcher.build_request(0) is None
    assert simulation.dispatcher.build_request(1).assignments
