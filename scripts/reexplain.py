"""Explaining the examples of old entries anew, so that each id and link leads to what its case shows."""

from __future__ import annotations

from functools import partial
from itertools import chain, islice

from msgspec.structs import replace

from padfuzz.campaign import tasks
from padfuzz.campaign.duplicates import inherit
from padfuzz.campaign.engine import Options, setup_for
from padfuzz.campaign.replays import replayed
from padfuzz.campaign.session import open_sessions, session_for
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.environments.spec import Spec
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Status, Verdict
from padfuzz.ops import MISREADINGS
from padfuzz.store.corpus import WITHDRAWN, Corpus
from padfuzz.store.entry import Entry, Finding, as_json
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.needs import narrowness
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_of
from padfuzz.triage.variants import across, example_of
from padfuzz.triage.wording import reword

_CASES_ACROSS = 400


def _why_no_fault(entry: Entry, target: Target, verdict: Verdict) -> str:
    """Nothing if a later release may have fixed it."""
    if verdict.status is Status.UNSUPPORTED:
        return f"it is a gap, not a bug ({verdict.message})"
    if target.version not in entry.finding.fails_on:
        return ""
    if verdict.status is Status.AMBIGUOUS:
        return f"the spec permits this answer ({', '.join(sorted(entry.trial.truth.ambiguities))})"
    where = f", on {target.device}" * bool(target.device)
    return f"the release that it was found in gets it right, as it is installed today{where}"


def _as_titled(prober: Prober, entry: Entry, verdict: Verdict) -> Mismatch | None:
    """Its example as a plan. If that does not show its kind of fault, a case across its trigger that does."""
    finding, example = entry.finding, example_of(entry.finding, entry.trial)
    if example is None:
        return None
    others = across(finding, example, [example], prober.target.max_opset)
    for place in chain([example], islice(others, _CASES_ACROSS * bool(verdict.hidden))):
        if (seen := prober.mismatch(place.trial)) and seen.kind is finding.kind:
            return seen
    return prober.mismatch(example.trial)


def absorb_remainders(made: Corpus) -> None:
    """An open entry's case must fail. So where only another case does, that one takes the entry's place."""
    entries = {entry.finding.id: entry for entry in made.entries()}
    for entry in entries.values():
        if old := entries.get(entry.finding.follows or ""):
            finding = replace(entry.finding, follows=None, succession=None)
            reword(finding)
            inherit(finding, old.finding)
            entry = Entry(entry.folder, entry.files())
            made.remove(old)
            made.remove(entry)
            _copy(entry, finding, made)


def _copy(entry: Entry, finding: Finding, corpus: Corpus) -> None:
    corpus.prepare()
    corpus.add(finding, {**entry.files(), "finding.json": as_json(finding)})


def _to_verify(finding: Finding, version: str) -> Finding:
    """Its case passes, so it cannot be explained again. The run decides whether it is fixed."""
    as_if = MISREADINGS[finding.misreading].__doc__ if finding.misreading else None
    passes_on = [other for other in finding.passes_on if other != version]
    finding = replace(finding, state="open", behaves_as_if=as_if, passes_on=passes_on)
    finding.severity = finding.graded()
    return finding


def reexplain(spec: Spec, old: list[Entry], made: Corpus) -> list[str]:
    """Returns the ids of those that pass. Of several with one cause, the most general keeps its id."""
    setup, tracker = setup_for([spec], Options()), FindingTracker(made, [], spec)
    tracker.open(tasks.start_target(setup, spec, []))
    session = session_for(setup.run, spec, None, setup.deadline)
    target = session.target
    target.timeout = target.patience
    for entry in sorted(old, key=lambda e: narrowness(e.finding)):
        finding = entry.finding
        verdict = replayed(target, finding, entry.trial).verdict
        reason = "" if verdict.failed else _why_no_fault(entry, target, verdict)
        prober = Prober(target, tracker.causes, session.experience)
        if mismatch := verdict.failed and _as_titled(prober, entry, verdict):
            try:
                cause = cause_of(prober, mismatch, tracker.unsteady, Keep(symptom=True))
            except Flaky:
                reason = "its failure did not repeat"
            else:
                if isinstance(cause, Explained):
                    found = tasks.discovery_of(setup, target, 0, cause)
                    if found.finding.id not in tracker.lines and finding.kind in found.finding.kinds:
                        found.finding.id = finding.id
                    id = tracker.add(found)
                else:
                    id = cause.id
                tracker.entries[id] = made.update(tracker.entries[id], partial(inherit, old=finding))
        elif verdict.failed:  # It fails only as it is saved, so it stays as it is.
            _copy(entry, finding, made)
        elif not reason:
            _copy(entry, _to_verify(finding, target.version), made)
        if reason:
            _copy(
                entry, replace(finding, state="withdrawn", withdrawn=reason), Corpus(made.folder / WITHDRAWN)
            )
    open_sessions("")
    return [entry.finding.id for entry in made.entries() if entry.finding.id not in tracker.entries]
