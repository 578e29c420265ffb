"""The state of a run, accumulated from its journal's records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sweep.events import TrialReported
from sweep.metrics.constraints import Constraint, mark_feasibility, parse_constraint
from sweep.storage.migrations import migrate_record
from sweep.trial import Trial

Record = dict[str, Any]
Row = dict[str, Any]
FINAL = "final"  # the phase and the stage of the finalists' trials


@dataclass(frozen=True)
class Round:
    """Consecutive trials of one stage. Only a synchronous search proposes them together."""

    number: int
    phase: str
    stage: str
    trials: list[Trial]
    region: dict[str, Any] | None = None

    @property
    def is_search(self) -> bool:
        return self.stage != FINAL


@dataclass
class RunHistory:
    """Holds no learning curves, so its size does not depend on the number of reports."""

    earlier: list[Row] = field(default_factory=list)  # the warm start's trials
    goal: Record = field(default_factory=dict)  # the counts that the latest invocation asked for
    goal_start: int = 0  # the first round proposed for that goal
    constraints: Sequence[Constraint] = ()  # of that goal
    sizes: Record = field(default_factory=dict)  # the values of `auto`
    rounds: list[Round] = field(default_factory=list)
    results: dict[int, Record] = field(default_factory=dict)
    result_counts: Counter[str] = field(default_factory=Counter)  # by phase
    # For each phase whose searcher had fewer configurations than the goal, their number.
    exhausted_counts: dict[str, int] = field(default_factory=dict)
    running: set[int] = field(default_factory=set)  # started by the latest invocation
    start_times: dict[int, float] = field(default_factory=dict)  # of unfinished trials; Unix time
    spans: list[Record] = field(default_factory=list)  # node, trials, and a `WorkerSpan`'s fields
    last_reports: dict[int, TrialReported] = field(default_factory=dict)  # of unfinished trials
    shapes: dict[int, Record] = field(default_factory=dict)  # the pack that each trial trained in
    train_s: float = 0.0
    error: str | None = None  # that ended the latest invocation
    finished: bool = False
    _phases: dict[int, str] = field(default_factory=dict)  # by trial
    _shape_rounds: dict[str, tuple[Record, int]] = field(default_factory=dict)  # of first use
    _are_finalists_superseded: bool = False

    def apply_record(self, record: Record) -> None:
        record = migrate_record(record, len(self.rounds))
        if record["kind"] != "reported":  # `JournalReader` applies these last
            self.finished = record["kind"] == "finished"
        match record["kind"]:
            case "reported":
                self.last_reports[record["trial"]] = parse_report(record)
            case "started":
                self.running.add(record["trial"])
                self.start_times[record["trial"]] = record["time"]
            case "proposed":
                self._add_trials(record)
            case "completed":
                self._add_results(record)
            case "environment":
                self.running, self.error = set(), None
            case "earlier":
                self.earlier = record["rows"]
            case "sizes":
                self.sizes = record["sizes"]
            case "goal":
                if record["goal"].get("trials") != self.goal.get("trials"):
                    self.exhausted_counts = {}
                self.goal, self.goal_start = record["goal"], len(self.rounds)
                self.constraints = list(map(parse_constraint, self.goal.get("constraints", ())))
                self._are_finalists_superseded |= record["supersedes"]
            case "exhausted":
                self.exhausted_counts[record["phase"]] = record["trials"]
            case "error":
                self.error = record["message"]

    @property
    def next_trial(self) -> int:
        return self.rounds[-1].trials[-1].number + 1 if self.rounds else 0

    @property
    def final_round(self) -> Round | None:
        """The finalists' round, unless more trials or other finalists have superseded it."""
        is_current = self.rounds and not self._are_finalists_superseded
        return self.rounds[-1] if is_current and not self.rounds[-1].is_search else None

    @property
    def planned_counts(self) -> dict[str, int]:
        """The number of trials that each phase of the search will have."""
        return self.goal.get("trials", {}) | self.exhausted_counts

    @property
    def planned_count(self) -> int:
        """The number of trials that the run will have, with those of the finalists."""
        counts = self.exhausted_counts.items()
        return self.goal.get("planned", 0) - sum(self.goal["trials"][k] - n for k, n in counts)

    @property
    def has_only_failures(self) -> bool:
        """Whether the run ended in an error before any trial had given a score."""
        has_score = any(result["status"] in ("ok", "pruned") for result in self.results.values())
        return self.error is not None and not (has_score or self.last_reports)

    def get_shapes_before(self, round_number: int) -> list[Record]:
        return [shape for shape, first in self._shape_rounds.values() if first < round_number]

    def iter_rows(self, rounds: Iterable[Round]) -> Iterator[Row]:
        """Yield a row for each trial of these rounds that has a result, in trial order."""
        for round_ in rounds:
            for trial in round_.trials:
                if result := self.results.get(trial.number):
                    columns = {"stage": round_.stage, "round": round_.number, "seed": trial.seed}
                    yield mark_feasibility({**columns, **trial.config, **result}, self.constraints)

    def get_search_rows(self, before: int | None = None) -> list[Row]:
        """Return the rows of the search, from the rounds before the number `before`."""
        return list(self.iter_rows(round_ for round_ in self.rounds[:before] if round_.is_search))

    def get_final_rows(self) -> list[Row]:
        return list(self.iter_rows([self.final_round])) if self.final_round else []

    def _add_trials(self, record: Record) -> None:
        self._are_finalists_superseded = False
        if record["round"] == len(self.rounds):
            phase, stage, region = record["phase"], record["stage"], record["region"]
            self.rounds.append(Round(len(self.rounds), phase, stage, [], region))
        for trial in record["trials"]:
            self.rounds[-1].trials.append(Trial(**trial))
            self._phases[trial["number"]] = record["phase"]

    def _add_results(self, record: Record) -> None:
        self.train_s += record["seconds"]
        if shape := record["shape"]:
            shape, _ = self._shape_rounds.setdefault(repr(shape), (shape, len(self.rounds) - 1))
        if span := record.get("span"):
            trials = [result["trial"] for result in record["results"]]
            self.spans.append({"node": record["node"], "trials": trials, **span})
        for result in record["results"]:
            trial = result["trial"]
            self.results[trial] = result
            self.result_counts[self._phases.get(trial, "")] += 1
            self.running.discard(trial)
            self.start_times.pop(trial, None)
            self.last_reports.pop(trial, None)
            if shape:
                self.shapes[trial] = shape


def parse_report(record: Record) -> TrialReported:
    return TrialReported(**{key: value for key, value in record.items() if key != "kind"})


def exclude_pruned(rows: Iterable[Row]) -> list[Row]:
    """Drop the pruned trials, whose scores are not comparable with the others."""
    return [row for row in rows if row["status"] != "pruned"]
