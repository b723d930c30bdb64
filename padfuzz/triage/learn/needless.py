"""Finding the features without which the target still goes wrong, though not provably by the same fault.

Reduction steers clear of known causes and keeps an error's words. So an example may hold a feature that only
takes it past another fault, or words its error. The trigger keeps that feature, since it may tell two bugs
apart. But a reader who takes it out sees the model fail all the same, so a report must not name it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from padfuzz.judge.verdict import family
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.edits import lead_axes
from padfuzz.plans.features import IMAGE_RANK, RANK, VECTOR
from padfuzz.triage.learn.conditions import LEAST_EVIDENCE
from padfuzz.triage.learn.fault import TargetFaultTest
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location
from padfuzz.triage.neighbours import as_a_layer
from padfuzz.triage.probe import same_symptom
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key, ValueBound

_CHOSEN = (Sort.SETTING, Sort.GEOMETRY)
"""The sorts of feature that a model's author gives or leaves out."""


def is_needless(study: TriggerStudy, test: TargetFaultTest, key: Key) -> bool:
    """Whether the target goes wrong without the example's value of a feature too."""
    if test.predicts_failures:  # A misreading says by itself what it needs.
        return False
    return _fails_at_the_default(study, test, key) or _fails_across_its_bound(study, test, key)


def widen_needs(study: TriggerStudy, test: TargetFaultTest) -> None:
    """Counts a simpler amount as failing if the example has its symptom there too, by a known cause.

    A report would otherwise ask for pads of both signs, say, where negative ones are enough. That moves no
    bound. Settings are left as they are, since their values tell causes apart.
    """
    for key in study.trigger.needs():
        if test.predicts_failures or key.feature.sort is Sort.SETTING or key.feature is RANK:
            continue
        constraint, simplicity = study.trigger[key], key.feature.index_of
        between = range(simplicity(constraint.harmless[0]), simplicity(constraint.fails[0]))
        for value in [value for value in constraint.unclear if simplicity(value) in between]:
            if any(_has_the_symptom(test, case) for case in _failures_with(study, test, key, value)):
                constraint.move(value, constraint.fails)
    study.trigger.mark_needs()


def _has_the_symptom(test: TargetFaultTest, case: Location) -> bool:
    """Whether a case fails in the example's very kind. Wrong values say nothing of what spoils a shape."""
    seen = test.prober.judge(case.trial)
    return seen.kind is test.example.kind and same_symptom(seen, test.example.verdict)


def _fails_in_a_like_way(test: TargetFaultTest, case: Location) -> bool:
    """Whether a case fails in a kind like the example's, and not by far less, as by a lost epsilon."""
    seen = test.prober.judge(case.trial)
    return seen.failed and family(seen.kind) == family(test.example.kind) and not test.is_far_less_wrong(case)


def _failures_with(study: TriggerStudy, test: TargetFaultTest, key: Key, value: str) -> Iterator[Location]:
    """The ways of giving the example a value in which it has failed. The target is not asked."""
    for case in islice(study.example.with_value(key, value), study.budget.ways_per_value + 1):
        seen = test.prober.answer_so_far(case.trial)
        if seen and seen.failed and case.within(study.trigger):
            yield case


def _fails_at_the_default(study: TriggerStudy, test: TargetFaultTest, key: Key) -> bool:
    """Whether the example with a feature's default fails in the same kind, and for a like reason.

    It does if it raises the very same error, or if it needs what the example needs.
    """
    constraint, is_spatial = study.trigger[key], lead_axes(study.example.trial.plan) > 0
    if key.feature is RANK and is_spatial:
        default = IMAGE_RANK
    elif key.feature.sort in _CHOSEN:
        default = key.feature.values[0]
    else:
        return False
    if default not in constraint.unclear or constraint.is_cured_by_writing_out(key.feature, run=False):
        return False
    case = next(_failures_with(study, test, key, default), None)
    if case is None or not _fails_in_a_like_way(test, case):
        return False
    has_its_error = test.example.verdict.signature and _has_the_symptom(test, case)
    return bool(has_its_error and not constraint.harmless) or _needs_the_rest(study, case, key)


def _fails_across_its_bound(study: TriggerStudy, test: TargetFaultTest, key: Key) -> bool:
    """Whether the example was right without a feature only by the luck of its numbers.

    That is so if another case without it goes wrong and needs all else that the example does. It is also so
    if no larger case was right without it, and an ordinary layer has the symptom. Where the ops have no
    layers, it takes several other cases. A fault with a mark of its own would have shown that in them.
    """
    constraint = study.trigger[key]
    is_claimed = constraint.needed or (key.feature is KERNEL and constraint.harmless)
    if not is_claimed or test.can_prove or key.feature.sort not in _CHOSEN:
        return False
    bound = ValueBound(key, constraint.harmless[0])
    across = (cases for other, cases in study.wrong_across.items() if other.key == key)
    wrong = [case for case in chain.from_iterable(across) if not study.extras(case, but=key)]
    layers = list(_layers_across(study, bound))
    if _telling_needs(study, but=key):
        # A varied case may meet any other fault. A layer is what a reader would try, however it fails.
        varied = (case for case in wrong if _fails_in_a_like_way(test, case))
        cases = islice(chain(varied, filter(test.is_hidden, layers)), study.budget.retests)
        if any(_needs_the_rest(study, case, key) for case in cases):
            return True
    larger = (case for case in study.passing if case.main.x.size > study.example.main.x.size)
    if any(case.crossed(study.trigger) == [bound] for case in larger):
        return False
    alike = [case for case in layers or wrong if case.crosses(bound) and _has_the_symptom(test, case)]
    if len(alike) < (len(layers) or LEAST_EVIDENCE) or not _fails_in_a_like_way(test, alike[0]):
        return False
    return Outcome.FAILS not in study.cures_by_other_needs(alike[0], key)  # Else it is another fault.


def _telling_needs(study: TriggerStudy, but: Key) -> list[Key]:
    """The other needs that few layers meet. Two bugs may well share what nearly all layers have."""
    return [
        key
        for key in study.trigger.needs()
        if key != but and not study.trigger[key].incidental
        if key.feature.sort in _CHOSEN and not key.feature.nearly_always
    ]


def _needs_the_rest(study: TriggerStudy, case: Location, but: Key) -> bool:
    """Whether a case that goes wrong without one feature is cured by the other needs, and a telling one."""
    if Outcome.PASSES not in study.cures(case, _telling_needs(study, but)):
        return False
    return study.cures_by_other_needs(case, but) == {Outcome.PASSES}


def _layers_across(study: TriggerStudy, bound: ValueBound) -> Iterator[Location]:
    """The example across one of its bounds, as a small image layer. An axis of one element hides much."""
    trigger, rank = study.trigger, study.example.at_main(RANK)
    case = study.spared.get(bound)
    if case is None or not lead_axes(case.trial.plan):
        return
    if case[rank] != IMAGE_RANK and IMAGE_RANK in trigger[rank].fails:
        case = next(case.with_value(rank, IMAGE_RANK), case)
    layer = as_a_layer(case, channels=VECTOR // 2, length=VECTOR // 2)
    if layer is None or layer.crossed(trigger) != [bound]:
        return
    if study.is_clear(layer) and not study.extras(layer, but=bound.key):
        yield layer
