"""Everything in docs/reference is documented. `make docs` checks the links and the names."""

import re
from dataclasses import fields, is_dataclass
from pathlib import Path

import griffe
import pytest
import yaml

from sweep.__main__ import main
from sweep.config.schema import Settings

ROOT = Path(__file__).parents[1]
PAGES = "".join(page.read_text() for page in sorted((ROOT / "docs/reference").glob("*.md")))
OPTIONS = {
    path: yaml.safe_load(options) or {}
    for path, options in re.findall(r"^::: (\S+)\n(?: +options: (.*))?", PAGES, re.MULTILINE)
}


@pytest.fixture(scope="module")
def modules():
    loader = griffe.GriffeLoader(search_paths=[ROOT], docstring_parser="google")
    for package in ("sweep", "surrogate", "hydra_plugins"):
        loader.load(package)
    return loader.modules_collection


def get_documented_names(definition):
    sections = definition.docstring.parsed
    return {
        item.name.lstrip("*")
        for section in sections
        if section.kind.value in ("parameters", "attributes")
        for item in section.value
    }


def iter_undocumented(definition, options):
    if not definition.docstring:
        yield definition.path
        return
    if definition.is_function or definition.is_class:
        # Users never construct a class whose signature is hidden, but they read its fields.
        is_constructed = options.get("merge_init_into_class", True)
        if is_constructed or "dataclass" in definition.labels:
            names = {parameter.name for parameter in definition.parameters}
            missing = names - get_documented_names(definition) - {"self", "cls"}
            yield from (f"{definition.path}({name})" for name in missing if name[0] != "_")
    if definition.is_class or definition.is_module:
        public_names = [
            name
            for name, member in definition.all_members.items()
            if name[0] != "_"
            and not member.is_imported
            and (not member.is_attribute or "property" in member.labels)
        ]
        for name in options.get("members", public_names) or ():
            yield from iter_undocumented(definition.all_members[name], {})


@pytest.mark.parametrize("path", OPTIONS)
def test_every_member_and_parameter_is_documented(path, modules):
    assert list(iter_undocumented(modules[path], OPTIONS[path])) == []


@pytest.mark.parametrize("package", ["sweep", "surrogate"])
def test_every_exported_name_is_in_the_reference(package, modules):
    assert {f"{package}.{name}" for name in modules[package].exports} <= OPTIONS.keys()


def test_every_settings_section_is_in_the_reference():
    sections = [Settings]
    for section in sections:
        assert f"{section.__module__}.{section.__name__}" in OPTIONS
        sections += [field.type for field in fields(section) if is_dataclass(field.type)]


@pytest.mark.parametrize("overrides", [[], ["dataset=file"], ["search=random", "compute=cluster"]])
def test_help_describes_every_key(overrides, capsys):
    main([*overrides, "--help"])
    lines = capsys.readouterr().out.partition("keys, ")[2].partition("examples:")[0].splitlines()
    key_lines = [line for line in lines[1:] if line and not line.startswith("  space")]
    assert len(key_lines) > 30
    assert [line for line in key_lines if " # " not in line] == []
