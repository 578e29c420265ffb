"""`RunConfig`: a run's settings, after every validation that needs no data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from sweep.config import mlp
from sweep.config.checks import check_analysis, check_settings
from sweep.config.compose import ComposedConfig, compose_config
from sweep.config.objectives import parse_constraints, parse_objectives
from sweep.config.overrides import Override, parse_override
from sweep.config.schema import Settings
from sweep.config.sizes import PLACEHOLDER_SIZES, Sizes, is_auto, resolve_auto_entries
from sweep.config.sources import ConfigSources
from sweep.config.space import Hyperparameters, parse_space
from sweep.config.start import check_start
from sweep.errors import InputError
from sweep.metrics.constraints import Constraint
from sweep.metrics.metric import Metric
from sweep.storage import files
from sweep.storage.location import fetch_run
from sweep.storage.manifest import read_manifest
from sweep.trial import FIXED_COLUMNS, Config

_UNUSED_EPOCHS_WARNING = (
    "warning: epochs is not used, since the space has it; set space.epochs instead."
)
_INVOCATION_KEYS = ("out", "warm_start", "trials", "export", "callbacks")
_INHERITED_KEYS = (
    *("dataset", "split", "model", "metric", "mode"),
    *("constraints", "analysis", "epochs", "ensemble"),
)
_NON_INHERITED_KEYS = {setting.name for setting in fields(Settings)} - set(_INHERITED_KEYS)


@dataclass(frozen=True)
class PythonInputs:
    """The arguments of `sweep.run` that cannot be expressed as overrides."""

    function: Callable[..., Any] | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    callbacks: Sequence[Any] = ()


@dataclass(frozen=True)
class RunConfig:
    settings: Settings
    entries: dict[str, Any]  # the space, with `epochs` where the model needs it
    space: Hyperparameters
    objectives: tuple[Metric, ...]
    overrides: list[str]  # reproduce the run, except for `_INVOCATION_KEYS`
    warnings: list[str]
    # The entries that contain `auto`. `entries` has placeholders for them until `resolve_sizes`.
    auto_entries: dict[str, Any]
    get_effective_value: Callable[[str, Config], Any]  # including the model's defaults
    python_inputs: PythonInputs
    constraints: tuple[Constraint, ...] = ()
    round_size: int | None = None  # overrides `search.round_size`
    label: str = ""  # distinguishes the runs of a --multirun

    @property
    def metric(self) -> Metric:
        """The objective that chooses the winner."""
        return self.objectives[0]

    def resolve_sizes(self, sizes: Sizes) -> "RunConfig":
        if not (self.auto_entries and sizes):
            return self
        entries = self.entries | resolve_auto_entries(self.auto_entries, sizes)
        has_explicit_round_size = any(
            override.startswith("search.round_size=") for override in self.overrides
        )
        round_size = (
            sizes["round_size"]
            if self.settings.search.get("round_size") and not has_explicit_round_size
            else None
        )
        space = mlp.add_depth_conditions(parse_space(entries))
        return replace(self, entries=entries, space=space, round_size=round_size)


def build_run_config(
    arguments: Sequence[str],
    sources: ConfigSources | None = None,
    python_inputs: PythonInputs | None = None,
) -> RunConfig:
    python_inputs = python_inputs or PythonInputs()
    overrides, sources = parse_overrides(arguments, sources or ConfigSources())
    composed = compose_config(overrides, sources)
    settings = composed.to_settings()
    check_settings(settings)
    if python_inputs.arguments and not settings.model.function:
        raise InputError("arguments are for a function of your own, given as model=")
    entries = dict(settings.space)
    has_explicit_epochs = (
        any(override.key == "epochs" for override in overrides)
        or settings.epochs != Settings.epochs
    )
    if has_explicit_epochs and is_auto("epochs", entries.get("epochs")):
        del entries["epochs"]
    is_epochs_unused = (
        has_explicit_epochs and "epochs" in entries and not composed.has_reference_to("epochs")
    )
    if settings.is_custom:
        entries |= (
            {"epochs": settings.epochs} if has_explicit_epochs and "epochs" not in entries else {}
        )
        auto_entries: dict[str, Any] = {}
        space, get_effective_value = parse_space(entries), _get_config_value
    else:
        entries = mlp.drop_unused_layers(entries, [override.key for override in overrides])
        entries.setdefault("epochs", settings.epochs)
        auto_entries = {name: entry for name, entry in entries.items() if is_auto(name, entry)}
        entries |= resolve_auto_entries(auto_entries, PLACEHOLDER_SIZES)
        space, get_effective_value = _parse_network_space(entries), mlp.get_effective_value
    check_start(settings.search, space, auto_entries)
    check_analysis(settings, space.names)
    if not (space.varying.axes or any(isinstance(entry, dict) for entry in auto_entries.values())):
        settings = _limit_to_one_trial(settings, composed)
    objectives = parse_objectives(
        settings.metric, settings.mode, space.names, not settings.is_custom
    )
    if settings.ensemble and objectives[1:]:
        raise InputError("several objectives need ensemble=0: the front is of single networks")
    return RunConfig(
        settings=settings,
        entries=entries,
        space=space,
        objectives=objectives,
        overrides=sources.flags
        + [str(override) for override in overrides if override.key not in _INVOCATION_KEYS],
        warnings=[_UNUSED_EPOCHS_WARNING] * is_epochs_unused,
        auto_entries=auto_entries,
        get_effective_value=get_effective_value,
        python_inputs=python_inputs,
        constraints=parse_constraints(settings.constraints, space.names, objectives),
    )


def parse_overrides(
    arguments: Sequence[str], sources: ConfigSources
) -> tuple[list[Override], ConfigSources]:
    """Parse `arguments`, preceded by the overrides of any stored run that they refer to."""
    sources, arguments = sources.extract_flags(arguments)
    overrides = [parse_override(argument) for argument in arguments]
    source = {override.key: override for override in overrides}.get("warm_start")
    if source and source.parse_value():
        sources, stored = sources.extract_flags(
            read_manifest(fetch_run(source.parse_value()))["overrides"]
        )
        overrides = (
            _select_inherited_overrides(
                [parse_override(override) for override in stored], overrides
            )
            + overrides
        )
    return _read_implicit_overrides(overrides) + overrides, sources


def _select_inherited_overrides(
    stored: list[Override], overrides: list[Override]
) -> list[Override]:
    """A warm start inherits its source's data, split, model and space, unless overridden."""
    sections, keys = (
        {override.section for override in overrides},
        {override.key for override in overrides},
    )

    def is_inherited(override: Override) -> bool:
        if override.section == "space":
            return "space" not in keys and override not in overrides
        return override.section not in _NON_INHERITED_KEYS | sections

    return list(filter(is_inherited, stored))


def _read_implicit_overrides(overrides: list[Override]) -> list[Override]:
    """A run that is resumed by `out` keeps the groups that were the defaults when it started."""
    by_key = {override.key: override for override in overrides}
    out = by_key["out"].parse_value() if "out" in by_key else None
    if not out or by_key["out"].interpolates:
        return []
    if not ((directory := fetch_run(out)) / files.MANIFEST).exists():
        return []
    implicit = map(parse_override, read_manifest(directory).get("implicit_overrides", ()))
    return [override for override in implicit if override.key not in by_key]


def _parse_network_space(entries: dict[str, Any]) -> Hyperparameters:
    for name in entries:
        if name not in FIXED_COLUMNS:
            mlp.check_name(str(name))
    mlp.check_space(space := parse_space(entries))
    return mlp.add_depth_conditions(space)


def _get_config_value(name: str, config: Config) -> Any:
    return config.get(name)


def _limit_to_one_trial(settings: Settings, composed: ComposedConfig) -> Settings:
    """Return the settings for a space of constants, which has one configuration."""
    no_zoom = {"zoom_trials": 0} if "zoom_trials" in settings.search else {}
    finalists = min(settings.finalists, 1) * composed.has_explicit_finalists
    return replace(settings, trials=1, finalists=finalists, search=settings.search | no_zoom)
