"""The generator: it draws plans from the patterns that lie within what was asked for.

`Scope` works out in advance which patterns, opsets and types are possible. Each draw then picks among those,
and has each op draw a step that fits its input. So a plan is valid by construction.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from padfuzz.errors import InputError, unknown
from padfuzz.model.edits import numbered
from padfuzz.model.opsets import NEWEST, versions_of
from padfuzz.model.plan import DTYPES, Plan, Step, Tensor
from padfuzz.ops import DRAWN
from padfuzz.ops.core.ambiguities import OF_THE_SHAPE
from padfuzz.ops.core.base import Choices, Family, Sizes, StepRequest
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Undefined
from padfuzz.strategies._choices import SeededChoices
from padfuzz.strategies._patterns import INPUT, INVALID, PATTERNS, SECOND_INPUT, VALID, Pattern, Use
from padfuzz.strategies._sizes import RANKS, draw_shape, with_small_values


def _names(use: Use) -> tuple[str, ...]:
    """The ops that a step of a pattern may have."""
    return (use.ops,) if isinstance(use.ops, str) else tuple(use.ops)


OPS = tuple(dict.fromkeys(op for pattern in VALID for use in pattern.steps for op in _names(use)))
"""The ops that some pattern of valid models has."""
# In these tables, an option that is listed twice, or has twice the share, is twice as likely.
_DTYPE_SHARES = {"float32": 25, "float16": 4, "float64": 3, "uint8": 2, "int8": 2}
_SIGNS = ("positive", "negative", "negative", "mixed", "mixed")
_SIGNS_IN_LAYERS = ("mixed", *_SIGNS, "mixed")
_STORAGES = (*["initializer"] * 6, "node", "input")
_OPSET_SHARES = {13: 9, 19: 12, 22: 14, 18: 9, 11: 9, 10: 9, 21: 8, 6: 1, 5: 1, 2: 2, 1: 2}
"""The opsets that models use get most cases, and the oldest few. `_opset_share` weighs the others."""
_LONE_PER_OTHER = 0.5  # An op that is asked for stands alone in a third of the cases or more.
_DEPLOYED_SINCE = 9  # Blocks are drawn at older opsets only on request.
_ATTEMPTS = 500  # The inputs to try for one case. That is ample for an op that accepts one in twenty.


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


class _Typing(NamedTuple):
    """The types with which a pattern can be drawn at one opset."""

    input_dtypes: list[str]
    """The types that its input may have, each as often as its share."""
    options: list[dict[str, list[Family]]]
    """For each step, by the type that it is given, the ops that can take it."""
    wanted: list[tuple[str, ...]]
    """For each step, the output types that all its readers can take."""


class _Variant:
    """A pattern with its main op chosen, and all that can be worked out before drawing it.

    `ops` has the names that each step may have. It cannot be drawn if `opsets` or `ranks` is empty.
    """

    def __init__(self, pattern: Pattern, ops: Sequence[tuple[str, ...]], main: Family, scope: Scope) -> None:
        self.name = pattern.name
        self.sizes = pattern.sizes
        self.steps = pattern.steps
        self.main = main
        # For each step: the indices of the steps that read it, and the ops that those may have.
        self.readers = [[j for j, use in enumerate(self.steps) if i in use.reads] for i in range(len(ops))]
        self.reader_ops = [
            tuple(dict.fromkeys(name for j in readers for name in ops[j])) for readers in self.readers
        ]

        self.ranks = [
            rank for rank in RANKS.get(self.sizes, main.ranks) if not scope.ranks or rank in scope.ranks
        ]
        if main.lead_axes == 0 and any(DRAWN[name].lead_axes for names in ops for name in names):
            self.ranks = [rank for rank in self.ranks if rank > 2]  # Another step needs a spatial axis.

        self.typings: dict[int, _Typing] = {}
        by_usable: dict[object, _Typing] = {}  # Most opsets have the same ops and types, and so one typing.
        for opset in range(1, NEWEST + 1):
            usable = tuple(_usable_ops(names, opset) for names in ops)
            if usable not in by_usable:
                by_usable[usable] = self._typing(usable, scope.dtypes)
            if by_usable[usable].input_dtypes:
                self.typings[opset] = by_usable[usable]
        self.opsets = [opset for opset in scope.weighted_opsets if opset in self.typings]
        if self.sizes is not Sizes.CORNERS:
            self.opsets = [opset for opset in self.opsets if opset >= _DEPLOYED_SINCE] or self.opsets

    def _typing(self, usable: Sequence[_UsableOps], dtypes: Sequence[str]) -> _Typing:
        """Works back from the outputs, so that no step is given a type that a later one cannot take."""
        options: list[dict[str, list[Family]]] = [{} for _ in usable]
        wanted: list[tuple[str, ...]] = [() for _ in usable]
        for i in reversed(range(len(usable))):
            wanted[i] = tuple(dtype for dtype in dtypes if all(dtype in options[j] for j in self.readers[i]))
            for op, taken in usable[i]:
                for dtype in taken:
                    gives = op.converts_to or (dtype,)
                    suits_readers = not self.readers[i] or not set(gives).isdisjoint(wanted[i])
                    if dtype in dtypes and suits_readers:
                        options[i].setdefault(dtype, []).append(op)
        at_the_input = [options[i] for i, use in enumerate(self.steps) if INPUT in use.reads]
        input_dtypes = [dtype for dtype in dtypes if all(dtype in taken for taken in at_the_input)]
        return _Typing(input_dtypes, options, wanted)


_UsableOps = tuple[tuple[Family, tuple[str, ...]], ...]


def _usable_ops(names: Iterable[str], opset: int) -> _UsableOps:
    """Those of the ops that are drawn at an opset, each with the types that it takes there."""
    return tuple((DRAWN[name], DRAWN[name].dtypes(opset)) for name in names if opset >= DRAWN[name].since)


def _check_limits(ops: set[str], dtypes: set[str], opsets: list[int], max_size: int | None) -> None:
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

    A limit that is empty allows anything. Raises an InputError if the limits leave no graph.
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
    ) -> None:
        self.ops = set(ops)
        self.ranks = set(ranks)
        self.max_size = max_size
        types = set(dtypes)
        allowed = sorted(set(opsets)) or list(range(1, NEWEST + 1))
        _check_limits(self.ops, types, allowed, max_size)

        # These three lists hold each option as often as its share, with the simplest first.
        self.dtypes: list[str] = []
        for dtype, share in _DTYPE_SHARES.items():
            if not types or dtype in types:
                self.dtypes += [dtype] * share
        self.weighted_opsets: list[int] = []
        for opset in dict.fromkeys((*_OPSET_SHARES, *allowed)):
            if opset in allowed:
                self.weighted_opsets += [opset] * _opset_share(opset)
        self._variants = [variant for pattern in patterns for variant in self._variants_of(pattern)]

        if not self._variants:
            limited = " with these types and ranks" if types or self.ranks else ""
            held = " or ".join(sorted(self.ops)) or "any op"
            raise InputError(f"No such graph holds {held} at opset {allowed[-1]} or below{limited}.")
        lone = [variant for variant in self._variants if len(variant.steps) == 1]
        if self.ops and lone:
            others = len(self._variants) - len(lone)
            copies = math.ceil(_LONE_PER_OTHER * others / len(lone))
            self._variants += lone * (copies - 1)

    def _variants_of(self, pattern: Pattern) -> list[_Variant]:
        """A pattern's variants that lie within this scope, each as often as its share."""
        main_index, shares = next(
            (i, use.ops) for i, use in enumerate(pattern.steps) if isinstance(use.ops, dict)
        )
        variants = []
        for main, share in shares.items():
            ops = [_names(use) for use in pattern.steps]
            ops[main_index] = (main,)
            if self.ops and not any(self.ops.issuperset(names) for names in ops):
                # No step is sure to have an op that was asked for, so the first that may is limited to those.
                candidates = [i for i, names in enumerate(ops) if self.ops.intersection(names)]
                if not candidates:
                    continue
                ops[candidates[0]] = tuple(name for name in ops[candidates[0]] if name in self.ops)
            variant = _Variant(pattern, ops, DRAWN[main], self)
            if variant.opsets and variant.ranks:
                variants += [variant] * share
        return variants

    def seeded(self, seed: int, index: int, max_opset: int = NEWEST) -> Plan:
        """Draws a campaign's case. It depends only on the seed and its number, not on earlier draws."""
        return self.draw(SeededChoices(seed, index), max_opset)

    def draw(self, choices: Choices, max_opset: int = NEWEST, attempts: int = _ATTEMPTS) -> Plan:
        """Draws a plan. An opset above `max_opset`, which a target does not read yet, is lowered to that.

        If some step has no op that `accepts` its input, the graph input and the steps are drawn again. After
        so many `attempts`, `NoAcceptedInput` is raised.
        """
        variant = choices.pick(self._variants)
        opset = choices.pick(variant.opsets)
        if opset > max_opset and max_opset in variant.typings:
            opset = max_opset
        input_dtypes = variant.typings[opset].input_dtypes
        storage = choices.pick(_STORAGES)
        symbolic = choices.chance(15)
        declared = choices.chance(40) and not symbolic
        dtype = choices.pick(input_dtypes)
        is_wide = variant.sizes is Sizes.WIDE
        if is_wide and "float32" in input_dtypes and not choices.chance(40):
            # Runtimes have their fastest kernels only for these.
            dtype = "float32"
            storage = "initializer"
        for _ in range(attempts):
            plan = _draw_graph(choices, variant, opset, storage, self._draw_input(choices, variant, dtype))
            if plan is not None:
                rerun = symbolic and choices.chance(50)
                threaded = choices.chance(30 if is_wide else 2)
                plan = plan._replace(symbolic=symbolic, declared=declared, rerun=rerun, threaded=threaded)
                return with_small_values(plan)
        raise NoAcceptedInput(
            f"The ops of the pattern {variant.name} accept none of {attempts} inputs that were drawn for it."
        )

    def _draw_input(self, choices: Choices, variant: _Variant, dtype: str) -> Tensor:
        """Draws a case's first graph input."""
        shape = draw_shape(choices, variant.main, variant.sizes, choices.pick(variant.ranks))
        if self.max_size is not None:
            shape = tuple([min(size, self.max_size) for size in shape])
        if variant.steps[0].channels_last:
            shape = (shape[0], *shape[2:], shape[1])
        return Tensor(
            shape, dtype, choices.pick(_SIGNS if variant.sizes is Sizes.CORNERS else _SIGNS_IN_LAYERS)
        )


def _draw_graph(choices: Choices, variant: _Variant, opset: int, storage: str, first: Tensor) -> Plan | None:
    """Draws a variant's steps for this first input. Returns None if no op of some step accepts its input."""
    typing = variant.typings[opset]
    is_block = variant.sizes is Sizes.BLOCK
    feeds = {"x": first}
    steps: list[Step] = []
    outputs: list[str] = []
    # By the index of a step or an input: its value's name and type, and the steps that lead to that value.
    names = {INPUT: "x", SECOND_INPUT: "x1"}
    types = {INPUT: first}
    upstream: dict[int, tuple[Step, ...]] = {INPUT: ()}
    for i, use in enumerate(variant.steps):
        source = use.reads[0]
        x = types[source]
        is_last = not variant.readers[i]
        names[i] = numbered("y", len(outputs)) if is_last else numbered("t", i)
        if SECOND_INPUT in use.reads:
            types[SECOND_INPUT] = Tensor(x.shape, x.dtype, "signed-weights", most=5)
            feeds[names[SECOND_INPUT]] = types[SECOND_INPUT]
        options = [op for op in typing.options[i][x.dtype] if op.accepts(x)]
        if not options:
            return None
        op = choices.pick(options) if len(options) > 1 else options[0]
        twin = None
        if use.twin is not None:
            twin = steps[use.twin].with_tensor(1, shared=True)
            steps[use.twin] = twin
        request = StepRequest(
            opset=opset,
            inputs=tuple([names[j] for j in use.reads]),
            output=names[i],
            x=x,
            upstream=upstream[source],
            wanted=typing.wanted[i],
            readers=variant.reader_ops[i],
            # Now and then one step's constants are graph inputs, so that a fusion has all it needs but these.
            constants="input" if is_block and choices.chance(3) else storage,
            channels_last=use.channels_last,
            sizes=variant.sizes,
            keeps_shape=use.keeps_shape,
            twin=twin,
        )
        if is_last:
            steps.append(op.draw(choices, request))
            outputs += steps[i].outputs
            continue
        step, y = _draw_with_type(choices, op, request, {names[j]: types[j] for j in use.reads})
        steps.append(step)
        if use.exposed or (is_block and choices.chance(5)):
            outputs += step.outputs
        if y is None:  # Nothing can be made to fit it, and the case will have no answer anyway.
            return Plan(opset, feeds, tuple(steps), (*outputs, names[i]), pattern=variant.name)
        types[i] = y
        upstream[i] = (step, *upstream[source])
    outputs.sort(key=lambda name: not name.startswith("y"))  # Inner values that are outputs too come last.
    return Plan(opset, feeds, tuple(steps), tuple(outputs), pattern=variant.name)


def _draw_with_type(
    choices: Choices, op: Family, request: StepRequest, known: dict[str, Tensor]
) -> tuple[Step, Tensor | None]:
    """Draws a step that others will read, and returns it with its output's type, or None if it has no shape.

    A step for which the spec permits several shapes is drawn again, since its readers could not fit them all.
    """
    while True:
        step = op.draw(choices, request)
        sem = Semantics(request.opset, {})
        try:
            y = op.infer(step, [known.get(x) if isinstance(x, str) else x for x in step.inputs], sem)[0]
        except Undefined:
            return step, None
        if not sem.notes & OF_THE_SHAPE:
            return step, y


@cache
def campaign_scope(ops: tuple[str, ...], opsets: tuple[int, ...], patterns: tuple[str, ...] = ()) -> Scope:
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
    return Scope(ops, opsets, chosen)
