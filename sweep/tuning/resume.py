"""Bring a new searcher to the state that the journal describes. No searcher is ever pickled."""

from concurrent.futures import Executor
from dataclasses import dataclass

from sweep.config.space import Hyperparameters
from sweep.storage.journal import Journal
from sweep.trial import Trial, derive_seed
from sweep.tuning.observer import Observer
from sweep.tuning.phases import Phase
from sweep.tuning.searcher import SearcherAdapter


@dataclass(frozen=True)
class SearcherRestorer:
    """Each method returns a searcher, and the trials that it has yet to be told."""

    journal: Journal
    observer: Observer
    space: Hyperparameters
    seed: int

    def replay_rounds(self, phase: Phase) -> tuple[SearcherAdapter, list[Trial]]:
        """Repeat the phase's stored rounds, so that the run goes on as if uninterrupted.

        If the searcher proposes anything else, as an unseeded one does, it is rebuilt instead.
        """
        history = self.journal.history
        rounds = [
            round_ for round_ in history.rounds[history.goal_start :] if round_.phase == phase.name
        ]
        if not rounds:
            return self.build_searcher(phase)
        searcher, _ = self._build_searcher(phase, rounds[0].number, executor=None)
        trials: list[Trial] = []
        for round_ in rounds:
            self.observer.tell_round(searcher, trials)
            trials = round_.trials
            configs = searcher.suggest_configs(trial.number for trial in trials)
            if list(map(self.space.build_config, configs)) != [trial.config for trial in trials]:
                self.journal.append_record("goal", goal=history.goal, supersedes=False)
                return self.build_searcher(phase)
        return searcher, trials

    def build_searcher(
        self, phase: Phase, executor: Executor | None = None
    ) -> tuple[SearcherAdapter, list[Trial]]:
        """Give a new searcher all results as evaluated points."""
        return self._build_searcher(phase, len(self.journal.history.rounds), executor)

    def _build_searcher(
        self, phase: Phase, round_number: int, executor: Executor | None
    ) -> tuple[SearcherAdapter, list[Trial]]:
        """Use only the rounds before `round_number`."""
        history = self.journal.history
        observations = [self.observer.observe_result(row, row) for row in history.earlier]
        budget, unfinished = phase.trial_count, []
        for round_ in history.rounds[:round_number]:
            for trial in round_.trials if round_.is_search else ():
                if trial.number in history.results:
                    observations.append(self.observer.observe_trial(trial))
                    budget -= round_.phase == phase.name
                # The proposals of an earlier goal are dropped, unless they have work to lose.
                elif round_.phase == phase.name and (
                    round_.number >= history.goal_start or trial.number in history.last_reports
                ):
                    unfinished.append(trial)
        unfinished = unfinished[: max(budget, 0)]
        searcher = SearcherAdapter(
            phase,
            self.space.varying,
            max(budget - len(unfinished), 0),
            derive_seed(self.seed, 2**32 + round_number),
            len(self.observer.objectives),
            observations,
            executor,
            len(self.observer.constraints),
        )
        return searcher, unfinished
