"""Compose the settings with Hydra, and fill in the defaults that depend on other settings."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from sweep.config import mlp
from sweep.config.overrides import GROUPS, Override, escape_interpolations
from sweep.config.schema import DEFAULT_TIME_LIMIT, Settings
from sweep.config.sources import ConfigSources
from sweep.errors import InputError, suggest_names

_KEYS = asdict(Settings())
# These decide which space and search are the defaults.
_GROUP_SELECTOR_KEYS = ("dataset.name", "model.name")
_HYDRA_SETTINGS_HINT = (
    "use out= for the directory, compute= for the machines and --multirun for several runs"
)


@dataclass(frozen=True)
class ComposedConfig:
    unresolved: dict[str, Any]  # with its interpolations
    resolved: dict[str, Any]
    has_explicit_finalists: bool

    def has_reference_to(self, key: str) -> bool:
        return bool(re.search(rf"\$\{{\s*\.*{re.escape(key)}\b", repr(self.unresolved)))

    def to_settings(self) -> Settings:
        """Validate the keys. An unknown top-level key is allowed only if `${...}` refers to it."""
        tree = {
            k: v
            for k, v in self.resolved.items()
            if k in _KEYS or not self.has_reference_to(str(k))
        }
        for key, value in tree.items():
            _check_key(str(key), _KEYS)
            if isinstance(_KEYS[key], dict) and not isinstance(value, dict):
                hint = f"; choose a file in `defaults`, as `- {key}: {value}`" * (key in GROUPS)
                raise InputError(f"{key} must be a mapping, not {value!r}{hint}")
            for name in value if isinstance(_KEYS[key], dict) and _KEYS[key] else ():
                _check_key(f"{key}.{name}", _KEYS)
        tree["space"] = {
            name: _add_default_type(name, entry) for name, entry in tree["space"].items()
        }
        try:
            merged = OmegaConf.merge(OmegaConf.structured(Settings), escape_interpolations(tree))
            return OmegaConf.to_object(merged)  # type: ignore[return-value]
        except OmegaConfBaseException as error:
            raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from None


def compose_config(overrides: Sequence[Override], sources: ConfigSources) -> ComposedConfig:
    with sources.initialize_hydra():
        groups = [override for override in overrides if _is_group(override, sources)]
        choices = [_to_group_override(override, sources) for override in groups]
        values = [override for override in overrides if override not in groups]
        selectors = [
            o
            for override in values
            if override.key in _GROUP_SELECTOR_KEYS
            for o in override.to_hydra_overrides()
        ]
        preliminary = sources.compose({"space": None, "search": None}, choices + selectors)
        _reject_hydra_settings(preliminary, overrides)
        is_warm_start = any(
            override.key == "warm_start" and override.parse_value() for override in overrides
        )
        defaults = _choose_default_groups(preliminary, is_warm_start)
        # The keys that exist depend on the groups, above all on the search.
        if any(override.section == "search" for override in values):
            preliminary = sources.compose(defaults, choices)
        hydra_overrides = [
            o for override in values for o in _to_value_overrides(override, preliminary, overrides)
        ]
        config = sources.compose(defaults, choices + hydra_overrides)
        has_explicit_finalists = config.finalists is not None
        _fill_defaults(
            config, has_explicit_ensemble=any(override.key == "ensemble" for override in overrides)
        )
        job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        unresolved: Any = OmegaConf.to_container(job)
        resolved: Any = OmegaConf.to_container(job, resolve=True, throw_on_missing=True)
    return ComposedConfig(unresolved, resolved, has_explicit_finalists)


def list_group_options(group: str) -> list[str]:
    return ConfigSources().list_options(group)


def _is_group(override: Override, sources: ConfigSources) -> bool:
    is_setting = override.key in _KEYS and override.key not in GROUPS
    return bool(sources.list_options(override.key)) and not (
        is_setting or override.text.startswith("{")
    )


def _to_group_override(override: Override, sources: ConfigSources) -> str:
    known = sources.list_options(override.key)
    if override.prefix == "~":
        return str(override)
    prefix = "" if override.key in GROUPS else override.prefix
    if override.text in known:
        return f"{prefix}{override.key}='{override.text}'"
    if not isinstance(override.parse_value(), list) and not {"/", "'", '"'} & set(override.text):
        raise InputError(
            f"{override.key}: {override.text!r} is not known; {suggest_names(override.text, known)}"
        )
    return f"{prefix}{override.key}={override.text}"


def _choose_default_groups(config: DictConfig, is_warm_start: bool) -> dict[str, str | None]:
    groups: dict[str, str | None] = {}
    if OmegaConf.select(config, "model.name") == "custom":
        groups |= {"space": "empty", "search": "zoom"}
    elif OmegaConf.select(config, "dataset.name") == "file":
        groups["space"] = "tabular"
    space = config.hydra.runtime.choices.get("space") or groups.get("space")
    if is_warm_start or config.warm_start or space == "tabular":
        groups["search"] = "zoom"
    return groups


def _to_value_overrides(
    override: Override, config: DictConfig, overrides: Sequence[Override]
) -> list[str]:
    """Validate the key first, because Hydra's error does not suggest the correct one."""
    has_custom_searcher = override.section == "search" and any(
        w.key == "search._target_" for w in overrides
    )
    if override.prefix == "~" and override.key in _KEYS:
        raise InputError(f"{override}: there is nothing to remove")
    if override.key.startswith("model.resources.") and override.prefix != "+":
        _check_key(override.key.removeprefix("model."), {"resources": _KEYS["model"]["resources"]})
    allows_new_keys = override.section == "space" or override.key.startswith("model.arguments")
    if not (allows_new_keys or has_custom_searcher or override.prefix == "+"):
        known: Any = OmegaConf.to_container(config)
        _check_key(".".join(override.key.split(".")[:2]), known | {"hydra": None})
    return override.to_hydra_overrides(adds=has_custom_searcher)


def _check_key(key: str, known: dict[str, Any]) -> None:
    keys = [
        f"{a}.{b}" for a, section in known.items() if isinstance(section, dict) for b in section
    ]
    keys += map(str, known)
    if key not in keys:
        if key in mlp.NAMES:
            raise InputError(f"{key} is not a setting; did you mean 'space.{key}'?")
        raise InputError(f"{key} is not a setting; {suggest_names(key, keys)}")


def _reject_hydra_settings(config: DictConfig, overrides: Sequence[Override]) -> None:
    """Hydra's launcher and sweeper are not used, so their settings would have no effect."""
    keys = [override.key for override in overrides if re.match(r"hydra\b", override.key)]
    node: Any = OmegaConf.to_container(config.hydra)
    changed = {
        "hydra.sweeper.params": node["sweeper"].get("params"),
        "hydra.run.dir": not node["run"]["dir"].startswith("outputs/${now:"),
        "hydra.sweep.dir": not node["sweep"]["dir"].startswith("multirun/${now:"),
        "hydra/launcher": node["runtime"]["choices"]["hydra/launcher"] != "basic",
    }
    if keys := keys + [key for key, is_changed in changed.items() if is_changed]:
        raise InputError(f"{keys[0]} does not apply here; {_HYDRA_SETTINGS_HINT}")


def _fill_defaults(config: DictConfig, has_explicit_ensemble: bool) -> None:
    with open_dict(config):
        schedule = OmegaConf.select(config, "search.schedule")
        if config.trials is None and OmegaConf.is_list(schedule):
            config.trials = sum(size for size in schedule if isinstance(size, int))
        if config.trials is None:
            config.time_limit = config.time_limit or DEFAULT_TIME_LIMIT
        # The points of a front are single networks.
        if (
            OmegaConf.is_list(config.metric)
            and len(config.metric) > 1
            and not has_explicit_ensemble
        ):
            config.ensemble = 0
        if config.synchronous is None:
            # Otherwise the built-in network's runs repeat exactly, which a time limit prevents.
            is_timed_table = (
                config.time_limit and OmegaConf.select(config, "dataset.name") == "file"
            )
            config.synchronous = not (is_timed_table or config.model.name == "custom")
        if config.finalists is None:
            config.finalists = 0 if config.ensemble else Settings.finalists


def _add_default_type(name: Any, entry: Any) -> Any:
    if isinstance(entry, dict) and "type" not in entry:
        return entry | {"type": "choice" if "values" in entry else mlp.get_range_type(str(name))}
    return entry
