"""Evidence that names a mistake by itself. Causes that share it are one, though much else may differ."""

from __future__ import annotations

from collections.abc import Set

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.plans.features import RANK
from padfuzz.plans.storage import CONSTANTS
from padfuzz.targets import registry
from padfuzz.triage.errors import Error, is_about_shapes, quotes_the_same
from padfuzz.triage.identity import Identity, features_of
from padfuzz.triage.probe import is_distinctive
from padfuzz.triage.same_cause import needs
from padfuzz.triage.same_cause.place import are_kin, run_other_kernels, same_chain


def one_error(first: Identity, second: Identity, example: Trial) -> bool:
    """Whether two causes have one distinctive error, and a reason to have it for the same mistake."""
    known, new = first.cause, second.cause
    # A further pass may only bring the graph into the form on which the faulty one fires.
    one_pass = _are_nested_and_not_empty(first.passes, second.passes)
    if first.passes != second.passes and not one_pass:
        return False
    same_op = not first.ops.isdisjoint(second.ops)
    if same_op and is_distinctive(known) and is_distinctive(new) and first.error == second.error:
        return True
    # A line of a user's file tells nothing, since it may only call the runtime that has the faults.
    one_line = bool(known.source) and known.source == new.source and registry.is_built_in(known.target)
    if same_op and one_line and is_about_shapes(known) and is_about_shapes(new):
        return True  # The sizes decide in which words it complains of a wrong shape.
    raises = new.kind is Kind.ERROR
    if known.kind is not new.kind or not new.signature or (raises and known.source != new.source):
        return False
    error, known_error = Error.of(new), Error.of(known)
    if not (error and known_error and quotes_the_same(known, new, example)):
        return False
    if error != known_error:  # In one mode of one op, it may name a node in one case only.
        one_more_word = error.place == known_error.place and len(error.words ^ known_error.words) == 1
        return one_more_word and same_op and first.settings_of_its_ops == second.settings_of_its_ops
    if same_op or needs.are_shared(first, second):
        return True
    if not raises:  # What the checker says of a result is the same for many mistakes.
        return False
    if one_pass or not (first.settings or second.settings):
        return True
    # The needs of one op may only make it compute what its kin always does.
    always_fails = any(not (own.settings or own.routes or own.omissions) for own in (first, second))
    return always_fails and are_kin(first.ops, second.ops)


def one_wrong_inference(first: Identity, second: Identity) -> bool:
    """Whether both come of the shape that is inferred for one op, and need the same of that op."""
    op = first.cause.misinferred
    if not op or op != second.cause.misinferred:
        return False
    inferred_from = features_of({op}) | {CONSTANTS.id}
    ours, theirs = ({*own.settings, *own.geometry} & inferred_from for own in (first, second))
    others = first.settings.keys() - inferred_from
    return bool(ours) and ours == theirs and second.has_settings_of(first, but=others)


def one_lucky_crash(first: Identity, second: Identity) -> bool:
    """Whether two crashes are one damage to memory, which only some cases of their triggers suffer from.

    Sizes, ranks and earlier runs decide where things lie in memory, and so which cases those are. Only what
    the crashes need of their ops tells them apart.
    """
    known, new = first.cause, second.cause
    if not (
        known.kind is new.kind is Kind.CRASH and known.passes == new.passes and same_chain(first, second)
    ):
        return False
    ours, theirs = ({*own.settings, *own.geometry} & features_of(own.all_ops) for own in (first, second))
    same_values = first.has_settings_of(second, but=second.settings.keys() - (ours & theirs))
    by_luck = known.trigger.has_exceptions or new.trigger.has_exceptions
    return by_luck and _are_nested_and_not_empty(ours, theirs) and same_values


def one_kernel(first: Identity, second: Identity) -> bool:
    """Whether kindred ops run by one kernel, as a QDQ group and a QLinear op may.

    The sign of that is a fault within the very same bounds: wrong values from one size on and under the same
    conditions, or a wrong shape that needs nothing but the same ranks.
    """
    known, new = first.cause, second.cause
    if first.passes or second.passes or known.kind is not new.kind or first.routes != second.routes:
        return False
    if first.ops & second.ops or not are_kin(first.ops, second.ops):
        return False
    ours, theirs = (cause.trigger.steps[cause.trigger.main] for cause in (known, new))
    if known.kind is Kind.WRONG_VALUE:
        one_is_a_group = bool(first.chain) != bool(second.chain)
        return (
            one_is_a_group and bool(ours.at_least and first.conditions) and ours.at_least == theirs.at_least
        )
    if known.kind is not Kind.WRONG_SHAPE or first.settings or second.settings or first.chain != second.chain:
        return False
    ranks, other_ranks = ours.features.get(RANK.id), theirs.features.get(RANK.id)
    return bool(ranks and other_ranks and ranks.harmless and ranks.harmless == other_ranks.harmless)


def one_unread_setting(first: Identity, second: Identity) -> bool:
    """Whether both come of one setting that a runtime does not read, or of one default that it lacks."""
    if (
        first.passes
        or second.passes
        or (first.misreading and second.misreading)
        or run_other_kernels(first, second)
    ):
        return False
    if first.omissions & second.omissions and len(first.cause.trigger.steps) == 1:
        # A default that is written out may also lead past a kernel, whose faults then need some geometry.
        if same_chain(first, second):
            return not (first.geometry or second.geometry)
        return _only_crashes(first) and _only_crashes(second)
    # It takes wrong outputs to show that a setting is not read. An error only fits that, by a geometry that
    # makes the case invalid without the setting. Wrong outputs come wherever the setting matters, so a cause
    # whose outputs need a further geometry reads it elsewhere.
    errors = [first.cause.kind, second.cause.kind].count(Kind.ERROR)
    if not same_chain(first, second) or errors == 2 or (errors == 0 and first.geometry != second.geometry):
        return False

    def values_not_told_apart(own: Identity, id: str) -> frozenset[str]:
        return own.settings[id].union(own.cause.confused[id])

    return any(
        values_not_told_apart(first, id) == values_not_told_apart(second, id)
        and (first.has_settings_of(second, but={id}) or second.has_settings_of(first, but={id}))
        for id in first.cause.confused.keys() & second.cause.confused.keys()
        if id in first.settings and id in second.settings
    )


def _only_crashes(own: Identity) -> bool:
    """Whether one op crashes, and needs nothing for that but some attribute left out."""
    needs_more = own.settings or own.routes or own.data or len(own.cause.trigger.steps) > 1
    return own.cause.kind is Kind.CRASH and not needs_more


def _are_nested_and_not_empty(a: Set[str], b: Set[str]) -> bool:
    """Whether one set includes the other, and neither is empty."""
    return bool(a and b) and needs.are_nested(a, b)
