"""Validate the settings that depend on neither the data nor the space."""

import importlib.util
import math
from collections.abc import Sequence
from typing import Any

from sweep.config.paths import parse_run_url
from sweep.config.schema import (
    ModelSettings,
    ResourceSettings,
    Settings,
    parse_byte_count,
    parse_duration,
)
from sweep.data import settings as data_settings
from sweep.errors import InputError, suggest_names

MAX_TRIALS = 1_000_000
MIN_TIME_LIMIT_SECONDS = 20.0
_MIN_FRACTION = 0.01


def check_settings(settings: Settings) -> None:
    _check_counts(settings)
    parse_run_url("out", settings.out)
    _check_search(settings.search)
    _check_compute(settings)
    (_check_custom if settings.is_custom else _check_built_in)(settings)
    data_settings.check_data_settings(settings.dataset, settings.split)


def check_analysis(settings: Settings, hyperparameters: Sequence[str]) -> None:
    names = {key: name for key, name in vars(settings.analysis).items() if name is not None}
    if names and not settings.is_custom:
        raise InputError("analysis.width and analysis.dropout need model=custom")
    for key, name in names.items():
        if name not in hyperparameters:
            raise InputError(
                f"analysis.{key}: {name!r} is not in the space; "
                f"{suggest_names(name, hyperparameters)}"
            )
    if len(names) == 1 or len(set(names.values())) < len(names):
        raise InputError("analysis.width and analysis.dropout must name two hyperparameters")


def _check_integer_range(key: str, value: Any, low: int, high: int) -> None:
    if value is not None and not (type(value) is int and low <= value <= high):
        raise InputError(f"{key} must be a whole number from {low} to {high:,}, not {value!r}")


def _check_counts(settings: Settings) -> None:
    _check_integer_range("trials", settings.trials, 1, MAX_TRIALS)
    _check_integer_range("finalists", settings.finalists, 0, 100)
    _check_integer_range("ensemble", settings.ensemble, 0, 100)
    _check_integer_range("epochs", settings.epochs, 1, 100_000)
    _check_integer_range("seed", settings.seed, 0, 2**31 - 1)
    _check_integer_range("export", settings.export, 0, 2 * MAX_TRIALS)
    _check_integer_range("stop.no_improvement", settings.stop.no_improvement, 1, MAX_TRIALS)
    if not math.isfinite(settings.stop.target or 0):
        raise InputError(f"stop.target must be a finite number, not {settings.stop.target}")
    durations = {
        "time_limit": settings.time_limit,
        "compute.wait": settings.compute.wait,
        "model.timeout": settings.model.timeout,
    }
    for key, duration in durations.items():
        if math.isnan(parse_duration(duration)):
            raise InputError(f"{key} must be a span such as 90s, 10m or 1h30m, not {duration!r}")
    if parse_duration(settings.time_limit) < MIN_TIME_LIMIT_SECONDS:
        raise InputError(
            f"time_limit ({settings.time_limit}) must be at least {MIN_TIME_LIMIT_SECONDS:g}s: "
            "starting and reporting take about that long"
        )


def _check_search(search: dict[str, Any]) -> None:
    if not isinstance(target := search.get("_target_"), str):
        raise InputError(f"search._target_ must name a Ray Tune searcher, not {target!r}")
    if "optuna" in target.lower() and not importlib.util.find_spec("optuna"):
        raise InputError("search=optuna needs the `optuna` extra: pip install '.[optuna]'")
    _check_integer_range("search.round_size", search.get("round_size"), 1, MAX_TRIALS)
    _check_integer_range("search.zoom_trials", search.get("zoom_trials"), 0, MAX_TRIALS)
    schedule = search.get("schedule", [1])
    if not isinstance(schedule, list) or not schedule:
        raise InputError(f"search.schedule must be a list such as [100,10,5], not {schedule!r}")
    for size in schedule:
        _check_integer_range("each round of search.schedule", size, 1, MAX_TRIALS)


def _check_compute(settings: Settings) -> None:
    compute = settings.compute
    if compute.device not in ("auto", "cpu", "gpu"):
        raise InputError(f"compute.device must be auto, cpu or gpu, not {compute.device!r}")
    _check_integer_range("compute.workers", compute.workers, 1, 1024)
    _check_integer_range("compute.cpus", compute.cpus, 1, 4096)


def _check_custom(settings: Settings) -> None:
    model = settings.model
    if not (model.function or model.command):
        raise InputError(
            "model=custom needs model.function=FILE.py:NAME or MODULE.NAME, or model.command"
        )
    if model.command and (model.function or model.arguments):
        raise InputError("model.command excludes model.function and model.arguments")
    if not all(isinstance(text, str) and "\0" not in text for text in model.command or ()):
        raise InputError(f"model.command must be a flat list of strings, not {model.command}")
    if settings.ensemble or settings.export is not None:
        raise InputError("ensemble and export need the built-in network, not model=custom")
    if settings.model.asha and isinstance(settings.metric, list) and settings.metric[1:]:
        raise InputError("model.asha judges by one metric, so it cannot serve several objectives")
    if settings.refit:
        raise InputError("refit needs the built-in network, not model=custom")
    if not parse_duration(settings.model.timeout):
        raise InputError("model.timeout must be longer than 0s")
    if not settings.space:
        raise InputError("model=custom needs a space: choose one with space=, or add space.NAME=")
    _check_integer_range("model.asha_grace", settings.model.asha_grace, 1, 10**6)
    _check_integer_range("model.asha_factor", settings.model.asha_factor, 2, 100)
    _check_resources(settings.model.resources, settings.compute.device)


def _check_resources(resources: ResourceSettings, device: str) -> None:
    cpu, gpu, memory = resources.cpu, resources.gpu, resources.memory
    for name, count in (("cpu", cpu), ("gpu", gpu or None)):
        if count is not None and not (
            _MIN_FRACTION <= count < 1 or (count >= 1 and count % 1 == 0)
        ):
            raise InputError(
                f"model.resources.{name} ({count:g}) must be a whole number, "
                f"or a fraction from {_MIN_FRACTION} to 1"
            )
    if memory is not None and not parse_byte_count(memory) >= 1e6:
        raise InputError(
            f"model.resources.memory ({memory}) must be a size of at least 1MB, such as 4GB"
        )
    if gpu and device == "cpu":
        raise InputError(f"model.resources.gpu ({gpu:g}) conflicts with compute.device=cpu")


def _check_built_in(settings: Settings) -> None:
    if settings.model != ModelSettings():
        raise InputError("model.function and the other model.* keys need model=custom")
    if settings.constraints:
        raise InputError(
            "constraints need model=custom; to trade the built-in network's score for its size, "
            "use 'metric=[loss,parameters]'"
        )
    if settings.ensemble and settings.export is not None:
        raise InputError("export makes a single network the model, so it needs ensemble=0")
