"""Each method's trials on a task, and the true regret of what it would recommend."""

import hashlib
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np

import surrogate
from benchmarks.search.history import ROUND, History, load_or_compute
from benchmarks.search.peers import run_optuna
from benchmarks.search.tasks import Task
from surrogate.pareto import front, undominated
from surrogate.searchers.non_adaptive import Random
from surrogate.searchers.paper_zoom import PaperZoom
from surrogate.searchers.search import Search
from surrogate.searchers.zoom import Zoom
from surrogate.verdict import rank

PEERS = ("tpe", "gp", "nsga")
METHODS = ("random", "paper_zoom", "tpe", "gp", "zoom")
FRONT_METHODS = ("random", "nsga", "tpe", "gp", "zoom")
LONG_METHODS = ("long_random", "survey")
CHECKPOINTS, FRONT_CHECKPOINTS = (30, 60, 115), (30, 60, 120)
SURVEY, SURVEY_ZOOM = 2000, 100


def compute_regrets(method: str, task: Task, seed: int, directory: Path) -> list[float]:
    """At each checkpoint. The zoom recommends by its surrogate, and the peers their best trial."""
    ends = CHECKPOINTS if task.objectives == 1 else FRONT_CHECKPOINTS
    budget = SURVEY + SURVEY_ZOOM if method in LONG_METHODS else ends[-1]
    relative_path = Path(method, task.name, f"{seed}.json")

    def evaluate_checkpoints() -> list[float]:
        if method in PEERS:
            stored = load_or_compute(
                directory / relative_path, lambda: asdict(run_optuna(method, task, seed, budget))
            )
            history = History(**stored)
        else:
            history = _run_method(method, task, seed, budget)
        counts = (budget,) if method in LONG_METHODS else ends
        return [_compute_regret(method, task, history, count, seed) for count in counts]

    return load_or_compute(
        directory / f"regret-{_hash_source()}" / relative_path, evaluate_checkpoints
    )


def _compute_regret(method: str, task: Task, history: History, count: int, seed: int) -> float:
    configs, losses = history.configs[:count], np.array(history.losses[:count])
    if task.objectives > 1:
        chosen = front(task.space, configs, losses)
    elif method in ("zoom", "survey"):
        chosen = rank(task.space, configs, losses[:, 0], seed)[:1]
    else:
        chosen = undominated(losses)
    return task.compute_regret([configs[i] for i in chosen])


@cache
def _hash_source() -> str:
    """Hash the library, so that an edit invalidates the cached results."""
    paths = sorted(Path(surrogate.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:10]


def _run_method(method: str, task: Task, seed: int, budget: int) -> History:
    rng = np.random.default_rng([seed, 1])
    search: Search
    if method == "survey":
        search = Zoom(task.space, SURVEY_ZOOM, ROUND, seed)
        survey, shared = Random(task.space, SURVEY, seed), rng.integers(2**31)
        for trial in survey.ask_many(SURVEY):
            # A survey's random trials share one training seed.
            losses = task.cell(survey.configs[trial])
            search.add_trial(survey.configs[trial], losses[shared % len(losses)])
    elif method == "zoom":
        search = Zoom(task.space, budget, ROUND, seed)
    elif method == "paper_zoom":
        search = PaperZoom(task.space, seed=seed)
    else:
        search = Random(task.space, budget, seed)
    while trials := search.ask_many(ROUND):
        for trial in trials:
            search.tell(trial, task.evaluate(search.configs[trial], rng))
    return History(search.configs, np.reshape(search.losses, (budget, -1)).tolist())
