"""Where a fault lies: how much code two causes are known to have in common."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto

from padfuzz.judge.verdict import Kind
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops import DRAWN, OPS
from padfuzz.plans.features import DTYPE, RANK
from padfuzz.triage.cause import Cause
from padfuzz.triage.identity import Identity
from padfuzz.triage.source import place_of


class Place(Enum):
    """The code that two causes share."""

    APART = auto()
    SIBLINGS = auto()
    """What two passes that mostly run the same lines have in common, or the fusions of two kindred ops."""
    SAME_OPS = auto()
    """A runtime's code for the same ops. That is much code, with room for many bugs."""
    LITTLE_CODE = auto()
    """One rule of a pass, or a runtime's fusion of ops that fail only together."""


def shared_place(first: Identity, second: Identity) -> Place:
    """The least code in which both causes are known to lie."""
    known, new = first.cause, second.cause
    same_mark = known.mark == new.mark  # The mistake behind a mark lies in no pass's own code.
    if first.passes == second.passes:
        is_fusion = len(known.trigger.steps) > 1 and len(new.trigger.steps) > 1
        if same_mark and (first.passes or is_fusion) and _share_their_steps(first, second):
            return Place.LITTLE_CODE
        if same_chain(first, second) or _differ_in_a_bystander(first, second):
            return Place.SAME_OPS
    if first.passes and second.passes:
        are_siblings = same_mark and _run_the_same_lines(known, new)
    else:
        are_siblings = first.passes == second.passes and _fuse_kindred_ops(first, second)
    return Place.SIBLINGS if are_siblings else Place.APART


def same_chain(first: Identity, second: Identity) -> bool:
    """Whether both have a main op in common, and an op for each step that leads to it."""
    if first.ops.isdisjoint(second.ops) or len(first.chain) != len(second.chain):
        return False
    return all(ops & other_ops for ops, other_ops in zip(first.chain, second.chain, strict=True))


def run_other_kernels(first: Identity, second: Identity) -> bool:
    """Whether one cause shows only at ranks or types where the other does not. Those choose the code."""
    for own, other in ((first, second), (second, first)):
        excluded = {key.feature: seen.excluded for key, seen in other.cause.trigger.constraints()}
        for key, seen in own.cause.trigger.constraints():
            if key.feature in (RANK, DTYPE) and set(seen.fails) <= set(excluded.get(key.feature, ())):
                return True
    return False


def are_kin(ops: Iterable[str], others: Iterable[str]) -> bool:
    """Whether these ops are variants of one computation, as Gemm and MatMul are, or the convolutions."""
    computations = {(name in OPS and OPS[name].kin) or name for name in (*ops, *others)}
    return len(computations) == 1


def _share_their_steps(first: Identity, second: Identity) -> bool:
    """Whether the cause with more steps has an op for each step of the other.

    A further step only brings the graph into the form that is rewritten.
    """
    fewer, more = sorted((first, second), key=lambda own: len(own.cause.trigger.steps))
    return all(more.all_ops.intersection(step.ops) for step in fewer.cause.trigger.steps)


def _run_the_same_lines(known: Cause, new: Cause) -> bool:
    """Whether at least half of the lines that one example runs in the blamed file are run by the other."""
    (file, _), (other_file, _) = place_of(known.source), place_of(new.source)
    if not file or file != other_file or known.learnt_on != new.learnt_on:
        return False
    fewer, more = sorted((set(known.lines_run), set(new.lines_run)), key=len)
    return bool(fewer) and 2 * len(fewer & more) >= len(fewer)


def _fuse_kindred_ops(first: Identity, second: Identity) -> bool:
    """Whether two chains differ only in kindred ops and bystanders, and need one setting of their ops."""
    ours, theirs = first.cause.trigger.steps, second.cause.trigger.steps
    differing = [i for i in _differing_steps(first.cause, second.cause) if not _stand_by(first, second, i)]
    if len(differing) != 1 or len(ours) == 1 or first.has_other_geometry_than(second):
        return False
    by_a_setting = bool(first.settings_of_its_ops & second.settings_of_its_ops)
    return by_a_setting and are_kin(ours[differing[0]].ops, theirs[differing[0]].ops)


def _differ_in_a_bystander(first: Identity, second: Identity) -> bool:
    """Whether the same settings fail beside another op, which has no part in the symptom."""
    if first.settings.keys() != second.settings.keys() or first.settings.keys() <= {DTYPE.id}:
        return False
    differing = _differing_steps(first.cause, second.cause)
    return len(differing) == 1 and _stand_by(first, second, differing[0])


def _differing_steps(known: Cause, new: Cause) -> list[int]:
    """The positions of the steps with other ops, if two causes of one kind have the same graph."""
    ours, theirs = known.trigger.steps, new.trigger.steps
    if known.kind is not new.kind or [step.after for step in ours] != [step.after for step in theirs]:
        return []
    return [i for i, step in enumerate(ours) if set(step.ops).isdisjoint(theirs[i].ops)]


def _stand_by(first: Identity, second: Identity, index: int) -> bool:
    """Whether one step is a bystander in both causes."""
    return _is_a_bystander(first.cause, index) and _is_a_bystander(second.cause, index)


def _is_a_bystander(cause: Cause, index: int) -> bool:
    """Whether one step of a cause only has to be there, whichever op it has."""
    steps = cause.trigger.steps
    if not steps[index].after:
        return False
    if any(index in step.after for step in steps):
        return cause.kind is Kind.CRASH
    if cause.kind is Kind.INVALID_OUTPUT:
        return not cause.passes  # Nothing is fused, so it only lets the checker see what is wrong before it.
    # Such an op hands on the shape that it is given, so that was wrong already.
    return cause.kind is Kind.WRONG_SHAPE and all(map(_only_maps_elements, steps[index].ops))


def _only_maps_elements(name: str) -> bool:
    """Whether an op works on each element alone, and has no further operand to broadcast or to fold."""
    op = DRAWN.get(name)
    if op is None or name == UNDEFINED_OP:
        return False
    return op.in_place and not (op.converts_to or op.operand_names or op.inexact_operands)
