"""Finding the user's own modules among those that a target file imports. This runs in the worker."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import all_suffixes
from pathlib import Path


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python itself or to an installed package."""
    real = os.path.realpath(file)
    python = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
    return real.startswith(python) or not {"site-packages", "dist-packages"}.isdisjoint(real.split(os.sep))


def name_in_folder(file: str, folder: Path) -> str:
    """A module's path from the user's folder. Empty if it is elsewhere, is installed or is padfuzz's."""
    path = Path(os.path.abspath(file))
    folder = Path(os.path.abspath(folder))
    if not path.is_relative_to(folder) or is_installed(file):
        return ""
    name = path.relative_to(folder)
    return "" if _is_padfuzz(name.parts[0]) else name.as_posix()


def _is_padfuzz(module: str) -> bool:
    """Whether a module is padfuzz's. It is not the user's own, even where it runs from a checkout."""
    return module.partition(".")[0] == "padfuzz"


@cache
def _files_of(module: str, folder: Path) -> list[Path]:
    """The files that `import a.b.c` may run from this folder: those of a, of a.b and of a.b.c."""
    package, _, _ = module.rpartition(".")
    stem = os.path.join(folder, *module.split("."))
    candidates = [os.path.join(stem, "__init__.py"), *(stem + suffix for suffix in all_suffixes())]
    found = [Path(file).resolve() for file in candidates if os.path.isfile(file)]
    if package:
        found += _files_of(package, folder)
    return found


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """The statements in a node, at any depth. `ast.walk` would visit every expression too."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for statement in getattr(node, field, ()):
            yield statement
            yield from _statements(statement)


def _imported_by(file: Path, folders: list[Path]) -> Iterator[Path]:
    """The files in these folders that a module's import statements name, wherever the statements stand."""
    if file.suffix != ".py":
        return
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return  # It may never be imported. If it is, Python says what is wrong with it.
    for node in _statements(tree):
        searched = folders
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [f"{node.module}.{alias.name}" if node.module else alias.name for alias in node.names]
            if node.level:  # A relative import is searched for in one folder, that many levels up.
                searched = list(file.parents)[node.level - 1 : node.level]
        else:
            continue
        for module in modules:
            if not _is_padfuzz(module):
                for folder in searched:
                    yield from _files_of(module, folder)


def own_modules(target: Path, loaded: Iterable[str]) -> set[Path]:
    """The files of the modules that a target file imports, directly or not, and that are not installed.

    `loaded` names the modules that running the file brought in. Import statements are followed as well,
    since one inside a function has not run yet.
    """
    modules = (sys.modules[name] for name in loaded if not _is_padfuzz(name))
    # `__dict__` is read directly, since asking a lazy module for an attribute may import more.
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    waiting = [Path(file).resolve() for file in files if isinstance(file, str) and os.path.isfile(file)]
    waiting.append(target.resolve())
    folders = [Path(entry) for entry in sys.path if not is_installed(os.path.join(entry, "module.py"))]
    found: set[Path] = set()
    while waiting:
        file = waiting.pop()
        if file not in found and not is_installed(str(file)):
            found.add(file)
            waiting.extend(_imported_by(file, folders))
    return found - {target.resolve()}
