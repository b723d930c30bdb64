"""The mutation operators: every small edit that can be made to a rule file, and drawing some by seed."""

from __future__ import annotations

import ast
import hashlib
import random
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from mutation.probes import Probe, condition_probe, conditions_of, does_work

_OTHER_FUNCTION = {
    "min": "max",
    "max": "min",
    "minimum": "maximum",
    "maximum": "minimum",
    "any": "all",
    "all": "any",
}
_OTHER_ARITHMETIC: dict[type, type[ast.operator]] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mod,
    ast.Mod: ast.FloorDiv,
}
_OTHER_COMPARISON: dict[type, tuple[type[ast.cmpop], bool]] = {
    ast.Lt: (ast.LtE, False),
    ast.LtE: (ast.Lt, True),
    ast.Gt: (ast.GtE, False),
    ast.GtE: (ast.Gt, True),
    ast.Eq: (ast.GtE, False),
    ast.NotEq: (ast.Gt, True),
}
"""What a comparison of numbers becomes, and the only outcome of the original that this can change."""
_OTHER_DEFAULT = {"NOTSET": "VALID", "constant": "edge"}
_EXITS = (ast.Return, ast.Continue, ast.Break, ast.Raise)


class Mutant(NamedTuple):
    """One edit of one rule file."""

    path: str
    line: int
    kind: str
    start: int
    end: int
    """`start` and `end` delimit the replaced text, in bytes of the file."""
    before: str
    after: str
    gates: tuple[Probe, ...]
    """The mutant behaves like the original in a run in which none of these happens."""

    @property
    def optimizer(self) -> str:
        """The name of the package that it edits."""
        return self.path.partition("/")[0]

    @property
    def id(self) -> str:
        """A name that depends only on the edit, so that it is the same under every seed."""
        digest = hashlib.sha256(f"{self.path} {self.start} {self.end} {self.after}".encode()).hexdigest()
        return f"{PurePosixPath(self.path).stem.strip('_')}-{self.line}-{digest[:4]}"

    def applied_to(self, source: str) -> str:
        """Returns the file's text with this edit."""
        data = source.encode()
        return (data[: self.start] + self.after.encode() + data[self.end :]).decode()


Site = list[Mutant]
"""The mutants of one kind at one place, such as a number made one larger and one smaller."""


class _Edit(NamedTuple):
    """What an operator proposes for a node."""

    kind: str
    replacements: list[str]
    only_if: bool | None = None
    """If the node is a condition: its only outcome that the edit can change."""


def _is_number(node: ast.AST) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return _is_number(node.operand)
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def _called_name(node: ast.AST) -> str:
    """The last name of the function that a node calls, or the empty string."""
    if not isinstance(node, ast.Call):
        return ""
    return ast.unparse(node.func).rpartition(".")[2]


def _is_not_logic(node: ast.AST) -> bool:
    """Whether a node is logging, a message, an assertion or a pattern's rank among the others."""
    if isinstance(node, ast.Call):
        return _called_name(node) == "fail" or ast.unparse(node.func).startswith(("logger.", "logging."))
    if isinstance(node, ast.keyword):
        return node.arg == "priority"
    if isinstance(node, ast.stmt) and not does_work(node):
        return True
    return isinstance(node, ast.JoinedStr | ast.Raise | ast.Assert)


def _dropped_guard(node: ast.expr, parent: ast.AST) -> Iterator[_Edit]:
    """Gives a condition the constant outcome with which it no longer holds the rewrite back."""
    if node not in conditions_of(parent) or isinstance(node, ast.BoolOp | ast.Constant):
        return
    if isinstance(parent, ast.BoolOp):
        outcome = isinstance(parent.op, ast.And)
    elif isinstance(parent, ast.If):
        outcome = not isinstance(parent.body[-1], _EXITS)
    else:
        outcome = isinstance(parent, ast.comprehension)
    replacement = str(outcome)
    if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):  # Later lines need its variable.
        replacement = f"(({ast.unparse(node)}) {'or' if outcome else 'and'} {outcome})"
    yield _Edit("dropped guard", [replacement], only_if=not outcome)


def _changed_comparison(node: ast.expr, parent: ast.AST) -> Iterator[_Edit]:
    """Moves the boundary of a comparison of numbers, and negates any other test of equality."""
    if not isinstance(node, ast.Compare) or len(node.ops) != 1 or type(node.ops[0]) not in _OTHER_COMPARISON:
        return
    operator = node.ops[0]
    other, outcome = _OTHER_COMPARISON[type(operator)]
    only_if: bool | None = outcome
    of_numbers = any(_is_number(x) or _called_name(x) == "len" for x in (node.left, *node.comparators))
    if isinstance(operator, ast.Eq | ast.NotEq) and not of_numbers:
        other = ast.NotEq if isinstance(operator, ast.Eq) else ast.Eq
        only_if = None
    yield _Edit(
        "changed comparison", [ast.unparse(ast.Compare(node.left, [other()], node.comparators))], only_if
    )


def _changed_constant(node: ast.expr, parent: ast.AST) -> Iterator[_Edit]:
    """Makes a whole number one off, and gives a default, a flag or a float another value."""
    if not (isinstance(node, ast.Constant) or _is_number(node)) or _is_number(parent):
        return
    value = ast.literal_eval(node)
    is_lookup = isinstance(parent, ast.Call) and _called_name(parent).startswith("get")
    is_default = isinstance(parent, ast.arguments) or (is_lookup and node in getattr(parent, "args", [])[1:])
    if isinstance(value, bool):
        if not isinstance(parent, ast.Return):  # That would be its guard, dropped once more.
            yield _Edit("wrong default" if is_default else "wrong constant", [str(not value)])
    elif isinstance(value, int):
        yield _Edit("wrong default" if is_default else "off by one", [str(value + 1), str(value - 1)])
    elif isinstance(value, float):
        # 1e-3 is the epsilon of other frameworks, so it is the likely mistake for a small number.
        other = 1e-3 if 0 < value < 1e-3 else value + 1
        yield _Edit("wrong default" if is_default else "wrong constant", [str(other)])
    elif is_default and value in _OTHER_DEFAULT:
        yield _Edit("wrong default", [repr(_OTHER_DEFAULT[value])])


def _changed_arithmetic(node: ast.expr, parent: ast.AST) -> Iterator[_Edit]:
    """Exchanges an operator for its counterpart. Lists and texts have none."""
    if not isinstance(node, ast.BinOp) or type(node.op) not in _OTHER_ARITHMETIC:
        return
    if not any(_is_text(x) or isinstance(x, ast.List | ast.Tuple) for x in (node.left, node.right)):
        changed = ast.BinOp(node.left, _OTHER_ARITHMETIC[type(node.op)](), node.right)
        yield _Edit("changed operator", [f"({ast.unparse(changed)})"])


def _swapped_operands(node: ast.expr, parent: ast.AST) -> Iterator[_Edit]:
    """Swaps the two operands of an operator, or the two items of a list. A sum may be a concatenation."""
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Mult):
        operands = (node.left, node.right)
        commutes = isinstance(node.op, ast.Add) and any(map(_is_number, operands))
        if not commutes and not any(map(_is_text, operands)):
            yield _Edit("swapped operands", [f"({ast.unparse(ast.BinOp(node.right, node.op, node.left))})"])
    elif isinstance(node, ast.List | ast.Tuple) and len(node.elts) == 2 and isinstance(node.ctx, ast.Load):
        swapped = type(node)(node.elts[::-1], node.ctx)
        if ast.dump(swapped) != ast.dump(node):
            yield _Edit("swapped operands", [ast.unparse(swapped)])


def _other_function(node: ast.expr, parent: ast.AST) -> Iterator[_Edit]:
    """Exchanges min and max, and any and all."""
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
        owner, dot, name = ast.unparse(node).rpartition(".")
        if name in _OTHER_FUNCTION:
            yield _Edit("other function", [owner + dot + _OTHER_FUNCTION[name]])


_OPERATORS = (
    _dropped_guard,
    _changed_comparison,
    _changed_constant,
    _changed_arithmetic,
    _swapped_operands,
    _other_function,
)


class _SiteFinder:
    """Walks one file, and keeps track of the probes behind which each node lies."""

    def __init__(self, path: str, source: str) -> None:
        self._path = path
        self._data = source.encode()
        self._line_starts = [0]
        for line in self._data.splitlines(keepends=True):
            self._line_starts.append(self._line_starts[-1] + len(line))

    def below(self, parent: ast.AST, gates: tuple[Probe, ...]) -> Iterator[Site]:
        """Yields the sites within a node that is evaluated only if one of `gates` happens."""
        annotations = [getattr(parent, field, None) for field in ("annotation", "returns")]
        for node in ast.iter_child_nodes(parent):
            if node in annotations or _is_not_logic(node):
                continue
            if isinstance(parent, ast.FunctionDef) and node is parent.args:
                yield from self._defaults(parent)
                continue
            own_gates = gates
            is_condition = isinstance(node, ast.expr) and node in conditions_of(parent)
            if isinstance(node, ast.stmt):
                own_gates = (Probe(self._path, node.lineno),)
            elif isinstance(node, ast.expr):
                if is_condition:
                    own_gates = tuple(condition_probe(self._path, node, x) for x in (False, True))
                yield from self._at(node, parent, own_gates, is_condition=is_condition)
            yield from self.below(node, own_gates)

    def _defaults(self, function: ast.FunctionDef) -> Iterator[Site]:
        """Yields the sites of the defaults that a function reads. They matter only when it is called."""
        arguments = function.args
        read = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        gates = tuple(Probe(self._path, node.lineno) for node in function.body if does_work(node))[:1]
        for argument, default in zip(reversed(arguments.args), reversed(arguments.defaults), strict=False):
            if argument.arg in read:
                yield from self._at(default, arguments, gates, is_condition=False)

    def _at(
        self, node: ast.expr, parent: ast.AST, gates: tuple[Probe, ...], *, is_condition: bool
    ) -> Iterator[Site]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self._line_starts[node.lineno - 1] + node.col_offset
        end = self._line_starts[node.end_lineno - 1] + node.end_col_offset
        before = " ".join(self._data[start:end].decode().split())
        for operator in _OPERATORS:
            for kind, replacements, only_if in operator(node, parent):
                if node.end_lineno != node.lineno and operator is not _dropped_guard:
                    continue  # A guard is dropped by one word, however many lines it takes.
                narrowed = gates
                if is_condition and only_if is not None:
                    narrowed = (condition_probe(self._path, node, only_if),)
                yield [
                    Mutant(self._path, node.lineno, kind, start, end, before, after, narrowed)
                    for after in replacements
                ]


def sites_of(sources: Mapping[str, str]) -> list[Site]:
    """Returns every site in these files, which are given as text by path."""
    return [
        site
        for path, source in sources.items()
        for site in _SiteFinder(path, source).below(ast.parse(source), ())
    ]


def draw_mutants(sites: list[Site], seed: int, count: int) -> list[Mutant]:
    """Draws one mutant at each of `count` sites, uniformly. A larger count begins with the same ones."""
    generator = random.Random(seed)
    shuffled = generator.sample(sites, len(sites))
    return [generator.choice(site) for site in shuffled[:count]]
