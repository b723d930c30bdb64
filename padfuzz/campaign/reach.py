"""Which lines of an optimizer's Python a campaign has run, and which of the others are worth a look.

A *rule* is a function or a class at the top of a file. A class that inherits its `rewrite` method is part of
the class that defines it. A rule has *fired* if one of its statements that may change a graph ran on a case
that was rewritten, and on none that was left alone. So a rule that looks at every graph, and changes none,
has not.
"""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

_ENTRY_POINT = "optimize"


class Statement(NamedTuple):
    """Where a statement is in its file."""

    first_line: int
    last_line: int
    """The end of the whole statement, with any blocks inside it."""
    follows: int
    """The first line of the statement before it in its block, or 0."""


class FunctionReach(msgspec.Struct, kw_only=True):
    """A function or method that has run, and what is known of its statements. Each goes by its first line."""

    file: str
    name: str
    rule: str
    """The name of the rule that it is part of."""
    line: int
    """The line of its `def`, at which `source` starts."""
    source: str
    uses: list[str]
    """The names in its code, its class's bases, and the functions that it is made into a rule with."""
    unreached: list[Statement]
    actions: list[int]
    """The statements that may change a graph, less those that have run on a case that was left alone."""
    rewriting: list[int] = []
    """Those of them that have run on a case that was rewritten. If there is one, its rule has fired."""
    saw_rewritten: bool = False
    saw_left_alone: bool = False
    """Whether it has run at all on a case that the optimizer changed, and on one that it did not."""

    def joined(self, other: FunctionReach) -> FunctionReach:
        """What two jobs or shards know of it together."""
        actions = set(self.actions) & set(other.actions)
        return replace(
            self,
            source=self.source or other.source,
            unreached=sorted(set(self.unreached) & set(other.unreached)),
            actions=sorted(actions),
            rewriting=sorted(actions & {*self.rewriting, *other.rewriting}),
            saw_rewritten=self.saw_rewritten or other.saw_rewritten,
            saw_left_alone=self.saw_left_alone or other.saw_left_alone,
        )


class UnreachedLines(msgspec.Struct):
    """Consecutive lines of a rule that has fired, none of which any case ran."""

    file: str
    function: str
    first_line: int
    last_line: int
    source: str


class _Rule(NamedTuple):
    """Identifies a rule."""

    file: str
    name: str


class Reach(msgspec.Struct):
    """The functions of one optimizer that have run. It can be added up across tasks and shards."""

    functions: dict[str, FunctionReach] = {}
    """By a key that changes with the function's file, position and text."""

    def __add__(self, other: Reach) -> Reach:
        functions = dict(self.functions)
        for key, function in other.functions.items():
            functions[key] = functions[key].joined(function) if key in functions else function
        return Reach(functions)

    def unreached(self) -> list[UnreachedLines]:
        """The lines that no case ran in the rules that fired and in their helpers, in the source's order."""
        listed = self._listed()
        lines = [each for key in listed for each in _ranges(self.functions[key])]
        return sorted(lines, key=lambda each: (each.file, each.first_line))

    def unfired(self) -> list[str]:
        """The rules that ran only in part, and neither fired nor helped one that did, as "file: name"."""
        rules = self._by_rule()
        listed = self._listed()
        return [
            f"{rule.file}: {rule.name}"
            for rule, keys in sorted(rules.items())
            if listed.isdisjoint(keys) and any(self.functions[key].unreached for key in keys)
        ]

    def trimmed(self, *, keep_unfired: bool) -> Reach:
        """A copy for a report, without the names and the source text that merging does not need."""
        rule_names = {function.rule for function in self.functions.values()}
        listed = self._listed()
        functions = {}
        for key, function in sorted(self.functions.items()):
            if not function.unreached or not (keep_unfired or key in listed):
                function = replace(function, source="")
            if not keep_unfired:
                function = replace(function, uses=[name for name in function.uses if name in rule_names])
            functions[key] = function
        return Reach(functions)

    def _by_rule(self) -> dict[_Rule, list[str]]:
        """The keys of each rule's functions."""
        rules = defaultdict(list)
        for key, function in self.functions.items():
            rules[_Rule(function.file, function.rule)].append(key)
        return rules

    def _listed(self) -> set[str]:
        """The keys of the functions that ran on a rewritten case, in rules that fired or that those use."""
        rules = self._by_rule()
        functions = {rule: [self.functions[key] for key in keys] for rule, keys in rules.items()}
        fired = {rule for rule in rules if any(function.rewriting for function in functions[rule])}
        entry_points = {rule for rule in rules if rule.name == _ENTRY_POINT}
        # A rule decides for itself: it has also run on a case that it left alone. A helper may not have.
        deciding = {rule for rule in fired if any(function.saw_left_alone for function in functions[rule])}

        found: set[_Rule] = set()
        waiting = list(fired | entry_points)
        while waiting:
            rule = waiting.pop()
            if rule in found:
                continue
            found.add(rule)
            # An `optimize` that leaves the deciding to other rules calls them all, fired or not.
            if rule not in entry_points or deciding <= entry_points:
                names = {name for function in functions[rule] for name in function.uses}
                waiting += _named(names, rule.file, rules)
        return {key for rule in found for key in rules[rule] if self.functions[key].saw_rewritten}


def _named(names: set[str], file: str, rules: Iterable[_Rule]) -> list[_Rule]:
    """The rules that these names mean in a file. One of that file hides others of its name."""
    candidates = [rule for rule in rules if rule.name in names]
    local = {rule.name for rule in candidates if rule.file == file}
    return [rule for rule in candidates if rule.file == file or rule.name not in local]


def _ranges(function: FunctionReach) -> Iterator[UnreachedLines]:
    """A function's unreached statements, with neighbours in one block joined."""
    runs: list[list[Statement]] = []
    for statement in function.unreached:
        if runs and statement.first_line <= runs[-1][-1].last_line:
            continue  # It is inside a statement that never started.
        if runs and statement.follows == runs[-1][-1].first_line:
            runs[-1].append(statement)
        else:
            runs.append([statement])
    lines = function.source.split("\n")
    for run in runs:
        first, last = run[0].first_line, run[-1].last_line
        text = "\n".join(lines[first - function.line : last - function.line + 1])
        yield UnreachedLines(function.file, function.name, first, last, textwrap.dedent(text))
