"""Compute a run's identity from its configuration, and choose its directory."""

import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

from sweep.config import mlp
from sweep.config.run_config import RunConfig
from sweep.storage import files
from sweep.storage.directory import find_run_directory
from sweep.storage.identity import Identity, compute_digest
from sweep.storage.location import fetch_run, fetch_runs
from sweep.storage.manifest import read_manifest

_PACKAGES = {"zoomsweep", "keras", "tensorflow", "jax", "ray", "numpy", "pandas", "optuna"}
# Listed explicitly, so that a new field cannot change the identity of a stored run.
_SPLIT_FIELDS = ("validation", "test", "seed", "twins", "column", "group", "folds")
_AXIS_FIELDS = ("name", "kind", "low", "high", "log", "step")
_METRIC_FIELDS = ("name", "mode")
_IGNORED_SEARCH_KEYS = ("zoom_trials", "start", "round_size")
# The values that a stored identity omits. A default that differs from these is stored.
_IMPLIED_DEFAULTS = {
    **{"units": 64, "dropout": 0, "depth": 6, "input_dropout": 0, "activation": "relu"},
    **{"learning_rate": 1e-3, "weight_decay": 0, "batch_size": 128, "epochs": 150},
    **{"scaling": "standard", "frequencies": 0, "frequency_scale": 1, "input_scale_rate": 0},
    **{"output_init": "glorot", "schedule": "constant", "beta_2": 0.999, "keep_epoch": "last"},
    **{"connections": "plain", "relevance": 0},
}


def compute_identity(
    run_config: RunConfig, data_hash: str | None, code_hashes: dict[str, Any] | None
) -> Identity:
    """`data_hash` is the table's fingerprint; `code_hashes` identify a user's function."""
    settings = run_config.settings
    model: dict[str, object] = {"name": settings.model.name}
    if code_hashes:
        # The function is identified by its name and code, not by its directory.
        name = re.split(r"[/\\]", settings.model.function or "")[-1]
        model = model | {"function": name} | code_hashes
    elif changed := {k: v for k, v in mlp.DEFAULTS.items() if v != _IMPLIED_DEFAULTS[k]}:
        model["defaults"] = changed
    if settings.ensemble:
        model["ensemble"] = True
    split = _select_fields(settings.split, _SPLIT_FIELDS)
    # The data's fingerprint already records whether `auto` separated any duplicates.
    split["twins"] = settings.split.twins.replace("auto", "together")
    warm_start_id = settings.warm_start and read_manifest(fetch_run(settings.warm_start))["id"]
    varying = {
        axis.name: _select_fields(axis, _AXIS_FIELDS)
        | {"values": list(axis.values)}
        | _get_condition(run_config.entries[axis.name])
        for axis in run_config.space.varying.axes
    }
    # Stored runs have the placeholder `frequencies` as a constant, and keep their identities.
    auto = {name: entry for name, entry in run_config.auto_entries.items() if name != "frequencies"}
    other_objectives = [
        _select_fields(metric, _METRIC_FIELDS) for metric in run_config.objectives[1:]
    ]
    return {
        "data": data_hash and data_hash[:16],
        "split": None if code_hashes and not data_hash else split,
        "space": varying | run_config.space.constants | auto,
        "model": model,
        "search": {
            key: value for key, value in settings.search.items() if key not in _IGNORED_SEARCH_KEYS
        },
        "metric": _select_fields(run_config.metric, _METRIC_FIELDS),
        "seed": settings.seed,
        "warm_start": warm_start_id,
        **({"other_objectives": other_objectives} if other_objectives else {}),
    }


def _get_condition(entry: dict[str, object]) -> dict[str, object]:
    """Include only an explicit condition, so that stored runs keep their identities."""
    return {"when": entry["when"]} if entry.get("when") else {}


def _select_fields(instance: object, names: tuple[str, ...]) -> dict[str, object]:
    return {name: getattr(instance, name) for name in names}


def get_dataset_name(run_config: RunConfig) -> str:
    settings = run_config.settings
    if settings.model.command:
        return Path(settings.model.command[0]).name
    if settings.is_custom:
        return re.split(r"[:.]", settings.model.function or "")[-1]
    if settings.dataset.name == "file":
        return Path(settings.dataset.path or "table").stem
    return settings.dataset.name


def get_stored_split_format(run_config: RunConfig, parent: Path, data_hash: str) -> int | None:
    """Return the split format of the run on this data that the request continues, if any."""
    directory = choose_run_directory(
        run_config, compute_identity(run_config, data_hash, None), parent
    )
    source = (
        directory
        if (directory / files.MANIFEST).exists()
        else fetch_run(run_config.settings.warm_start or directory)
    )
    if not (source / files.MANIFEST).exists():
        return None
    stored = read_manifest(source)
    return stored["split_format"] if stored["identity"]["data"] == data_hash[:16] else None


def choose_run_directory(run_config: RunConfig, identity: Identity, parent: Path) -> Path:
    """Return `out`, or else the directory in `parent` that has, or will have, this identity."""
    if run_config.settings.out:
        return fetch_run(run_config.settings.out).absolute()
    prefixes = _get_name_prefixes(run_config)
    parent = fetch_runs(parent, *prefixes)
    stored = find_run_directory(parent, prefixes, identity)
    return (stored or parent / build_run_name(run_config, identity)).absolute()


def build_run_name(run_config: RunConfig, identity: Identity) -> str:
    return f"{_get_name_prefixes(run_config)[0]}-{compute_digest(identity)}"


def _get_name_prefixes(run_config: RunConfig) -> list[str]:
    """A run of a --multirun is named by its label, but may also exist under its usual name."""
    name = f"{get_dataset_name(run_config)[:40]}-{run_config.settings.search.get('name', 'search')}"
    return [run_config.label] * bool(run_config.label) + [re.sub(r"[^\w-]+", "_", name)]


def get_package_versions() -> dict[str, str]:
    versions_by_name = {"python": platform.python_version(), "platform": platform.platform()}
    for name in sorted(_PACKAGES):
        for distribution in metadata.distributions(name=name):
            versions_by_name.setdefault(name, distribution.version)
    return versions_by_name
