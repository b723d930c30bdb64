"""The rules by which two causes are one fault of an optimizer's pass, whatever their triggers."""

from __future__ import annotations

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import BAD_RESULTS, Kind
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DATA, DECLARED, SYMBOLIC, applies
from padfuzz.triage.cause import Cause
from padfuzz.triage.needs import Needs, opset_bounds
from padfuzz.triage.probe import same_symptom
from padfuzz.triage.wording.quotation import quotation

_IN_OPEN_CORNER = (Kind.MAKES_AMBIGUOUS, Kind.CHANGES_READING)
_DECLARATIONS = {SYMBOLIC.id, DECLARED.id}


def same_rewrite(known: Cause, new: Cause, example: Trial) -> bool:
    if known.misreading and new.misreading:
        return False
    return (
        _same_inherited_line(known, new)
        or _same_complaint(known, new)
        or _same_open_question(known, new)
        or _same_old_version(known, new)
        or _same_overlooked_setting(known, new)
        or _is_milder_form(known, new, example)
    )


def _share_passes(known: Cause, new: Cause) -> bool:
    """A further pass may only bring a graph into the form on which the faulty one fires."""
    few, many = sorted(({*known.passes}, {*new.passes}), key=len)
    return set() < few <= many


def _same_complaint(known: Cause, new: Cause) -> bool:
    """What one pass makes of one op is refused in the same words, whatever types the error also lists."""
    old, young = ({key.feature for key in cause.trigger.needs()} for cause in (known, new))
    return (
        _share_passes(known, new)
        and known.kind is new.kind is Kind.ERROR
        and known.trigger.ops[0] == new.trigger.ops[0]
        and known.source == new.source
        and any(feature.sort in (Sort.SETTING, Sort.GEOMETRY) for feature in old & young)
        and quotation(known.message) == quotation(new.message) != ""
    )


def _same_open_question(known: Cause, new: Cause) -> bool:
    """One pass runs into one open question of one op, by whichever setting the question comes up."""
    return (
        (known.passes == new.passes or _share_passes(known, new))
        and known.kind is new.kind
        and known.kind in _IN_OPEN_CORNER
        and known.trigger.ops[0] == new.trigger.ops[0]
        and known.message == new.message
    )


def _is_milder_form(known: Cause, new: Cause, example: Trial) -> bool:
    """With other data or sizes, a plainly wrong rewrite may only move within what the spec permits."""

    def has_what_it_needs(index: int) -> bool:
        step = known.trigger.steps[index]
        needs = [key for key in known.trigger.needs() if key.step == index and key.feature is not DATA]
        alike = [context for context in example.steps if context.step.op in step.ops]
        if not alike:  # The pass that took this step in may not be needed.
            return index != known.trigger.main and known.passes != new.passes
        return any(
            all(applies(k.feature, c) and k.feature.read(c) not in known.trigger[k].harmless for k in needs)
            for c in alike
        )

    return (
        _share_passes(known, new)
        and known.kind in (Kind.WRONG_VALUE, Kind.WRONG_SHAPE)
        and new.kind in _IN_OPEN_CORNER
        and all(map(has_what_it_needs, range(len(known.trigger.steps))))
    )


def _same_old_version(known: Cause, new: Cause) -> bool:
    """A pass that does not know an op's old version gets each of that version's attributes wrong."""
    old, young = (opset_bounds(cause.trigger) for cause in (known, new))
    return (
        known.passes == new.passes != []
        and same_symptom(known, new)
        and (known.kind in _IN_OPEN_CORNER) == (new.kind in _IN_OPEN_CORNER)
        and [step.ops for step in known.trigger.steps] == [step.ops for step in new.trigger.steps]
        and old == young
        and [bound for bound, _ in old] == ["to opset"]
    )


def _same_overlooked_setting(known: Cause, new: Cause) -> bool:
    """A pass that overlooks a setting raises on some graphs and misleads on others, whatever they declare."""
    old, young = (Needs.of(cause).settings - _DECLARATIONS for cause in (known, new))
    return (
        known.passes == new.passes != []
        and {Kind.ERROR} < {known.kind, new.kind} <= BAD_RESULTS
        and [step.ops[0] for step in known.trigger.steps] == [step.ops[0] for step in new.trigger.steps]
        and old == young
        and any(key.feature.id in old for key in known.trigger.needs())  # An opset alone is no setting.
    )


def _same_inherited_line(known: Cause, new: Cause) -> bool:
    """Two rules that inherit one method have one fault, if they go wrong alike at the same line of it."""
    old, young = (Needs.of(cause) for cause in (known, new))
    return (
        known.passes != new.passes
        and known.source.partition(" in ")[0] == new.source.partition(" in ")[0] != ""
        and same_symptom(known, new)
        and (old.settings, old.sizes) == (young.settings, young.sizes)
        and bool(old.settings)
    )
