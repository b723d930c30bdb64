"""Reads the functions of an optimizer's source file, and puts a probe before each of their statements.

This runs in the worker, whose Python may read syntax that padfuzz's own does not.
"""

from __future__ import annotations

import ast
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Union

PROBES = "__padfuzz_probes__"
"""The global that an instrumented module needs. A statement's probe is `PROBES[its first line]`."""
_REWRITE = "rewrite"  # In ONNX Script and in OnnxSlim, the method in which a rule's class changes the graph.
_LOGGING = {"print", "log", "logger", "logging", "warnings"}

_Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def instrument(tree: ast.Module, source: str) -> list[dict[str, Any]]:
    """Adds probes to a module's tree, and returns an outline of each function and method.

    Every line keeps its number. An outline has the fields of `campaign.reach.FunctionReach` that can be read
    from the source. A function inside another is part of that one.
    """
    lines = source.split("\n")
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    partners = _partners(tree)
    outlines = []
    for function, owner in _functions(tree, None):
        rewriter = _rewriting_class(owner, classes) if owner else None
        uses = _names_in(function.body) | partners[function.name]
        if owner:
            uses |= _names_in(owner.bases)
        probing = _Probing()
        function.body = probing.block(function.body)
        # A rule's class has one method that changes the graph. The others only decide whether to.
        may_rewrite = rewriter is None or function.name == _REWRITE
        outlines.append(
            {
                "name": f"{owner.name}.{function.name}" if owner else function.name,
                "rule": (rewriter or owner or function).name,
                "line": function.lineno,
                "source": textwrap.dedent("\n".join(lines[function.lineno - 1 : function.end_lineno])),
                "uses": sorted(uses),
                "unreached": probing.statements,
                "actions": probing.actions if may_rewrite else [],
            }
        )
    return outlines


def _functions(node: ast.AST, owner: ast.ClassDef | None) -> Iterator[tuple[_Function, ast.ClassDef | None]]:
    """The functions under a node that are in no other function, each with its outermost class."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _FUNCTIONS):
            yield child, owner
        elif isinstance(child, ast.ClassDef):
            yield from _functions(child, owner or child)
        elif not isinstance(child, ast.expr):
            yield from _functions(child, owner)


def _names_in(nodes: list) -> set[str]:
    """The names by which this code may refer to a function or a class, as `name` or as `module.name`."""
    names = set()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
    return names


def _partners(tree: ast.Module) -> defaultdict[str, set[str]]:
    """For each function that a call such as `RewriteRule(pattern, replace, check)` names, the others."""
    partners: defaultdict[str, set[str]] = defaultdict(set)
    for statement in tree.body:
        if isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Call) and any(name.endswith("Rule") for name in _names_in([node.func])):
                names = _names_in([*node.args, *node.keywords])
                for name in names:
                    partners[name] |= names
    return partners


def _rewriting_class(owner: ast.ClassDef, classes: dict[str, ast.ClassDef]) -> ast.ClassDef | None:
    """The class in this file from which a class has its `rewrite` method, if there is one."""
    if any(isinstance(node, _FUNCTIONS) and node.name == _REWRITE for node in owner.body):
        return owner
    for base in owner.bases:
        parent = classes.get(base.id) if isinstance(base, ast.Name) else None
        if parent and parent.lineno < owner.lineno and (found := _rewriting_class(parent, classes)):
            return found
    return None


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements directly inside a statement, in the order of the source."""
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    blocks = [getattr(statement, "body", []), *(clause.body for clause in clauses)]
    blocks += [getattr(statement, "orelse", []), getattr(statement, "finalbody", [])]
    return [block for block in blocks if block]


def _is_declaration(statement: ast.stmt) -> bool:
    """Whether a statement is a definition, a declaration or a docstring, and so nothing to test."""
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    return isinstance(statement, (*_FUNCTIONS, ast.ClassDef, ast.Global, ast.Nonlocal))


def _is_action(statement: ast.stmt, *, starts_block: bool) -> bool:
    """Whether a statement may change a graph, or return a new part of one.

    Tests, logging and setting a local variable do neither. Nor does a `return` that just gives up.
    """
    if isinstance(statement, ast.Return):
        if isinstance(statement.value, ast.Name):
            return not starts_block
        return not isinstance(statement.value, (type(None), ast.Constant))
    if isinstance(statement, ast.Expr):
        return _LOGGING.isdisjoint(_names_in([getattr(statement.value, "func", statement.value)]))
    if isinstance(statement, (ast.Assign, ast.Delete)):
        return any(isinstance(target, (ast.Attribute, ast.Subscript)) for target in statement.targets)
    return isinstance(statement, ast.AugAssign)


def _probe(statement: ast.stmt) -> ast.stmt:
    """The statement `PROBES[line]`, on the first line of this one."""
    line = statement.lineno
    at: dict[str, Any] = {"lineno": line, "end_lineno": line, "col_offset": 0, "end_col_offset": 0}
    probes = ast.Name(PROBES, ast.Load(), **at)
    return ast.Expr(ast.Subscript(probes, ast.Constant(line, **at), ast.Load(), **at), **at)


class _Probing:
    """Puts probes into one function, and lists the statements that have one."""

    def __init__(self) -> None:
        self.statements: list[tuple[int, int, int]] = []
        """Each one's first and last line, and the first line of the one before it in its block, or 0."""
        self.actions: list[int] = []
        """The first lines of those that may change a graph."""
        self._last_line = 0
        """The last line that holds any of the code so far."""

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """Returns the statements with their probes. Their inner blocks are changed in place."""
        probed = []
        previous = 0
        for statement in statements:
            # In `if done: return`, the line has run even if its second statement has not.
            has_own_line = statement.lineno > self._last_line
            if has_own_line and not _is_declaration(statement):
                probed.append(_probe(statement))
                self.statements.append((statement.lineno, statement.end_lineno or 0, previous))
                previous = statement.lineno
                if _is_action(statement, starts_block=statement is statements[0]):
                    self.actions.append(statement.lineno)
            elif has_own_line:
                previous = 0
            probed.append(statement)
            self._enter(statement)
        return probed

    def _enter(self, statement: ast.stmt) -> None:
        """Puts probes into the blocks inside a statement."""
        self._last_line = statement.lineno
        for block in _blocks(statement):
            self._last_line = max(self._last_line, _last_line_before(statement, block[0]))
            block[:] = self.block(block)
        self._last_line = statement.end_lineno or 0


def _last_line_before(statement: ast.AST, first: ast.stmt) -> int:
    """The last line of a compound statement's own code, such as its test, that comes before a block."""
    start = (first.lineno, first.col_offset)
    last = 0
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.stmt):
            continue
        if hasattr(child, "body") or not hasattr(child, "lineno"):  # A clause, or a list of parameters.
            last = max(last, _last_line_before(child, first))
        elif (child.lineno, child.col_offset) < start:  # type: ignore[attr-defined]
            last = max(last, child.end_lineno)  # type: ignore[attr-defined]
    return last
