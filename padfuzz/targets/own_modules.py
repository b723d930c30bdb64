"""Finding the user's own modules among those that a target file imports. This runs in the worker."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import all_suffixes
from pathlib import Path


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python itself or to an installed package."""
    real = os.path.realpath(file)
    python = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
    return real.startswith(python) or not {"site-packages", "dist-packages"}.isdisjoint(real.split(os.sep))


def _files_of(names: list[str], folder: Path) -> Iterator[Path]:
    """The files that `import a.b.c` may run from this folder: those of a, of a.b and of a.b.c."""
    for name in names:
        candidates = [folder / name / "__init__.py", *(folder / (name + end) for end in all_suffixes())]
        yield from filter(os.path.isfile, candidates)
        folder = folder / name


def _imported_by(file: Path, folders: list[Path]) -> Iterator[Path]:
    """The files in these folders that a module's import statements name, wherever the statements stand."""
    if file.suffix != ".py":
        return
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return  # It may never be imported. If it is, Python says what is wrong with it.
    for node in ast.walk(tree):
        if not isinstance(node, (ast.Import, ast.ImportFrom)):
            continue
        package, places = [], folders
        if isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            if node.level:
                places = list(file.parents)[node.level - 1 : node.level]
        for alias in node.names:
            for place in places:
                yield from _files_of([*package, *alias.name.split(".")], place)


def own_modules(target: Path, loaded: Iterable[str]) -> set[Path]:
    """The files of the modules that a target file imports, directly or not, and that are not installed.

    `loaded` names the modules that running the file brought in. Import statements are followed as well,
    since one inside a function has not run yet.
    """
    files = (getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in loaded)
    waiting = [target, *(Path(file) for file in files if isinstance(file, str) and os.path.isfile(file))]
    folders = [Path(entry) for entry in sys.path if not is_installed(os.path.join(entry, "module.py"))]
    found: set[Path] = set()
    while waiting:
        file = waiting.pop().resolve()
        if file not in found and not is_installed(str(file)):
            found.add(file)
            waiting.extend(_imported_by(file, folders))
    return found - {target.resolve()}
