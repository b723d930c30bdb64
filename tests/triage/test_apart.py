"""Two faults on different values of one setting are both reported."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
from planted import plant

from padfuzz.campaign.tasks import Discovery
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import FEATURES, OP
from padfuzz.store.corpus import Corpus
from padfuzz.store.finding import finding_of
from padfuzz.store.layout import case_files
from padfuzz.strategies._scope import campaign_scope
from padfuzz.triage.location import Location, as_plan
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_of

SETTINGS = [
    feature
    for feature in FEATURES.values()
    if feature.sort is Sort.SETTING and feature is not OP and len(feature.values) > 2
]
"""Those with several values beside the default. The op is not a setting of a step."""
RIGHT = plant("runtime", [])


def values_in(trial, feature):
    """The values that a setting has in a case, as a target sees it: read back from the model."""
    lifted = as_plan(Trial(trial.case, strict=False))
    if lifted is None:
        return set()
    location = Location.of(lifted)
    return {location[key] for key in location.features() if key.feature is feature}


@cache
def drawn():
    """Enough cases that each setting is in some, those with the fewest steps first."""
    scope = campaign_scope((), ())
    trials = filter(None, (try_from_plan(scope.seeded(1, index), strict=False) for index in range(1500)))
    plain = [trial for trial in trials if not trial.must_refuse and not trial.truth.ambiguities]
    return sorted(plain, key=lambda trial: len(trial.plan.steps))


@cache
def two_cases(feature):
    """By value, one case with two different values of a setting, neither of them the default."""
    for trial in drawn():
        location = Location.of(trial)
        for key in (key for key in location.features() if key.feature is feature):
            cases = {}
            for value in reversed(feature.values[1:]):
                for changed in location.with_value(key, value):
                    is_plain = not changed.trial.truth.ambiguities and changed.trial.expected[0].size > 1
                    if is_plain and values_in(changed.trial, feature) - {feature.values[0]} == {value}:
                        cases.setdefault(value, changed.trial)
            for pair in combinations(cases.items(), 2):
                return dict(pair)
    raise AssertionError(f"no drawn case can take two values of {feature.id}")


def adds_one(outputs):
    return [(y + 1).astype(y.dtype) for y in outputs]


def fills_with_77(outputs):
    return [np.full_like(y, 77) for y in outputs]


def raises(_):
    raise ValueError("no kernel fits this kind of node")


def raises_otherwise(_):
    raise ValueError("the table of offsets is corrupt")


@pytest.mark.parametrize(
    "faults",
    [
        pytest.param((adds_one, fills_with_77), id="wrong values"),
        # These are easier to tell apart, and would double the time of the default tests here.
        pytest.param((raises, raises_otherwise), id="errors", marks=pytest.mark.campaign),
        pytest.param((raises, adds_one), id="an error and wrong values", marks=pytest.mark.campaign),
    ],
)
@pytest.mark.parametrize("feature", SETTINGS, ids=lambda feature: feature.id)
def test_two_faults_on_different_values_of_a_setting_are_both_reported(prober_of, tmp_path, feature, faults):
    cases = two_cases(feature)
    fault_at = dict(zip(cases, faults, strict=True))

    def run(model, inputs):
        outputs, values = RIGHT(model, inputs), values_in(Trial.of(model, inputs), feature)
        return next((fault(outputs) for value, fault in fault_at.items() if value in values), outputs)

    prober = prober_of(run)
    tracker = FindingTracker(Corpus(tmp_path, read_only=True), [], prober.target.spec)
    for trial in cases.values():
        prober.known = tracker.causes
        result = cause_of(prober, prober.mismatch(trial), [], Keep())
        if isinstance(result, Explained):
            finding = finding_of(*result, "1", [], None)
            tracker.add(Discovery(0, finding, case_files(result.example.trial)))
    shown = [values_in(entry.trial, feature) & cases.keys() for entry in tracker.entries.values()]
    assert sorted(map(sorted, shown)) == sorted([value] for value in cases)


@pytest.mark.campaign
def test_a_mild_fault_in_one_pad_mode_does_not_hide_a_grave_one_in_another(command, with_faults):
    with_faults("wrap-goes-round-once", "edge-corners-unwritten")
    findings = command("run --target target.py --pattern pad --cases 600 --seed 1 --jobs 1 --json").findings
    assert sorted(("wrap" in line["title"], "edge" in line["title"]) for line in findings) == [
        (False, True),
        (True, False),
    ]
