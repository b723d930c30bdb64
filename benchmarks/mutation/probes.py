"""Instruments rule files, so that a run tells which statements it reached and how each condition came out."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import NamedTuple


class Probe(NamedTuple):
    """Something that can happen in a rule file: a statement is reached, or a condition has an outcome."""

    path: str
    line: int
    extent: tuple[int | None, ...] = ()
    """A condition's first column, last line and last column. It is empty for a statement."""
    outcome: bool | None = None


def condition_probe(path: str, condition: ast.expr, outcome: bool) -> Probe:
    """Returns the probe for one outcome of a condition."""
    extent = (condition.col_offset, condition.end_lineno, condition.end_col_offset)
    return Probe(path, condition.lineno, extent, outcome)


def conditions_of(node: ast.AST) -> list[ast.expr]:
    """Returns the children of a node that it takes as true or false."""
    if isinstance(node, ast.If | ast.IfExp | ast.While):
        return [node.test]
    if isinstance(node, ast.BoolOp):
        return node.values
    if isinstance(node, ast.comprehension):
        return node.ifs
    return []


def does_work(statement: ast.AST) -> bool:
    """Whether a node is a statement, and neither an import nor a docstring."""
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return False
    return isinstance(statement, ast.stmt) and not isinstance(statement, ast.Import | ast.ImportFrom)


class _Instrumenter(ast.NodeTransformer):
    """Adds calls of the two built-in functions that `hosted.py` defines, and numbers the probes."""

    def __init__(self, path: str, tree: ast.Module, probes: list[Probe]) -> None:
        self._path = path
        self._probes = probes
        self._conditions = {condition for node in ast.walk(tree) for condition in conditions_of(node)}

    def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
        self.generic_visit(node)
        number = ast.Constant(len(self._probes))
        if isinstance(node, ast.stmt) and does_work(node):
            self._probes.append(Probe(self._path, node.lineno))
            return [ast.Expr(ast.Call(ast.Name("_probe_statement"), [number], [])), node]
        if isinstance(node, ast.expr) and node in self._conditions:
            self._probes += [condition_probe(self._path, node, outcome) for outcome in (False, True)]
            return ast.Call(ast.Name("_probe_condition"), [number, node], [])
        return node


def instrument(sources: Mapping[str, str]) -> tuple[dict[str, str], list[Probe]]:
    """Returns the instrumented text of each file, and the probes in the order of their numbers."""
    probes: list[Probe] = []
    instrumented = {}
    for path, source in sources.items():
        tree = ast.parse(source)
        _Instrumenter(path, tree, probes).visit(tree)
        instrumented[path] = ast.unparse(tree)
    return instrumented, probes
