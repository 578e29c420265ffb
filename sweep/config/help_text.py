"""The output of `--help` and `--cfg job`."""

import inspect
import json
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from omegaconf import OmegaConf

from sweep.config.compose import ComposedConfig
from sweep.config.overrides import GROUPS
from sweep.config.schema import Settings
from sweep.config.sources import ConfigSources
from sweep.errors import InputError

# An entry of a docstring's Attributes section, with its continuation lines.
_ATTRIBUTE = re.compile(r"^ {4}([\w.]+)(?: \(.*?\))?: (.*(?:\n {8}.*)*)", re.MULTILINE)


def format_settings_help(composed: ComposedConfig, sources: ConfigSources) -> str:
    """Return the help text that lists each config group, and each key with its value."""
    directory_names = (
        sorted(path.name for path in sources.directory.iterdir()) if sources.directory else []
    )
    groups = {group: group for group in GROUPS}
    groups |= {
        name: f"+{name}"
        for name in directory_names
        if name not in GROUPS and sources.list_options(name)
    }
    lines = ["groups:"]
    lines += [
        f"  {override}={'|'.join(sources.list_options(group))}"
        for group, override in groups.items()
    ]
    lines += ["", "keys, with the values that this command gives them:"]
    comments = dict(_iter_key_summaries(Settings))
    for key, value in _iter_settings(composed.resolved):
        override = f"{key}={json.dumps(value, ensure_ascii=False, default=str)}".replace('"', "")
        lines.append(f"  {override:<27} # {comments[key]}" if key in comments else f"  {override}")
    return "\n".join(lines)


def format_settings_yaml(composed: ComposedConfig, resolve: bool, package: str | None) -> str:
    """Return the settings, or only the section `package`, as YAML."""
    composed.to_settings()  # raises for an unknown key
    node: Any = composed.resolved if resolve else composed.unresolved
    for key in package.split(".") if package else ():
        if not (isinstance(node, dict) and key in node):
            raise InputError(f"--package: there is no key {package}")
        node = node[key]
    return OmegaConf.to_yaml(node) if isinstance(node, dict | list) else f"{node}\n"


def _iter_settings(tree: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from ((f"{key}.{name}", item) for name, item in value.items())
        else:
            yield key, value


def _iter_key_summaries(section: type, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each key with the first sentence that its dataclass's docstring has for it."""
    for name, description in _ATTRIBUTE.findall(inspect.getdoc(section) or ""):
        text = " ".join(description.replace("`", "").split())
        yield prefix + name, text.partition(". ")[0].rstrip(".")
    for field in fields(section):
        if isinstance(field.type, type) and is_dataclass(field.type):
            yield from _iter_key_summaries(field.type, f"{prefix}{field.name}.")
