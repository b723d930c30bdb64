"""The rule for whether two causes are one. Each clause rests on what the target was seen to do.

1. Causes with a mark are one if the mark is the same, whatever their ops and passes.
2. If either has a misreading, that decides. The other must have the same one in the same op. Or else it must
   lie on its path and fail as it predicts, and have no misreading, a special case of it, or one that often
   does not hold. Two that have the same one are kept apart if each needs another mode, or another geometry.
3. The same distinctive error from the same place is one cause in one op or one pass. In one mode of one op,
   it may have one more word. In different ops it is one only if they need the same of what both have.
4. Causes that the target has traced to the same code, such as one pass, need less in common: see `same_code`.
   A further pass does not count if the example lies inside the trigger of the cause that does without it.
5. In the same chain of ops, they must have a symptom in common, and need the same settings with a value in
   common. Settings name a cause. Sizes and geometry are only routes to it, so one of the two may need more of
   those than the other. Where there is no setting, they may differ only in sizes. If they need the same
   conditions or end in the same error, one may need a further setting. A wrong shape and the errors about
   shapes are one symptom, for causes that need something, and the same. If that need is narrow, so are an
   error and a crash, or an error and values that are wrong only for some numbers.
6. In the same chain of ops, they are one whatever their symptoms if both come of one setting that the target
   does not read, or of one default that it lacks. That holds even if one of them has a misreading.
7. With the same settings and a symptom in common, they are one if either's example lies inside the other's
   trigger. Then neither their further steps nor their routes count.
8. Causes that need the same, and differ only in a bystander, are one. To a crash, that is an op between two
   others. To a wrong shape, it is a last op that only maps each element. To an invalid result for which no
   pass is to blame, it is any last op.
9. Crashes of different ops are one if all that they need is that the same attribute is left out. Crashes
   in one chain of ops that come by luck are one if they need the same of those ops, whatever their sizes.
10. Causes that come of the shape that an optimizer infers for one op are one if they need the same of that
    op, whatever follows it and however they show.

A wrong merge hides a bug, and a duplicate only costs its reader a minute. So a clause belongs here only if
`benchmarks/pairs.py` shows that it merges more pairs rightly, and no more wrongly.
"""

from __future__ import annotations

from collections.abc import Iterator, Set

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops import DRAWN, MISREADINGS
from padfuzz.ops.core.misreading import SPECIAL_CASES
from padfuzz.ops.core.title_words import IMPLIED_BY_CONDITIONS
from padfuzz.plans.features import DTYPE, OPSET, RANK
from padfuzz.plans.storage import CONSTANTS
from padfuzz.triage.cause import Cause
from padfuzz.triage.errors import Error, innermost_error, quotes_the_same
from padfuzz.triage.identity import Identity, features_of, need_the_same, routes_fit, same_settings
from padfuzz.triage.location import Location, placements
from padfuzz.triage.predict import changes_answer, predicts, refutes
from padfuzz.triage.probe import is_distinctive
from padfuzz.triage.same_code import one_mistake_in_shared_code
from padfuzz.triage.trigger import Trigger


def same_cause(known: Cause, new: Cause, example: Trial, outputs: list[np.ndarray] | None) -> bool:
    """Whether a new cause is a known one, by this module's rule. The target gave `outputs` for its example.

    The order matters wherever the new one's example is the evidence. What the known one's example says is
    found out by exchanging the two.
    """
    if known.mark and new.mark:
        return known.mark == new.mark
    first, second = Identity.of(known), Identity.of(new)
    if _same_chain(first, second) and _one_unread_setting(first, second):
        return True
    if second.misreading and not _may_stand_for(first, second, example):
        return _one_misreading(first, second)
    if first.misreading:
        is_there = _may_be_misread(first, second, example)
        return is_there and _fails_as_predicted(first.misreading, new.kind, example, outputs)
    if _one_error(first, second, example) or _one_wrong_inference(first, second):
        return True
    if first.passes and first.passes < second.passes and _lies_inside(example, known.trigger):
        # The known passes go wrong on this example by themselves. The others only change how that shows.
        second = second._replace(passes=first.passes)
    if one_mistake_in_shared_code(first, second):
        return True
    if first.passes != second.passes:
        return False
    if _same_chain(first, second) and _same_way_in(first, second):
        return True
    if _is_a_case_of(first, second, example) or _one_lucky_crash(first, second):
        return True
    return _differ_in_a_bystander(first, second) or _crash_for_one_omission(first, second)


def _may_stand_for(known: Identity, new: Identity, example: Trial) -> bool:
    """Whether a known misreading may be the true one behind a new cause that is named after another."""
    if (new.misreading, known.misreading) in SPECIAL_CASES.items():
        return True
    if known.misreading in (None, new.misreading) or known.misreads_only_some:
        return False
    return new.misreads_only_some and _lies_inside(example, known.cause.trigger)


def _one_misreading(first: Identity, second: Identity) -> bool:
    """Whether both have one misreading, in the same op and passes and on the same path."""
    if not first.misreading or (first.misreading, first.passes) != (second.misreading, second.passes):
        return False
    # The op that is misread may stand beside any other, which is then the main one.
    misread = MISREADINGS[first.misreading].ops & first.all_ops & second.all_ops
    return bool(misread or first.ops & second.ops) and not _are_on_separate_paths(first, second)


def _are_on_separate_paths(first: Identity, second: Identity) -> bool:
    """Whether two causes with one misreading lie in different code, such as the kernels of two modes.

    Each needs a setting that the other does not. And without its own, the target was seen free of the
    misreading in a case to which that matters. Two ways of writing a graph are no such paths, since many of
    those lead to the same code: the one for shapes that are not known beforehand, for example.

    Or each needs another geometry. One misreading can stand for several mistakes, such as counting the
    padding and counting the overhang, and each cause then has only one of those.
    """
    if _differ_in_geometry(first, second):
        return True
    ours, theirs = first.settings.keys(), second.settings.keys()
    spellings = {*first.form, *second.form} - {OPSET.id}
    if ours <= theirs or theirs <= ours or ours ^ theirs <= spellings:
        return False
    return bool(first.decisive_settings - theirs or second.decisive_settings - ours)


def _differ_in_geometry(first: Identity, second: Identity) -> bool:
    """Whether each needs some geometry, and none that the other needs."""
    return bool(first.geometry and second.geometry) and first.geometry.isdisjoint(second.geometry)


def _may_be_misread(known: Identity, new: Identity, example: Trial) -> bool:
    """Whether a new cause lies in the code where a known one's misreading is at work."""
    if known.passes != new.passes or known.ops.isdisjoint(new.ops):
        return False
    if known.settings:
        in_common = known.settings.keys() & new.settings.keys()
        return bool(in_common) and known.decisive_settings <= in_common
    if new.cause.kind is not Kind.ERROR:
        return True
    # Such a misreading changes the sizes of many cases, whatever they raise for.
    same_needs = bool(known.routes) and known.routes == new.routes and not new.settings
    return same_needs and _lies_inside(example, known.cause.trigger)


def _with_the_needs(example: Trial, trigger: Trigger) -> Iterator[Location]:
    """The locations in an example that have each need of a trigger, with a value that was seen to fail."""
    for location in placements(example, trigger):
        has_values = all(location[key] in trigger[key].fails for key in trigger.needs())
        if has_values and all(map(location.meets, trigger.conditions())):
            yield location


def _lies_inside(example: Trial, trigger: Trigger) -> bool:
    """Whether an example has all that a trigger needs, and nothing with which that was seen not to show."""
    return any(location.within(trigger) for location in _with_the_needs(example, trigger))


def _is_a_case_of(known: Identity, new: Identity, example: Trial) -> bool:
    """Whether the known cause accounts for a new one's example, whatever steps and routes that has besides.

    An example can lie inside a trigger by chance, if that is too wide. So they must need the same settings,
    unless what the new one needs of a pass was not found.
    """
    if not known.settings or known.symptoms.isdisjoint(new.symptoms):
        return False
    if new.passes and new.is_unexplained:
        return _same_chain(known, new) and any(_with_the_needs(example, known.cause.trigger))
    return known.settings.keys() == new.settings.keys() and _lies_inside(example, known.cause.trigger)


def _crash_for_one_omission(first: Identity, second: Identity) -> bool:
    """Whether two ops crash just because the same attribute is left out. They then share its default."""
    if first.omissions.isdisjoint(second.omissions):
        return False
    return all(
        own.cause.kind is Kind.CRASH
        and len(own.cause.trigger.steps) == 1
        and not (own.settings or own.routes or own.data)
        for own in (first, second)
    )


def _one_lucky_crash(first: Identity, second: Identity) -> bool:
    """Whether two crashes are one damage to memory, which only some cases of their triggers suffer from.

    Sizes, ranks and earlier runs decide where things lie in memory, and so which cases those are. Only what
    the crashes need of their ops tells them apart.
    """
    if not (first.cause.kind is second.cause.kind is Kind.CRASH and _same_chain(first, second)):
        return False
    if not (first.cause.trigger.has_exceptions or second.cause.trigger.has_exceptions):
        return False
    ours, theirs = ({*own.settings, *own.geometry} & features_of(own.all_ops) for own in (first, second))
    in_common = first.settings_of_its_ops & second.settings_of_its_ops
    return _are_nested(ours, theirs) and all(first.settings[id] & second.settings[id] for id in in_common)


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
    error, known_error = Error.of(new), Error.of(known)
    if not (error and known_error and quotes_the_same(known, new, example)):
        return False
    if error != known_error:
        same_modes = first.settings_of_its_ops == second.settings_of_its_ops
        return same_op and same_modes and _differ_by_a_name(error, known_error)
    if same_op or need_the_same(first, second):
        return True
    # What the checker says of a result is the same for many mistakes, so only an error of its own will do.
    return raises and (one_pass or not (first.settings or second.settings))


def _one_wrong_inference(first: Identity, second: Identity) -> bool:
    """Whether both come of the shape that is inferred for one op, and need the same of that op."""
    op = first.cause.misinferred
    if not op or op != second.cause.misinferred:
        return False
    inferred_from = features_of({op}) | {CONSTANTS.id}
    ours, theirs = ({*own.settings, *own.geometry} & inferred_from for own in (first, second))
    others = first.settings.keys() - inferred_from
    return bool(ours) and ours == theirs and second.has_settings_of(first, but=others)


def _differ_by_a_name(a: Error, b: Error) -> bool:
    """Whether one error is the other with one more word, as when it names a node in one case only."""
    return a.place == b.place and len(a.words ^ b.words) == 1


def _same_way_in(first: Identity, second: Identity) -> bool:
    """Whether two causes in one chain of ops show alike, and need the same for that."""
    same_needs = same_settings(first, second) and routes_fit(first, second)
    if not first.symptoms.isdisjoint(second.symptoms):
        return same_needs or _same_conditions(first, second)
    if same_needs and (_one_wrong_shape(first, second) or _caught_or_not(first, second)):
        return True
    return _end_in_one_error(first, second)


def _end_in_one_error(first: Identity, second: Identity) -> bool:
    """Whether two stages pass on the same error, and one cause needs all the settings of the other."""
    error = innermost_error(first.cause)
    if not error or error != innermost_error(second.cause) or not (first.settings and second.settings):
        return False
    return routes_fit(first, second) and (first.has_settings_of(second) or second.has_settings_of(first))


def _one_unread_setting(first: Identity, second: Identity) -> bool:
    """Whether both come of one setting that a runtime does not read, or of one default that it lacks."""
    if first.passes or second.passes or (first.misreading and second.misreading):
        return False
    if _differ_in_rank_or_type(first, second) or _differ_in_rank_or_type(second, first):
        return False
    # A default that is written out may also lead past a kernel, whose faults then need some geometry.
    if first.omissions & second.omissions and len(first.cause.trigger.steps) == 1:
        return not (first.geometry or second.geometry)
    # It takes wrong outputs to show that a setting is not read. An error only fits that, by a geometry that
    # makes the case invalid without the setting.
    errors = [first.cause.kind, second.cause.kind].count(Kind.ERROR)
    if errors == 2 or (errors == 0 and _differ_in_geometry(first, second)):
        return False

    def values_not_told_apart(own: Identity, id: str) -> frozenset[str]:
        return own.settings[id].union(own.cause.confused[id])

    return any(
        values_not_told_apart(first, id) == values_not_told_apart(second, id)
        and (first.has_settings_of(second, but={id}) or second.has_settings_of(first, but={id}))
        for id in first.cause.confused.keys() & second.cause.confused.keys()
        if id in first.settings and id in second.settings
    )


def _differ_in_rank_or_type(first: Identity, second: Identity) -> bool:
    """Whether one cause shows only at ranks or types where the other does not. Those choose the code."""
    excluded = {key.feature: seen.excluded for key, seen in second.cause.trigger.constraints()}
    return any(
        set(seen.fails) <= set(excluded.get(key.feature, ()))
        for key, seen in first.cause.trigger.constraints()
        if key.feature in (RANK, DTYPE)
    )


def _one_wrong_shape(first: Identity, second: Identity) -> bool:
    """Whether causes with the same needs are one wrong shape. Only the numbers decide whether it is noticed.

    Causes that need nothing have only their symptoms to be told apart by.
    """
    return bool(first.settings or first.routes) and first.has_wrong_shape and second.has_wrong_shape


def _caught_or_not(first: Identity, second: Identity) -> bool:
    """Whether causes with the same needs are one mistake, which does damage unless a check catches it.

    The damage is a crash, or wrong values if it is up to numbers that no trigger describes which way it ends.
    The need must be narrow: a setting of the op itself. A type, an opset or a size leads to so much code that
    two failures there may well be unrelated.
    """
    kinds = {first.cause.kind, second.cause.kind}
    by_the_numbers = first.cause.trigger.has_exceptions or second.cause.trigger.has_exceptions
    if kinds != {Kind.ERROR, Kind.CRASH} and not (kinds == {Kind.ERROR, Kind.WRONG_VALUE} and by_the_numbers):
        return False
    if not first.has_settings_of(second) or first.geometry != second.geometry or first.data != second.data:
        return False
    return bool(first.settings_of_its_ops)


def _same_conditions(first: Identity, second: Identity) -> bool:
    """Whether both need the same conditions, and their other needs only serve to bring those about.

    1. A pass that leaves the answer open may be led there by any settings of its ops.
    2. Ops that fail only together, and by the same settings, may be led there by any routes.
    3. Otherwise one may need a further setting. Outside a pass it must then fail with no value that the other
       lacks, or it would be no special case of that. Values that only bring a condition about do not count.
    """
    if not first.conditions or first.conditions != second.conditions:
        return False
    is_left_open = first.cause.kind is second.cause.kind is Kind.MAKES_AMBIGUOUS
    if is_left_open and first.passes and first.form == second.form:
        return True
    if first.routes != second.routes:
        return len(first.cause.trigger.steps) > 1 and bool(first.settings) and same_settings(first, second)
    fewer, more = sorted((first.settings, second.settings), key=len)
    if not fewer or not fewer.keys() <= more.keys():
        return False
    implied = {id for condition in first.conditions for id in IMPLIED_BY_CONDITIONS.get(condition, ())}
    return bool(first.passes) or all(more[id] <= values for id, values in fewer.items() if id not in implied)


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
    return are_bystanders and (
        (same_needs and need_the_same(first, second)) or _same_conditions(first, second)
    )


def _is_a_bystander(cause: Cause, index: int) -> bool:
    """Whether one step of a cause only has to be there, whichever op it has."""
    steps = cause.trigger.steps
    if not steps[index].after:
        return False
    is_last = not any(index in step.after for step in steps)
    if is_last and cause.kind is Kind.INVALID_OUTPUT:
        return not cause.passes  # Nothing is fused, so it only lets the checker see what is wrong before it.
    if is_last:  # Such an op hands on the shape that it is given, so that was wrong already.
        return cause.kind is Kind.WRONG_SHAPE and all(map(_only_maps_elements, steps[index].ops))
    return cause.kind is Kind.CRASH


def _only_maps_elements(name: str) -> bool:
    """Whether an op works on each element alone, and has no further operand to broadcast or to fold."""
    op = DRAWN.get(name)
    if op is None or name == UNDEFINED_OP:
        return False
    return op.in_place and not (op.converts_to or op.operand_names or op.inexact_operands)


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
    """Whether both have a main op in common, and an op for each step that leads to it."""
    if first.ops.isdisjoint(second.ops) or len(first.chain) != len(second.chain):
        return False
    return all(ops & other_ops for ops, other_ops in zip(first.chain, second.chain, strict=True))


def _are_nested(a: Set[str], b: Set[str]) -> bool:
    """Whether one set includes the other, and neither is empty."""
    return bool(a and b) and (a <= b or b <= a)
