"""Finding the misreading, or the passes, behind a minimized case."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from padfuzz.judge.target import Target
from padfuzz.reduce.features import OF_A_STEP
from padfuzz.triage.cause import Cause
from padfuzz.triage.lab import Lab, Mismatch, alike
from padfuzz.triage.misreadings import CATALOGUE
from padfuzz.triage.neighbours import neighbours
from padfuzz.triage.predict import changes_answer, is_definite, predicts
from padfuzz.triage.view import View

_CONFIRMATIONS = 3


def _further_cases(view: View, names: list[str]) -> Iterator[View]:
    """Clear cases in which these misreadings matter. None has a new feature, which might meet another bug."""
    fixed = [feature.name for feature in OF_A_STEP if feature.name != "kernel"]

    def wanted(other: View) -> bool:
        same = all(other[name] == view[name] for name in fixed)
        return (
            same
            and not other.trial.truth.ambiguities
            and any(changes_answer(name, other.trial) for name in names)
        )

    bases = [view, *islice(view.with_value("rank", str(view.main.x.ndim + 1)), 2, 3)]
    bases += [wider for base in bases for wider in base.with_value("kernel", "above 1")]
    return neighbours(bases, wanted, spread=False, tries=200)


def find_misreading(lab: Lab, example: Mismatch, effort: int) -> tuple[str, Mismatch] | None:
    """A misreading that matters to the example and predicts further cases, and one of those cases.

    The example itself may be too small to tell: there the same mistake can raise, or leave no window.
    """
    # One that gives the example a definite answer, and not the target's, is already refuted.
    open_to = (
        name
        for name in CATALOGUE
        if changes_answer(name, example.trial) and not is_definite(name, example.trial)
    )
    names = dict.fromkeys([*predicting(example), *open_to])
    if example.verdict.actual is None:
        names |= dict.fromkeys(name for name in CATALOGUE if changes_answer(name, example.trial))
    view, known = View.of(example.trial), tuple(c.misreading for c in lab.known if c.misreading)
    hits: dict[str, list[Mismatch]] = {name: [] for name in names}
    misses, refuted = dict.fromkeys(hits, 0.0), dict.fromkeys(hits, 0)
    for further in islice(_further_cases(view, list(hits)), 8 * effort + 4) if hits else ():
        trial, verdict = further.trial, lab.judge(further.trial)
        unexplained = verdict.actual is not None and not isinstance(
            lab.recognize(Mismatch(trial, verdict)), Cause
        )
        for name in hits:
            together = tuple(dict.fromkeys((name, *known)))
            if not unexplained:
                refuted[name] += (
                    verdict.right and further["rank"] == view["rank"] and changes_answer(name, trial)
                )
            elif predicts((name,), trial, verdict.actual) or (
                known and predicts(together, trial, verdict.actual)
            ):
                hits[name].append(Mismatch(trial, verdict))
            elif is_definite(name, trial):
                # At another rank, a target often runs other code, with bugs of its own.
                misses[name] += 1 if further["rank"] == view["rank"] else 1 / 8
        if max(map(len, hits.values())) >= 4 * effort + 1 or min(misses.values()) > effort:
            break
    best = max(hits, key=lambda name: len(hits[name]) - misses[name] - refuted[name] / 4, default=None)
    if best is None or len(hits[best]) < max(_CONFIRMATIONS, 6 * misses[best], 2 * refuted[best]):
        return None
    return best, hits[best][0]


def predicting(mismatch: Mismatch) -> list[str]:
    return [name for name in CATALOGUE if predicts((name,), mismatch.trial, mismatch.verdict.actual)]


def find_passes(target: Target, example: Mismatch) -> list[str]:
    """A set of passes that shows the fault, none of which can be left out. Empty if none is needed."""

    def shows(passes: list[str]) -> bool:
        verdict = target.judge(example.trial, passes)
        return verdict.failed and alike(verdict, example.verdict)

    passes = list(target.passes)
    # Some tools skip all their work for an empty list. A fault that any one pass shows is in none.
    if not passes or shows([]) or (len(passes) > 4 and all(shows([name]) for name in passes[1:4])):
        return []
    span = len(passes)
    while span > 1:
        span, start = (span + 1) // 2, 0
        while start < len(passes):
            rest = passes[:start] + passes[start + span :]
            if rest and shows(rest):
                passes = rest
            else:
                start += span
    return passes
