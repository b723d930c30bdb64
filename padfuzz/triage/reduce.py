"""Stage 2: reducing a mismatch to an example that is small, clear, and fails in the way that tells most."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import chain, islice
from typing import NamedTuple

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.outputs import open_questions
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import BAD_RESULTS, Kind, Verdict
from padfuzz.model.edits import pruned
from padfuzz.ops import OPS
from padfuzz.ops.core.ambiguities import EMPTY_WINDOWS, SETTLED_SINCE
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.features import DTYPE, OPSET
from padfuzz.reduce.driver import minimize
from padfuzz.reduce.refit import refit
from padfuzz.targets.base import Role
from padfuzz.triage.budget import Budget
from padfuzz.triage.location import Location
from padfuzz.triage.neighbours import neighbours
from padfuzz.triage.predict import changes_answer, predicts
from padfuzz.triage.probe import Mismatch, Prober, same_symptom
from padfuzz.triage.recognize import Outcome, helper_nodes, outcome_of


class Keep(NamedTuple):
    """What holds an example to the user's question."""

    opsets: Collection[int] = ()
    op_and_kind: bool = False
    ambiguity: bool = False
    """A rewrite that only leaves the answer open is not exchanged for one that is plainly wrong."""
    symptom: bool = False
    """A case is not exchanged for a plainer one that fails in another way, which may be by another fault."""


class Reducer:
    """`best` is the smallest mismatch so far, which is what is left if time runs out."""

    def __init__(self, prober: Prober, start: Mismatch, budget: Budget, keep: Keep) -> None:
        self.prober, self.best, self.budget, self.keep = prober, start, budget, keep
        # A model that the full check rejects would be poor evidence, even where the check is wrong.
        self.checked = not checker_error(start.trial.model, full=True)

    def reduce(self, start: Mismatch, misreadings: Sequence[str] = ()) -> Mismatch:
        """If `misreadings` are given, one of them predicts the example too."""
        self.best, keep = start, self.keep
        trial = minimize(
            start.trial,
            lambda trial: self._accept(trial, misreadings),
            self.budget.reduce_calls,
            opsets=keep.opsets,
            keep_op=keep.op_and_kind,
        )
        self.best = Mismatch(trial, self.prober.judge(trial))
        if self.best.verdict.opened and not keep.ambiguity and (wrong := self._definite_neighbour()):
            return self.reduce(wrong)
        if self._hides_its_symptom(self.best.verdict) and (loadable := self._loadable_neighbour()):
            return self.reduce(loadable)
        if not (keep.op_and_kind or keep.symptom) and (plainer := self._without_a_setting()):
            return self.reduce(plainer)
        if not keep.op_and_kind and (helper := self._without_the_step()):
            return self.reduce(helper)
        return self.best

    def _without_the_step(self) -> Mismatch | None:
        """The fault may be in one of the nodes that are written to compute a step's operands."""
        for part in helper_nodes(self.best.trial):
            if self.is_unexplained(part):  # The nodes after it may turn its fault into any other.
                return self.prober.mismatch(part)
        return None

    def _without_a_setting(self) -> Mismatch | None:
        """The case without a setting that only decides how a runtime fails, and so is not the cause."""
        if self.prober.target.role is not Role.RUNTIME or self.best.kind not in BAD_RESULTS:
            return None
        place = Location.of(self.best.trial)
        own = map(place.at_main, OPS[place.main.step.op].features)
        for key in (key for key in own if key.feature.write and key.feature.sort is Sort.SETTING):
            default = key.feature.values[0]
            for other in islice(place.with_value(key, default), place[key] != default):
                found = self.prober.mismatch(other.trial)
                other_way = (
                    found and found.kind in BAD_RESULTS and not same_symptom(found.verdict, self.best.verdict)
                )
                if other_way and self.is_unexplained(other.trial):
                    return found
        return None

    def _hides_its_symptom(self, verdict: Verdict) -> bool:
        """Whether onnxruntime refuses a rewrite that the checker passes, so that nobody sees its result."""
        result = verdict.after if verdict.kind is not Kind.BREAKS_RUNTIME else None
        return bool(result and not checker_error(result, full=False) and self.prober.target.refusal(result))

    def _loadable_neighbour(self) -> Mismatch | None:
        """The plainest opset and type load most often, and a wider kernel leaves room for pads."""
        bases = [Location.of(self.best.trial)]
        for feature, value in (
            (DTYPE, DTYPE.values[0]),
            (OPSET, OPSET.values[0]),
            (OPSET, "10"),
            (KERNEL, "gt1"),
        ):
            keys = [key for key in bases[0].features() if key.feature is feature]
            if keys and not (feature is OPSET and self.keep.opsets):
                bases += [other for base in bases for other in base.with_value(keys[0], value)]
        for other in chain(bases[:0:-1], islice(neighbours(bases, lambda _: True), self.budget.neighbours)):
            if outcome_of(self.prober, other.trial, self.best.verdict, checked=self.checked) is Outcome.FAILS:
                verdict = self.prober.judge(other.trial)
                if verdict.kind is self.best.kind and not self._hides_its_symptom(verdict):
                    return Mismatch(other.trial, verdict)
        return None

    def is_unexplained(self, trial: Trial) -> bool:
        verdict = self.prober.judge(trial)
        return (
            verdict.failed and outcome_of(self.prober, trial, verdict, checked=self.checked) is Outcome.FAILS
        )

    def first_failure(self) -> Mismatch:
        """A node that is fed a wrong result may do anything, so a case ends where it first fails."""
        plan, strict = self.best.trial.plan, self.best.trial.strict
        for step in (
            plan.steps[:-1] if self.prober.target.role is Role.RUNTIME and not self.keep.op_and_kind else ()
        ):
            start = refit(pruned(plan._replace(outputs=step.outputs[:1])), strict=strict, grow=False)
            if start and self.is_unexplained(start):
                return Mismatch(start, self.prober.judge(start))
        return self.best

    def _accept(self, trial: Trial, misreadings: Sequence[str]) -> bool:
        old = self.best
        if not open_questions(trial.truth) <= open_questions(old.trial.truth):
            return False
        # Asking the interpreter first saves asking the target.
        possible = [name for name in misreadings if changes_answer(name, trial)]
        if misreadings and not possible:
            return False
        if outcome_of(self.prober, trial, old.verdict, checked=self.checked) is not Outcome.FAILS:
            return False
        verdict = self.prober.judge(trial)
        if (verdict.opened and not old.verdict.opened) or (
            self.keep.op_and_kind and verdict.kind != old.kind
        ):
            return False
        if possible and not any(predicts((name,), trial, verdict.actual) for name in possible):
            return False
        if self._hides_its_symptom(verdict) and not self._hides_its_symptom(old.verdict):
            return False
        self.best = Mismatch(trial, verdict)
        return True

    def _definite_neighbour(self) -> Mismatch | None:
        """A case in which a rewrite gives a wrong answer, where the example only leaves it open."""
        place = Location.of(self.best.trial)
        newer = () if self.keep.opsets else place.with_value(place.at_main(OPSET), str(SETTLED_SINCE))
        bases = [*newer, place]
        for other in chain(
            bases, islice(neighbours(bases, lambda _: True, spread=False), self.budget.neighbours)
        ):
            fails = (
                outcome_of(self.prober, other.trial, self.best.verdict, checked=self.checked) is Outcome.FAILS
            )
            verdict = self.prober.judge(other.trial)
            # The pads that leave a window empty are those that onnxruntime refuses, where it reads the opset.
            refused = verdict.kind is Kind.BREAKS_RUNTIME and self.best.verdict.opened & EMPTY_WINDOWS
            if (fails and not verdict.opened) or (refused and self.is_unexplained(other.trial)):
                return Mismatch(other.trial, verdict)
        return None
