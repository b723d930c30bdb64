"""Stage 2: reducing a mismatch to an example that is small, clear, and fails in the way that tells most."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import chain, islice
from typing import NamedTuple

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.outputs import open_questions
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import BAD_RESULTS, Kind, Verdict
from padfuzz.ops import OPS
from padfuzz.ops.core.ambiguities import EMPTY_WINDOWS, SETTLED_SINCE
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.features import DTYPE, OPSET
from padfuzz.reduce.driver import minimize
from padfuzz.targets.base import Role
from padfuzz.triage.budget import Budget
from padfuzz.triage.case_parts import beginnings, helper_nodes, misshapen_beginnings
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.location import Location
from padfuzz.triage.neighbours import neighbours
from padfuzz.triage.predict import changes_answer, predicts
from padfuzz.triage.probe import Mismatch, Prober, same_symptom
from padfuzz.triage.recognize import Outcome, outcome_of


class Keep(NamedTuple):
    """What reduction must leave as it is, so that the example still answers the user's question."""

    opsets: Collection[int] = ()
    """If any are given, the example has one of these opsets."""
    op_and_kind: bool = False
    """It keeps the main op and the kind of the mismatch."""
    ambiguity: bool = False
    """A rewrite that only leaves the answer open is not exchanged for one that is plainly wrong."""
    symptom: bool = False
    """A case is not exchanged for one that fails in another way, which may be by another fault."""


class Reducer:
    """Reduces one mismatch. `reduce/` proposes the smaller cases, and this decides which are accepted."""

    def __init__(self, prober: Prober, start: Mismatch, budget: Budget, keep: Keep) -> None:
        self.prober = prober
        self.budget = budget
        self.keep = keep
        self.best = start
        """The smallest mismatch so far, which is what is left if time runs out."""
        self.checked = not checker_error(start.trial.model, full=True)
        """The case passes onnx's full check. An example that does not would then be poorer evidence."""
        self._avoided: list[str] = []

    def reduce(self, start: Mismatch, misreadings: Sequence[str] = ()) -> Mismatch:
        """The smallest case that fails as `start` does, and that one of the `misreadings` predicts, if any.

        If a case near the result is better evidence, that one is reduced in its place. Raises Flaky if
        the result does not fail when it is asked about again.
        """
        self.best = start
        trial = minimize(
            start.trial,
            lambda trial: self._accept(trial, misreadings),
            self.budget.reduce_calls,
            opsets=self.keep.opsets,
            keep_op=self.keep.op_and_kind,
        )
        smallest = self.prober.mismatch(trial)
        if smallest is None:
            raise Flaky
        self.best = smallest
        if better := self._better_evidence():
            return self.reduce(better)
        return self.best

    def reduce_clear_of(self, misreadings: Sequence[str], start: Mismatch) -> Mismatch:
        """Like `reduce`, but from now on no case is accepted that one of these misreadings predicts."""
        self._avoided += misreadings
        return self.reduce(start)

    def _better_evidence(self) -> Mismatch | None:
        keep, verdict = self.keep, self.best.verdict
        if verdict.opened and not keep.ambiguity and (wrong := self._definite_neighbour()):
            return wrong
        if self._hides_its_symptom(verdict) and (loadable := self._loadable_neighbour()):
            return loadable
        if keep.op_and_kind:
            return None
        if not keep.symptom and (plainer := self._without_a_setting()):
            return plainer
        return self._without_the_step()

    def _fails_alike(self, trial: Trial) -> bool:
        """Whether a case has the symptom of the best one so far, and no known cause explains it."""
        return outcome_of(self.prober, trial, self.best.verdict, checked=self.checked) is Outcome.FAILS

    def _without_the_step(self) -> Mismatch | None:
        """A node that is only written to compute a step's operands, if it fails by itself."""
        for part in helper_nodes(self.best.trial):
            # The nodes after it may turn its fault into any other.
            if self._fails_alike(part) if self.keep.symptom else self.is_unexplained(part):
                return self.prober.mismatch(part)
        return None

    def _without_a_setting(self) -> Mismatch | None:
        """The case without a setting that only decides how a runtime fails, and so is not the cause."""
        if self.prober.target.role is not Role.RUNTIME or self.best.kind not in BAD_RESULTS:
            return None
        example = Location.of(self.best.trial)
        for feature in OPS[example.main.step.op].features:
            key, default = example.at_main(feature), feature.values[0]
            if feature.sort is not Sort.SETTING or example[key] == default:
                continue
            plainer = next(example.with_value(key, default), None)
            found = self.prober.mismatch(plainer.trial) if plainer else None
            if (
                found is None
                or found.kind not in BAD_RESULTS
                or same_symptom(found.verdict, self.best.verdict)
            ):
                continue
            if self.is_unexplained(found.trial):
                return found
        return None

    def _hides_its_symptom(self, verdict: Verdict) -> bool:
        """Whether onnxruntime refuses a rewrite that the checker passes, so that nobody sees its result."""
        if verdict.after is None or verdict.kind is Kind.BREAKS_RUNTIME:
            return False
        return not checker_error(verdict.after, full=False) and bool(
            self.prober.target.refusal(verdict.after)
        )

    def _loadable_neighbour(self) -> Mismatch | None:
        """A like failure whose rewrite onnxruntime loads.

        The plainest opset and type load most often, and a wider kernel leaves room for pads.
        """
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
        nearby = islice(neighbours(bases, lambda _: True), self.budget.neighbours)
        for other in chain(reversed(bases[1:]), nearby):
            if self._fails_alike(other.trial):
                verdict = self.prober.judge(other.trial)
                if verdict.kind is self.best.kind and not self._hides_its_symptom(verdict):
                    return Mismatch(other.trial, verdict)
        return None

    def is_unexplained(self, trial: Trial) -> bool:
        """Whether a case fails, in any way, and no known cause explains it."""
        verdict = self.prober.judge(trial)
        return (
            verdict.failed and outcome_of(self.prober, trial, verdict, checked=self.checked) is Outcome.FAILS
        )

    def first_failure(self) -> Mismatch:
        """The case up to the first step at which a runtime fails, and a plain op after it if need be."""
        if self.prober.target.role is Role.RUNTIME and not self.keep.op_and_kind:
            for start in beginnings(self.best.trial):
                if self.is_unexplained(start):
                    return Mismatch(start, self.prober.judge(start))
            for part in misshapen_beginnings(self.prober, self.best):
                if self.is_unexplained(part.trial):
                    return part
        return self.best

    def _accept(self, trial: Trial, misreadings: Sequence[str]) -> bool:
        """Whether a smaller case may stand for the best one so far, which it then becomes."""
        old = self.best
        if not open_questions(trial.truth) <= open_questions(old.trial.truth):
            return False
        # Asking the interpreter first saves asking the target.
        possible = [name for name in misreadings if changes_answer(name, trial)]
        if misreadings and not possible:
            return False
        if not self._fails_alike(trial):
            return False
        verdict = self.prober.judge(trial)
        if verdict.opened and not old.verdict.opened:
            return False
        if self.keep.op_and_kind and verdict.kind != old.kind:
            return False
        if possible and not any(predicts((name,), trial, verdict.actual) for name in possible):
            return False
        if any(predicts((name,), trial, verdict.actual) for name in self._avoided):
            return False
        if self._hides_its_symptom(verdict) and not self._hides_its_symptom(old.verdict):
            return False
        self.best = Mismatch(trial, verdict)
        return True

    def _definite_neighbour(self) -> Mismatch | None:
        """A case in which a rewrite gives a wrong answer, where the example only leaves it open."""
        example = Location.of(self.best.trial)
        newer = () if self.keep.opsets else example.with_value(example.at_main(OPSET), str(SETTLED_SINCE))
        bases = [*newer, example]
        nearby = islice(neighbours(bases, lambda _: True, spread=False), self.budget.neighbours)
        for other in chain(bases, nearby):
            fails = self._fails_alike(other.trial)
            verdict = self.prober.judge(other.trial)
            # The pads that leave a window empty are those that onnxruntime refuses, where it reads the opset.
            refused = verdict.kind is Kind.BREAKS_RUNTIME and self.best.verdict.opened & EMPTY_WINDOWS
            if (fails and not verdict.opened) or (refused and self.is_unexplained(other.trial)):
                return Mismatch(other.trial, verdict)
        return None
