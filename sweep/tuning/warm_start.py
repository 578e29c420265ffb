"""Load the trials of a stored run as prior observations for a new search."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from surrogate.space.axis import is_same_value
from sweep.config.paths import get_location
from sweep.config.run_config import RunConfig
from sweep.config.sizes import Sizes
from sweep.config.space import Hyperparameters
from sweep.errors import InputError
from sweep.storage import files
from sweep.storage.history import Row
from sweep.storage.identity import Identity, describe_differences
from sweep.storage.journal import read_history
from sweep.storage.location import fetch_run
from sweep.storage.manifest import read_manifest
from sweep.trial import Config


def load_warm_start(run_config: RunConfig, identity: Identity) -> tuple[list[Row], Sizes]:
    """Return the usable trials of the run that `warm_start` names, and its resolved `auto` sizes.

    A trial is usable if it differs from the new run's trials only in hyperparameters that vary.

    Raises:
        InputError: If the data, split or model differs, or if no trial is usable.
    """
    if not run_config.settings.warm_start:
        return [], {}
    source_directory = fetch_run(run_config.settings.warm_start)
    manifest = read_manifest(source_directory)
    if mismatches := _list_mismatches(source_directory, manifest["identity"], run_config, identity):
        raise InputError(
            f"warm_start needs the same data, split and model, but {'; '.join(mismatches[:4])}"
        )
    history = read_history(source_directory / files.JOURNAL)
    history.constraints = run_config.constraints
    rows = history.earlier + history.get_search_rows() + history.get_final_rows()
    if not rows:
        raise InputError(f"warm_start: {run_config.settings.warm_start} has no finished trial")
    space = run_config.resolve_sizes(history.sizes).space
    names = list(dict.fromkeys((*manifest["space"], *space.names)))
    usable_rows, reason = [], None
    for index, row in enumerate(rows):
        values = {name: run_config.get_effective_value(name, row) for name in space.varying.names}
        values |= space.constants
        if reason := _explain_exclusion(row, values, names, space, run_config):
            continue
        result = {k: v for k, v in row.items() if k not in manifest["space"] and k != "curve"}
        is_source_trial = index >= len(history.earlier)
        if is_source_trial and run_config.settings.is_custom:
            result["files_in"] = get_location(source_directory.absolute())
        usable_rows.append(result | space.build_config(values))
    if not usable_rows:
        location = run_config.settings.warm_start
        raise InputError(f"warm_start: no trial of {location} can be used: {reason}")
    return usable_rows, history.sizes


def _list_mismatches(
    source_directory: Path, stored_identity: Identity, run_config: RunConfig, identity: Identity
) -> list[str]:
    """Describe each setting that makes the stored trials incomparable with the new ones."""
    mismatches = [
        mismatch
        for key in ("split", "model")
        for mismatch in describe_differences(stored_identity[key], identity[key], key)
    ]
    if stored_identity["data"] == identity["data"] or stored_identity["split"] != identity["split"]:
        return mismatches  # the data's fingerprint covers the split, so it changes with it
    stored_settings = yaml.safe_load((source_directory / files.CONFIG).read_bytes())
    settings = asdict(run_config.settings)
    changed_settings = [
        mismatch
        for section in ("split", "dataset")
        for key, value in stored_settings.get(section, {}).items()
        for mismatch in describe_differences(
            value, settings[section].get(key, value), f"{section}.{key}"
        )
    ]
    return mismatches + (changed_settings or ["the table's contents have changed"])


def _explain_exclusion(
    row: Row, values: Config, names: list[str], space: Hyperparameters, run_config: RunConfig
) -> str | None:
    """Return why a stored trial is unusable, given its `values` in the new space, or else None."""
    for name in names:
        stored_value, new_value = (
            run_config.get_effective_value(name, row),
            run_config.get_effective_value(name, values),
        )
        is_equal = stored_value == new_value
        if run_config.settings.is_custom:  # only a function can tell 1 from 1.0
            new_value = _find_equal_choice(space, name, new_value)
            is_equal = is_same_value(stored_value, new_value)
        if not is_equal:
            return f"{name} was {stored_value!r} and is now {new_value!r}"
    if not space.varying.can_encode(space.build_config(values)):
        return "their values are not in the new space"
    columns = [metric.column for metric in run_config.objectives]
    if row["status"] == "ok" and not all(column in row for column in columns):
        return f"they have no {' with '.join(columns)}"
    return None


def _find_equal_choice(space: Hyperparameters, name: str, value: Any) -> Any:
    """Return the choice that the searcher would take `value` for, or else `value`."""
    for axis in space.varying.axes:
        if axis.name == name and axis.kind == "choice" and axis.contains(value):
            return axis.find_nearest_value(value)
    return value
