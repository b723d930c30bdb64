"""Chains that a user lays out: some ops in a row, with some of their attributes fixed or limited.

The generator draws the chain as it does any pattern. The user's attributes then replace the drawn ones, and
the input grows until the windows fit again.
"""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from padfuzz.errors import InputError, unknown
from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.model.edits import resized, with_step
from padfuzz.model.opsets import NEWEST, has_attribute, versions_of
from padfuzz.model.plan import Plan, Step
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import Attrs, Choices
from padfuzz.ops.core.features import StepContext
from padfuzz.ops.window.family import with_kernel
from padfuzz.plans.edits import lead_axes, try_repaired
from padfuzz.strategies._choices import SeededChoices
from padfuzz.strategies._example import without_helper_nodes
from padfuzz.strategies._patterns import OPS, Pattern
from padfuzz.strategies._patterns.pattern import Ops
from padfuzz.strategies._scope import NoAcceptedInput, Scope, check_limits

_PER_AXIS = ("kernel_shape", "strides", "dilations", "output_padding", "pads")
"""The attributes for which one number stands for that number on each spatial axis."""
_RIVALS = {"pads": ("auto_pad", "output_shape"), "auto_pad": ("pads", "output_shape")}
"""For an attribute, those that say the same in another way, and are not drawn beside it."""
_GROWTH = (0, 1, 2, 4, 8, 16, 32, 64)  # What is added to each spatial size in turn, until the windows fit.
_MOST_ELEMENTS = 20_000  # As in any value that the generator passes from one step to the next.
_RANKS = range(1, 6)  # Those that any op is drawn with.
_PROBES = (
    60  # A rank is given up after so many draws. One that suits 1 in 10 is lost by a chance of 1 in 500.
)
_TYPES: dict[str, Any] = {"INT": int, "INTS": int, "FLOAT": int | float, "FLOATS": int | float, "STRING": str}
"""For each type of attribute that can be set, the Python types of its elements."""


class ChainNode(NamedTuple):
    """One node of a chain, as `node` returns it."""

    ops: tuple[str, ...]
    attributes: dict[str, Sequence[Any]]
    """For each attribute that is limited, its permitted values. None stands for an absent attribute."""


def _attribute_types(op: str) -> dict[str, str]:
    """The attributes that an op has at any opset and that can be set, each with the name of its type."""
    schemas = [onnx.defs.get_schema(op, opset) for opset in versions_of(op)]
    types = {
        name: str(a.type).rpartition(".")[2] for schema in schemas for name, a in schema.attributes.items()
    }
    return {name: kind for name, kind in types.items() if kind in _TYPES}


def _is_of_type(value: Any, name: str, kind: str) -> bool:
    """Whether a value suits an attribute."""
    if value is None:
        return True
    if isinstance(value, tuple):
        return kind.endswith("S") and all(isinstance(x, _TYPES[kind]) for x in value)
    return isinstance(value, _TYPES[kind]) and (not kind.endswith("S") or name in _PER_AXIS)


def _plain(value: Any) -> Any:
    """A value without NumPy's types, and with a tuple for a list."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def _permitted_values(op: str, name: str, given: Any) -> list[Any]:
    """The values that an argument of `node` permits, the simplest first."""
    types = _attribute_types(op)
    if name not in types:
        raise unknown(f"attribute of {op}", name, types or ["(it has none)"])
    values = [_plain(x) for x in (given if isinstance(given, set | frozenset | range) else [given])]
    if not values or not all(_is_of_type(value, name, types[name]) for value in values):
        raise InputError(
            f"The attribute {name} of {op} has the type {types[name]}. Give one value, None, "
            f"or a set or range of values, not {given!r}."
        )
    # Absent comes first, then single values, then lists.
    return sorted(values, key=lambda value: (value is not None, isinstance(value, tuple), value))


def node(op: str | Iterable[str], /, **attributes: Any) -> ChainNode:
    """A node for `chain`: one op or a list to choose from, with some attributes fixed or limited.

    An attribute is a value, None for absent, or a set or range of those to draw from. For `kernel_shape`,
    `strides`, `dilations`, `output_padding` and `pads`, a number applies to every spatial axis.
    """
    ops = tuple(op) if isinstance(op, Iterable) and not isinstance(op, str) else (op,)
    if not ops or not all(isinstance(name, str) for name in ops):
        raise InputError(f"A node of a chain is an op's name, a list of names or node(...), not {op!r}.")
    limited: dict[str, Sequence[Any]] = {}
    for name in ops:
        if name not in OPS:
            advice = "Example.then appends an op that padfuzz does not draw."
            raise InputError(f"{unknown('op', name, OPS)} {advice}")
        limited = {key: _permitted_values(name, key, given) for key, given in attributes.items()}
    return ChainNode(ops, limited)


def _can_express(link: ChainNode, opset: int) -> bool:
    """Whether one of a node's ops has at this opset all the attributes that must be present."""

    def has(op: str, name: str) -> bool:
        became_an_operand = opset >= (DRAWN[op].operands_since or math.inf)
        return has_attribute(op, name, opset) or (became_an_operand and name not in _newest_attributes(op))

    needed = [name for name, values in link.attributes.items() if None not in values]
    return any(DRAWN[op].is_drawn_at(opset) and all(has(op, name) for name in needed) for op in link.ops)


def _newest_attributes(op: str) -> Collection[str]:
    return onnx.defs.get_schema(op, NEWEST).attributes


def _pattern(links: Sequence[ChainNode]) -> Pattern:
    """The pattern of a chain. The first step of the highest focus draws the input's shape."""
    focuses = [max(DRAWN[op].focus for op in link.ops) for link in links]
    steps: list[Ops] = [link.ops for link in links]
    main = focuses.index(max(focuses))
    steps[main] = dict.fromkeys(links[main].ops, 1)
    return Pattern("chain", *steps)


def _drawn_value(choices: Choices, context: StepContext, name: str, values: Sequence[Any]) -> Any:
    """Draws the value of one limited attribute, as a step holds it."""
    value = choices.pick(values)
    kind = _attribute_types(context.step.op)[name]
    if value is not None and kind == "FLOAT":
        return np.float64(np.float32(value))  # The model holds no more, and the interpreter must agree.
    if kind == "FLOATS" and value is not None:
        return tuple(float(np.float32(x)) for x in value)
    if not isinstance(value, int) or kind == "INT":
        return int(value) if isinstance(value, bool) else value
    numbers = [x for x in values if isinstance(x, int)]
    lead = lead_axes(context.plan)
    # The pads of an op that has no batch and channels of its own cover those of the chain too.
    untouched = [0] * (lead - DRAWN[context.step.op].lead_axes)
    drawn: list[int] = []
    for _ in range(2 if name == "pads" else 1):
        drawn += untouched
        drawn += [choices.pick(numbers) for _ in range(context.x.ndim - lead)]
    return tuple(drawn)


def _with_attributes(step: Step, attributes: Attrs) -> Step:
    """The step with these attributes, and without the drawn ones that would contradict them."""
    for name, value in attributes.items():
        if value is not None:
            step = step.edit(**dict.fromkeys(_RIVALS.get(name, ())))
    if kernel := attributes.get("kernel_shape"):
        step = with_kernel(step, kernel)
    return step.edit(**attributes)


def _has_attributes(step: Step, attributes: Attrs) -> bool:
    """Whether a step still has these attributes, which a repair may have changed."""
    return all(np.array_equal(np.asarray(step.attrs.get(name)), value) for name, value in attributes.items())


def _suits_rank(context: StepContext, attributes: Attrs) -> bool:
    """Whether each list that has a number for each axis is as long as the step's input calls for."""
    axes = context.x.ndim - DRAWN[context.step.op].lead_axes
    lists = {name: attributes[name] for name in _PER_AXIS if attributes.get(name) is not None}
    return all(len(numbers) == (2 * axes if name == "pads" else axes) for name, numbers in lists.items())


def _passes_the_checker(trial: Trial) -> bool:
    """Whether onnx's full check accepts a model. A user's attribute may have a value that no op defines."""
    try:
        onnx.checker.check_model(trial.model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


class Chain:
    """Draws the chains of some nodes, within the limits of a `Scope`.

    Raises InputError if there is no such chain.
    """

    def __init__(
        self,
        links: Sequence[ChainNode],
        *,
        opsets: Iterable[int] = (),
        dtypes: Iterable[str] = (),
        ranks: Iterable[int] = (),
        max_size: int | None = None,
    ) -> None:
        if not links:
            raise InputError("A chain needs at least one op.")
        self._links = links
        self._max_size = max_size
        opsets, dtypes = sorted(opsets) or range(1, NEWEST + 1), list(dtypes)
        check_limits(set(), set(dtypes), list(opsets), max_size)
        opsets = [opset for opset in opsets if all(_can_express(link, opset) for link in links)]
        described = " → ".join(" or ".join(link.ops) for link in links)
        if not opsets:
            raise InputError(f"None of these opsets has the ops and attributes of the chain {described}.")

        def scope_of(some_ranks: Iterable[int]) -> Scope:
            return Scope((), opsets, [_pattern(links)], dtypes=dtypes, ranks=some_ranks, max_size=max_size)

        # A rank that the chain cannot have is left out now, or Hypothesis would reject too many examples.
        possible = []
        for rank in list(ranks) or _RANKS:
            with contextlib.suppress(InputError):
                scope = scope_of([rank])
                if any(self._draw_once(SeededChoices(0, i), scope) for i in range(_PROBES)):
                    possible.append(rank)
        if not possible:
            raise InputError(
                f"No valid chain {described} was found with these attributes and limits. Each op must accept "
                "the type and the rank that the one before it gives."
            )
        self._scope = scope_of(possible)

    def draw(self, choices: Choices, attempts: int) -> Trial | None:
        """Draws a chain, or returns None if none of so many attempts is valid."""
        for _ in range(attempts):
            if trial := self._draw_once(choices, self._scope):
                return trial
        return None

    def _draw_once(self, choices: Choices, scope: Scope) -> Trial | None:
        try:
            plan = without_helper_nodes(scope.draw(choices, attempts=1))
        except NoAcceptedInput:
            return None
        trial = try_from_plan(plan)
        if trial is None or not any(link.attributes for link in self._links):
            return trial
        wanted = []
        for context, link in zip(trial.steps, self._links, strict=True):
            limited = link.attributes.items()
            attributes = {name: _drawn_value(choices, context, name, values) for name, values in limited}
            if not _suits_rank(context, attributes):
                return None
            plan = with_step(plan, context.index, _with_attributes(context.step, attributes))
            wanted.append(attributes)
        for larger in self._with_larger_inputs(plan, [a.get("group") or 1 for a in wanted]):
            fitted = try_repaired(larger)
            if fitted and all(map(_has_attributes, fitted.steps, wanted)):
                trial = try_from_plan(fitted)
                if trial and _passes_the_checker(trial):
                    return trial
        return None

    def _with_larger_inputs(self, plan: Plan, groups: Sequence[int]) -> Iterator[Plan]:
        """The plan with channels that these groups divide, and then with longer and longer spatial axes."""
        shape = next(iter(plan.feeds.values())).shape
        lead = lead_axes(plan)
        if lead and len(shape) > 1:
            plan = resized(plan, 1, math.lcm(shape[1], *groups))
        for growth in _GROWTH:
            larger = plan
            for axis in range(lead, len(shape)):
                larger = resized(larger, axis, min(shape[axis] + growth, self._max_size or sys.maxsize))
            sizes = next(iter(larger.feeds.values())).shape
            if math.prod(sizes) > _MOST_ELEMENTS or max(sizes, default=0) > (self._max_size or math.inf):
                return
            yield larger
