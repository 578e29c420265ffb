"""A Hydra application as the objective of a run."""

import ast
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from hydra.types import TaskFunction
from omegaconf import DictConfig, OmegaConf

from sweep.backends.backend import Backend, Log
from sweep.evaluation.assessment import build_empty_sections
from sweep.objectives.objective import Objective
from sweep.storage.history import RunHistory
from sweep.storage.identity import compute_digest
from sweep.tuning.finalists import Candidate
from sweep.tuning.time_budget import TimeBudget


class ApplicationObjective(Objective):
    """Its identity is the application's configuration, fixed overrides and main module."""

    task = "custom"
    max_initial_failures = 10

    def __init__(
        self,
        backend: Backend,
        config: DictConfig,
        fixed_overrides: dict[str, str],
        task_function: TaskFunction,
    ) -> None:
        self._backend, self._config = backend, config
        sections: Any = OmegaConf.to_container(config)
        del sections["hydra"]
        self.code_hashes = {
            "hydra": {
                "overrides": fixed_overrides,
                "config": {str(k): compute_digest(repr(v)) for k, v in sections.items()},
                "source": _hash_module(task_function),
            }
        }

    def open_backend(
        self, log: Log, on_startup: Callable[[], None]
    ) -> AbstractContextManager[Backend]:
        # Only now is it known that the directory does not hold another sweep.
        OmegaConf.save(self._config, self._directory.parent / "multirun.yaml")
        return nullcontext(self._backend)

    def export_winner(
        self, winner: Candidate, history: RunHistory, time_budget: TimeBudget
    ) -> dict[str, Any]:
        name = self._config.hydra.job.name
        dataset = {"name": name, "task": self.task, "description": [], "warnings": []}
        return {
            "dataset": dataset | dict.fromkeys(("target", "classes", "hash")),
            "rows": dict.fromkeys(("train", "validation", "test")),
            **dict.fromkeys(("files", "files_folder", "ensemble")),
            **build_empty_sections(),
        }


def _hash_module(function: TaskFunction) -> str | None:
    """Hash the function's module, without comments and layout; None if it has no source."""
    with suppress(OSError, TypeError):
        source = inspect.getsource(inspect.getmodule(inspect.unwrap(function)) or function)
        return compute_digest(ast.unparse(ast.parse(source)))
    return None
