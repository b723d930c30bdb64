"""The rules by which two causes are one."""

from __future__ import annotations

import re

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.ops import MISREADINGS
from padfuzz.ops.across.fused import FUSED_FORMS, INTEGER_CONVS
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DATA, DTYPE, LOWEST_INPUT, OP, RANK, SYMBOLIC
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import locations
from padfuzz.triage.needs import CIRCUMSTANCES, Needs, opset_bounds
from padfuzz.triage.predict import changes_answer, refutes
from padfuzz.triage.probe import is_distinctive, same_symptom
from padfuzz.triage.quotation import quotation
from padfuzz.triage.source import may_come_from

_TWO_D = "4"  # The rank of an image.
BAD_RESULTS = {Kind.WRONG_VALUE, Kind.WRONG_SHAPE, Kind.ERROR, Kind.INVALID_OUTPUT}
"""One misplaced window may show as any of these."""


def same_cause(known: Cause, new: Cause, example: Trial, seen: Verdict | None = None) -> bool:
    """Two causes of one target are one if they have the same misreading, or if they are blamed on the same
    passes and have the same distinctive error or the same trigger. What the known one says must be true
    of the new one's `example`, on which `seen` is the verdict. Errors from two lines are two causes, unless
    those are in one function and need the same settings."""
    if known.misreading and new.misreading:
        return known.misreading == new.misreading and (
            not _beyond_limits(known, new) or _same_escape(known, new)
        )
    if _same_inherited_line(known, new):
        return True
    if known.passes != new.passes or (known.kind is Kind.MAKES_AMBIGUOUS and new.kind is not known.kind):
        return False
    if new.misreading and new.kind not in known.kinds:
        return False
    if _raises_for_it(known, new, example):
        return True
    if known.misreading and seen and refutes(known.misreading, example, seen.actual, sizes=known.missizes):
        return False
    rules = (
        _both_assume_2d,
        _both_meet_lowest,
        _same_complaint,
        _same_open_question,
        _same_old_version,
        _is_fused_form,
    )
    if _is_misread_so(known, new, example) or any(rule(known, new) for rule in rules):
        return True
    old, young = (Needs.of(cause) for cause in (known, new))
    by_lines = known.source and new.source and (known.target, known.learnt_on) == (new.target, new.learnt_on)
    if by_lines and known.kind is new.kind is Kind.ERROR:
        one_function = function_of(known) == function_of(new) and old.settings == young.settings != set()
        if one_function or known.source != new.source:
            return one_function
    if by_lines and seen and not seen.source and not may_come_from(known.source, seen):
        return False
    return (is_distinctive(new) and same_symptom(known, new)) or _same_trigger(known, new, example)


def _is_misread_so(known: Cause, new: Cause, example: Trial) -> bool:
    """A misreading that leaves no window predicts nothing, so it is not named. It still tells the cause."""
    misreading, (old, young) = MISREADINGS.get(known.misreading or ""), map(Needs.of, (known, new))
    return (
        misreading is not None
        and new.kind in known.kinds
        and new.trigger.ops[0] in misreading.ops
        and known.learnt_on == new.learnt_on
        and not _beyond_limits(known, new)
        and (old.chain, old.settings) == (young.chain, young.settings)
        and bool(old.settings)
        and changes_answer(misreading.name, example)
    )


def _raises_for_it(known: Cause, new: Cause, example: Trial) -> bool:
    """Code that misreads a setting raises on the sizes that do not fit what it has made of it."""
    misreading, (old, young) = MISREADINGS.get(known.misreading or ""), map(Needs.of, (known, new))
    old_ops, young_ops = ({op for step in cause.trigger.steps for op in step.ops} for cause in (known, new))
    return (
        misreading is not None
        and new.kind is Kind.ERROR
        and known.learnt_on == new.learnt_on
        and bool(misreading.ops & old_ops & young_ops)
        and set() < young.settings <= old.settings
        and young.conditions <= old.conditions
        and changes_answer(misreading.name, example)
        and (young.sizes <= old.sizes or not refutes(misreading.name, example, None))
    )


def _same_escape(known: Cause, new: Cause) -> bool:
    """Both go away with symbolic sizes, so both come from a rewrite that needs static ones, not a kernel."""
    return known.learnt_on == new.learnt_on and all(
        any(key.feature is SYMBOLIC and "yes" in seen.harmless for key, seen in cause.trigger.constraints())
        for cause in (known, new)
    )


def _is_fused_form(known: Cause, new: Cause) -> bool:
    """A chain and the op that runtimes fuse it into fail from the same size on."""
    old, young = (cause.trigger.steps[cause.trigger.main] for cause in (known, new))
    first, second = (tuple(step.ops[0] for step in cause.trigger.steps) for cause in (known, new))
    return (
        (FUSED_FORMS.get(first) == second or FUSED_FORMS.get(second) == first)
        and same_symptom(known, new)
        and (old.at_least, old.conditions) == (young.at_least, young.conditions)
        and bool(old.at_least or old.conditions)
    )


def _both_assume_2d(known: Cause, new: Cause) -> bool:
    """Code that takes every input for an image tends to raise on one axis, and to mislead on three."""
    old, young = (Needs.of(cause) for cause in (known, new))
    ranks = [cause.trigger.steps[cause.trigger.main].features.get(RANK.id) for cause in (known, new)]
    return (
        all(rank and _TWO_D in rank.harmless for rank in ranks)
        and known.trigger.ops[0] == new.trigger.ops[0]
        and (old.chain, old.settings, old.conditions) == (young.chain, young.settings, young.conditions)
        and known.kind is not new.kind
        and {known.kind, new.kind} <= BAD_RESULTS
    )


def _same_complaint(known: Cause, new: Cause) -> bool:
    """What one pass makes of one op is refused in the same words, whatever types the error also lists."""
    old, young = ({key.feature for key in cause.trigger.needs()} for cause in (known, new))
    return (
        bool(known.passes)
        and known.kind is new.kind is Kind.ERROR
        and known.trigger.ops[0] == new.trigger.ops[0]
        and known.source == new.source
        and any(feature.sort in (Sort.SETTING, Sort.GEOMETRY) for feature in old & young)
        and quotation(known.message) == quotation(new.message) != ""
    )


def _same_open_question(known: Cause, new: Cause) -> bool:
    """One pass leaves one question open in one op, by whichever setting the question comes up."""
    return (
        known.kind is new.kind is Kind.MAKES_AMBIGUOUS
        and known.trigger.ops[0] == new.trigger.ops[0]
        and known.message == new.message
    )


def _same_old_version(known: Cause, new: Cause) -> bool:
    """A pass that does not know an op's old version gets each of that version's attributes wrong."""
    old, young = (opset_bounds(cause.trigger) for cause in (known, new))
    return (
        bool(known.passes)
        and same_symptom(known, new)
        and [step.ops for step in known.trigger.steps] == [step.ops for step in new.trigger.steps]
        and old == young
        and [bound for bound, _ in old] == ["to opset"]
    )


def _same_inherited_line(known: Cause, new: Cause) -> bool:
    """Two rules that inherit one method have one fault, if they go wrong alike at the same line of it."""
    old, young = (Needs.of(cause) for cause in (known, new))
    return (
        known.passes != new.passes
        and known.source.partition(" in ")[0] == new.source.partition(" in ")[0] != ""
        and known.learnt_on == new.learnt_on
        and same_symptom(known, new)
        and (old.settings, old.sizes) == (young.settings, young.sizes)
        and bool(old.settings)
    )


def _both_meet_lowest(known: Cause, new: Cause) -> bool:
    """0 is the lowest uint8, so ordinary data of that type shows what floats need their lowest value for."""

    def pair(unsigned: Cause, extreme: Cause) -> bool:
        dtype = unsigned.trigger.steps[unsigned.trigger.main].features.get(DTYPE.id)
        first, second = Needs.of(unsigned), Needs.of(extreme)
        return (
            bool(dtype and dtype.fails == ["uint8"])
            and LOWEST_INPUT.id in second.conditions
            and (first.chain, first.settings - {DTYPE.id}) == (second.chain, second.settings)
        )

    alike = same_symptom(known, new) and known.trigger.ops[0] == new.trigger.ops[0]
    return alike and (pair(known, new) or pair(new, known))


def _share_code(known: Cause, new: Cause) -> bool:
    old, young = set(known.trigger.ops), set(new.trigger.ops)
    return bool(old & young) or (old | young <= INTEGER_CONVS and not known.source)


def function_of(cause: Cause) -> str:
    return re.sub(r":\d+ in ", " ", cause.source)


def _beyond_limits(known: Cause, new: Cause) -> bool:
    """The new one shows where the known one was seen not to: in another op, or on another version."""
    seen = {
        key.feature.id: c.fails for key, c in new.trigger.constraints() if known.learnt_on != new.learnt_on
    }
    seen[OP.id] = new.trigger.ops[:1]
    return any(set(values) & set(seen.get(id, ())) for id, values in known.limits.items())


def _same_trigger(known: Cause, new: Cause, example: Trial) -> bool:
    """Triggers are the same if they share their ops, need the same settings, and have no conditions that
    differ outright. They need the same sizes too, but on one version and with a setting in common, one may
    need more sizes than the other. If the symptoms differ, the new example must meet the known trigger."""
    trigger = known.trigger.in_line()
    old, young = (Needs.of(cause) for cause in (known, new))
    old, young = old.beside(young), young.beside(old)
    if old.chain != young.chain or not _share_code(known, new):
        return False
    if same_symptom(known, new) and _is_another_way(known, new):
        return True
    if old.settings != young.settings or (
        old.conditions and young.conditions and old.conditions.isdisjoint(young.conditions)
    ):
        return False
    if same_symptom(known, new):
        nested = old.sizes <= young.sizes or young.sizes <= old.sizes
        return old.sizes == young.sizes or (
            nested and bool(old.settings) and known.learnt_on == new.learnt_on
        )
    # A misplaced window may as well raise as mislead. Within one pass, what is not needed only decides which.
    kinds, needs = {known.kind, new.kind}, trigger.needs()
    if Kind.INVALID_OUTPUT in kinds and kinds & {Kind.WRONG_VALUE, Kind.WRONG_SHAPE} and old.settings:
        return True  # Only the sizes decide whether what a wrong rewrite makes is still valid.
    met = locations(
        example,
        trigger,
        lambda k: k.feature is not DATA and bool(k.feature.write) and (k in needs or not known.passes),
    )
    if Kind.ERROR in kinds and old.settings and known.learnt_on == new.learnt_on and not known.passes:
        raising, silent = (old, young) if known.kind is Kind.ERROR else (young, old)
        if silent.sizes < raising.sizes:  # The sizes only decide whether the mistake is noticed.
            return kinds <= BAD_RESULTS
    return kinds <= BAD_RESULTS and old == young and any(old[1:]) and any(met)


def _is_another_way(known: Cause, new: Cause) -> bool:
    """A fusion that goes wrong by one setting may be reached by several routes, with further needs."""
    old, young = known.trigger.in_line(), new.trigger.in_line()
    if not len(old.steps) == len(young.steps) > 1 or known.learnt_on != new.learnt_on:
        return False
    same_ops = all({*a.ops} & {*b.ops} for a, b in zip(old.steps, young.steps, strict=True))
    needs = [key for key in old.needs() if key.feature not in CIRCUMSTANCES]
    conditions = {key for key in old.conditions() if key.feature.sort is not Sort.INCIDENTAL}
    has_them = (
        all(key in young.needs() and {*young[key].fails} & {*old[key].fails} for key in needs)
        and conditions <= {*young.conditions()}
        and opset_bounds(old) == opset_bounds(young)
    )
    return same_ops and has_them and any(key.feature.sort is Sort.SETTING for key in needs)
