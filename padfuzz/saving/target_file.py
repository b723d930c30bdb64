"""Telling whether a function is the one that `--target` would take from the file that defines it."""

from __future__ import annotations

import ast
import inspect
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from padfuzz.judge.function import file_of
from padfuzz.targets.own_modules import is_installed
from padfuzz.targets.user_file import entry_points


def target_file_of(function: Callable[..., Any]) -> Path | None:
    """The user's file that offers just this function as a target, if it is safe to run that file again.

    The file may still behave differently on its own, as when a test has patched it. The caller must try it.
    """
    if not inspect.isfunction(function):
        return None
    path = file_of(function)
    # The name of an `__init__.py` would not tell one package's findings from another's.
    if path is None or path.name == "__init__.py" or is_installed(str(path)):
        return None
    names = inspect.unwrap(function).__globals__
    source = path.read_bytes()
    if [names[name] for name in entry_points(names, source)] != [function]:
        return None
    return None if _is_called_on_import(names, source) else path


def _is_called_on_import(names: dict[str, Any], source: bytes) -> bool:
    """Whether this call comes from the top level of a module, and is not under its `__main__` guard.

    A worker that loaded such a file would repeat the call, and start another worker.
    """
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals is names and frame.f_code.co_name == "<module>":
            return not any(_is_main_guard_of(statement, line) for statement in ast.parse(source).body)
    return False


def _is_main_guard_of(statement: ast.stmt, line: int) -> bool:
    if not isinstance(statement, ast.If) or ast.unparse(statement.test) != "__name__ == '__main__'":
        return False
    return statement.lineno <= line <= (statement.body[-1].end_lineno or 0)
