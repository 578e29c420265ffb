"""The user's modules that a function imports. They are part of its identity and sent with it."""

import dis
import hashlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, ModuleType

_PROJECT_PACKAGES = ("sweep", "surrogate", "hydra_plugins")


@dataclass(frozen=True)
class HelperModules:
    """The source files of the helper modules.

    Attributes:
        roots: The directories that the modules are imported from.
        sources: The contents of each file, by its root and its path relative to the root.
        imported_names: All module names that were searched for, libraries included.
    """

    roots: Sequence[Path]
    sources: dict[tuple[Path, str], bytes]
    imported_names: frozenset[str]

    @property
    def module_names(self) -> list[str]:
        """The dotted name for each key of `sources`."""
        stems = (path.removesuffix(".py").removesuffix("/__init__") for _, path in self.sources)
        return [stem.replace("/", ".") for stem in stems]

    @property
    def hashes(self) -> dict[str, str]:
        """The hash of each file, by its relative path."""
        return {
            path: hashlib.sha256(source).hexdigest()[:10]
            for (_, path), source in self.sources.items()
        }

    def add_to_import_path(self, copy_directory: Path) -> None:
        """Make the modules importable, from `copy_directory` if this node's files differ."""
        sys.path[:0] = map(str, self.roots)
        sources = {root / path: source for (root, path), source in self.sources.items()}
        if all(path.is_file() and path.read_bytes() == source for path, source in sources.items()):
            return
        for (_, relative_path), source in self.sources.items():
            path = copy_directory / relative_path
            if not path.exists():  # else another process may be importing it
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(source)
        sys.path.insert(0, str(copy_directory))


def find_source_roots(defining_module: ModuleType | None) -> list[Path]:
    """Return the import directories that hold the user's code, rather than installed packages."""
    directories = [Path(entry).absolute() for entry in sys.path]
    if defining_module and (file := getattr(defining_module, "__file__", None)):
        depth = defining_module.__name__.count(".") + hasattr(defining_module, "__path__")
        directories[:0] = Path(file).absolute().parents[depth : depth + 1]
    standard_library = Path(dis.__file__).parent
    return [
        directory
        for directory in dict.fromkeys(directories)
        if not ({"site-packages", "dist-packages"} & set(directory.parts))
        and not directory.is_relative_to(standard_library)
        and not any(directory.glob("*.dist-info"))  # as after `pip install --target`
    ]


def find_helper_modules(names: Iterable[str], roots: Sequence[Path]) -> HelperModules:
    """Return the modules among `names` that are in `roots`, with their transitive imports."""
    sources: dict[tuple[Path, str], bytes] = {}
    pending_names, visited_names = list(names), set()
    while pending_names:
        name = pending_names.pop()
        if not name or name in visited_names or name.partition(".")[0] in _PROJECT_PACKAGES:
            continue
        visited_names.add(name)
        parent, stem = name.rpartition(".")[0], name.replace(".", "/")
        pending_names.append(parent)
        packages = {f"{stem}/__init__.py": name, f"{stem}.py": parent}  # by candidate path
        matches = ((root, path) for root in roots for path in packages if (root / path).is_file())
        if location := next(matches, None):
            path = Path(*location)
            sources[location] = path.read_bytes()
            pending_names += list_file_imports(path, packages[location[1]])
    return HelperModules(roots, sources, frozenset(visited_names))


def list_file_imports(path: Path, package: str) -> list[str]:
    """Return `iterate_imports` of a source file, or nothing if it does not compile."""
    try:
        return list(iterate_imports(compile(path.read_bytes(), path, "exec"), package))
    except (SyntaxError, ValueError):  # the import will raise it
        return []


def iterate_imports(code: CodeType, package: str) -> Iterator[str]:
    """Yield every name that may be a module which `code` or a nested function imports."""
    for inner_code in walk_code(code):
        instructions = list_instructions(inner_code)
        for index, instruction in enumerate(instructions):
            if instruction.opname == "IMPORT_NAME":
                with suppress(ImportError):
                    name, members = parse_import(instructions, index, package)
                    yield from (name, *(f"{name}.{member}" for member in members))
        if {"import_module", "__import__"} & set(inner_code.co_names):
            strings = (value for value in inner_code.co_consts if isinstance(value, str))
            yield from (text for text in strings if all(map(str.isidentifier, text.split("."))))


def list_instructions(code: CodeType) -> list[dis.Instruction]:
    """Return the instructions of `code`, without argument prefixes."""
    return [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]


def parse_import(
    instructions: list[dis.Instruction], index: int, package: str
) -> tuple[str, tuple[str, ...]]:
    """Return the absolute module name and the members of the `IMPORT_NAME` at `index`.

    Raises:
        ImportError: The import is relative, and outside any package.
    """
    level, members, name = (item.argval for item in instructions[index - 2 : index + 1])
    return resolve_name("." * level + name, package), members or ()


def walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and all code objects that are nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)
