"""Choosing a cause's example: small, clear, and failing in the way that tells most."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import chain, islice

import numpy as np

from padfuzz.interpreter.ambiguities import UNJUDGED
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.outputs import open_questions
from padfuzz.judge.rewrites import checker_error
from padfuzz.judge.verdict import Kind
from padfuzz.reduce import passes
from padfuzz.reduce.driver import minimize
from padfuzz.reduce.edits import pruned
from padfuzz.reduce.refit import refit
from padfuzz.reduce.site import plan_of
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.lab import Lab, Mismatch, alike
from padfuzz.triage.naming import find_misreading, predicting
from padfuzz.triage.neighbours import neighbours
from padfuzz.triage.predict import changes_answer, predicts
from padfuzz.triage.view import View

Shrinker = Callable[[Callable[[Trial], bool], int], Trial]
"""Given a test and a budget, a smaller trial that meets the test."""


class Search:
    """`opsets` and `faithful`, which keeps the op and the kind, hold the example to the user's question."""

    def __init__(
        self, lab: Lab, start: Mismatch, effort: int, opsets: Collection[int], faithful: bool
    ) -> None:
        self.lab, self.best, self.effort = lab, start, effort
        self.opsets, self.faithful = opsets, faithful
        self.checked = not checker_error(start.trial.model, full=True)
        self.suspects: Sequence[str] = ()

    def _still_fails(self, trial: Trial) -> bool:
        old = self.best
        if not open_questions(trial.truth) <= open_questions(old.trial.truth):
            return False
        # Asking the interpreter first saves asking the target.
        suspects = [name for name in self.suspects if changes_answer(name, trial)]
        if (self.suspects and not suspects) or not self.lab.shows(trial, old.verdict, checked=self.checked):
            return False
        verdict = self.lab.judge(trial)
        if (verdict.opened and not old.verdict.opened) or (
            self.faithful and verdict.kind != old.verdict.kind
        ):
            return False
        if suspects and not any(predicts((name,), trial, verdict.actual) for name in suspects):
            return False
        self.best = Mismatch(trial, verdict)
        return True

    def _reduce(self, start: Mismatch, suspects: Sequence[str], shrink: Shrinker | None = None) -> None:
        self.best, self.suspects = start, suspects
        trial = shrink(self._still_fails, 30) if shrink and self.effort > 1 else start.trial
        self.best = Mismatch(trial, self.lab.judge(trial)) if trial is not start.trial else start
        budget = 100 if self.effort == 1 else 700
        trial = minimize(trial, self._still_fails, budget, opsets=self.opsets, keep_op=self.faithful)
        self.best = Mismatch(trial, self.lab.judge(trial))

    def run(self, shrink: Shrinker | None) -> str | None:
        """Leaves the example in `best`, and returns its misreading if it has one."""
        runtime = self.lab.target.role == Role.RUNTIME and not self.best.trial.must_refuse
        suspects = predicting(self.best) if runtime else []
        self._reduce(self.best, suspects, shrink)
        if self.best.verdict.opened and not self.faithful and (wrong := self._definite()):
            self._reduce(wrong, ())
        named = find_misreading(self.lab, self.best, self.effort) if runtime else None
        if suspects and not named:
            self._reduce(self.best, ())
        if not named:
            return None
        name, witness = named
        clear = (
            predicts((name,), self.best.trial, self.best.verdict.actual)
            and not self.best.trial.truth.ambiguities
        )
        if not clear and not self.faithful and predicts((name,), witness.trial, witness.verdict.actual):
            self._reduce(witness, [name])
        return name

    def _definite(self) -> Mismatch | None:
        """A neighbour in which a rewrite gives a wrong answer, where the example only leaves it open."""
        view = View.of(self.best.trial)
        bases = [*(view.with_value("opset", "22") if not self.opsets else ()), view]
        for other in chain(bases, islice(neighbours(bases, lambda _: True, spread=False), 30)):
            if (
                self.lab.shows(other.trial, self.best.verdict)
                and not (verdict := self.lab.judge(other.trial)).opened
            ):
                return Mismatch(other.trial, verdict)
        return None


def _listed(arrays: list[np.ndarray] | None) -> set[tuple[tuple[int, ...], bytes]]:
    return {(y.shape, y.astype(np.float64).tobytes()) for y in arrays or ()}


def known_twin(lab: Lab, example: Mismatch) -> Cause | None:
    """A known cause that explains the very same failure in a part, or a plainer spelling, of the example.

    Reduction steers clear of known causes, so it can end on one in disguise.
    """
    trial, verdict = example
    plan = plan_of(trial)
    # A node that is fed another's wrong output may do anything.
    for step in plan.steps[:-1] if lab.target.role == Role.RUNTIME else ():
        start = refit(pruned(plan._replace(outputs=step.outputs[:1])), strict=trial.strict, grow=False)
        if (
            start
            and (other := lab.judge(start)).failed
            and isinstance(cause := lab.recognize(Mismatch(start, other)), Cause)
        ):
            return cause
    plans = chain(passes.fewer_steps(trial), passes.plain_features(trial) if verdict.actual else ())
    for plan in plans if lab.known else ():
        twin = refit(plan, strict=trial.strict, grow=False)
        # An example with cells that are not judged has kept an extreme value only to differ from the known.
        loose = verdict.actual is None or bool(trial.truth.ambiguities & UNJUDGED)
        if twin and (loose or _listed(twin.expected) <= _listed(trial.expected)):
            other = lab.judge(twin)
            # An error's text may go on about the nodes that follow the one at fault.
            same = alike(other, verdict) or other.kind == verdict.kind == Kind.ERROR
            if other.failed and same and (loose or _listed(other.actual) <= _listed(verdict.actual)):
                cause = lab.recognize(Mismatch(twin, other))
                if isinstance(cause, Cause):
                    return cause
    return None
