"""Guided drawing: keeping the cases on which a target did something, and drawing variants of them.

An optimizer leaves most drawn graphs unchanged, and those test no rewrite. So a timed run works as a
coverage-guided fuzzer does. What it keeps of a case is the generator's choices, and a variant makes some of
those anew. That costs no more than drawing blindly, and gives a valid case by construction.

Of the graphs that lie side by side in a case, mostly just one has reached the path. So a case of several is
taken apart: many of its variants have only one of them. One that reaches the path again is kept in its place,
and its own variants have several graphs, which all descend from that one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from typing import NamedTuple

from padfuzz.campaign.respelling import respelt
from padfuzz.campaign.sampling import is_sampled
from padfuzz.campaign.shelf import PreparedCase
from padfuzz.campaign.sources import Drawn, NumberedCase
from padfuzz.judge.target import Target
from padfuzz.model.plan import Plan
from padfuzz.strategies._choices import SeededChoices
from padfuzz.strategies._patterns import CHAINS, CORE_NAMES, PATTERNS
from padfuzz.strategies._tapes import RecordedChoices, Tape
from padfuzz.targets.base import Role

_BLIND_ONE_IN = 3  # Only a blind case can reach what no kept case is near to.
_OPENING = 200
"""How many of the guide's first cases are new ones of the core patterns, or of their chains for an optimizer.
Those cost least, and a short run should find the faults of padding and windows first."""
_RUNTIME_PERCENT = 25
"""How many of the other cases give way to variants on a runtime, which computes something for every case."""
_EVEN_PERCENT = 60
"""How many of those that remain are new cases of any pattern alike, on a runtime that rewrites graphs. Its
answers show no rewrite to follow, and each rare pattern is there for some fusion."""
_RESPELT_PERCENT = 50
"""How many of those that remain give way to the case before them in another spelling, on a fast runtime."""
_FAST_LATENCY = 0.003
"""In seconds a case. On a slower runtime, drawing and interpreting are a small part of the cost."""
_CORE_PERCENT = 42  # The core patterns have the share of the variants that they have of the blind cases.
_PERCENTS_REDRAWN = (10, 10, 25, 50)
"""How many of its parent's choices a variant makes anew. With few it mostly takes the same path, and with
many it tries that path's other conditions."""
_COPIES = (1, 1, 4, 4, 4)
"""How many graphs a variant of a lone graph has. Four cost least for each, but only a lone one takes its
parent's place."""
_TAKEN_APART_PERCENT = 60  # Some rewrites take several graphs, such as merging equal nodes.
_NEW_LINE_PERCENT = 25  # of the variants, while cases that reached a new line are waiting for theirs
_VARIANTS_PER_NEW_LINE = 8  # It is not known whether they reach that line too, so they are not kept for it.
# These three bound the memory. A kept case has a few kilobytes.
_MOST_PATHS = 256
_MOST_PATTERNS_PER_PATH = 12
_MOST_WAITING_VARIANTS = 1024


class _Kept(NamedTuple):
    """A case that variants are drawn from."""

    tape: Tape
    cost: float
    """About what a variant costs: the nodes of the case for each of its outputs."""

    @property
    def is_lone(self) -> bool:
        """Whether it has only one graph."""
        return len(self.tape.graphs) == 1


class _Parent(NamedTuple):
    """What one variant is drawn from."""

    tape: Tape
    copies: int = 0
    """How many graphs the variant has. By default that is a choice like any other."""


class _KeptByPath:
    """For each path, the latest case of each pattern that reached it."""

    def __init__(self) -> None:
        self._cases: dict[str, dict[str, _Kept]] = {}

    def add(self, path: str, pattern: str, case: _Kept) -> None:
        """Keeps a case in place of the last one of its path and pattern, so that variants wander.

        A case of several graphs does not take a lone one's place, since it is not known which of them counts.
        """
        by_pattern = self._cases.setdefault(path, {})
        if pattern in by_pattern and by_pattern[pattern].is_lone and not case.is_lone:
            return
        by_pattern[pattern] = case
        if len(by_pattern) > _MOST_PATTERNS_PER_PATH:
            del by_pattern[next(iter(by_pattern))]
        if len(self._cases) > _MOST_PATHS:
            del self._cases[next(iter(self._cases))]

    def parent(self, choices: SeededChoices) -> _Parent | None:
        """Picks a case to vary, if there is any.

        It is the cheaper of two, so that the time does not all go to a few large graphs. For those two, each
        path is as likely as any other, however rare it was.
        """
        if not self._cases:
            return None
        paths = list(self._cases.values())
        rivals = [choices.pick(list(choices.pick(paths).values())) for _ in range(2)]
        case = min(rivals, key=lambda rival: rival.cost)
        if case.is_lone:
            return _Parent(case.tape, choices.pick(_COPIES))
        if choices.chance(_TAKEN_APART_PERCENT):
            return _Parent(case.tape.with_only(choices.pick(case.tape.graphs)), copies=1)
        return _Parent(case.tape)


class Guide:
    """Keeps the cases of one seed that reached something in one target, and draws variants of them."""

    def __init__(self, drawn: Drawn, target: Target) -> None:
        self._drawn = drawn
        self._max_opset = target.max_opset
        self._percent = 100 if target.role is Role.OPTIMIZER else _RUNTIME_PERCENT
        self._respells = target.role is Role.RUNTIME and target.latency < _FAST_LATENCY
        self._to_respell: PreparedCase | None = None
        chains = {pattern.name for pattern in CHAINS}
        self._openers = drawn.scope.starts(chains if target.role is Role.OPTIMIZER else CORE_NAMES)
        self._opening_left = _OPENING if self._openers else 0
        self._even_starts: list[list[Tape]] = []
        """For a runtime that rewrites graphs, the starts of the core patterns and those of the others."""
        if target.role is Role.RUNTIME and target.passes:
            groups = (CORE_NAMES, PATTERNS.keys() - CORE_NAMES)
            self._even_starts = [drawn.scope.starts(names, evenly=True) for names in groups]
        self._of_the_core = _KeptByPath()
        self._of_the_rest = _KeptByPath()
        self._at_new_lines = deque[_Kept](maxlen=_MOST_WAITING_VARIANTS)
        """Each case that reached a new line, once for each variant that it is still to get."""

    def replacement(self, number: int, *, strict: bool) -> PreparedCase | None:
        """The case that takes the place of the seed's own with this number, or None if that one stays."""
        if is_sampled(number, _BLIND_ONE_IN):
            return None
        # The seed's own choices for this number go into the variant, so these come from another seed.
        choices = SeededChoices(-1 - self._drawn.seed, number)
        parent = self._parent(choices)
        if parent is None:
            return self._respelling(number, choices)
        recorder = RecordedChoices(self._drawn.seed, number, parent.tape, choices.pick(_PERCENTS_REDRAWN))
        plan = self._drawn.plan_by(recorder, self._max_opset, parent.copies)
        return PreparedCase(NumberedCase(number, plan, tape=recorder.tape), strict=strict)

    def offer(self, own: PreparedCase) -> None:
        """Offers one of the source's own cases, which a later number may send in another spelling."""
        if self._respells and not own.case.variant_of:
            self._to_respell = own

    def _respelling(self, number: int, choices: SeededChoices) -> PreparedCase | None:
        earlier = self._to_respell
        if earlier is None or not choices.chance(_RESPELT_PERCENT) or earlier.trial is None:
            return None
        self._to_respell = None
        trial = respelt(earlier.trial, choices, self._max_opset, self._drawn.opsets)
        return PreparedCase.respelt(number, trial) if trial else None

    def keep(self, case: NumberedCase, paths: Collection[str], nodes: int, *, reached_new_line: bool) -> None:
        """Takes note of what a case of so many nodes reached. Only a plan from the generator can be kept."""
        if case.variant_of or case.is_respelt or not isinstance(case.recipe, Plan):
            return
        if not (paths or reached_new_line):
            return
        kept = _Kept(case.tape or self._tape_of(case.number), nodes / len(case.recipe.outputs))
        pattern = case.recipe.pattern
        by_path = self._of_the_core if pattern in CORE_NAMES else self._of_the_rest
        for path in paths:
            by_path.add(path, pattern, kept)
        if reached_new_line:
            self._at_new_lines.extend([kept] * _VARIANTS_PER_NEW_LINE)

    def _parent(self, choices: SeededChoices) -> _Parent | None:
        """What to vary next, if it is a variant's turn and a case of that sort is kept.

        A tape of only the first choice stands for a new case of one pattern.
        """
        if self._opening_left:
            self._opening_left -= 1
            return _Parent(choices.pick(self._openers))
        if not choices.chance(self._percent):
            return self._even_start(choices)
        if choices.chance(_CORE_PERCENT):
            return self._of_the_core.parent(choices)
        if self._at_new_lines and choices.chance(_NEW_LINE_PERCENT):
            return _Parent(self._at_new_lines.pop().tape)  # The latest lines are the hardest to reach.
        return self._of_the_rest.parent(choices)

    def _even_start(self, choices: SeededChoices) -> _Parent | None:
        """The start of a new case of any pattern, if it is the turn of one."""
        if not (self._even_starts and choices.chance(_EVEN_PERCENT)):
            return None
        of_the_core, of_the_rest = self._even_starts
        starts = of_the_core if choices.chance(_CORE_PERCENT) else of_the_rest
        return _Parent(choices.pick(starts)) if starts else None

    def _tape_of(self, number: int) -> Tape:
        """The choices of one of the seed's own cases. Recording those of each would cost more."""
        recorder = RecordedChoices(self._drawn.seed, number)
        self._drawn.plan_by(recorder, self._max_opset)
        return recorder.tape
