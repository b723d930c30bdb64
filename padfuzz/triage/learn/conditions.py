"""Step 2 of learning: proposing the thresholds and conditions that tell failing cases from passing ones."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from operator import ge

from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DATA, LOWEST_INPUT, MEASURES, RELATIONS
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location
from padfuzz.triage.neighbours import neighbours, other_sizes, with_one_number_lowered
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key

_MOST_CONDITIONS = 2  # More would fit the sample, not the fault.
_LEAST_THRESHOLD = 6  # A smaller size is most often just the room that a kernel and a stride need.
_WITHOUT_SURPRISE = 12  # cases. A condition that one neighbour in five lacks shows in 93 of 100 such samples.
_BASES_TO_LOWER = 6  # The first failing cases, which have the fewest numbers to lower.
LEAST_EVIDENCE = 2
"""The passing cases that it takes to name a condition. One may be a coincidence."""


def is_sampled(key: Key) -> bool:
    """Whether a feature is a condition that is proposed from the sample of cases, and anew as that grows."""
    return not key.feature.write and key.feature.sort is not Sort.RELATION


def meets_all_but_sampled(study: TriggerStudy, case: Location) -> bool:
    """Whether a case meets the trigger, apart from the conditions that are proposed from the sample."""
    return case.within(study.trigger, lambda key: not is_sampled(key))


def _is_evidence(study: TriggerStudy, case: Location) -> bool:
    return study.is_clear(case) and meets_all_but_sampled(study, case)


def survey(study: TriggerStudy, seed: int = 0) -> None:
    """Adds cases with nearby numbers to the sample: a first few, and more if one of those is a surprise."""
    test, most = study.test, study.budget.neighbours
    cases = neighbours(study.failing, partial(_is_evidence, study), seed=seed)
    # A misreading tells nothing about a target that is right in a case to which it matters.
    foreseen = test.predicts_failures and not any(map(test.may_show, study.spared.values()))
    first = min(most, _WITHOUT_SURPRISE // 2 if foreseen else _WITHOUT_SURPRISE)
    passed = [case for case in islice(cases, first) if study.record(case) is Outcome.PASSES]
    if any(not foreseen or test.may_show(case) for case in passed):
        for case in islice(cases, most - first):
            study.record(case)
    elif foreseen:  # The misreading has predicted each, so it stands in for the target.
        for case in islice(cases, most - first):
            if not test.may_show(case):
                study.passing.append(case)
            elif not case.trial.truth.ambiguities:
                study.failing.append(case)
    if not foreseen:
        try_without_common_conditions(study)


def try_without_common_conditions(study: TriggerStudy) -> None:
    """Adds cases to the sample that lack a condition which all the failing ones meet.

    Nearly all random pads are uneven, say. That no such case passes says nothing of even ones.
    """
    for key in study.example.features():
        if key.feature.sort is not Sort.CONDITION or not all(case.meets(key) for case in study.failing):
            continue

        def lacks_it(case: Location, key: Key = key) -> bool:
            is_telling = study.test.raises or study.is_clear(case)  # No leeway in the spec hides an error.
            return not case.meets(key) and is_telling and meets_all_but_sampled(study, case)

        lacking = list(filter(lacks_it, study.passing))
        missing = max(0, LEAST_EVIDENCE - len(lacking))
        lowered = filter(lacks_it, with_one_number_lowered(study.failing[:_BASES_TO_LOWER]))
        for cases in (
            neighbours(lacking or study.failing, lacks_it),
            filter(study.has_no_unclear_value, lowered),
        ):
            outcomes = [study.record(case) for case in islice(cases, missing)]
            missing -= len(outcomes) - outcomes.count(Outcome.UNCLEAR)
    for case in _with_ordinary_data(study):
        study.record(case)


def _with_ordinary_data(study: TriggerStudy) -> Iterator[Location]:
    """An extreme value that reduction left in the input may be what the fault needs, and not its sign."""
    example = study.example
    data = next(key for key in study.keys if key.feature is DATA)
    context = example.steps[data.step]
    if context and example.meets(Key(data.step, LOWEST_INPUT)):
        yield from filter(None, map(example.edited, DATA.ways_to(context, example[data])))


def common_conditions(study: TriggerStudy) -> list[Key]:
    """The conditions that all failing cases meet: those of the main step first, and incidental ones last."""
    conditions = filter(is_sampled, study.example.features())
    common = [key for key in conditions if all(case.meets(key) for case in study.failing)]
    return sorted(
        common, key=lambda key: (key.step != study.trigger.main, key.feature.sort is Sort.INCIDENTAL)
    )


def propose_conditions(study: TriggerStudy) -> None:
    """Gives the trigger a few conditions that all failing cases meet, and that most passing ones do not."""
    common = [key for key in common_conditions(study) if key not in study.withdrawn]
    passing = [case for case in study.passing if meets_all_but_sampled(study, case)]
    chosen: list[Key] = []
    while len(chosen) < _MOST_CONDITIONS:
        lacking = {key: [case for case in passing if not case.meets(key)] for key in common}
        telling = [key for key in common if len(lacking[key]) >= LEAST_EVIDENCE]
        # That all failing cases meet a coincidence says more than how many passing ones lack it.
        coincidences = [key for key in telling if key.feature.sort is Sort.COINCIDENCE]
        if not telling:
            break
        if coincidences:
            chosen = coincidences[:1]
            break
        best = max(telling, key=lambda key: len(lacking[key]))
        chosen.append(best)
        passing = [case for case in passing if case.meets(best)]
    chosen += [key for key in study.trigger.conditions() if not is_sampled(key)]
    for index, step in enumerate(study.trigger.steps):
        step.conditions = [key.feature.id for key in chosen if key.step == index]


def _is_no_smaller(case: Location, example: Location) -> bool:
    return all(map(ge, case.main.y.shape, example.main.y.shape))


def propose_relation(study: TriggerStudy) -> None:
    """Proposes a relation of sizes, if no case without it fails and one with other sizes does.

    A smaller case is no evidence, since it may pass for being below a threshold.
    """
    example, outcome_of, retests = study.example, study.test.outcome, study.budget.retests
    relations = [Key(index, relation) for index in range(len(example.steps)) for relation in RELATIONS]
    met = [key for key in relations if example.meets(key)]
    others = [case for case in other_sizes(example) if case.within(study.trigger)] if met else []
    for key in met:
        without = [case for case in others if _is_no_smaller(case, example) and not case.meets(key)]
        passes = 0
        for case in without[:: max(1, len(without) // retests)]:
            if outcome_of(case) is Outcome.FAILS:
                break
            if outcome_of(case) is Outcome.PASSES:
                passes += 1
        else:
            kept = [case for case in others if case.meets(key) and case.main.y.shape != example.main.y.shape]
            if passes >= LEAST_EVIDENCE and Outcome.FAILS in map(outcome_of, kept[:retests]):
                study.trigger.steps[key.step].conditions.append(key.feature.id)
                return


def propose_thresholds(study: TriggerStudy) -> None:
    """Proposes each size that reduction could not lower as a threshold, if other sizes bear that out.

    No smaller case may fail. Nor may the larger ones all pass: the fault then needs its size to be a multiple
    of some number, say, and the example's is only the first that is.
    """
    example, main, retests = study.example, study.trigger.main, study.budget.retests
    large = {id: example.size(main, id) for id in MEASURES if example.size(main, id) >= _LEAST_THRESHOLD}
    if not large:
        return
    others = [*other_sizes(example), *_with_other_failing_values(study)]
    for id, size in large.items():
        # A relation may hold only above the threshold.
        smaller = [
            case
            for case in others
            if case.size(main, id) < size
            and case.within(study.trigger, lambda key: key.feature.sort is not Sort.RELATION)
        ]
        smaller.sort(key=lambda case: (not _is_no_smaller(case, example), -case.main.y.size))
        if not smaller or Outcome.FAILS in map(study.test.outcome, smaller[:retests]):
            continue
        larger = [case for case in others if case.size(main, id) > size and case.within(study.trigger)]
        if not study.are_right(larger[:retests]):
            study.trigger.steps[main].at_least[id] = size


def _with_other_failing_values(study: TriggerStudy) -> Iterator[Location]:
    """The example with another failing value of one of its main step's features, which may move a size."""
    example = study.example
    for key in study.keys:
        if key.step == example.main_index and key.feature.sort is not Sort.CIRCUMSTANCE:
            for value in study.trigger[key].fails:
                if value != example[key]:
                    yield from example.with_value(key, value)
