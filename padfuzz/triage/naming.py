"""Finding the misreading, or the passes, behind a minimized case."""

from __future__ import annotations

from itertools import islice

from padfuzz.judge.target import Target
from padfuzz.reduce.features import OF_A_STEP
from padfuzz.triage.lab import Lab, Mismatch, alike
from padfuzz.triage.misreadings import CATALOGUE
from padfuzz.triage.neighbours import neighbours
from padfuzz.triage.predict import is_definite, predicts
from padfuzz.triage.view import View

_CONFIRMATIONS = 3


def find_misreading(lab: Lab, example: Mismatch, effort: int) -> str | None:
    """The misreading that gives the example's wrong output, and then that of further cases."""
    hits = {name: 0 for name in CATALOGUE if predicts((name,), example.trial, example.verdict.actual)}
    if not hits:
        return None
    view, misses = View.of(example.trial), dict.fromkeys(hits, 0.0)
    # The further cases bring in no new feature, which might trigger another of the target's bugs.
    fixed = [feature.name for feature in OF_A_STEP if feature.name != "kernel"]
    bases = [view, *islice(view.with_value("rank", str(view.main.x.ndim + 1)), 2, 3)]
    known = tuple(dict.fromkeys(cause.misreading for cause in lab.known if cause.misreading))
    for further in neighbours(bases, lambda v: all(v[name] == view[name] for name in fixed), spread=False):
        trial = further.trial
        if lab.shows(trial, example.verdict) and (actual := lab.judge(trial).actual) is not None:
            for name in hits:
                together = tuple(dict.fromkeys((name, *known)))
                if predicts((name,), trial, actual) or (known and predicts(together, trial, actual)):
                    hits[name] += 1
                elif not trial.truth.ambiguities and is_definite(name, trial):
                    # At another rank, a target often runs other code, with bugs of its own.
                    misses[name] += 1 if further["rank"] == view["rank"] else 1 / 8
        if max(hits.values()) >= 6 * effort or min(misses.values()) > 2 * effort:
            break
    best = max(hits, key=lambda name: hits[name] - misses[name])
    return best if hits[best] >= _CONFIRMATIONS and hits[best] >= 6 * misses[best] else None


def find_passes(target: Target, example: Mismatch) -> list[str]:
    """A set of passes that shows the fault, none of which can be left out. Empty if none is needed."""

    def shows(passes: list[str]) -> bool:
        verdict = target.judge(example.trial, passes)
        return verdict.failed and alike(verdict, example.verdict)

    passes = list(target.passes)
    if not passes or shows([]):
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
