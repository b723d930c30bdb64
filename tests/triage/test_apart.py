"""Two faults on different values of one setting are both reported."""

from functools import cache

import numpy as np
import pytest
from planted import plant

from padfuzz.campaign import filing
from padfuzz.campaign.tasks import Discovery
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.ops import DRAWN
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

WITH_AN_OPEN_VALUE = ("roi_mode", "upsample_mode")
"""Of their two modes, one has no single right answer."""
SETTINGS = [
    feature
    for feature in FEATURES.values()
    if feature.sort is Sort.SETTING and feature is not OP and len(feature.values) > 2
    if feature.id not in WITH_AN_OPEN_VALUE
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
def drawn(ops=(), count=1500):
    """Cases of a default run or of some ops, those with the fewest steps first."""
    scope = campaign_scope(ops, ())
    trials = filter(None, (try_from_plan(scope.seeded(1, index), strict=False) for index in range(count)))
    plain = [trial for trial in trials if not trial.must_refuse and not trial.truth.ambiguities]
    return sorted(plain, key=lambda trial: len(trial.plan.steps))


def cases_for(feature):
    """Enough cases that a setting is in some, also if its op is rare."""
    yield from drawn()
    yield from drawn(tuple(name for name, op in DRAWN.items() if feature in op.features), 200)


def shows_faults(trial):
    """Whether its answer is one, and is such that the wrong values below cannot pass for rounding."""
    y = trial.expected[0]
    return not trial.truth.ambiguities and y.size > 1 and np.abs(y.astype(float)).max() < 1000


@cache
def two_cases(feature):
    """By value, two cases with different values of a setting, neither of them the default.

    They are one drawn case with the setting changed, unless one of the values cannot be set.
    """
    of_any_case = {}
    for trial in cases_for(feature):
        location = Location.of(trial)
        for key in (key for key in location.features() if key.feature is feature):
            # If a target fails with every value that an op can have, the setting is not to blame.
            if location[key] != feature.values[0] and not any(location.with_value(key, feature.values[0])):
                continue
            cases = {}
            for value in reversed(feature.values[1:]):
                for changed in (location, *location.with_value(key, value)):
                    if changed[key] != value or not shows_faults(changed.trial):
                        continue
                    if values_in(changed.trial, feature) - {feature.values[0]} == {value}:
                        cases.setdefault(value, changed.trial)
            if len(cases) > 1:
                return dict(list(cases.items())[:2])
            of_any_case = cases | of_any_case
    return dict(list(of_any_case.items())[:2])


def adds_nine(outputs):
    return [(y + 9).astype(y.dtype) for y in outputs]


def fills_with_77(outputs):
    return [np.full_like(y, 77) for y in outputs]


def raises(_):
    raise ValueError("no kernel fits this kind of node")


def raises_otherwise(_):
    raise ValueError("the table of offsets is corrupt")


FAULT_PAIRS = {
    "wrong values": (adds_nine, fills_with_77),
    "errors": (raises, raises_otherwise),
    "an error and wrong values": (raises, adds_nine),
}
QUICK = ("pad_mode", "dtype", "auto_pad")
"""Each test explains two faults, so only these settings are among the default tests."""


@pytest.mark.parametrize("faults", FAULT_PAIRS.values(), ids=FAULT_PAIRS)
@pytest.mark.parametrize(
    "feature",
    [pytest.param(f, id=f.id, marks=() if f.id in QUICK else pytest.mark.campaign) for f in SETTINGS],
)
def test_two_faults_on_different_values_of_a_setting_are_both_reported(prober_of, tmp_path, feature, faults):
    cases = two_cases(feature)
    fault_at = dict(zip(cases, faults, strict=True))

    # Such a setting is of several steps together, and a part of a case may have another value of it.
    least_steps = min(len(trial.plan.steps) for trial in cases.values()) if feature.once else 1

    def run(model, inputs):
        trial, outputs = Trial.of(model, inputs), RIGHT(model, inputs)
        values = values_in(trial, feature)
        for value, fault in fault_at.items():
            if value in values and len(trial.lifted().steps) >= least_steps:
                return fault(outputs)
        return outputs

    prober = prober_of(run)
    tracker = FindingTracker(Corpus(tmp_path, read_only=True), [], prober.target.spec)
    for trial in cases.values():
        # Reduction may slip to the other fault. As in a campaign, the case is then taken up again.
        for _ in range(3):
            prober.known = tracker.causes
            result = cause_of(prober, prober.mismatch(trial), [], Keep())
            if not isinstance(result, Explained):
                break
            finding = finding_of(*result, "1", [], None)
            filing.add(tracker, Discovery(0, finding, case_files(result.example.trial)))
    shown = [values_in(entry.trial, feature) & cases.keys() for entry in tracker.entries.values()]
    titles = [line.title for line in tracker.lines.values()]
    assert all({value} in shown for value in cases), f"{list(cases)}: {titles}"


@pytest.mark.campaign
def test_a_mild_fault_in_one_pad_mode_does_not_hide_a_grave_one_in_another(command, with_faults):
    with_faults("wrap-goes-round-once", "edge-corners-unwritten")
    findings = command("run --target target.py --pattern pad --cases 600 --seed 1 --jobs 1 --json").findings
    assert sorted(("wrap" in line["title"], "edge" in line["title"]) for line in findings) == [
        (False, True),
        (True, False),
    ]
