"""How a finding's state follows from the versions that it is replayed on."""

import pytest

from padfuzz.store.finding import Finding
from padfuzz.store.history import PUBLISHED, Origin, accept, observe
from padfuzz.triage.trigger import StepTrigger, Trigger


@pytest.mark.parametrize(
    "story",
    [
        "1.20 fails known, 1.30 passes fixed, 1.31 fails regressed, 1.31 fails regressed, 1.32 passes fixed",
        "1.30 passes fixed, 1.20 fails known, 1.25 fails known",
        "1.9 passes fixed, 1.25 fails known",
        "1.20 passes fixed, 1.20 fails regressed",
        "sha-b passes fixed, sha-a fails regressed",
        "sha-b fails known, 2.0+ab fails known",
    ],
)
def test_statuses(story):
    blank = dict.fromkeys(["id", "target", "kind", "title", "explanation", "rule", "message"], "")
    finding = Finding(**blank, trigger=Trigger(steps=[StepTrigger(ops=["Pad"])]), fails_on=["1.20"])
    failed = {"1.20"}
    for version, outcome, status in (step.split() for step in story.split(", ")):
        assert observe(finding, version, outcome == "fails") == status
        if outcome == "fails":
            failed.add(version)
        assert set(finding.fails_on) == failed
        assert (version in finding.passes_on) == (outcome == "passes")


@pytest.mark.parametrize(
    "story",
    [
        "1.20+a@x passes fixed, 1.20 fails known, 1.20+b@y fails known, 1.20+a@x passes fixed",
        "1.20+a@x passes fixed, 1.20+b@x fails regressed, 1.20+b@x fails regressed, 1.20 fails known",
        "1.30 passes fixed, 1.20+a@x fails known, 1.31+b@y fails regressed, 1.30 passes fixed",
    ],
)
def test_a_build_never_changes_what_is_known_of_a_release(story):
    blank = dict.fromkeys(["id", "target", "kind", "title", "explanation", "rule", "message"], "")
    finding = Finding(**blank, trigger=Trigger(steps=[StepTrigger(ops=["Pad"])]), fails_on=["1.20"])
    for name, outcome, status in (step.split() for step in story.split(", ")):
        (version, _, place), state = name.partition("@"), finding.state
        assert (
            observe(finding, version, outcome == "fails", Origin(place, True) if place else PUBLISHED)
            == status
        )
        assert "1.20" in finding.fails_on and (finding.state == state or not place)
    accept(finding)
    assert "regressed" not in finding.elsewhere.values()
