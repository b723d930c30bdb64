"""`bisect`: the releases in which a finding appeared and was fixed."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import msgspec

from padfuzz import environments
from padfuzz.campaign.replays import replayed
from padfuzz.environments.spec import Spec
from padfuzz.errors import InputError, PadfuzzError
from padfuzz.interpreter.trial import try_from_plan
from padfuzz.judge.target import TOO_NEW, Target
from padfuzz.judge.verdict import Kind, Status
from padfuzz.store import history
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, Finding
from padfuzz.triage.location import as_plan
from padfuzz.triage.probe import same_symptom

_SURVEY = 8


class Bisection(msgspec.Struct, kw_only=True):
    format: int = 1
    id: str
    target: str
    first_bad: str | None = None
    first_fixed: str | None = None
    """The first release after the last bad one. None if the newest is bad, or none is."""
    spans: list[tuple[str, str | None]] = []
    """Each stretch of bad releases: its first, and the release that fixed it."""
    fails_on: list[str] = []
    passes_on: list[str] = []
    skipped: dict[str, str] = {}
    notices: list[str] = []


def next_release(releases: list[str], results: dict[str, bool | None], *, every: bool) -> str | None:
    """The release to try next. `results` says which fail; None is one that could not be tried.

    A fault can come and go, so releases are first surveyed at even steps. Then every change between
    two neighbours is narrowed down. A stretch shorter than a step, between two alike, needs `every`.
    """
    usable = [release for release in releases if results.get(release, True) is not None]
    tried = [i for i, release in enumerate(usable) if release in results]
    for end in usable[-1:] + usable[:1]:
        if end not in results:
            return end
    step = 1 if every or not any(results.values()) else max(2, -(-len(releases) // _SURVEY))
    gaps = [
        (b - a, a)
        for a, b in pairwise(tried)
        if b - a > (step if results[usable[a]] == results[usable[b]] else 1)
    ]
    if not gaps:
        return None
    width, start = max(gaps)
    return usable[start + width // 2]


def _fails(entry: Entry, spec: Spec) -> bool:
    """Raises PadfuzzError where this release gives no verdict on the entry."""
    target, trial = Target(spec), entry.trial
    try:
        verdict = replayed(target.start(), entry.finding, trial).verdict
        planned = as_plan(trial) if verdict is TOO_NEW else None
        if planned and (
            older := try_from_plan(planned.plan._replace(opset=target.max_opset), strict=trial.strict)
        ):
            verdict = target.judge(older)
            if not verdict.failed:
                verdict = TOO_NEW
    finally:
        target.close()
    own = entry.finding.target == spec.name
    if verdict.status == Status.UNSUPPORTED:
        raise PadfuzzError(verdict.message)
    if own and verdict.failed and verdict.kind == Kind.ERROR and entry.finding.kind != Kind.ERROR:
        raise PadfuzzError(f"it fails in another way: {verdict.message.splitlines()[0]}")
    return verdict.failed and (
        same_symptom(verdict, entry.finding) or not own or verdict.kind != Kind.BREAKS_RUNTIME
    )


def bisect(
    corpus: Corpus,
    entry: Entry,
    spec: Spec,
    *,
    every: bool = False,
) -> Iterator[str | Bisection]:
    """Yields each release as it is tried, and then the result."""
    if not spec.info.package or spec.release or spec.python:
        raise InputError(
            f"bisect needs the bare name of a target that has published releases, not {spec.text!r}."
        )
    releases, finding = environments.releases(spec.name), entry.finding
    result, results = Bisection(id=finding.id, target=spec.name), dict[str, bool | None]()
    recorded = [v for v in finding.fails_on if v in releases and finding.target == spec.name]
    while release := (recorded.pop() if recorded else next_release(releases, results, every=every)):
        yield release
        try:
            results[release] = _fails(entry, spec._replace(release=release, text=f"{spec.name}=={release}"))
        except PadfuzzError as error:
            results[release], result.skipped[release] = None, str(error).partition("\n")[0]
    judged = [release for release in releases if results.get(release) is not None]
    if not judged:
        raise PadfuzzError(
            f"No release of {spec.name} could be tried. {''.join(list(result.skipped.values())[:1])}"
        )
    for before, release in zip([None, *judged], judged, strict=False):
        (result.fails_on if results[release] else result.passes_on).append(release)
        was_bad = before is not None and results[before]
        if results[release] and not was_bad:
            result.spans.append((release, None))
        elif was_bad and not results[release]:
            result.spans[-1] = (result.spans[-1][0], release)
    if result.spans:
        result.first_bad, result.first_fixed = result.spans[0][0], result.spans[-1][1]
    if result.first_bad == judged[0]:
        result.notices.append(
            f"{judged[0]} is the oldest release that could be tried, so the fault may be older."
        )

    def note(stored: Finding) -> None:
        for release in judged:
            history.record(stored, release, bool(results[release]))
        stored.first_bad, stored.first_fixed = result.first_bad, result.first_fixed
        if result.first_fixed:
            stored.state = "fixed"

    if finding.target == spec.name:
        corpus.update(entry, note)
    else:
        result.notices.append(f"The entry is {finding.target}'s, so nothing was recorded in it.")
    yield result
