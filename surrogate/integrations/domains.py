"""Ray Tune's nested dictionaries of domains, as one way into a flat Space."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ray.tune.search import sample

from surrogate.space.space import Axis, Config, Space

Path = tuple[Any, ...]

SUPPORTED = "uniform, loguniform, randint, lograndint, their q- forms, or choice"
# What a Tuner puts in place of sample_from, and of other objects, before a searcher sees them.
FUNCTION_PLACEHOLDER, OBJECT_PLACEHOLDER = "__fn_ph", "__ref_ph"


@dataclass(frozen=True)
class DomainLayout:
    """A Tune space: its axes, named "outer/inner", and where they sit among its constants."""

    template: dict[str, Any] | None  # None for a Space that was given as it is
    paths: tuple[Path, ...]
    space: Space

    def to_nested(self, config: Config) -> dict[str, Any]:
        return dict(config) if self.template is None else _fill_template(self.template, (), config)

    def to_flat(self, nested: Mapping[str, Any]) -> Config:
        """The axes' values that a nested, or already flat, configuration gives."""
        flat = {}
        for path, name in zip(self.paths, self.space.names, strict=True):
            value: Any = nested
            try:
                for key in (name,) if name in nested else path:
                    value = value[key]
            except (LookupError, TypeError):
                continue
            flat[name] = value
        return flat

    def find_unknown_names(self, nested: Mapping[str, Any]) -> list[str]:
        """The names in a configuration that are nowhere in the space."""
        if self.template is None:
            return [name for name in nested if name not in self.space.names]
        known = [_join_path(path) + "/" for path, _ in _iterate_leaves(self.template, ())]
        supplied = [_join_path(path) + "/" for path, _ in _iterate_leaves(dict(nested), ())]
        return [
            g[:-1] for g in supplied if not any(g.startswith(k) or k.startswith(g) for k in known)
        ]


def build_layout(space: Space | Mapping[str, Any]) -> DomainLayout:
    if isinstance(space, Space):
        return DomainLayout(None, tuple((name,) for name in space.names), space)
    return parse_domains(space)


def parse_domains(domains: Mapping[str, Any]) -> DomainLayout:
    template = dict(domains)
    found = [(path, leaf) for path, leaf in _iterate_leaves(template, ()) if _is_domain(leaf)]
    axes = []
    for path, domain in found:
        try:
            axes.append(_build_axis(_join_path(path), domain))
        except ValueError as error:
            raise ValueError(f"{_join_path(path)}: {error}") from None
    return DomainLayout(template, tuple(path for path, _ in found), Space(tuple(axes)))


def has_placeholder(config: dict[str, Any]) -> bool:
    return any(
        isinstance(leaf, str) and leaf == OBJECT_PLACEHOLDER
        for _, leaf in _iterate_leaves(config, ())
    )


def _build_axis(name: str, domain: Any) -> Axis:
    if isinstance(domain, dict) or (isinstance(domain, sample.Domain) and domain.is_grid()):
        raise ValueError(f"grid_search is not supported; use {SUPPORTED}")
    if isinstance(domain, tuple | sample.Function):
        raise ValueError(f"sample_from is not supported; use {SUPPORTED}")
    sampler, step = domain.get_sampler(), None
    if isinstance(sampler, sample.Quantized):
        step, sampler = sampler.q, sampler.sampler
    log = isinstance(sampler, sample.LogUniform)
    if isinstance(sampler, sample.Normal):
        raise ValueError(f"{'qrandn' if step else 'randn'} is not supported; use {SUPPORTED}")
    if log or isinstance(sampler, sample.Uniform):
        if isinstance(domain, sample.Float):
            return Axis(name, "float", domain.lower, domain.upper, log, step)
        if isinstance(domain, sample.Integer) and step in (None, 1):
            return Axis(name, "int", domain.lower, domain.upper - 1, log)
        if isinstance(domain, sample.Integer) and step:
            low, high = math.ceil(domain.lower / step), math.floor(domain.upper / step)
            return Axis(name, "int", low * step, high * step, log, step)
        if isinstance(domain, sample.Categorical):
            if any(_is_domain(leaf) for _, leaf in _iterate_leaves(domain.categories, ())):
                raise ValueError("a choice among domains is not supported; list plain values")
            return Axis(name, "choice", values=tuple(domain.categories))
    kind = f"{type(domain).__name__} with {type(sampler).__name__}"
    raise ValueError(f"{kind} is not supported; use {SUPPORTED}")


def _join_path(path: Path) -> str:
    return "/".join(map(str, path))


def _is_domain(node: Any) -> bool:
    grid = isinstance(node, dict) and "grid_search" in node
    head = node[0] if type(node) is tuple and node else None
    function = isinstance(head, str) and head == FUNCTION_PLACEHOLDER
    return grid or function or isinstance(node, sample.Domain)


def _list_children(node: Any) -> list[tuple[Any, Any]]:
    if _is_domain(node):
        return []
    if isinstance(node, dict):
        return list(node.items())
    return list(enumerate(node)) if type(node) in (list, tuple) else []


def _iterate_leaves(node: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if not (children := _list_children(node)) and path:
        yield path, node
    for key, child in children:
        yield from _iterate_leaves(child, (*path, key))


def _fill_template(node: Any, path: Path, config: Config) -> Any:
    if isinstance(node, sample.Domain):
        return config[_join_path(path)]
    if not (children := _list_children(node)):
        return node if path else {}
    filled = {key: _fill_template(child, (*path, key), config) for key, child in children}
    return filled if isinstance(node, dict) else type(node)(filled.values())
