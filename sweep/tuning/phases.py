"""The phases of a search, each with its own searcher, and the goal that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sweep.config.run_config import RunConfig
from sweep.config.schema import StopSettings
from sweep.storage.history import RunHistory
from sweep.trial import Config
from sweep.tuning.finalists import FINALIST_SEED_COUNT

RANDOM_SEARCH = "surrogate.RandomSearch"
_MAX_OPEN_ENDED_TRIALS = 5000  # each trial of an ensemble stores its predictions
# The other keys of `search` go to the searcher's constructor.
_TUNER_KEYS = ("name", "_target_", "zoom_trials", "round_size", "steered", "start")


@dataclass(frozen=True)
class Phase:
    name: str
    trial_count: int
    target: str  # the import path of a Ray Tune searcher
    round_size: int | None  # None for all that the searcher proposes before it needs results
    options: dict[str, Any] = field(default_factory=dict)
    is_adaptive: bool = True  # whether proposals depend on results
    has_shared_seed: bool = False
    has_growing_batches: bool = False
    time_fraction: float = 1.0  # of the search's remaining time, by which this phase must end
    initial_configs: Sequence[Config] = ()  # to try first; each may omit hyperparameters


def build_phases(run_config: RunConfig) -> list[Phase]:
    settings = run_config.settings
    search, trial_count = settings.search, settings.trials or _MAX_OPEN_ENDED_TRIALS
    round_size = search.get("round_size", 10)
    # The stop rules apply between proposals, so with them a survey is not proposed all at once.
    survey_size = None
    if settings.stop != StopSettings():
        survey_size = 10 if settings.is_custom else 100
    if not search.get("steered", True):
        round_size = round_size or survey_size
    main = Phase(
        "search",
        trial_count,
        search["_target_"],
        round_size and (run_config.round_size or round_size),
        options={key: value for key, value in search.items() if key not in _TUNER_KEYS},
        is_adaptive=search.get("steered", True),
        has_growing_batches=settings.is_open_ended,
    )
    start = search.get("start") or []
    if "zoom_trials" not in search:
        return [replace(main, initial_configs=start)]
    zoom_count = search["zoom_trials"]
    zoom_count = max(20, trial_count // 20) if zoom_count is None else zoom_count
    survey = Phase(
        "survey",
        trial_count,
        RANDOM_SEARCH,
        round_size=survey_size,
        is_adaptive=False,
        has_shared_seed=True,
        time_fraction=0.75 if zoom_count else 1.0,
        initial_configs=start,
    )
    return [survey, replace(main, name="zoom", trial_count=zoom_count)]


def build_goal(run_config: RunConfig) -> dict[str, Any]:
    """Return the requested counts. Unlike the identity, they may change between invocations."""
    settings = run_config.settings
    trial_counts = {phase.name: phase.trial_count for phase in build_phases(run_config)}
    return {
        "trials": trial_counts,
        "finalists": settings.finalists,
        "time_limit": settings.time_limit,
        **({"ensemble": settings.ensemble} if settings.ensemble else {}),
        **({} if settings.export is None else {"export": settings.export}),
        **({"refit": True} if settings.refit else {}),
        **({"open_ended": True} if settings.is_open_ended else {}),
        **({"constraints": settings.constraints} if settings.constraints else {}),
        **({"stop": vars(settings.stop)} if settings.stop != StopSettings() else {}),
        "planned": sum(trial_counts.values()) + settings.finalists * FINALIST_SEED_COUNT,
    }


def is_goal_met(goal: dict[str, Any], history: RunHistory) -> bool:
    keys = ("finalists", "ensemble", "export", "refit", "constraints")
    if not history.finished or any(goal.get(key) != history.goal.get(key) for key in keys):
        return False
    counts = goal["trials"].items()
    return goal == history.goal or all(history.result_counts[k] >= n for k, n in counts)
