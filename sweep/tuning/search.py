"""A run's whole search: its phases within the time limit, and then its finalists."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sweep.config.run_config import RunConfig
from sweep.errors import InputError, RunError
from sweep.storage.history import Row, exclude_pruned
from sweep.trial import Config, Trial
from sweep.tuning import finalists
from sweep.tuning.phases import build_goal, build_phases
from sweep.tuning.stoppers import check_constrained_metrics
from sweep.tuning.time_budget import TimeBudget
from sweep.tuning.tuner import Deadlines, Tuner

_MAX_ESTIMATED_TRIALS = 20


@dataclass
class SearchRunner:
    run_config: RunConfig
    tuner: Tuner
    time_budget: TimeBudget
    was_finished: bool = False  # before this invocation
    _has_dropped_finalists: bool = False

    @property
    def stop_reason(self) -> str:
        """Why the search ended: `time_limit`, `exhausted`, `trials`, or a rule in `stop`."""
        history = self.tuner.journal.history
        final_trials = history.final_round.trials if history.final_round else []
        if self._has_dropped_finalists or any(
            trial.number not in history.results for trial in final_trials
        ):
            return "time_limit"
        if any(history.result_counts[k] < count for k, count in history.planned_counts.items()):
            return self.tuner.get_stop_reason() or "time_limit"
        return "exhausted" if history.exhausted_counts else "trials"

    def run_phases(self) -> None:
        """Record the requested goal, and run the phases that have yet to reach it."""
        journal, goal = self.tuner.journal, build_goal(self.run_config)
        history = journal.history
        # Choosing another model to export, or the winner again, is no reason to search on.
        choice = {key: goal[key] for key in ("export", "refit") if key in goal}
        stored = {k: v for k, v in history.goal.items() if k not in ("export", "refit")}
        is_searched = "export" in history.goal or (self.was_finished and goal != history.goal)
        if "export" in goal or (is_searched and goal == stored | choice):
            journal.append_record("goal", goal=stored | choice, supersedes=False)
            return
        if history.goal != goal:
            supersedes = any(
                history.goal.get(k) != goal.get(k) for k in ("finalists", "constraints")
            )
            journal.append_record("goal", goal=goal, supersedes=supersedes)
        phases = build_phases(self.run_config)
        if history.rounds[history.goal_start :]:
            # A phase that the time limit has ended is not continued once a later one has begun.
            names, current = [phase.name for phase in phases], history.rounds[-1].phase
            phases = phases[names.index(current) :] if current in names else []
        expected_count = 0 if self.run_config.settings.is_open_ended else goal["planned"]
        for phase in phases:
            if history.result_counts[phase.name] < phase.trial_count:
                deadline = self.time_budget.compute_phase_deadline(
                    phase.time_fraction, expected_count
                )
                self.tuner.run_phase(phase, self._build_deadlines(deadline))

    def run_finalists(self) -> list[Row]:
        """Run the finalists, and return the search's usable, feasible trials, best first."""
        run_config, history = self.run_config, self.tuner.journal.history
        settings, space = run_config.settings, run_config.space.varying
        constraints = run_config.constraints
        check_constrained_metrics(history, constraints, is_search_over=True)
        rows = exclude_pruned(history.earlier + history.get_search_rows())
        best_first = finalists.rank_rows(rows, space, run_config.metric, settings.seed)
        if not best_first:
            raise self._explain_missing_score(history.earlier + history.get_search_rows())
        best_first = finalists.select_feasible_rows(best_first, space, constraints)
        if settings.finalists and best_first:
            candidates = best_first
            if run_config.objectives[1:]:
                candidates = (
                    finalists.select_front_rows(best_first, space, run_config.objectives)
                    or candidates
                )
            chosen = finalists.select_distinct_rows(candidates, space, settings.finalists)
            deadline = self.time_budget.compute_training_deadline(len(history.results))
            configs = [] if history.final_round else self._plan_final_round(chosen, deadline)
            self.tuner.run_final_round(configs, self._build_deadlines(deadline))
        return best_first

    def _build_deadlines(self, deadline: float) -> Deadlines:
        return Deadlines(
            deadline, self.time_budget.max_trial_seconds, self.time_budget.first_result_deadline
        )

    def _plan_final_round(self, chosen: Sequence[Row], deadline: float) -> list[Config]:
        """Return each final trial's configuration. Short of time, drop finalists, then seeds."""
        configs = [self.run_config.space.build_config(row) for row in chosen]
        configs = [config for config in configs for _ in range(finalists.FINALIST_SEED_COUNT)]
        while len(configs) > 1 and math.isfinite(deadline):
            trials = [Trial(number, 0, config) for number, config in enumerate(configs)]
            if not time.monotonic() + self.tuner.backend.estimate_seconds(trials) > deadline:
                break
            del configs[
                -finalists.FINALIST_SEED_COUNT
                if len(configs) > finalists.FINALIST_SEED_COUNT
                else -1 :
            ]
            self._has_dropped_finalists = True
        return configs

    def _describe_required_limit(self) -> str:
        rounds, backend = self.tuner.journal.history.rounds, self.tuner.backend
        trials = rounds[-1].trials[:_MAX_ESTIMATED_TRIALS] if rounds else []
        seconds = min((backend.estimate_seconds([trial]) for trial in trials), default=math.nan)
        limit = self.time_budget.compute_required_limit(seconds)
        return f" to {math.ceil(limit / 10) * 10}s or more" if math.isfinite(limit) else ""

    def _explain_missing_score(self, rows: Sequence[Row]) -> Exception:
        run_config, history = self.run_config, self.tuner.journal.history
        current_rows = [row for row in rows[len(history.earlier) :] if row["status"] != "pruned"]
        if not current_rows and self.stop_reason == "time_limit":
            advice = "lower epochs or space.units.high"
            advice = "shorten the function" if run_config.settings.is_custom else advice
            return InputError(
                f"no trial can finish within time_limit ({run_config.settings.time_limit}); "
                f"raise it{self._describe_required_limit()}, or {advice}"
            )
        errors = [row["error"] for row in current_rows if "error" in row]
        cause = "they all diverged" if current_rows else "they were all pruned"
        cause = f"the first failure: {errors[0]}" if errors else cause
        count = len(rows) - len(history.earlier)
        return RunError(f"none of the {count} trials gave a usable score; {cause}")
