"""A cause's title, in the words of an upstream issue: the ops, what goes wrong, and the main conditions.

This module picks the parts for each sort of finding, and `fitting` makes a short sentence of them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec.structs import replace

from padfuzz.judge.verdict import Kind
from padfuzz.ops import MISREADINGS
from padfuzz.ops.core.misreading import Misreading
from padfuzz.plans.features import FEATURES, OPSET, RANK
from padfuzz.targets.base import NO_REASON
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import AsModel, AsWritten, ByNames, InBatch, OnlySlow, RightBefore, Unsteady
from padfuzz.triage.marks import SHAPE_LOST_IN_MERGING
from padfuzz.triage.trigger import Key, Trigger
from padfuzz.triage.wording import highlights, openings, phrases
from padfuzz.triage.wording.fitting import Opening, TitleParts, fitted, seen_with
from padfuzz.triage.wording.highlights import Highlight, Weight
from padfuzz.triage.wording.lists import all_of
from padfuzz.triage.wording.quotation import reason_of
from padfuzz.triage.wording.ways import are_telling, as_told, at_its_own_rank, shared_trigger

_WITH_A_REASON = (Kind.ERROR, Kind.INVALID_OUTPUT, Kind.BREAKS_RUNTIME)
_OF_AN_AMBIGUITY = (Kind.MAKES_AMBIGUOUS, Kind.CHANGES_READING)
_LONGEST_REMARK = 45  # It leaves room for the shortest opening of any kind.
_WITHOUT_THE_MISREADING = 100  # A cost that no conditions make up for: it is paid only if nothing else fits.
NOT_EXPLAINED = " (not yet explained)"


def title(cause: Cause) -> str:
    """The title, of at most `fitting.LONGEST_TITLE` characters."""
    others = other_titles(cause) if cause.title_details else []
    if 0 < cause.title_details <= len(others):
        return others[cause.title_details - 1]
    return fitted(_draft(cause)).text


def other_titles(cause: Cause) -> list[str]:
    """The titles that a cause can take if another finding has its own. Each says a little more."""
    draft = _draft(cause)
    plain = fitted(draft)
    texts = []
    for extra in draft.highlights:
        if extra not in plain.told:
            wanted = [each._replace(weight=Weight.ESSENTIAL) for each in (*plain.told, extra)]
            left_out = [each for each in draft.highlights if each not in (*plain.told, extra)]
            is_whole = draft.is_whole and all(each.weight < Weight.COMMON for each in left_out)
            longer = fitted(draft._replace(highlights=wanted, is_whole=is_whole))
            if len(longer.told) == len(wanted):
                texts.append(longer.text)
    for guess in (each for each in draft.highlights if each.is_guess):
        remark = seen_with([guess])
        if not draft.remark and len(remark) < _LONGEST_REMARK:
            longer = fitted(draft._replace(remark=remark))
            if longer.told == plain.told:
                texts.append(longer.text)
    for fact in _facts_of_the_example(cause):
        if not draft.remark and len(fact) < _LONGEST_REMARK:
            texts.append(fitted(draft._replace(remark=fact, reason="")).text)
    return texts


def _facts_of_the_example(cause: Cause) -> Iterator[str]:
    """Endings that tell an example from those of other findings which have the same conditions."""
    if cause.message and cause.kind not in _WITH_A_REASON:
        yield ": " + re.sub(r"^output \d+ (has shape|has|is) | at \[.*", "", cause.message)
    if rank := cause.trigger.example_rank:
        words = phrases.exact_phrase(cause.trigger, Key(cause.trigger.main, RANK), [str(rank)])
        yield f" (seen with {words})"


def _draft(cause: Cause) -> TitleParts:
    """The parts of a cause's title."""
    cause = as_told(cause)
    draft = _of_a_sighting(cause) or _of_a_mark(cause) or _of_helpers(cause) or _of_a_trigger(cause)
    if cause.unsteady and not cause.batched:
        draft = _with_unsteadiness(draft, cause.unsteady)
    elif cause.follows:
        draft = _as_a_follower(draft, cause)
    if cause.provisional:
        draft = draft._replace(remark=NOT_EXPLAINED)
    return draft


def _reason(cause: Cause) -> str:
    """Why the target says that it fails. Empty if it does not say."""
    return reason_of(cause.message) if cause.kind in _WITH_A_REASON and NO_REASON not in cause.message else ""


def _of_a_sighting(cause: Cause) -> TitleParts | None:
    """The draft for a fault that has no learnt trigger. None if its title is made like that of any other."""
    trigger, line = cause.trigger, openings.line_of(cause.trigger)
    plain = TitleParts(openings.of_a_symptom(cause, line), reason=_reason(cause))
    if cause.provisional and not isinstance(cause.sighting, AsModel):
        symptom = openings.SYMPTOMS[cause.kind]
        return plain._replace(openings=openings.of_ops(line, symptom, template="A model with {ops}"))
    match cause.sighting:
        case ByNames(names) if not are_telling(names):
            return plain._replace(reason=_reason(cause) or _what_was_seen(cause))
        case ByNames(names):
            tensors = "tensors" if len(names) > 1 else "a tensor"
            named = Highlight("", f"{tensors} named {all_of(names)}", Weight.ESSENTIAL)
            draft = plain._replace(highlights=[named], reason="")
            if not fitted(draft).told:
                return draft._replace(highlights=[named._replace(words="certain tensor names")])
            return draft
        case AsWritten():
            written = Highlight("", "certain names or declarations", Weight.ESSENTIAL)
            return plain._replace(highlights=[written])
        case OnlySlow(seconds):
            slow = openings.of_ops(line, f"take over {seconds:g} s")
            return TitleParts(slow, highlights.of_trigger(cause, trigger))
        case InBatch(_, nodes, any_op):
            if any_op:
                plain = plain._replace(openings=openings.of_a_symptom(cause, [["a node"]]))
            return plain._replace(remark=f" only in a model of {nodes} nodes", reason="")
        case AsModel(ops, settings):
            return TitleParts(
                openings.of_a_symptom(cause, [[op] for op in ops] or line),
                [Highlight("", setting, _weight_of_a_setting(setting)) for setting in settings],
                reason=reason_of(cause.message) if cause.signature else "",
            )
        case RightBefore(_, ambiguities):
            declined = openings.of_ops(line, "get refused")
            remark = f" (ambiguous in the spec: {ambiguities[0]})" if ambiguities else ""
            found = highlights.of_trigger(cause, trigger)
            return TitleParts(declined, found, "now", reason_of(cause.message), remark)
    return None


def _weight_of_a_setting(words: str) -> Weight:
    """The weight of what a fault without a plan needs. A flag's value tells more than a bare name."""
    return Weight.ESSENTIAL if "=" in words else Weight.TELLING


def _of_a_mark(cause: Cause) -> TitleParts | None:
    """The draft for a mistake whose mark says all, since the ops of its example are beside the point."""
    if cause.mark != SHAPE_LOST_IN_MERGING:
        return None
    return TitleParts([Opening("Merging duplicate nodes", "drop the declared shape of a graph output")])


def _of_helpers(cause: Cause) -> TitleParts | None:
    """The draft for a fault of the nodes that compute a step's operand, in which the step has no part."""
    trigger = cause.trigger
    if not trigger.wrong_helpers:
        return None
    starts = openings.of_a_symptom(cause, [[op] for op in trigger.wrong_helpers])
    return TitleParts(starts, highlights.of_trigger(cause, trigger), reason=_reason(cause))


def _of_a_trigger(cause: Cause) -> TitleParts:
    """The draft for a cause by what all ways to it share, or by its own way if they share too little.

    A value that another way lacks is not needed. A condition that it lacks is often there in other words, as
    "an empty result" is in "an empty part", so it is kept.
    """
    cause = replace(cause, ways=[way for way in cause.ways if not _needs_more_elsewhere(cause, way)])
    own_trigger, trigger = (at_its_own_rank(cause, each) for each in (cause.trigger, shared_trigger(cause)))
    own, shared = (highlights_of(cause, each) for each in (own_trigger, trigger))
    lost = _weighty(own) - _weighty(shared)
    lost_conditions = lost & {key.feature.id for key in own_trigger.conditions()}
    if (lost_conditions if _weighty(shared) else lost) and not cause.behaves_as_if:
        trigger, shared = own_trigger, own
    line = openings.line_of(trigger)
    starts = openings.of_a_symptom(cause, line)
    if predicate := _predicate(cause, trigger):
        # Another way may have brought in an op of which the misreading makes no sense.
        known = MISREADINGS[cause.misreading].ops if cause.misreading in MISREADINGS else ()
        line = [[op for op in ops if op in known] if ops[0] in known else ops for ops in line]
        by_symptom = [start._replace(cost=start.cost + _WITHOUT_THE_MISREADING) for start in starts]
        by_misreading = [
            start._replace(has_conditions_first=True) for start in openings.of_ops(line, predicate)
        ]
        is_whole = not (lost or cause.other_outputs or _has_untold_limits(trigger, shared))
        aside = ", though the shape is right" if cause.misreads_only_values else ""
        return TitleParts([*by_misreading, *by_symptom], shared, aside=aside, is_whole=is_whole)
    if cause.kind in _OF_AN_AMBIGUITY:
        remark = " (spec allows both)" if cause.kind is Kind.CHANGES_READING else ""
        return TitleParts(starts, shared, remark=remark)
    if further := openings.wrong_further_output(cause):  # The opening names it.
        shared = [each for each in shared if each.id != further.id]
    # Why a result is invalid is often in padfuzz's words, which would be taken for the target's error.
    conditions = [each for each in shared if not each.is_guess]
    has_a_condition = any(each.weight >= Weight.TELLING and each.id != OPSET.id for each in conditions)
    reason = "" if cause.kind is Kind.INVALID_OUTPUT and has_a_condition else _reason(cause)
    if not any(each.weight for each in shared):
        reason = reason or _what_was_seen(cause)
    return TitleParts(starts, shared, reason=reason)


def _needs_more_elsewhere(cause: Cause, way: Cause) -> bool:
    """Whether a way has other ops and further conditions. A title would name its ops without those."""
    ops, own_ops = ({op for step in each.trigger.steps for op in step.ops} for each in (way, cause))
    needs, own_needs = (_weighty(highlights_of(each, each.trigger)) for each in (as_told(way), cause))
    return not (ops <= own_ops or needs <= own_needs)


def _weighty(found: list[Highlight]) -> set[str]:
    """The ids of the conditions that a reader would miss."""
    return {each.id for each in found if each.weight >= Weight.COMMON}


def _has_untold_limits(trigger: Trigger, told: list[Highlight]) -> bool:
    """Whether a misreading may be absent from cases that meet what is told.

    It may if the target was right in some to which it matters, or if it lies in a fusion of several steps.
    """
    if trigger.has_exceptions or len(trigger.steps) > 1:
        return True
    keys = {each.key for each in told if each.weight}
    untold = ((key, seen) for key, seen in trigger.constraints() if key not in keys)
    return any(seen.decisive and (key.feature is RANK or not seen.needed) for key, seen in untold)


def _what_was_seen(cause: Cause) -> str:
    """The example's wrong shape, wrong type, fatal signal or mute failure. Wrong values are too long."""
    if NO_REASON in cause.message:
        return reason_of(cause.message)
    if cause.kind in (Kind.WRONG_SHAPE, Kind.WRONG_DTYPE):
        return re.sub(r"^output \d+ (has shape|is) ", "", cause.message)
    return cause.message if cause.message.startswith("killed by") else ""


def _predicate(cause: Cause, trigger: Trigger) -> str:
    """What the target does by its misreading, as in "ignore dilations". Empty if it has none."""
    if not cause.behaves_as_if:
        return ""
    misreading = MISREADINGS.get(cause.misreading or "", Misreading)
    if misreading.one_mode:
        id, used = misreading.one_mode
        return phrases.mistaken_modes(trigger, FEATURES[id], used)
    return misreading.predicate or f"behave as if {cause.behaves_as_if}"


def highlights_of(cause: Cause, trigger: Trigger) -> list[Highlight]:
    """The conditions among which a cause's title chooses, by one of its triggers."""
    if cause.behaves_as_if:
        return highlights.beside_a_misreading(cause, trigger)
    found = highlights.of_trigger(cause, trigger)
    # Of an example alone, it is not known what matters. Only what is unusual in it is worth a mention.
    return found if cause.learnt else [each for each in found if each.weight >= Weight.TELLING]


def _with_unsteadiness(draft: TitleParts, unsteady: Unsteady) -> TitleParts:
    if unsteady.earlier:
        remark = f" after a call with {unsteady.earlier.op}"
        return draft._replace(remark=remark if len(remark) < _LONGEST_REMARK else " after another model ran")
    if unsteady.failed == unsteady.calls:  # Only smaller cases come and go.
        return draft
    if unsteady.stateful:
        return draft._replace(remark=" after earlier calls")
    return draft._replace(adverb="sometimes")


def _as_a_follower(draft: TitleParts, cause: Cause) -> TitleParts:
    """The draft for what a fix has left of a finding, or for what that has turned into.

    What sets it apart from that finding is named first.
    """
    succession = cause.succession
    narrower = succession.narrower_in if succession else []
    found = [
        each._replace(weight=Weight.ESSENTIAL, is_guess=False)
        for each in highlights.of_trigger(cause, cause.trigger)
        if each.id in narrower and cause.learnt
    ]
    found += [each for each in draft.highlights if each.id not in narrower]
    return draft._replace(highlights=found, adverb="now" if succession and succession.was else "still")
