"""One run from end to end: settings, data, search, model, summary and report."""

import math
import shlex
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from sweep.backends import start
from sweep.backends.ray_job import reject_temporary_directory
from sweep.config import identity
from sweep.config.paths import get_location
from sweep.config.run_config import RunConfig
from sweep.config.schema import parse_duration
from sweep.config.start import check_start, extend_sizes_to_start
from sweep.errors import InputError, RunError
from sweep.evaluation.conclusion import build_conclusion
from sweep.evaluation.front import find_export_candidate
from sweep.events import TrialEvent, TrialsCompleted
from sweep.objectives import create_objective
from sweep.objectives.objective import Objective
from sweep.reporting.progress import ProgressReporter
from sweep.reporting.reporter import ReportBuilder
from sweep.storage import files
from sweep.storage.directory import create_unused_directory, lock_run
from sweep.storage.history import Row
from sweep.storage.identity import Identity
from sweep.storage.journal import Journal
from sweep.storage.manifest import read_manifest, write_manifest
from sweep.storage.table import build_trials_table, to_parquet_bytes
from sweep.trial import TrialResult
from sweep.tuning.callback import TunerCallback
from sweep.tuning.phases import Phase, build_goal, build_phases, is_goal_met
from sweep.tuning.stoppers import check_constrained_metrics, check_initial_failures
from sweep.tuning.time_budget import TimeBudget
from sweep.tuning.warm_start import load_warm_start

_DEFAULT_PARENT = Path("runs")
_TABLE_INTERVAL_SECONDS = 30.0


def execute_run(
    run_config: RunConfig,
    frame: Any = None,
    *,
    start_time: float | None = None,
    parent: Path | None = None,
    quiet: bool = False,
    objective: Objective | None = None,
) -> Path:
    """Start or resume a run, and return its directory.

    Args:
        run_config: The run's validated settings.
        frame: A table in memory, in place of `dataset.path`.
        start_time: The monotonic time from which `time_limit` counts; by default now.
        parent: The directory that the user named for the runs of a --multirun.
        quiet: Print no progress.
        objective: One that runs its trials without Ray, in place of the one the settings name.
    """
    settings, start_time = run_config.settings, start_time or time.monotonic()
    progress = ProgressReporter(run_config.metric, quiet)
    if objective is None:
        start.prepare_import(local=not settings.compute.address)
        objective = create_objective(run_config, frame, parent or _DEFAULT_PARENT)
    callbacks = [*settings.callbacks, *run_config.python_inputs.callbacks]
    if callbacks:
        from sweep.tuning.tune_callbacks import build_callbacks

        callbacks = build_callbacks(callbacks)
    progress.set_metric_label(objective.task)
    run_identity = identity.compute_identity(run_config, objective.data_hash, objective.code_hashes)
    earlier, sizes = load_warm_start(run_config, run_identity)
    # A function may read any file, so only the user knows whether a stored run is still valid.
    is_reusable = bool(settings.out or parent) or not settings.is_custom
    directory = _choose_directory(run_config, run_identity, parent or _DEFAULT_PARENT, is_reusable)
    reject_temporary_directory(directory)
    manifest = {
        "identity": run_identity,
        "task": objective.task,
        "split_format": objective.split_format,
        "space": run_config.entries | run_config.auto_entries,
        "overrides": run_config.overrides,
    }
    # A callback's arguments may hold a token.
    stored_settings: dict[str, Any] = asdict(settings) | {"callbacks": []}
    config = yaml.safe_dump(stored_settings, sort_keys=False, allow_unicode=True).encode()
    with lock_run(directory, manifest, config) as journal:
        history = journal.history
        find_export_candidate(run_config, history)  # validates `export` before anything is written
        objective.open_directory(directory, [] if history.earlier else earlier)
        is_intact = all((directory / name).exists() for name in objective.output_files)
        if is_intact and is_goal_met(build_goal(run_config), history):
            setting_name = "time_limit" if settings.is_open_ended else "trials"
            progress.log(f"This run is already finished; a larger `{setting_name}` extends it.")
            if not (directory / files.REPORT).exists():
                ReportBuilder(directory).write_report()
            return directory
        invocation = _Invocation(run_config, objective, directory, journal, progress, start_time)
        with invocation.annotate_errors(is_reusable):
            # In the current format, and with the overrides that repeat this invocation.
            write_manifest(
                directory, read_manifest(directory) | {"overrides": run_config.overrides}
            )
            files.write_atomically(directory / files.CONFIG, config)
            for line in (*objective.intro_lines, *run_config.warnings):
                progress.log(line)
            count = len(history.results)
            progress.log(
                f"Run directory: {get_location(directory)}"
                + f" (going on from {count:,} trials)" * bool(count)
            )
            if earlier and not history.earlier:
                journal.append_record("earlier", rows=earlier)
            if sizes and not history.sizes:
                journal.append_record("sizes", sizes=sizes)
            invocation.complete_run(callbacks)
    return directory


def _choose_directory(
    run_config: RunConfig, run_identity: Identity, parent: Path, may_resume: bool
) -> Path:
    if may_resume:
        return identity.choose_run_directory(run_config, run_identity, parent)
    name = identity.build_run_name(run_config, run_identity)
    return create_unused_directory((parent / name).absolute())


@dataclass
class _Invocation(TunerCallback):
    """One command's work on a run whose directory is locked."""

    run_config: RunConfig
    objective: Objective
    directory: Path
    journal: Journal
    progress: ProgressReporter
    start_time: float
    _last_table_write_time: float = -math.inf

    def complete_run(self, callbacks: Sequence[Any]) -> None:
        objective, journal, history = self.objective, self.journal, self.journal.history
        settings, earlier_seconds = self.run_config.settings, history.train_s
        was_finished = history.finished
        self._reporter = reporter = ReportBuilder(self.directory)
        if settings.compute.address:
            self._check_searchers()  # before the cluster launches any instance
        elif not history.results:
            objective.check_remaining_time(
                TimeBudget(self.start_time, parse_duration(settings.time_limit))
            )

        def on_startup() -> None:
            if not settings.compute.address:
                self._check_searchers()
            reporter.load_report_modules()

        with (
            self.progress,
            objective.open_backend(self.progress.log, on_startup) as backend,
            _open_fit_executor() as executor,
            self._open_dispatcher(callbacks) as self._dispatcher,
        ):
            # Not at the top, so that neither bad input nor a worker waits for Tune's import.
            from sweep.tuning.search import SearchRunner
            from sweep.tuning.tuner import Tuner

            environment = backend.hardware | {"versions": identity.get_package_versions()}
            journal.append_record("environment", **environment)
            # The startup of a cluster's workers can take minutes, and does not count.
            budget_start = time.monotonic() if settings.compute.address else self.start_time
            time_budget = TimeBudget(
                budget_start, parse_duration(settings.time_limit), settings.finalists > 0
            )
            run_config = self._resolve_sizes(time_budget)
            self._time_budget = time_budget = objective.adjust_time_budget(time_budget, run_config)
            self.progress.start_search(history, backend, time_budget)
            tuner = Tuner(
                journal,
                backend,
                run_config.space,
                run_config.objectives,
                settings.seed,
                settings.synchronous,
                callback=self,
                pruner=objective.pruner,
                executor=executor,
                constraints=run_config.constraints,
                stop=settings.stop,
            )
            search = SearchRunner(run_config, tuner, time_budget, was_finished)
            search.run_phases()
            reporter.on_search_end()
            best_first = search.run_finalists()
            conclusion = build_conclusion(
                run_config, history, best_first, find_export_candidate(run_config, history)
            )
            self._write_table()
            sections = objective.export_winner(conclusion.exported, history, time_budget)
        total_seconds = earlier_seconds + time.monotonic() - self.start_time
        summary = {
            "format": files.FORMAT,
            **sections,
            **conclusion.sections,
            "time_limit": settings.time_limit,
            "stop_reason": search.stop_reason,
            "environment": environment,
            "paper": reporter.build_paper_summary(),
            "timing": {"train_s": history.train_s, "total_s": total_seconds},
        }
        # An extended run must not keep the previous report.
        (self.directory / files.REPORT).unlink(missing_ok=True)
        files.write_json(self.directory / files.SUMMARY, summary)
        journal.append_record("finished")
        reporter.write_report()

    @contextmanager
    def annotate_errors(self, is_reusable: bool) -> Iterator[None]:
        """Keep what is done and the reason for stopping, and tell the user how to continue."""
        history, quoted = self.journal.history, shlex.quote(get_location(self.directory))
        try:
            yield
        except (KeyboardInterrupt, OSError, RunError, ValueError) as error:
            if isinstance(error, InputError) and history.finished:
                raise
            with suppress(OSError):
                if isinstance(error, RunError | ValueError) and not history.finished:
                    self.journal.append_record("error", message=str(error))
                self._write_table()
            if history.has_only_failures:
                if history.results:
                    error.add_note(f"The trials and their errors are kept in {quoted}.")
                raise
            action = "resumes" if is_reusable else f"with out={quoted} resumes"
            kept = f"{len(history.results):,} finished trials are kept."
            error.add_note(f"{kept} The same command {action} the run.")
            for line in self.objective.describe_stopped_run(len(history.get_search_rows())):
                error.add_note(line)
            error.add_note(f"The report so far: python -m sweep.report {quoted}")
            raise

    def _open_dispatcher(self, callbacks: Sequence[Any]) -> AbstractContextManager[Any]:
        if not callbacks:
            return nullcontext()
        from sweep.tuning.tune_callbacks import CallbackDispatcher

        return closing(
            CallbackDispatcher(callbacks, self.run_config, self.journal.history, self.directory)
        )

    def store_result(self, result: TrialResult) -> Row:
        return self.objective.store_result(result)

    def on_poll(self, events: Sequence[TrialEvent], pending_count: int) -> None:
        if self._dispatcher:
            self._dispatcher.handle_events(events)
        check_initial_failures(self.journal.history, self.objective.max_initial_failures)
        self.progress.handle_events(events, pending_count)
        has_results = any(isinstance(event, TrialsCompleted) for event in events)
        if has_results:
            check_constrained_metrics(self.journal.history, self.run_config.constraints)
        if has_results and not self.run_config.settings.synchronous:
            self.objective.on_results(self.journal.history, self._time_budget)

    def on_batch_end(self) -> None:
        if time.monotonic() - self._last_table_write_time >= _TABLE_INTERVAL_SECONDS:
            self._write_table()
        if self.run_config.settings.synchronous:
            self.objective.on_results(self.journal.history, self._time_budget)
        self._reporter.on_batch_end(self.journal.history)

    def on_observations_rejected(self, phase: Phase) -> None:
        if self.journal.history.earlier:
            raise InputError(f"warm_start: {phase.target} cannot start from evaluated points")
        self.progress.log(f"warning: {phase.target} cannot be told the earlier trials.")

    def _check_searchers(self) -> None:
        """Build each searcher, so that an unusable one fails now and not after a survey."""
        from sweep.tuning.searcher import SearcherAdapter

        space, objective_count = self.run_config.space.varying, len(self.run_config.objectives)
        for phase in build_phases(self.run_config):
            SearcherAdapter(phase, space, max(phase.trial_count, 1), 0, objective_count)

    def _resolve_sizes(self, time_budget: TimeBudget) -> RunConfig:
        """`auto` is resolved once, so that all of a run's trials come from one space."""
        settings, history = self.run_config.settings, self.journal.history
        if self.run_config.auto_entries and not history.sizes:
            sizes = extend_sizes_to_start(self.objective.choose_sizes(time_budget), settings.search)
            self.journal.append_record("sizes", sizes=sizes)
        run_config = self.run_config = self.run_config.resolve_sizes(history.sizes)
        if run_config.auto_entries:
            check_start(settings.search, run_config.space, {})
            bounds = {
                name: dict.fromkeys(run_config.space.get_extreme_values(name))
                for name in run_config.auto_entries
            }
            chosen = ", ".join(f"{name} {' to '.join(map(str, bounds[name]))}" for name in bounds)
            self.progress.log(f"Chosen for this table: {chosen}.")
        if settings.is_open_ended and settings.export is None:
            self.progress.log(
                f"This will take about {settings.time_limit}; time_limit changes that."
            )
        return run_config

    def _write_table(self) -> None:
        history = self.journal.history
        rows = history.get_search_rows() + history.get_final_rows()
        table = build_trials_table(rows, self.run_config.entries, self.run_config.metric.column)
        files.write_atomically(self.directory / files.TRIALS, to_parquet_bytes(table))
        self._last_table_write_time = time.monotonic()


@contextmanager
def _open_fit_executor() -> Iterator[Executor]:
    """A thread for the searcher's fits. The run does not wait for a last one to end."""
    executor = ThreadPoolExecutor(1, thread_name_prefix="zoomsweep-fit")
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
