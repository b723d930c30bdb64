"""The rule for whether two causes are one. Each clause rests on what the target was seen to do.

1. Causes with a mark are one if the mark is the same, whatever their ops and passes.
2. If either has a misreading, that decides. The other must have the same one in the same op, or else need its
   settings and fail as it predicts. Two that have the same one are kept apart if each needs another mode.
3. The same distinctive error from the same place is one cause in one op or one pass. In different ops it is
   one only if they need the same of what both have.
4. Causes that the target has traced to the same code, such as one pass, need less in common: see `same_code`.
5. In the same chain of ops, they must have a symptom in common, and need the same settings with a value in
   common. Settings name a cause. Sizes and geometry are only routes to it, so one of the two may need more of
   those than the other. Where there is no setting, they may differ only in sizes. If they need the same
   conditions, one may need a further setting. A wrong shape and the errors about shapes are one symptom, for
   causes that need something, and the same. So are a crash and an error, if that need is narrow.
6. Causes that need the same, and differ only in a bystander, are one. To a crash, that is an op between two
   others. To a wrong shape, it is a last op that only maps each element.

A wrong merge hides a bug, and a duplicate only costs its reader a minute. So a clause belongs here only if
`benchmarks/pairs.py` shows that it merges more pairs rightly, and no more wrongly.
"""

from __future__ import annotations

from collections.abc import Set

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.ops import MISREADINGS, OPS
from padfuzz.reduce.joint_passes import ELEMENTWISE
from padfuzz.triage.cause import Cause
from padfuzz.triage.errors import Error, quotes_the_same
from padfuzz.triage.identity import Identity, need_the_same, routes_fit, same_settings
from padfuzz.triage.predict import changes_answer, predicts, refutes
from padfuzz.triage.probe import is_distinctive
from padfuzz.triage.same_code import one_mistake_in_shared_code
from padfuzz.triage.trigger import Trigger


def same_cause(known: Cause, new: Cause, example: Trial, outputs: list[np.ndarray] | None) -> bool:
    """Whether a new cause is a known one, by this module's rule. The target gave `outputs` for its example.

    The order matters if just the new one has a misreading, or if its error quotes more. What the known one's
    example says to that is found out by exchanging the two.
    """
    if known.mark and new.mark:
        return known.mark == new.mark
    first, second = Identity.of(known), Identity.of(new)
    same_passes, same_op = first.passes == second.passes, not first.ops.isdisjoint(second.ops)
    if second.misreading:
        # The op that is misread may stand beside any other, which is then the main one.
        misread = MISREADINGS[second.misreading].ops & first.all_ops & second.all_ops
        is_same = same_passes and first.misreading == second.misreading and (same_op or bool(misread))
        return is_same and not _are_on_separate_paths(first, second)
    if first.misreading:
        if new.kind is Kind.ERROR and not first.settings:
            return False  # Such a misreading changes the sizes of many cases, whatever they raise for.
        fits = same_passes and same_op and first.settings.keys() <= second.settings.keys()
        return fits and _fails_as_predicted(first.misreading, new.kind, example, outputs)
    if _one_error(first, second, example):
        return True
    if one_mistake_in_shared_code(first, second):
        return True
    if not same_passes:
        return False
    if same_op and _same_chain(first, second) and _same_way_in(first, second):
        return True
    return _differ_in_a_bystander(first, second)


def _are_on_separate_paths(first: Identity, second: Identity) -> bool:
    """Whether two causes with one misreading lie in different code, such as the kernels of two modes.

    Each needs a setting that the other does not. And without its own, the target was seen free of the
    misreading in a case to which that matters.
    """

    def is_confined(own: Identity, other: Identity) -> bool:
        only_its_own = own.settings.keys() - other.settings.keys()
        trigger = own.cause.trigger
        return any(seen.decisive and key.feature.id in only_its_own for key, seen in trigger.constraints())

    are_nested = (
        first.settings.keys() <= second.settings.keys() or second.settings.keys() <= first.settings.keys()
    )
    return not are_nested and (is_confined(first, second) or is_confined(second, first))


def _one_error(first: Identity, second: Identity, example: Trial) -> bool:
    """Whether two causes have one distinctive error, and a reason to have it for the same mistake."""
    known, new = first.cause, second.cause
    # A further pass may only bring the graph into the form on which the faulty one fires.
    one_pass = _are_nested(first.passes, second.passes)
    if first.passes != second.passes and not one_pass:
        return False
    same_op = not first.ops.isdisjoint(second.ops)
    if same_op and is_distinctive(new) and first.error == second.error:
        return True
    raises = new.kind is Kind.ERROR
    if known.kind is not new.kind or not new.signature or (raises and known.source != new.source):
        return False
    error = Error.of(new)
    if error is None or error != Error.of(known) or not quotes_the_same(known, new, example):
        return False
    if same_op or need_the_same(first, second):
        return True
    # What the checker says of a result is the same for many mistakes, so only an error of its own will do.
    return raises and (one_pass or not (first.settings or second.settings))


def _same_way_in(first: Identity, second: Identity) -> bool:
    """Whether two causes in one chain of ops show alike, and need the same for that."""
    same_needs = same_settings(first, second) and routes_fit(first, second)
    if first.symptoms.isdisjoint(second.symptoms):
        return same_needs and (_one_wrong_shape(first, second) or _caught_or_not(first, second))
    return same_needs or _same_conditions(first, second)


def _one_wrong_shape(first: Identity, second: Identity) -> bool:
    """Whether causes with the same needs are one wrong shape. Only the numbers decide whether it is noticed.

    Causes that need nothing have only their symptoms to be told apart by.
    """
    return bool(first.settings or first.routes) and first.has_wrong_shape and second.has_wrong_shape


def _caught_or_not(first: Identity, second: Identity) -> bool:
    """Whether causes with the same needs are one mistake, which ends in a crash unless a check catches it.

    The need must be narrow: a setting of the op itself, or just that an attribute is left out. A type, an
    opset or a size leads to so much code that a crash and an error there may well be unrelated.
    """
    if {first.cause.kind, second.cause.kind} != {Kind.CRASH, Kind.ERROR}:
        return False
    if not first.has_settings_of(second) or first.geometry != second.geometry or first.data != second.data:
        return False
    needs_only_an_omission = bool(first.omissions & second.omissions) and not first.geometry
    return bool(first.settings_of_its_ops) or needs_only_an_omission


def _same_conditions(first: Identity, second: Identity) -> bool:
    """Whether both need the same conditions, and their other needs only serve to bring those about.

    That is taken to be so if one only needs a further setting. A single pass is little code, so there the
    values may differ too.
    """
    if not first.conditions or first.routes != second.routes:
        return False
    fewer, more = sorted((first.settings, second.settings), key=len)
    if not fewer or not fewer.keys() <= more.keys():
        return False
    return bool(first.passes) or all(values & more[id] for id, values in fewer.items())


def _same_shape(a: Trigger, b: Trigger) -> bool:
    """Whether two triggers have as many steps, connected in the same way."""
    return [step.after for step in a.steps] == [step.after for step in b.steps]


def _differ_in_a_bystander(first: Identity, second: Identity) -> bool:
    """Whether two causes differ only in one op, which has no part in their symptom."""
    ours, theirs = first.cause.trigger, second.cause.trigger
    if first.cause.kind is not second.cause.kind or not _same_shape(ours, theirs):
        return False
    differing = [i for i, step in enumerate(ours.steps) if set(step.ops).isdisjoint(theirs.steps[i].ops)]
    if len(differing) != 1:
        return False
    (index,) = differing
    are_bystanders = _is_a_bystander(first.cause, index) and _is_a_bystander(second.cause, index)
    same_needs = (first.settings, first.routes) == (second.settings, second.routes)
    return are_bystanders and same_needs and need_the_same(first, second)


def _is_a_bystander(cause: Cause, index: int) -> bool:
    """Whether one step of a cause only has to be there, whichever op it has."""
    steps = cause.trigger.steps
    if not steps[index].after:
        return False
    is_last = not any(index in step.after for step in steps)
    if is_last:  # Such an op hands on the shape that it is given, so that was wrong already.
        return cause.kind is Kind.WRONG_SHAPE and all(map(_only_maps_elements, steps[index].ops))
    return cause.kind is Kind.CRASH


def _only_maps_elements(name: str) -> bool:
    """Whether an op works on each element alone, and has no further operand to broadcast or to fold."""
    return name in ELEMENTWISE and not (OPS[name].operand_names or OPS[name].inexact_operands)


def _fails_as_predicted(
    misreading: str, kind: Kind, example: Trial, outputs: list[np.ndarray] | None
) -> bool:
    """Whether a misreading gives exactly these outputs or, for an error, sizes that do not fit."""
    if not changes_answer(misreading, example):
        return False
    if kind is Kind.ERROR:
        return not refutes(misreading, example, None)
    return predicts((misreading,), example, outputs)


def _same_chain(first: Identity, second: Identity) -> bool:
    if len(first.chain) != len(second.chain):
        return False
    return all(ops & other_ops for ops, other_ops in zip(first.chain, second.chain, strict=True))


def _are_nested(a: Set[str], b: Set[str]) -> bool:
    """Whether one set includes the other, and neither is empty."""
    return bool(a and b) and (a <= b or b <= a)
