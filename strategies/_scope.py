"""The generator: draws a plan from the patterns that lie within what was asked for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from padfuzz.errors import InputError, unknown
from padfuzz.model.opsets import NEWEST, versions_of
from padfuzz.model.plan import DTYPES, Plan, Step, Tensor
from padfuzz.ops import DRAWN
from padfuzz.ops.core.ambiguities import OF_THE_SHAPE
from padfuzz.ops.core.base import Choices, Family, Place, Sizes
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Undefined
from padfuzz.strategies._choices import SeededChoices
from padfuzz.strategies._patterns import INPUT, INVALID, PATTERNS, SECOND_INPUT, VALID, Pattern, Use
from padfuzz.strategies._sizes import RANKS, draw_shape, with_small_values


def _names(use: Use) -> tuple[str, ...]:
    return (use.ops,) if isinstance(use.ops, str) else tuple(use.ops)


OPS = tuple(dict.fromkeys(op for pattern in VALID for use in pattern.steps for op in _names(use)))
_DTYPE_SHARES = {"float32": 25, "float16": 4, "float64": 3, "uint8": 2, "int8": 2}
_SIGNS = ("positive", "negative", "negative", "mixed", "mixed")
_STORAGES = (*["initializer"] * 6, "node", "input")
_LONE_PER_OTHER = 0.5  # An op that is asked for stands alone in a third of the cases or more.
_DEPLOYED_SINCE = 9  # Blocks are drawn at older opsets only on request.
_OPSET_SHARES = {13: 9, 19: 12, 22: 14, 18: 9, 11: 9, 10: 9, 21: 8, 6: 1, 5: 1, 2: 2, 1: 2}
"""The opsets that models use get most cases, and the oldest few."""


@cache
def _opset_share(opset: int) -> int:
    changes = opset == NEWEST or any(opset in versions_of(name) for name in OPS if DRAWN[name].focus)
    return _OPSET_SHARES.get(opset, 4 if changes else 1 if opset < 7 else 2)


class _Layout(NamedTuple):
    """A pattern at one opset."""

    dtypes: list[str]
    """Those that its input may have."""
    options: list[dict[str, list[Family]]]
    """For each step, by the type that it is given, the ops that can take it."""
    wanted: list[tuple[str, ...]]


class _Variant:
    """A pattern with its main op chosen, and all that can be worked out before drawing it."""

    def __init__(self, pattern: Pattern, ops: Sequence[tuple[str, ...]], main: Family, scope: Scope) -> None:
        self.name, self.sizes, self.steps, self.main = pattern.name, pattern.sizes, pattern.steps, main
        self.readers = [[j for j, use in enumerate(self.steps) if i in use.reads] for i in range(len(ops))]
        self.next_ops = [tuple({name: None for j in readers for name in ops[j]}) for readers in self.readers]
        self.ranks = [
            rank for rank in RANKS.get(self.sizes, main.ranks) if rank in scope.ranks or not scope.ranks
        ]
        if len(ops) > 1 and main.lead_axes == 0 and any(DRAWN[op].lead_axes for names in ops for op in names):
            self.ranks = [rank for rank in self.ranks if rank > 2]
        self._known: dict[object, _Layout] = {}  # Most opsets have the same.
        layouts = {opset: self._layout(ops, opset, scope.dtypes) for opset in range(1, NEWEST + 1)}
        self.layouts = {opset: layout for opset, layout in layouts.items() if layout.dtypes}
        self.opsets = [opset for opset in scope.weighted_opsets if opset in self.layouts]
        if self.sizes is not Sizes.CORNERS:
            self.opsets = [opset for opset in self.opsets if opset >= _DEPLOYED_SINCE] or self.opsets

    def _layout(self, ops: Sequence[tuple[str, ...]], opset: int, dtypes: Sequence[str]) -> _Layout:
        """Works back from the outputs, so that no step is given a type that a later one cannot take."""
        usable = tuple(
            tuple((DRAWN[n], DRAWN[n].dtypes(opset)) for n in names if opset >= DRAWN[n].since)
            for names in ops
        )
        if usable in self._known:
            return self._known[usable]
        options: list[dict[str, list[Family]]] = [{} for _ in ops]
        wanted: list[tuple[str, ...]] = [() for _ in ops]
        for i in reversed(range(len(ops))):
            wanted[i] = tuple(d for d in dtypes if all(d in options[j] for j in self.readers[i]))
            for op, dtype in ((op, dtype) for op, taken in usable[i] for dtype in taken if dtype in dtypes):
                if not self.readers[i] or set(op.converts_to or [dtype]) & set(wanted[i]):
                    options[i].setdefault(dtype, []).append(op)
        first = [options[i] for i, use in enumerate(self.steps) if INPUT in use.reads]
        inputs = [dtype for dtype in dtypes if all(dtype in taken for taken in first)]
        return self._known.setdefault(usable, _Layout(inputs, options, wanted))


class Scope:
    """Graphs of these patterns that hold one of `ops`, within the other limits. Empty means any."""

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
        self.ops, self.ranks, self.max_size, types = set(ops), set(ranks), max_size, set(dtypes)
        allowed = sorted(set(opsets)) or list(range(1, NEWEST + 1))
        for what, given, known in (("op", self.ops, OPS), ("dtype", types, DTYPES)):
            if strange := sorted(given - set(known)):
                raise unknown(what, strange[0], known)
        if not 1 <= allowed[0] <= allowed[-1] <= NEWEST:
            raise InputError(f"Opset {allowed[0 if allowed[0] < 1 else -1]} is not one of 1 to {NEWEST}.")
        if max_size is not None and max_size < 1:
            raise InputError(f"max_size is {max_size}, but must be at least 1.")
        self.dtypes = [
            d for d, share in _DTYPE_SHARES.items() if d in types or not types for _ in range(share)
        ]
        ordered = dict.fromkeys(v for v in (*_OPSET_SHARES, *allowed) if v in allowed)
        self.weighted_opsets = [opset for opset in ordered for _ in range(_opset_share(opset))]
        self._variants = [variant for pattern in patterns for variant in self._variants_of(pattern)]
        lone = [variant for variant in self._variants if self.ops and len(variant.steps) == 1]
        if lone:
            others = len(self._variants) - len(lone)
            self._variants += lone * (math.ceil(_LONE_PER_OTHER * others / len(lone)) - 1)
        if not self._variants:
            limited = " with these types and ranks" if types or self.ranks else ""
            held = " or ".join(sorted(self.ops)) or "any op"
            raise InputError(f"No such graph holds {held} at opset {allowed[-1]} or below{limited}.")

    def _variants_of(self, pattern: Pattern) -> Iterator[_Variant]:
        """Each as often as its share."""
        place, shares = next((i, use.ops) for i, use in enumerate(pattern.steps) if isinstance(use.ops, dict))
        for main, share in shares.items():
            ops = [(main,) if i == place else _names(use) for i, use in enumerate(pattern.steps)]
            if self.ops and not any(self.ops.issuperset(names) for names in ops):
                narrowed = next((i for i, names in enumerate(ops) if self.ops.intersection(names)), None)
                if narrowed is None:
                    continue
                ops[narrowed] = tuple(name for name in ops[narrowed] if name in self.ops)
            variant = _Variant(pattern, ops, DRAWN[main], self)
            yield from [variant] * share if variant.opsets and variant.ranks else ()

    def seeded(self, seed: int, index: int, max_opset: int = NEWEST) -> Plan:
        """A campaign's case: it depends on nothing that was drawn before it."""
        return self.draw(SeededChoices(seed, index), max_opset)

    def draw(self, c: Choices, max_opset: int = NEWEST) -> Plan:
        """An opset that a target does not read yet becomes its newest."""
        variant = c.pick(self._variants)
        opset = c.pick(variant.opsets)
        if opset > max_opset and max_opset in variant.layouts:
            opset = max_opset
        layout, storage, symbolic = variant.layouts[opset], c.pick(_STORAGES), c.chance(15)
        declared, dtype = c.chance(40) and not symbolic, c.pick(layout.dtypes)
        if variant.sizes is Sizes.WIDE and "float32" in layout.dtypes and not c.chance(40):
            dtype, storage = "float32", _STORAGES[0]  # Runtimes have their fastest kernels only for these.
        shape = draw_shape(c, variant.main, variant.sizes, c.pick(variant.ranks))
        shape = tuple([min(size, self.max_size) for size in shape]) if self.max_size else shape
        shape = (shape[0], *shape[2:], shape[1]) if variant.steps[0].channels_last else shape
        feeds = {
            "x": Tensor(
                shape,
                dtype,
                c.pick(_SIGNS if variant.sizes is Sizes.CORNERS else ("mixed", *_SIGNS, "mixed")),
            )
        }
        steps, outputs = _draw_steps(c, variant, opset, storage, feeds)
        rerun, threaded = symbolic and c.chance(50), c.chance(30 if variant.sizes is Sizes.WIDE else 2)
        return with_small_values(
            Plan(opset, feeds, steps, outputs, symbolic, declared, rerun, threaded, variant.name)
        )


def _draw_steps(
    c: Choices, variant: _Variant, opset: int, storage: str, feeds: dict[str, Tensor]
) -> tuple[tuple[Step, ...], tuple[str, ...]]:
    """The steps and the graph's outputs. A second input is added to `feeds`."""
    layout, steps, outputs = variant.layouts[opset], list[Step](), list[str]()
    names, types = {INPUT: "x", SECOND_INPUT: "x1"}, {INPUT: feeds["x"]}
    block = variant.sizes is Sizes.BLOCK
    upstream: dict[int, tuple[Step, ...]] = {INPUT: ()}
    for i, use in enumerate(variant.steps):
        source, last = use.reads[0], not variant.readers[i]
        x, names[i] = types[source], f"y{len(outputs) or ''}" if last else f"t{i or ''}"
        if SECOND_INPUT in use.reads:
            feeds[names[SECOND_INPUT]] = types[SECOND_INPUT] = Tensor(
                x.shape, x.dtype, "signed-weights", most=5
            )
        options, inputs = layout.options[i][x.dtype], tuple([names[j] for j in use.reads])
        op = c.pick(options) if len(options) > 1 else options[0]
        twin = None
        if use.twin is not None:
            twin = steps[use.twin] = steps[use.twin].with_tensor(1, shared=True)
        # One step's constants may be fed, where a fusion would have all that it needs but these.
        constants = "input" if block and c.chance(3) else storage
        hints = use.channels_last, variant.sizes, use.keeps_shape, twin
        place = Place(
            opset,
            inputs,
            names[i],
            x,
            upstream[source],
            layout.wanted[i],
            variant.next_ops[i],
            constants,
            *hints,
        )
        known = {names[j]: types[j] for j in use.reads}
        step, y = (op.draw(c, place), None) if last else _draw_with_type(c, op, place, known)
        steps.append(step)
        outputs += step.outputs if last or use.exposed or (block and c.chance(5)) else ()
        if y:
            types[i], upstream[i] = y, (step, *upstream[source])
        elif not last:  # Nothing can be made to fit it, and the case will have no answer anyway.
            return tuple(steps), (*outputs, names[i])
    return tuple(steps), tuple(sorted(outputs, key=lambda name: name[0] != "y"))


def _draw_with_type(
    c: Choices, op: Family, place: Place, known: dict[str, Tensor]
) -> tuple[Step, Tensor | None]:
    """A step that others are fitted to, and so must not have several shapes. It may have none."""
    while True:
        step, sem = op.draw(c, place), Semantics(place.opset, {})
        try:
            y = op.infer(step, [known.get(x) if isinstance(x, str) else x for x in step.inputs], sem)[0]
        except Undefined:
            return step, None
        if not sem.notes & OF_THE_SHAPE:
            return step, y


@cache
def campaign_scope(ops: tuple[str, ...], opsets: tuple[int, ...], patterns: tuple[str, ...] = ()) -> Scope:
    if strange := [name for name in patterns if name not in PATTERNS]:
        raise unknown("pattern", strange[0], PATTERNS)
    return Scope(
        ops, opsets, [p for name in patterns for p in PATTERNS[name]] or (VALID if ops else VALID + INVALID)
    )
