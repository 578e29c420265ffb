"""Read a run directory, whether the run is finished, interrupted or still training."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from surrogate.space.space import Space
from sweep.config.mlp import add_depth_conditions
from sweep.config.paths import PathLike, get_location, get_url
from sweep.config.sizes import PLACEHOLDER_SIZES, resolve_auto_entries
from sweep.config.space import parse_space
from sweep.errors import InputError
from sweep.metrics.metric import Metric
from sweep.storage import files
from sweep.storage.history import Record
from sweep.storage.journal import JournalReader, iter_reports
from sweep.storage.location import fetch_run, fetch_trial_files
from sweep.storage.lock import is_locked
from sweep.storage.manifest import read_manifest
from sweep.storage.table import build_curves_table, build_reports_table, build_trials_table
from sweep.storage.trial_files import LOG_NAMES, TrialFileStore
from sweep.trial import Config


@dataclass(frozen=True)
class Run:
    folder: Path  # for a run in an object store, its cache directory
    name: str
    settings: dict[str, Any]
    overrides: list[str]  # reproduce the run, except for out, warm_start and trials
    space: Space  # only the hyperparameters that vary
    metric: Metric  # the objective that chooses the winner
    task: str
    trials: pd.DataFrame
    earlier: pd.DataFrame  # the warm start's trials
    regions: list[dict[str, Any]]
    curves: pd.DataFrame
    planned: int
    active: bool
    summary: dict[str, Any] | None  # None until the run is finished
    other_objectives: tuple[Metric, ...] = ()
    # A function's trials in progress: the configuration and the Unix start time of each.
    running: dict[int, tuple[Config, float]] = field(default_factory=dict)
    spans: list[Record] = field(default_factory=list)  # see `RunHistory.spans`
    is_open_ended: bool = False  # only `time_limit` bounds the number of trials
    error: str | None = None  # that ended the latest invocation
    report_offsets: Mapping[int, Sequence[int]] = field(default_factory=dict, repr=False)

    @property
    def location(self) -> str:
        """The run's URL, or else its directory."""
        return get_location(self.folder)

    @property
    def objectives(self) -> tuple[Metric, ...]:
        return (self.metric, *self.other_objectives)

    def read_reports(self, trials: Collection[int] | None = None) -> pd.DataFrame:
        """Return a row for each report of a function's `trials`, or of all its trials."""
        offsets = None
        if trials is not None:
            offsets = sorted({n for trial in trials for n in self.report_offsets.get(trial, ())})
        return build_reports_table(iter_reports(self.folder / files.JOURNAL, offsets))

    def read_log_tail(self, trial: int, max_bytes: int) -> tuple[bytes, int]:
        """Return the last `max_bytes` of a trial's output, and the size of all of it."""
        fetch_trial_files(self.folder, files.get_trial_path(trial), LOG_NAMES)
        return TrialFileStore(self.folder).read_log_tail(trial, max_bytes)


def read_run(location: PathLike, reader: JournalReader | None = None) -> Run:
    """Read the run at a path or URL.

    Args:
        location: The run's directory or URL.
        reader: A reader of the run's journal. What it has read already is not read again.

    Raises:
        InputError: If `location` is not a readable run.
    """
    directory = fetch_run(location).expanduser().resolve()
    manifest = read_manifest(directory)
    reader = reader or JournalReader(directory / files.JOURNAL)
    history = reader.update_history()
    entries = resolve_auto_entries(manifest["space"], history.sizes or PLACEHOLDER_SIZES)
    identity, is_built_in = manifest["identity"], manifest["task"] != "custom"
    stored = (identity["metric"], *identity.get("other_objectives", ()))
    metric, *others = (Metric(**fields, is_built_in=is_built_in) for fields in stored)
    finals, is_active = history.get_final_rows(), _is_active(directory)
    space = parse_space(entries)
    return Run(
        folder=directory,
        name=directory.name,
        settings=_read_mapping(directory / files.CONFIG, yaml.safe_load),
        overrides=manifest["overrides"],
        space=(add_depth_conditions(space) if is_built_in else space).varying,
        metric=metric,
        task=manifest["task"],
        trials=build_trials_table(history.get_search_rows() + finals, entries, metric.column),
        earlier=build_trials_table(history.earlier, entries, metric.column),
        regions=[{"round": r.number, **r.region} for r in history.rounds if r.region],
        curves=build_curves_table(finals),
        planned=history.planned_count,
        active=is_active,
        summary=_read_mapping(directory / files.SUMMARY, json.loads) if history.finished else None,
        other_objectives=tuple(others),
        running={
            trial.number: (trial.config, history.start_times[trial.number])
            for round_ in history.rounds
            for trial in round_.trials
            if is_active and trial.number in history.running
        },
        spans=list(history.spans),
        is_open_ended=history.goal.get("open_ended", False),
        error=history.error,
        report_offsets=reader.report_offsets,
    )


def _read_mapping(path: Path, parse: Callable[[bytes], Any]) -> dict[str, Any]:
    try:
        return dict(parse(path.read_bytes()))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError, yaml.YAMLError):
        raise InputError(f"{path} is damaged") from None


def get_run_version(directory: Path) -> tuple[int, bool]:
    """Return a cheap value that changes whenever the run does."""
    journal = directory / files.JOURNAL
    return journal.stat().st_size if journal.exists() else 0, _is_active(directory)


def _is_active(directory: Path) -> bool:
    if get_url(directory):
        from sweep.storage.remote.cache import read_state

        if read_state(directory).has_driver:
            return True
    return is_locked(directory)
