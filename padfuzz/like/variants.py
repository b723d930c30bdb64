"""Drawing a variant of a block: mostly one change, and sometimes two or three.

A rewrite goes wrong where one of its conditions fails while the others hold. Many faults need two things,
such as a bias in one Conv and pads in the next, so some variants change neighbouring steps together.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.like import graph_changes, neighbours, step_changes
from padfuzz.like.blocks import Block
from padfuzz.like.draft import NO_DRAFT, Draft, NotANumber, draft_of
from padfuzz.like.edit import Change, PlanEdit
from padfuzz.like.kept import kept_in, op_of
from padfuzz.like.values import FINEST_STEPS, is_data, with_inputs
from padfuzz.model.edits import with_feeds
from padfuzz.model.lower import lowered
from padfuzz.model.opsets import NEWEST, versions_of
from padfuzz.model.plan import Plan, Tensor
from padfuzz.ops.core.base import Choices
from padfuzz.ops.core.features import StepContext
from padfuzz.ops.core.values import as_invalid
from padfuzz.plans.edits import lead_axes
from padfuzz.plans.features import USUAL_OPSETS
from padfuzz.reduce.models import ModelWithInputs
from padfuzz.strategies._choices import SeededChoices

_OF_ONE_STEP: dict[Change, int] = {
    step_changes.another_setting: 24,
    step_changes.another_optional_operand: 5,
    step_changes.another_parameter: 10,
    step_changes.other_constant_values: 8,
    step_changes.another_constant_shape: 3,
    step_changes.drawn_anew: 6,
}
"""The changes to what one step computes, with their shares. Those that are quickest to grasp come first."""
_TOGETHER = _OF_ONE_STEP | {step_changes.another_optional_operand: 28, step_changes.drawn_anew: 22}
"""Their shares where neighbouring steps change together. A fusion mostly gets wrong how an optional operand
of the one meets the settings of the other."""
_OTHERS: dict[Change, int] = {
    graph_changes.other_sizes: 8,
    graph_changes.other_input_range: 2,
    graph_changes.another_rank: 5,
    graph_changes.another_type: 4,
    graph_changes.other_storage: 6,
    graph_changes.other_open_sizes: 3,
    graph_changes.another_spelling: 4,
    step_changes.swapped_operands: 2,
    step_changes.another_op: 3,
    neighbours.an_inner_output: 2,
    neighbours.another_operand: 4,
    neighbours.a_step_less: 1,
    neighbours.a_second_reader: 3,
    neighbours.a_step_after: 2,
    neighbours.a_step_before: 3,
    neighbours.twice: 2,
}
_OPSET_SHARE = 5
_TOGETHER_PERCENT = 35  # How often the changes go to neighbouring steps.
_PERCENT_MADE = {False: (99, 20, 6), True: (99, 85, 20)}
"""How often the first, second and third change is made, by whether they go to neighbouring steps."""
_SHUFFLED_PERCENT = 80  # How often the inputs are shuffled too. One change can be made in only so many ways.
_MOST_ATTEMPTS = 40  # The changes that are drawn until one applies and is valid. Most fail at no cost.
_MOST_DRAFTS = 8  # The edited plans that are evaluated for one change.
_ATTEMPTS_PER_KIND = 3
_GROWTH = (2, 6)  # What is added to the spatial sizes if a window no longer fits.
_SEED_DIGITS = range(64)  # A seed is made of three, since Hypothesis's cost grows with the number of options.
_STRIDES = (1, 1, 1, 1, 0)  # From one step that changes to the next. A fault may also need two things of one.
_PLACES = range(60)  # It divides evenly among up to six steps.


class Variant(NamedTuple):
    """A variant of a block, and a few words for each thing that differs."""

    result: Plan | ModelWithInputs
    changes: tuple[str, ...]


@lru_cache(maxsize=1024)
def _draft_of_block(block: Block) -> Draft:
    assert block.plan is not None
    return draft_of(block.plan, repairs=False)


def _grown(plan: Plan, more: int) -> Plan:
    first = lead_axes(plan)
    return with_feeds(
        plan, lambda x: x._replace(shape=(*x.shape[:first], *(n + more for n in x.shape[first:])))
    )


def _with_room(edits: Iterable[PlanEdit]) -> Iterator[PlanEdit]:
    """The edits, and then the first one with longer spatial axes."""
    edits = list(edits)
    yield from edits
    if edits and edits[0].plan.steps and lead_axes(edits[0].plan):
        yield from (edits[0]._replace(plan=_grown(edits[0].plan, more)) for more in _GROWTH)


def _on_inputs_that_suit(plan: Plan) -> Draft:
    """The draft of an edited plan, on small positive inputs if its own now give a NaN, as a root would."""
    try:
        return draft_of(plan)
    except NotANumber:
        return draft_of(with_inputs(plan, "positive", FINEST_STEPS[0]))


class _Variation:
    """A block that is being changed."""

    def __init__(self, draft: Draft, opsets: list[int]) -> None:
        self.draft = draft
        self.changes: list[str] = []
        self._opsets = opsets
        self._seen = {draft.digest}
        self._drafts_left = 0

    def _take_first_valid(self, edits: Iterable[PlanEdit]) -> bool:
        """Makes the first of these edits that is valid, unless it changes nothing."""
        with suppress(*NO_DRAFT), as_invalid("the change"):
            for what, plan in edits:
                self._drafts_left -= 1
                with suppress(*NO_DRAFT):
                    draft = _on_inputs_that_suit(plan)
                    if draft.digest in self._seen or not self._allows(plan.opset):
                        return False
                    self._seen.add(draft.digest)
                    self.draft = draft
                    self.changes.append(what)
                    return True
        return False

    def _allows(self, opset: int) -> bool:
        return opset == self.draft.plan.opset or opset in self._opsets

    def move_to_an_allowed_opset(self) -> None:
        """Moves the block to the nearest allowed opset that can express it, if there is one."""
        own = self.draft.plan.opset
        for opset in sorted(self._opsets, key=lambda opset: abs(opset - own))[:_MOST_DRAFTS]:
            if opset == own or self._take_first_valid(graph_changes.at_opset(self.draft.step(0), opset)):
                return

    def another_opset(self, choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
        """Another opset. Half the time it is the first or the last with some form of the step's op."""
        own = context.plan.opset
        options = [opset for opset in self._opsets if opset != own]
        if not any(map(kept_in, context.plan.steps)) and choices.chance(10):
            usual = options
        else:
            usual = [opset for opset in options if opset in USUAL_OPSETS] or options
        versions = versions_of(op_of(context.step))
        edges = [opset for opset in usual if opset in versions or opset + 1 in versions]
        if usual:
            yield from graph_changes.at_opset(
                context, choices.pick(edges if edges and choices.chance(50) else usual)
            )

    def change(self, choices: Choices, kind: Change, others: list[Change], index: int | None) -> None:
        """Makes one change of a kind, or of one of the others if that does not apply.

        It is made at the step with this index, or without one at any step.
        """
        self._drafts_left = _MOST_DRAFTS
        for attempt in range(_MOST_ATTEMPTS):
            if attempt and attempt % _ATTEMPTS_PER_KIND == 0 and others:
                kind = choices.pick(others)
            context = self.draft.step(
                choices.pick(range(len(self.draft.plan.steps))) if index is None else index
            )
            edits = kind(choices, context)
            if self._take_first_valid(_with_room(edits) if kind in _OF_ONE_STEP else edits):
                return
            if self._drafts_left <= 0 or not others:
                return


def _listed(shares: dict[Change, int]) -> list[Change]:
    return [kind for kind, share in shares.items() for _ in range(share)]


def _own_choices(choices: Choices) -> Choices:
    """A source of choices for one change. It takes three draws, however many the change needs.

    So Hypothesis can shrink one change away, and the draws for the others keep their meaning.
    """
    seed = 0
    for _ in range(3):
        seed = seed * len(_SEED_DIGITS) + choices.pick(_SEED_DIGITS)
    return SeededChoices(seed, 0)


def _with_other_data(example: ModelWithInputs, choices: Choices, max_opset: int) -> Variant:
    """The variant of a model that has no plan. Its inputs keep their values, in another order."""
    model = lowered(example.model, max_opset, onnx.IR_VERSION)
    generator = np.random.RandomState(_own_choices(choices).pick(range(1 << 30)))
    inputs = dict(example.inputs)
    if not choices.chance(99):
        return Variant(ModelWithInputs(model, inputs), ())
    for name, x in example.inputs.items():
        if is_data(Tensor(x.shape, x.dtype.name)):
            inputs[name] = generator.permutation(x.ravel()).reshape(x.shape)
    return Variant(ModelWithInputs(model, inputs), ("input values",))


def described_variant(
    block: Block, choices: Choices, max_opset: int = NEWEST, opsets: Collection[int] = ()
) -> Variant:
    """Draws a variant as `variant` does, and says what was changed."""
    if block.plan is None:
        assert isinstance(block.example, ModelWithInputs)
        return _with_other_data(block.example, choices, max_opset)
    wanted = sorted(opsets) or list(range(1, NEWEST + 1))
    variation = _Variation(
        _draft_of_block(block), [opset for opset in wanted if opset <= max_opset] or wanted
    )
    variation.move_to_an_allowed_opset()

    together = choices.chance(_TOGETHER_PERCENT)
    first, stride = choices.pick(_PLACES), choices.pick(_STRIDES)
    steps = len(variation.draft.plan.steps)
    kinds = _listed(
        _TOGETHER if together else _OF_ONE_STEP | {variation.another_opset: _OPSET_SHARE} | _OTHERS
    )
    for number, percent in enumerate(_PERCENT_MADE[together]):
        is_made, kind, own = choices.chance(percent), choices.pick(kinds), _own_choices(choices)
        if not is_made:
            continue
        made = len(variation.changes)
        if together:
            variation.change(own, kind, kinds, first % steps + number * stride)
        if len(variation.changes) == made and (not together or number == 0):
            variation.change(own, kind, _listed(_OF_ONE_STEP | _OTHERS) if together else kinds, None)
    is_shuffled, own = choices.chance(_SHUFFLED_PERCENT), _own_choices(choices)
    if is_shuffled:
        variation.change(own, graph_changes.shuffled_inputs, [], 0)
    return Variant(variation.draft.result, tuple(variation.changes))


def variant(
    block: Block, choices: Choices, max_opset: int = NEWEST, opsets: Collection[int] = ()
) -> Plan | ModelWithInputs:
    """Draws a variant of a block. The simplest choices give the block itself.

    It is a plan where the interpreter covers it, and otherwise a model. Either passes onnx's full check. Its
    opset is one of `opsets`, if any are given, and at most `max_opset`, unless none of those can express it.
    """
    return described_variant(block, choices, max_opset, opsets).result
