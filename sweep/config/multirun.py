"""`--multirun`: expands Hydra's sweep overrides into one job for each combination."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from hydra.core.override_parser.overrides_parser import OverridesParser

from sweep.config.overrides import PATH_KEYS, TEXT_LISTS, Override, split_override
from sweep.config.sources import ConfigSources
from sweep.errors import InputError

MAX_RUNS = 1000
_MAX_LABEL_BYTES = 200  # a file name may have 255


@dataclass(frozen=True)
class Job:
    """The overrides of one run of a `--multirun`."""

    overrides: list[str]
    label: str  # the overrides that differ between jobs, as a directory name


def expand_jobs(arguments: Sequence[str], sources: ConfigSources) -> list[Job]:
    """Return a job for each combination of the swept values, in Hydra's order."""
    overrides = [split_override(argument) for argument in arguments]
    options = [_expand_override(override, sources) for override in overrides]
    combinations = list(itertools.islice(itertools.product(*options), MAX_RUNS + 1))
    if len(combinations) > MAX_RUNS:
        raise InputError(f"--multirun makes at most {MAX_RUNS:,} runs")
    swept_indices = [index for index, alternatives in enumerate(options) if alternatives[1:]]
    return [
        Job(list(map(str, combination)), _build_label([combination[i] for i in swept_indices]))
        for combination in combinations
    ]


def _expand_override(override: Override, sources: ConfigSources) -> list[Override]:
    if override.prefix == "~" or override.key in (*TEXT_LISTS, "out", "dataset.delimiter"):
        return [override]
    if override.is_text and not re.match(r"""(choice|range)\(|['"]|.*\$\{""", override.text):
        return [Override(override.prefix, override.key, text) for text in override.text.split(",")]
    parsed = override.parse_with(OverridesParser.create())
    if not parsed.is_sweep_override():
        return [override]
    if not parsed.is_discrete_sweep():
        raise InputError(f"{override}: --multirun needs a list of values; put a range in the space")
    if pattern := getattr(parsed.value(), "filter", None):  # a glob
        texts = pattern(sources.list_options(override.key))
    else:
        texts = list(itertools.islice(map(str, parsed.sweep_string_iterator()), MAX_RUNS + 1))
    if not texts:
        raise InputError(f"{override} gives no value")
    return [Override(override.prefix, override.key, text) for text in texts]


def _build_label(varying_overrides: Sequence[Override]) -> str:
    texts = (
        f"{override.key}="
        + (PurePath(override.text).name if override.key in PATH_KEYS else override.text)
        for override in varying_overrides
    )
    label = ",".join(re.sub(r"[^\w.=-]+", "_", text).rstrip("_") for text in texts)
    return label.encode()[:_MAX_LABEL_BYTES].decode(errors="ignore")
