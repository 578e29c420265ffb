"""Caches each run's trials and fitted surrogates until the run changes."""

import glob
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from surrogate.analysis.holdout import AnalysisNotApplicableError, try_analysis
from surrogate.analysis.importance import compute_importances
from sweep.config.paths import get_location
from sweep.dashboard.region import REGION_INFIX
from sweep.errors import InputError
from sweep.report.header import RunHeader, build_header
from sweep.report.panels import Panel
from sweep.report.plots.canvas import Canvas, make_canvas
from sweep.report.sections.maps import choose_default_axes
from sweep.report.sections.search import build_curves_panel
from sweep.reporting.analysis.findings import Findings, analyze_trials
from sweep.reporting.analysis.searched import collect_searched_trials, fit_surfaces
from sweep.storage import files
from sweep.storage.journal import JournalReader
from sweep.storage.location import find_runs
from sweep.storage.run import Run, get_run_version, read_run

REFIT_GROWTH_FACTOR = 1.1  # refitting after every pack would take a core from the training


@dataclass(frozen=True)
class RunSnapshot:
    """What the dashboard shows of one version of a run."""

    version: str
    canvas: Canvas
    header: RunHeader
    fitted_trial_count: int
    default_axes: tuple[int, int]
    curves_panel: Panel | None
    findings: Findings | None = None


class RunCache:
    """The runs under one directory. The client names a run, so it cannot request another path.

    Reading a run that cannot be shown raises `InputError` with the reason.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self._snapshots: dict[str, RunSnapshot] = {}
        self._readers: dict[str, JournalReader] = {}  # of the active runs
        self._lock = threading.Lock()
        self._analysis_lock = threading.Lock()  # its own, so that the other tabs do not wait

    def list_states(self) -> list[dict[str, Any]]:
        """Return each run's name and state: active runs first, then the most recently changed."""
        states = []
        for name, path in find_shown_runs(self.directory).items():
            with suppress(FileNotFoundError):  # deleted since it was listed
                state, modified_time = (
                    self._read_state(path),
                    (path / files.JOURNAL).stat().st_mtime,
                )
                states.append((not state["active"], -modified_time, name, state))
        return [{"name": name, **state} for *_, name, state in sorted(states)]

    def get_snapshot(self, name: str) -> RunSnapshot:
        """Return the current snapshot of the run `name`, reading it again if it has changed."""
        with self._lock, _wrap_run_errors(name):
            cached = self._snapshots.pop(name, None)
            if (path := find_shown_runs(self.directory).get(name)) is None:
                location = get_location(self.directory)
                raise InputError(f"{location} holds no run named {name}. It may have been deleted")
            version = self._read_state(path)["version"]
            if cached is None or cached.version != version:
                reader = self._readers.pop(name, None) or JournalReader(path / files.JOURNAL)
                run = read_run(path, reader)
                if run.active:
                    self._readers[name] = reader
                cached = _build_snapshot(run, version, cached)
            self._snapshots[name] = cached
            return cached

    def get_findings(self, name: str) -> tuple[Canvas, Findings]:
        """Return the canvas and the analyses of the run `name`."""
        with self._analysis_lock:
            snapshot = self.get_snapshot(name)
            canvas = snapshot.canvas
            with _wrap_run_errors(name):
                findings = snapshot.findings or analyze_trials(
                    canvas.searched, None, canvas.surfaces
                )
            with self._lock:
                if self._snapshots.get(name) is snapshot:
                    self._snapshots[name] = replace(snapshot, findings=findings)
        return canvas, findings

    def _read_state(self, path: Path) -> dict[str, Any]:
        size, active = get_run_version(path)
        # A stopped run changes only if its files are edited, removed or replaced.
        edits = [] if active else sorted(file.stat().st_mtime_ns for file in path.glob("*.json*"))
        return {"version": str((size, active, edits)), "active": active}


def find_shown_runs(directory: Path) -> dict[str, Path]:
    """Return, by name, the runs below `directory`, or the run that it is with its region runs."""
    paths = find_runs(directory)
    if paths != [directory]:
        return {str(path.relative_to(directory)): path for path in paths}
    # Runs cannot be nested, so a run's region searches are its siblings.
    regions = directory.parent.glob(f"{glob.escape(directory.name)}{REGION_INFIX}*")
    return {path.name: path for path in (directory, *regions) if find_runs(path) == [path]}


@contextmanager
def _wrap_run_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged file can raise any exception
        is_expected = isinstance(error, InputError | OSError)
        reason = str(error) if is_expected else f"{type(error).__name__}: {error}"
        raise InputError(f"The run {name} cannot be shown: {reason}.") from error


def _build_snapshot(run: Run, version: str, cached: RunSnapshot | None) -> RunSnapshot:
    searched = collect_searched_trials(run)
    count = len(searched.table)
    if (
        cached is not None
        and run.active
        and run.space == cached.canvas.searched.run.space
        and cached.fitted_trial_count <= count < REFIT_GROWTH_FACTOR * cached.fitted_trial_count
        and not any(
            isinstance(surface, AnalysisNotApplicableError)
            for surface in cached.canvas.surfaces.values()
        )
    ):
        surfaces, count = cached.canvas.surfaces, cached.fitted_trial_count
    else:
        surfaces = fit_surfaces(searched)
    canvas, surface = make_canvas(searched, surfaces), surfaces[searched.metric.column]
    # Importances are not used while the run trains, or the axes would keep changing.
    default_axes = choose_default_axes(canvas)
    if (
        run.summary
        and len(run.space.axes) > 2
        and not isinstance(surface, AnalysisNotApplicableError)
    ):
        default_axes = choose_default_axes(canvas, try_analysis(compute_importances, surface))
    curves_panel = build_curves_panel(searched)
    return RunSnapshot(version, canvas, build_header(searched), count, default_axes, curves_panel)
