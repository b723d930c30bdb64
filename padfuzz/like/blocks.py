"""The blocks of a model: the whole of a small one, or parts of a large one, each at a cheap size."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import onnx

from padfuzz.errors import InputError
from padfuzz.graphs.cut import is_plain
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake.functions import inlined
from padfuzz.interpreter import Invalid
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import first_line
from padfuzz.like.cutting import distinct_groups
from padfuzz.like.draft import NO_DRAFT, Draft, digest_of, draft_of
from padfuzz.like.kept import KEPT, MOST_ELEMENTS, kept_in, op_of, with_kept
from padfuzz.like.reading import ModelReader
from padfuzz.like.shrinking import is_small, shrunk
from padfuzz.like.values import FINEST_STEPS, bends, is_data, with_inputs, with_plain_constants
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.model.edits import with_feeds, with_steps
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops import CONSTANT
from padfuzz.plans.build import build
from padfuzz.reduce.models import ModelWithInputs

MOST_BLOCKS = 200
"""The most blocks of one model. A run of a few minutes then has some hundred variants of each."""
_MOST_GROUPS = 2 * MOST_BLOCKS  # The groups that are tried, since some turn out equal or cannot be shrunk.
_NEVER_CUT = 8  # A model of so few nodes is an example of one rewrite, which may match nothing less.
_ALSO_WHOLE = 24  # One of so many may still be, as a written-out LayerNormalization or attention is.
_BEND = 6  # Activations bend between about minus this and this.
_WHOLE = "the whole model"


@dataclass(frozen=True)
class Block:
    """Some connected nodes of a model with their constants, of which variants are drawn."""

    label: str = field(compare=False)
    """Where it came from, in a few words."""
    example: Plan | ModelWithInputs = field(compare=False, repr=False)
    """The block itself, in the form in which `variant` gives its variants."""
    plan: Plan | None = field(compare=False, repr=False)
    """What is varied: a plan that may have kept nodes. Without one, only the values of the inputs vary."""
    digest: str = field(repr=False)
    """Blocks are equal if their models and inputs are."""


def _saturates(draft: Draft) -> bool:
    """Whether most of what some activation reads lies beyond its bend, where a wrong one gives the same."""
    read = [draft.values[step.names_read[0]] for step in draft.plan.steps if step.names_read and bends(step)]
    return any(x.size and x.dtype.kind == "f" and np.median(np.abs(x)) > _BEND for x in read)


def _with_good_inputs(plan: Plan) -> Draft:
    """The draft with the first inputs that give no NaN: of both signs, positive, below 1, or above 1.

    Whole numbers are exact, and so come first unless an activation needs fractions.
    """
    coarse, _, fine = FINEST_STEPS
    options = [[with_inputs(plan, signs, step) for step in FINEST_STEPS] for signs in ("mixed", "positive")]
    options += [[with_inputs(plan, "mixed", fine)], [with_inputs(plan, "positive", coarse, offset=1)], [plan]]
    if not any(map(bends, plan.steps)):
        options[:0] = [[with_inputs(plan, signs)] for signs in ("mixed", "positive")]
    errors = []
    for ever_smaller in options:
        drafts = []
        try:
            for candidate in ever_smaller:
                drafts.append(draft_of(candidate, repairs=False))
                if not _saturates(drafts[-1]):
                    return drafts[-1]
        except NO_DRAFT as error:
            errors.append(error)
        if drafts:
            return drafts[0]  # Its constants keep the values large, so smaller inputs only show less.
    raise errors[0]


def _not_run(step: Step) -> Step:
    return with_kept(step, can_run=False) if kept_in(step) else step


def _without_stand_in(x: Tensor) -> Tensor:
    """An input whose values can be cut to any size. Whole numbers may be indices, for which 0 is valid."""
    if is_data(x):
        return x._replace(data="positive")
    return x._replace(data=np.zeros(1)) if x.dtype != "bool" and len(x.shape) > 0 else x


def _small_draft(plan: Plan, *, may_stay_large: bool) -> Draft:
    """The draft of a plan at a cheap size, with plain values. Raises one of `NO_DRAFT`."""
    plain = with_steps(plan, with_plain_constants)
    # Where onnx.reference cannot run a node even as it was given, only its shapes are followed.
    as_given = [plain, plain._replace(declared=False), plan, with_steps(plain, _not_run)]
    smaller: Iterable[Plan] = ()
    if not is_small(plan):
        smaller = islice(shrunk(with_feeds(plain, _without_stand_in)), 2)
        if not may_stay_large:
            as_given = []
    errors: list[Exception] = []
    for candidate in chain(smaller, as_given):
        try:
            return _with_good_inputs(candidate)
        except NO_DRAFT as error:
            errors.append(error)
    raise errors[0] if errors else Invalid("its nodes do not fit together at any small size")


def _ops_written(plan: Plan) -> Counter[str]:
    nodes = build(plan).nodes
    return Counter(node.attrs[KEPT].op if node.op == UNDEFINED_OP else node.op for node in nodes)


def _whole_blocks(reader: ModelReader, problems: list[str]) -> Iterator[Block]:
    """The whole model with its computed constants folded, and unless that keeps its nodes, also without."""
    ops = Counter(node.op for node in reader.network.nodes)
    del ops[CONSTANT]  # Two steps that share a constant have one each.
    is_never_cut = len(reader.network.non_constant) <= _NEVER_CUT
    blocks: list[Block] = []
    for fold in (True, False):
        try:
            draft = _small_draft(reader.whole(fold=fold), may_stay_large=is_never_cut)
        except NO_DRAFT as error:
            problems.append(str(error))
            continue
        written = _ops_written(draft.plan)
        del written[CONSTANT]
        if written == ops or not fold:
            blocks.insert(0, Block(_WHOLE, draft.result, draft.plan, draft.digest))
            break
        blocks.append(Block(f"{_WHOLE}, with its constants folded", draft.result, draft.plan, draft.digest))
    yield from blocks


def _cut_blocks(reader: ModelReader, problems: list[str]) -> Iterator[Block]:
    for nodes in distinct_groups(reader)[:_MOST_GROUPS]:
        try:
            draft = _small_draft(reader.part(nodes), may_stay_large=False)
        except NO_DRAFT as error:
            problems.append(str(error))
            continue
        ops = "→".join(map(op_of, draft.plan.steps))
        yield Block(f"{ops} at {reader.network.label(nodes[0])}", draft.result, draft.plan, draft.digest)


def _unchanged_block(model: onnx.ModelProto, inputs: Feeds, problems: list[str]) -> list[Block]:
    """The model exactly as it is written, if it is small and a target can be given it."""
    serialized = model.SerializeToString()
    if message := checker_error(serialized, full=True):
        problems.append(message)
    elif not all(map(is_plain, inputs.values())):
        problems.append("an input is not a tensor of numbers")
    elif len(serialized) + sum(x.nbytes for x in inputs.values()) <= 8 * MOST_ELEMENTS:
        return [
            Block(
                f"{_WHOLE}, as written", ModelWithInputs(model, inputs), None, digest_of(serialized, inputs)
            )
        ]
    return []


def blocks_of(model: onnx.ModelProto, inputs: Feeds) -> list[Block]:
    """The blocks of a valid model, at most `MOST_BLOCKS`, no two of them equal. It starts no worker.

    `inputs` has a value for each graph input. Raises InputError if no part of the model can be used.
    """
    try:
        reader = ModelReader(inlined(model), inputs)
    except Invalid as error:
        raise InputError(f"The model is not valid on its inputs: {error}.") from error
    network = reader.network
    size = len(network.non_constant)
    if not network.live or not inputs:
        raise InputError("No output of the model is computed from an input, so there is nothing to vary.")
    problems: list[str] = []
    blocks: dict[Block, None] = {}
    if size <= _ALSO_WHOLE:
        blocks |= dict.fromkeys(_whole_blocks(reader, problems))
    has_whole = bool(blocks)
    if size <= _ALSO_WHOLE and (model.functions or not has_whole):
        blocks |= dict.fromkeys(_unchanged_block(model, inputs, problems))
    if size > _NEVER_CUT or not has_whole:
        for block in _cut_blocks(reader, problems):
            blocks.setdefault(block)
            if len(blocks) == MOST_BLOCKS:
                break
    if not blocks:
        cause = first_line(problems[0]).rstrip(".") if problems else "it only computes shapes"
        raise InputError(f"No part of the model can be varied: {cause}.")
    return list(blocks)
