"""Find the imports at the start of a function, which a worker can execute before any trial."""

import dis
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

from sweep.backends.function.helper_modules import list_instructions, parse_import
from sweep.backends.function.messages import ImportRequest

# Instructions that neither branch nor change anything outside the function's own variables.
_PURE_OPCODE_PREFIXES = (
    *("LOAD_", "STORE_FAST", "STORE_DEREF", "BINARY_SUBSCR", "BUILD_", "UNPACK_", "IMPORT_"),
    *("RESUME", "RETURN_GENERATOR", "MAKE_CELL", "COPY", "SWAP", "POP_TOP", "NOP", "PUSH_NULL"),
    *("FORMAT_", "KW_NAMES", "PRECALL"),
)
_CALL_OPCODE_PREFIXES = ("CALL", "STORE_SUBSCR")
_NAME_OPCODES = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
# A call that involves only these names cannot influence an import, except through os.environ.
_HARMLESS_NAMES = frozenset(
    {"os", "environ", "setdefault", "getpid", "time", "monotonic", "perf_counter", "print"}
    | {"float", "int", "str"}
)


def find_leading_imports(function: Callable[..., Any]) -> Iterator[ImportRequest]:
    """Yield the imports of `function` before its first branch or side effect.

    An assignment of a constant to `os.environ` does not end the search: it becomes part of the
    requests that follow.
    """
    while isinstance(function, partial):
        function = function.func
    if code := getattr(function, "__code__", None):
        yield from _parse_leading_imports(code, function.__globals__.get("__package__") or "")


def _parse_leading_imports(code: CodeType, package: str) -> Iterator[ImportRequest]:
    instructions = list_instructions(code)
    names: set[str] = set()
    variables: tuple[tuple[str, str, bool], ...] = ()
    for index, instruction in enumerate(instructions):
        opcode = instruction.opname
        is_harmless_call = opcode.startswith(_CALL_OPCODE_PREFIXES) and names <= _HARMLESS_NAMES
        if not (opcode.startswith(_PURE_OPCODE_PREFIXES) or is_harmless_call):
            return
        if opcode in _NAME_OPCODES:
            names.add(instruction.argval)
            if instruction.argval == "environ":
                if not (variable := _parse_variable(instructions[max(index - 2, 0) : index + 4])):
                    return
                variables += (variable,)
        elif opcode == "IMPORT_NAME":
            with suppress(ImportError):
                yield ImportRequest(*parse_import(instructions, index, package), variables)


def _parse_variable(instructions: list[dis.Instruction]) -> tuple[str, str, bool] | None:
    """Parse the instructions around `os.environ` as an element of `ImportRequest.variables`."""
    match [(item.opname, item.argval) for item in instructions]:
        case [("LOAD_CONST", str(value)), _, _, ("LOAD_CONST", str(key)), ("STORE_SUBSCR", _), *_]:
            return key, value, True
        case [*_, (_, "setdefault"), ("LOAD_CONST", str(key)), ("LOAD_CONST", str(value))]:
            return key, value, False
    return None
