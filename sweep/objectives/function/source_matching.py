"""Prove from a module's source, without running it, that its values are those of a fresh import."""

import ast
import inspect
import sys
from importlib.util import resolve_name
from types import ModuleType
from typing import Any

from sweep.objectives.function.module_values import AttributePath, is_defined_at, list_members


def matches_source(module: ModuleType, source: bytes) -> bool:
    """Return whether every value is the import, definition or literal that `source` declares.

    False means that a value has changed, or that it is computed.
    """
    try:
        return _match_members(module, ast.parse(source).body, module, ())
    except (SyntaxError, ValueError, TypeError, ImportError):  # ValueError: not a literal
        return False


def _match_members(
    owner: ModuleType | type, body: list[ast.stmt], module: ModuleType, prefix: AttributePath
) -> bool:
    statements = {name: statement for statement in body for name in _list_bound_names(statement)}
    return all(
        _match_value(value, statements.get(name), module, (*prefix, name))
        for name, value in list_members(owner).items()
    )


def _list_bound_names(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name.partition(".")[0] for alias in aliases]
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [node.id for node in names if isinstance(node.ctx, ast.Store)]


def _match_value(
    value: Any, statement: ast.stmt | None, module: ModuleType, path: AttributePath
) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name()], value=node) | ast.AnnAssign(value=ast.expr() as node):
            literal = ast.literal_eval(node)
            return type(value) is type(literal) and repr(value) == repr(literal)
        case ast.FunctionDef():
            function = inspect.unwrap(getattr(value, "fget", value))
            return is_defined_at(function, module.__name__, path) and (
                function is value or bool(statement.decorator_list)
            )
        case ast.ClassDef(body=body):
            is_original = is_defined_at(value, module.__name__, path)
            return is_original and _match_members(value, body, module, path)
        case ast.Import(names=aliases):
            names = {alias.asname: alias.name for alias in aliases}
            return value is sys.modules.get(names.get(path[-1], path[-1]))
        case ast.ImportFrom(module=name, names=aliases, level=level):
            origin = sys.modules.get(resolve_name("." * level + (name or ""), module.__package__))
            names = {alias.asname: alias.name for alias in aliases}
            return value is getattr(origin, names.get(path[-1], path[-1]), NotImplemented)
    return False
