"""The rules by which two causes of the same passes are one, going by their triggers."""

from __future__ import annotations

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import BAD_RESULTS, Kind
from padfuzz.ops import ops_with
from padfuzz.ops.core.features import Sort
from padfuzz.ops.core.traits import Trait
from padfuzz.plans.features import DATA, DTYPE, LOWEST_INPUT, RANK
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import locations
from padfuzz.triage.needs import CIRCUMSTANCES, GROUP, Needs, opset_bounds
from padfuzz.triage.probe import same_symptom
from padfuzz.triage.trigger import Key, Trigger

FUSED_FORMS: dict[tuple, tuple] = {("DequantizeLinear", "Conv", "QuantizeLinear"): ("QLinearConv",)}
_TWO_D = "4"  # The rank of an image.
_WRONG_REWRITES = {Kind.WRONG_VALUE, Kind.WRONG_SHAPE, Kind.INVALID_OUTPUT}
"""Only the sizes decide whether what a wrong rewrite makes is still valid."""


def same_kernel(known: Cause, new: Cause, example: Trial) -> bool:
    """Whether they are two faces of one mistake that kernels are known for, though their triggers differ."""
    return (
        _both_assume_2d(known, new)
        or _both_meet_lowest(known, new)
        or _is_fused_form(known, new)
        or _survives_a_crash(known, new, example)
    )


def _survives_a_crash(known: Cause, new: Cause, example: Trial) -> bool:
    """Code that reaches outside its memory may as well hang or give wrong values."""
    needs = _telling_needs(known.trigger)
    return (
        known.kind is Kind.CRASH
        and new.kind in (Kind.HANG, Kind.WRONG_VALUE)
        and bool(needs)
        and _is_only_seen_with(needs, known.trigger, new.trigger)
        and any(locations(example, known.trigger))
    )


def _telling_needs(trigger: Trigger) -> list[Key]:
    return [key for key in trigger.needs() if key.feature not in CIRCUMSTANCES]


def _is_only_seen_with(needs: list[Key], old: Trigger, young: Trigger) -> bool:
    """Whether they have the same steps, and the young one was never seen without these needs of the old."""
    if len(old.steps) != len(young.steps):
        return False
    same_ops = all({*a.ops} & {*b.ops} for a, b in zip(old.steps, young.steps, strict=True))
    seen = {key: {*constraint.fails} for key, constraint in young.constraints()}
    return same_ops and all(
        key in seen and seen[key] & {*old[key].fails} and key.feature.values[0] not in seen[key]
        for key in needs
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
        and (old.chain, old.conditions) == (young.chain, young.conditions)
        and old.settings ^ young.settings <= {GROUP}
        and known.kind is not new.kind
        and {known.kind, new.kind} <= BAD_RESULTS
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
    return bool(old & young) or (old | young <= ops_with(Trait.INTEGER_CONV) and not known.source)


def same_trigger(known: Cause, new: Cause, example: Trial) -> bool:
    """Triggers are the same if they share their ops, need the same settings, and have no conditions that
    differ outright. They need the same sizes too, but with a setting in common, one may need more sizes than
    the other. With no setting in common, a wrong shape and wrong values must need the same conditions too.
    If the symptoms differ otherwise, the new example must meet the known trigger."""
    trigger = known.trigger.in_line()
    old, young = (Needs.of(cause) for cause in (known, new))
    old, young = old.beside(young), young.beside(old)
    if old.chain != young.chain or not _share_code(known, new):
        return False
    if _is_another_way(known, new):
        return True
    if old.settings != young.settings or _conditions_set_apart(known, old, young):
        return False
    if _need_other_values(trigger, new.trigger.in_line()):
        return False
    if not old.settings and new.kind not in known.kinds and old.conditions != young.conditions:
        return False
    if same_symptom(known, new):
        nested = old.sizes <= young.sizes or young.sizes <= old.sizes
        linked = bool(old.settings) or _differ_only_in_rank(known, new, old.sizes, young.sizes)
        return old.sizes == young.sizes or (nested and linked)
    # A misplaced window may as well raise as mislead. Within one pass, what is not needed only decides which.
    kinds, needs = {known.kind, new.kind}, trigger.needs()
    if len(kinds) > 1 and kinds <= _WRONG_REWRITES and old.settings:
        return True
    met = locations(
        example,
        trigger,
        lambda k: k.feature is not DATA and bool(k.feature.write) and (k in needs or not known.passes),
    )
    if {Kind.ERROR} < kinds and old.settings and not known.passes:
        raising, silent = (old, young) if known.kind is Kind.ERROR else (young, old)
        if silent.sizes < raising.sizes:  # The sizes only decide whether the mistake is noticed.
            return kinds <= BAD_RESULTS
    return kinds <= BAD_RESULTS and old == young and any(old[1:]) and any(met)


def _need_other_values(old: Trigger, young: Trigger) -> bool:
    """Whether both need one setting, but no value of it in common: one Pad mode and another, say."""
    shared = (key for key in old.needs() if key.feature.sort is Sort.SETTING and key in young.needs())
    return any({*old[key].fails}.isdisjoint(young[key].fails) for key in shared)


def _conditions_set_apart(known: Cause, old: Needs, young: Needs) -> bool:
    """Where a pass overlooks a setting, the geometry only decides whether that matters."""
    outright = bool(old.conditions and young.conditions) and old.conditions.isdisjoint(young.conditions)
    return outright and not (
        known.passes and any(k.feature.id in old.settings for k in known.trigger.needs())
    )


def _differ_only_in_rank(known: Cause, new: Cause, old: set[str], young: set[str]) -> bool:
    """They have a size in common, and the one that needs no rank was not seen to spare any."""
    general = (new if RANK.id in old else known).trigger
    rank = general.steps[general.main].features.get(RANK.id)
    return old ^ young == {RANK.id} and bool(old & young) and not (rank and rank.harmless)


def _is_another_way(known: Cause, new: Cause) -> bool:
    """A fusion that goes wrong by one setting may be reached by several routes, with further needs."""
    old, young = known.trigger.in_line(), new.trigger.in_line()
    needs = [key for key in _telling_needs(old) if key.feature.sort is not Sort.GEOMETRY]
    conditions = {key for key in old.conditions() if key.feature.sort is not Sort.INCIDENTAL}
    return (
        (same_symptom(known, new) or {known.kind, new.kind} <= _WRONG_REWRITES)
        and len(old.steps) > 1
        and any(key.feature.sort is Sort.SETTING for key in needs)
        and _is_only_seen_with(needs, old, young)
        and conditions <= {*young.conditions()}
        and {*opset_bounds(old)} <= {*opset_bounds(young)}
    )
