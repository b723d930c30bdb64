"""The generator: it draws plans from the patterns that lie within what was asked for.

`Scope` works out in advance which patterns, opsets and types are possible. Each draw then picks among those,
and has each op draw a step that fits its input. So a plan is valid by construction.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from padfuzz.errors import InputError, unknown
from padfuzz.model.opsets import NEWEST, versions_of
from padfuzz.model.plan import DTYPES, Plan, Tensor
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import Choices, Sizes
from padfuzz.strategies._choices import SeededChoices
from padfuzz.strategies._copies import Copy, beside, draw_copy_count
from padfuzz.strategies._graph import draw_graph
from padfuzz.strategies._growth import grown_pattern
from padfuzz.strategies._patterns import FREE, INVALID, OPS, PATTERNS, REPEATED_NAMES, VALID, Pattern
from padfuzz.strategies._sizes import draw_shape, with_small_values
from padfuzz.strategies._spelling import draw_storage, spelt
from padfuzz.strategies._tapes import Tape, choices_of_graph, start_again, tape_that_picks
from padfuzz.strategies._typing import TypedPattern

# In these tables, an option that is listed twice, or has twice the share, is twice as likely.
_DTYPE_SHARES = {"float32": 25, "float16": 4, "float64": 3, "uint8": 2, "int8": 2}
_SIGNS = ("positive", "negative", "negative", "mixed", "mixed")
_SIGNS_IN_LAYERS = ("mixed", *_SIGNS, "mixed")
_OPSET_SHARES = {13: 9, 19: 12, 22: 14, 18: 9, 11: 9, 10: 9, 21: 8, 6: 1, 5: 1, 2: 2, 1: 2}
"""The opsets that models use get most cases, and the oldest few. `_opset_share` weighs the others."""
_LONE_PER_OTHER = 0.5  # An op that is asked for stands alone in a third of the cases or more.
_DEPLOYED_SINCE = 9  # Blocks are drawn at older opsets only on request.
_NEWER_PER_OLDER = 5  # How many further cases an opset gets at which a pattern is rewritten.
_ATTEMPTS = 500  # The inputs to try for one case. That is ample for an op that accepts one in twenty.
_ATTEMPTS_PER_TYPE = 100
"""After so many inputs, the plainest type is tried. A float16 input comes back from quantizing as float16,
which the typing does not foresee, and the next op may lack that type."""
_INPUTS_PER_GROWN_PATTERN = 4  # Many a grown pattern suits no input at all, so another one is the better try.
_SHARED_INPUT_PERCENT = 40  # Only the first input is ever symbolic, and others give further shapes.
_FREE_PER_LISTED = 0.12
"""How many graphs are grown freely for each that is drawn from a listed pattern."""


class NoAcceptedInput(InputError):
    """The ops of a pattern accepted none of the inputs that were drawn for it."""


@cache
def _opset_share(opset: int) -> int:
    """An opset's share of the cases. One at which a main op changes gets more than one between changes."""
    if opset in _OPSET_SHARES:
        return _OPSET_SHARES[opset]
    if opset == NEWEST or any(opset in versions_of(name) for name in OPS if DRAWN[name].focus):
        return 4
    return 1 if opset < 7 else 2


def _deployed(opsets: list[int]) -> list[int]:
    """Those of the opsets that deployed models have, or all of them if there is no such one."""
    return [opset for opset in opsets if opset >= _DEPLOYED_SINCE] or opsets


@dataclass(frozen=True, eq=False)  # Each Hypothesis draw hashes them all, so that must be quick.
class _Option:
    """A listed pattern with its main op chosen, and its opsets within a scope, each as often as its share."""

    pattern: TypedPattern
    opsets: tuple[int, ...]


def check_limits(ops: set[str], dtypes: set[str], opsets: list[int], max_size: int | None) -> None:
    """Raises an InputError for a limit that names something unknown or is out of range."""
    for what, given, known in (("op", ops, OPS), ("dtype", dtypes, DTYPES)):
        if strange := sorted(given - set(known)):
            raise unknown(what, strange[0], known)
    for opset in (opsets[0], opsets[-1]):
        if not 1 <= opset <= NEWEST:
            raise InputError(f"Opset {opset} is not one of 1 to {NEWEST}.")
    if max_size is not None and max_size < 1:
        raise InputError(f"max_size is {max_size}, but must be at least 1.")


class Scope:
    """The graphs that may be drawn: those of `patterns` that hold one of `ops`, within the other limits.

    A limit that is empty allows anything. Raises an InputError if the limits leave no graph. With
    `one_graph`, no case has several graphs side by side.
    """

    def __init__(
        self,
        ops: Iterable[str] = (),
        opsets: Iterable[int] = (),
        patterns: Sequence[Pattern] = VALID,
        *,
        dtypes: Iterable[str] = (),
        ranks: Iterable[int] = (),
        max_size: int | None = None,
        one_graph: bool = False,
    ) -> None:
        self._one_graph = one_graph
        self.ops = set(ops)
        self.ranks = set(ranks)
        self.max_size = max_size
        types = set(dtypes)
        allowed = sorted(set(opsets)) or list(range(1, NEWEST + 1))
        check_limits(self.ops, types, allowed, max_size)

        # These three lists hold each option as often as its share, with the simplest first.
        self.dtypes: list[str] = []
        for dtype, share in _DTYPE_SHARES.items():
            if not types or dtype in types:
                self.dtypes += [dtype] * share
        self.weighted_opsets: list[int] = []
        for opset in dict.fromkeys((*_OPSET_SHARES, *allowed)):
            if opset in allowed:
                self.weighted_opsets += [opset] * _opset_share(opset)
        listed = [
            option for pattern in patterns if pattern is not FREE for option in self._options_of(pattern)
        ]

        if not listed and tuple(patterns) != (FREE,):
            limited = " with these types and ranks" if types or self.ranks else ""
            held = " or ".join(sorted(self.ops)) or "any op"
            for name in sorted(self.ops):
                if (until := DRAWN[name].until) and until < allowed[0]:
                    raise InputError(f"{name} is deprecated after opset {until}.")
            raise InputError(f"No such graph holds {held} at opset {allowed[-1]} or below{limited}.")
        self._options: list[_Option | None] = [*listed]  # None stands for a graph that is grown freely.
        if FREE in patterns:
            self._options += [None] * max(1, round(_FREE_PER_LISTED * len(listed)))
        lone = [option for option in listed if len(option.pattern.steps) == 1]
        if self.ops and lone:
            others = len(self._options) - len(lone)
            copies = math.ceil(_LONE_PER_OTHER * others / len(lone))
            self._options += lone * (copies - 1)

    def _options_of(self, pattern: Pattern) -> list[_Option]:
        """A listed pattern with each of its main ops that lies within this scope, as often as its share."""
        main_index, shares = next(
            (i, use.ops) for i, use in enumerate(pattern.steps) if isinstance(use.ops, dict)
        )
        options = []
        for main, share in shares.items():
            ops = [use.names for use in pattern.steps]
            ops[main_index] = (main,)
            if self.ops and not any(self.ops.issuperset(names) for names in ops):
                # No step is sure to have an op that was asked for, so the first that may is limited to those.
                candidates = [i for i, names in enumerate(ops) if self.ops.intersection(names)]
                if not candidates:
                    continue
                ops[candidates[0]] = tuple(name for name in ops[candidates[0]] if name in self.ops)
            if self.max_size and any(all(DRAWN[op].least_size > self.max_size for op in own) for own in ops):
                continue
            shaping = DRAWN[pattern.shaped_by or main]
            typed = TypedPattern(pattern, ops, shaping, self.dtypes, range(1, NEWEST + 1))
            opsets = [opset for opset in self.weighted_opsets if opset in typed.typings]
            if pattern.sizes is not Sizes.CORNERS:
                opsets = _deployed(opsets)
            opsets += [opset for opset in opsets if opset >= pattern.since] * _NEWER_PER_OLDER
            if opsets and self._ranks_of(typed):
                options += [_Option(typed, tuple(opsets))] * share
        return options

    def _ranks_of(self, pattern: TypedPattern) -> list[int]:
        """The ranks that a pattern's input may have within this scope."""
        if not self.ranks:
            return pattern.ranks
        return [rank for rank in pattern.ranks if rank in self.ranks]

    def seeded(self, seed: int, index: int, max_opset: int = NEWEST) -> Plan:
        """Draws a campaign's case. It depends only on the seed and its number, not on earlier draws."""
        return self.draw(SeededChoices(seed, index), max_opset)

    def starts(self, names: Collection[str], *, evenly: bool = False) -> list[Tape]:
        """Tapes that pick one of the listed patterns with these names, and its main op.

        Each is there as often as its share, or with `evenly` once.
        """
        options = self._options
        indices = [index for index, option in enumerate(options) if option and option.pattern.name in names]
        if evenly:
            indices = list({options[index]: index for index in indices}.values())
        return [tape_that_picks(index, len(options)) for index in indices]

    def draw(
        self, choices: Choices, max_opset: int = NEWEST, attempts: int = _ATTEMPTS, copies: int = 0
    ) -> Plan:
        """Draws a plan. An opset above `max_opset`, which a target does not read yet, is lowered to that.

        If some step has no op that `accepts` its input, the graph input and the steps are drawn again. After
        so many `attempts`, `NoAcceptedInput` is raised. If the pattern may have several graphs side by side,
        it has up to `copies`. By default that is drawn too.
        """
        option = choices.pick(self._options)
        if option is None:
            name = FREE.name
            plan = self._draw_freely(choices, max_opset, attempts)
        else:
            name = option.pattern.name
            opset = choices.pick(option.opsets)
            if opset > max_opset and max_opset in option.pattern.typings:
                opset = max_opset
            plan = self._draw_pattern(choices, option.pattern, opset, attempts, copies)
        if plan is None:
            raise NoAcceptedInput(
                f"The ops of the pattern {name} accept none of {attempts} inputs that were drawn for it."
            )
        return plan

    def _draw_freely(self, choices: Choices, max_opset: int, attempts: int) -> Plan | None:
        """Grows patterns until one can be drawn."""
        for attempt in range(attempts):
            if attempt:
                start_again(choices)
            opset = choices.pick(_deployed(self.weighted_opsets))
            if max_opset in self.weighted_opsets:
                opset = min(opset, max_opset)
            asked_for = [name for name in sorted(self.ops) if DRAWN[name].is_drawn_at(opset)]
            if self.ops and not asked_for:
                continue
            pattern = grown_pattern(choices, opset, asked_for)
            ops = [use.names for use in pattern.steps]
            typed = TypedPattern(pattern, ops, DRAWN[ops[0][0]], self.dtypes, [opset])
            if typed.typings and self._ranks_of(typed):
                plan = self._draw_pattern(choices, typed, opset, _INPUTS_PER_GROWN_PATTERN)
                if plan is not None:
                    return plan
        return None

    def _draw_pattern(
        self, choices: Choices, pattern: TypedPattern, opset: int, attempts: int, copies: int = 0
    ) -> Plan | None:
        """Draws a plan of a pattern, or returns None if its ops accept none of so many inputs."""
        input_dtypes = pattern.typings[opset].input_dtypes
        storage = draw_storage(choices)
        dtype = choices.pick(input_dtypes)
        is_wide = pattern.sizes is Sizes.WIDE
        if is_wide and "float32" in input_dtypes and not choices.chance(40):
            # Runtimes have their fastest kernels only for these.
            dtype = "float32"
            storage = "initializer"
        plan = None
        for attempt in range(attempts):
            if attempt == _ATTEMPTS_PER_TYPE:
                dtype = input_dtypes[0]
            of_input, of_steps = choices_of_graph(choices, 0)
            x = self._draw_input(of_input, pattern, dtype)
            if plan := draw_graph(of_steps, pattern, opset, storage, x):
                break
        if plan is None:
            return None
        plan = with_small_values(plan)
        if pattern.name in REPEATED_NAMES and not self._one_graph:
            others = []
            for position in range(1, draw_copy_count(choices, len(pattern.steps), copies)):
                shares_input = choices.chance(_SHARED_INPUT_PERCENT)
                of_input, of_steps = choices_of_graph(choices, position)
                own_x = x if shares_input else self._draw_input(of_input, pattern, dtype)
                if copy := draw_graph(of_steps, pattern, opset, storage, own_x):
                    others.append(Copy(with_small_values(copy), shares_input))
            plan = beside(plan, others)
        return spelt(choices, plan._replace(threaded=choices.chance(30 if is_wide else 2)))

    def _draw_input(self, choices: Choices, pattern: TypedPattern, dtype: str) -> Tensor:
        """Draws a case's first graph input."""
        shape = draw_shape(choices, pattern.main, pattern.sizes, choices.pick(self._ranks_of(pattern)))
        if self.max_size is not None:
            shape = tuple([min(size, self.max_size) for size in shape])
        if pattern.steps[0].channels_last:
            shape = (shape[0], *shape[2:], shape[1])
        return Tensor(
            shape, dtype, choices.pick(_SIGNS if pattern.sizes is Sizes.CORNERS else _SIGNS_IN_LAYERS)
        )


@lru_cache(maxsize=32)  # Triage asks for one for each set of ops that it explains a fault in.
def campaign_scope(
    ops: tuple[str, ...], opsets: tuple[int, ...], patterns: tuple[str, ...] = (), *, one_graph: bool = False
) -> Scope:
    """The scope of a campaign, from its ops, its opsets and the names of its patterns or groups of patterns.

    Without patterns it has all of them. The invalid models are then left out only if ops are asked for.
    """
    chosen: list[Pattern] = []
    for name in patterns:
        if name not in PATTERNS:
            raise unknown("pattern", name, PATTERNS)
        chosen += PATTERNS[name]
    if not chosen:
        chosen += VALID if ops else VALID + INVALID
    return Scope(ops, opsets, chosen, one_graph=one_graph)
