"""Redirect `ray.tune.report` and `ray.tune.get_checkpoint` to the trial, without importing Ray."""

import shutil
from types import ModuleType
from typing import Any

from sweep.backends.function.import_hooks import PostImportHooks
from sweep.backends.function.trial_context import get_current_trial

_CHECKPOINT_DIRECTORY_NAME = "checkpoint"


def install_tune_api() -> None:
    """Replace the functions where Ray defines them, before any module imports them by name."""
    PostImportHooks({"ray.tune.trainable.trainable_fn_utils": _patch_module}).install_finder()


def _patch_module(module: ModuleType) -> None:
    vars(module).update(report=report, get_checkpoint=get_checkpoint)


def report(metrics: Any, *, checkpoint: Any = None) -> None:
    """Report `metrics`, after copying `checkpoint` to `trial.folder / "checkpoint"`."""
    trial = get_current_trial()
    if checkpoint is not None:
        destination = trial.directory / _CHECKPOINT_DIRECTORY_NAME
        # The source may be the destination itself.
        staging_directory = trial.directory.with_name(f"{trial.directory.name}.checkpoint")
        shutil.rmtree(staging_directory, ignore_errors=True)
        checkpoint.to_directory(staging_directory)
        shutil.rmtree(destination, ignore_errors=True)
        staging_directory.rename(destination)
    trial.report(metrics)


def get_checkpoint() -> Any:
    """Return the last reported `ray.tune.Checkpoint`, or None."""
    from ray.tune import Checkpoint

    trial = get_current_trial()
    if not (trial.directory / _CHECKPOINT_DIRECTORY_NAME).is_dir():
        return None
    return Checkpoint.from_directory(trial.folder / _CHECKPOINT_DIRECTORY_NAME)
