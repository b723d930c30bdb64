"""Step 4 of learning: trying other ops in place of a trigger's own, so that it names each one affected."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops import DRAWN, MISREADINGS, OPS
from padfuzz.ops.core.ambiguities import SETTLED_SINCE
from padfuzz.ops.core.base import Focus
from padfuzz.ops.core.features import Sort, StepContext
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.features import DATA, DTYPE, EMPTY_RESULT, OP, OPSET, RANK
from padfuzz.reduce.joint_passes import ELEMENTWISE, twins, with_op_in_each
from padfuzz.triage.blame import find_passes
from padfuzz.triage.learn.fault import TargetFaultTest
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location
from padfuzz.triage.predict import is_definite
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key, ValueBound

_RICH_OPSETS = ("19", str(SETTLED_SINCE))  # From these on, every pool has every attribute.
_WINDOWS = [name for name in OP.values if OPS[name].focus is Focus.WINDOW]


class OpTester:
    """Finds the other ops that have a fault, and adds them to its trigger."""

    def __init__(self, study: TriggerStudy, test: TargetFaultTest) -> None:
        self.study = study
        self.trigger = study.trigger
        self.test = test
        self._kinds = {failure.kind for failure in (test.example, *test.failures)}

    def add_other_ops(self) -> dict[str, list[str]]:
        """Adds them, and returns `Cause.limits`: the ops, opsets, ranks and types that are free of it."""
        free_ops = [op for op in self._main_ops_to_try() if self._is_free_of_it(op)]
        for index, op in [*self._other_side_windows(), *self._other_elementwise_ops()]:
            self.trigger.steps[index].ops.append(op)
        self._add_ops_for_twins()
        for step in self.trigger.steps:
            step.ops.sort(key=list(OPS).index)
        limits = {OP.id: free_ops} if free_ops else {}
        for (key, value), case in self.study.spared.items():
            coarse = key.feature in (OPSET, RANK, DTYPE) and value in self.trigger[key].harmless
            if self.test.predicts_failures and coarse and self.test.may_show(case):
                limits.setdefault(key.feature.id, []).append(value)
        return limits

    def is_the_same_fault(self, case: Location) -> bool:
        """Whether a case that fails in another op, with the example's symptom, does so by its fault."""
        test, failure = self.test, self.test.mismatch(case)
        if test.predicts_failures:
            return test.is_proven(case)
        if test.blame.passes and find_passes(test.prober.target, failure) != test.blame.passes:
            return False
        if test.example.verdict.signature:
            return True
        # Two ops that are both simply wrong have shown nothing in common.
        return failure.kind in self._kinds and self._needs_the_same(case)

    def _main_ops_to_try(self) -> list[str]:
        """Every op that a graph can be about, but for those in or before the trigger's main step.

        A misreading can show only in the ops that it is about.
        """
        before = (step.ops[0] for step in self.trigger.steps[: self.trigger.main])
        taken = {*self.trigger.ops, *(op for op in before if OPS[op].focus is Focus.BORDER)}
        misreading = self.test.blame.misreading
        possible = MISREADINGS[misreading].ops if misreading else OP.values
        return [op for op in OP.values if op in possible and op not in taken]

    def _has_its_settings(self, op: str) -> bool:
        """Whether an op has each setting of the example's op without which the fault was never seen.

        Otherwise it has at most the symptom in common, and the trigger would name a setting that it lacks.
        """
        own = OPS[self.study.example.main.step.op].features
        settings = (key.feature for key in self.trigger.settings() if key.step == self.trigger.main)
        return all(feature in OPS[op].features for feature in settings if feature in own)

    def _is_free_of_it(self, op: str) -> bool:
        """Adds an op to the trigger if it has the fault. Returns whether it was seen not to."""
        test, misreading = self.test, self.test.blame.misreading
        answered = [case for case in self._with_op(op) if test.outcome(case) is not Outcome.UNCLEAR]
        failing = [case for case in answered if test.outcome(case) is Outcome.FAILS]
        # Without a misreading, each comparison costs calls.
        same = next(filter(self.is_the_same_fault, failing if misreading else failing[:2]), None)
        # On small pads many misreadings agree, so one must hold on all the cases that could refute it.
        telling = [case for case in failing if misreading and is_definite(misreading, case.trial)]
        if same and all(map(self.is_the_same_fault, telling)) and (misreading or self._has_its_settings(op)):
            self._adopt(same)
            return False
        if misreading:
            return any(map(test.may_show, answered))
        return bool(answered and test.blame.passes and not same)

    def _with_op(self, op: str) -> list[Location]:
        """A few of the failing cases, rewritten for another op at an opset that lets it take them."""
        trigger, retests = self.trigger, self.study.budget.retests
        example, *others = self.study.failing
        key, opset, kernel = map(example.at_main, (OP, OPSET, KERNEL))
        rich = [value for value in _RICH_OPSETS if value in trigger[opset].fails]
        bases = [example, *(case for value in rich for case in example.with_value(opset, value))]
        base = next((case for case in bases if any(case.with_value(key, op))), None)
        if base is None:
            return []
        sources: list[Location | None] = [base]
        if base[kernel] == "1":
            sources.append(next(base.with_value(kernel, "gt1"), None))
        at_that_opset = base.trial.plan.opset
        sources += [
            case.edited(case.trial.plan._replace(opset=at_that_opset)) for case in others[: 3 * retests]
        ]
        swapped = (case for source in sources if source for case in source.with_value(key, op))
        # A misreading may matter to one op and not to another in the same case, as a divisor does.
        telling = (case for case in swapped if self.study.is_clear(case) and self.test.may_show(case))
        fitting = list(islice((case for case in telling if case.within(trigger)), retests))
        if fitting:
            fitting += filter(None, map(fitting[0].edited, DRAWN[op].counterparts(fitting[0].main)))
        return fitting

    def _needs_the_same(self, case: Location) -> bool:
        """Whether a failing case passes without each thing that the example needs, if it needs any."""
        trigger, example = self.trigger, self.study.example
        # A neighbour with more features may fail in the other op by a bug that is that op's own.
        for key in self.study.keys:
            if key.feature.sort is Sort.GEOMETRY and not key.feature.per_op and case[key] != example[key]:
                return False
        shared = [
            key
            for key in trigger.needs()
            if key.feature.sort is not Sort.CIRCUMSTANCE and key.feature is not KERNEL
            if case[key] == example[key]
        ]
        if all(key.feature.sort is Sort.SIZE for key in shared):
            shared = trigger.needs()  # Sizes alone say little, so then the circumstances must agree too.
        return set(self.study.cures(case, shared)) == {Outcome.PASSES}

    def _adopt(self, case: Location) -> None:
        """Adds a failing case's op. What was harmless to the example's op may not be to this one."""
        trigger = self.trigger
        trigger.ops.append(case.main.step.op)
        for key, constraint in trigger.constraints():
            for value in list(constraint.harmless):
                if value == case[key] or self._fails_with(case, key, value):
                    trigger.drop(ValueBound(key, value))
                    if key.feature is DATA and self.study.example[key] == "empty":
                        self._needs_empty_result(case)

    def _fails_with(self, case: Location, key: Key, value: str) -> bool:
        """Whether the fault shows in the other op with a value that was harmless to the example's.

        That is asked of the values whose harm may differ from op to op: those that are marked so, and the
        attributes that the fault seems to need absent.
        """
        if not self.study.budget.rare_values:
            return False
        is_attribute = key.step == case.main_index and key.feature in OPS[case.main.step.op].features
        needs_absence = is_attribute and not self.trigger[key].needed and value not in key.feature.rare
        other = next(case.with_value(key, value), None) if key.feature.per_op or needs_absence else None
        if other is None or self.test.outcome(other) is not Outcome.FAILS:
            return False
        if key.feature.per_op or self.test.is_proven(other):
            return True
        return self.study.cures_by_other_needs(other, key) == {Outcome.PASSES}

    def _needs_empty_result(self, case: Location) -> None:
        """An op that crops can have an empty result without an empty input."""
        conditions = self.trigger.steps[self.trigger.main].conditions
        if case.meets(case.at_main(EMPTY_RESULT)) and EMPTY_RESULT.id not in conditions:
            conditions.append(EMPTY_RESULT.id)

    def _other_side_windows(self) -> Iterator[tuple[int, str]]:
        """The ops that will do as well for a window that is not the main step, each with that step."""
        example = self.study.example
        for index, step in enumerate(example.trial.plan.steps):
            if index == example.main_index or step.op not in _WINDOWS:
                continue
            for op in _WINDOWS:
                cases = example.with_value(Key(index, OP), op)
                if op != step.op and Outcome.FAILS in map(self.test.outcome, cases):
                    yield index, op

    def _other_elementwise_ops(self) -> Iterator[tuple[int, str]]:
        """The ops that will do as well for an element-wise step, each with that step."""
        example = self.study.example
        for context in example.trial.steps:
            if context.step.op not in ELEMENTWISE:
                continue
            for step in self._stand_ins(context):
                if self._shows_the_fault(context.replaced(step)):
                    yield context.index, step.op

    def _shows_the_fault(self, plan: Plan) -> bool:
        """Whether the example, with other ops in some steps, fails by its fault."""
        case = self.study.example.edited(plan)
        return case is not None and self.test.outcome(case) is Outcome.FAILS and self.is_the_same_fault(case)

    def _add_ops_for_twins(self) -> None:
        """Adds the ops that will do for twin steps, where no other op will do for one of them alone."""
        for group in twins(self.study.example.trial):
            steps = [self.trigger.steps[context.index] for context in group]
            if group[0].step.op not in ELEMENTWISE or any(len(step.ops) > 1 for step in steps):
                continue
            others = [op for op in ELEMENTWISE if op != group[0].step.op]
            for op in [op for op in others if self._shows_the_fault(with_op_in_each(group, op))]:
                for step in steps:
                    step.ops.append(op)
                    step.is_twin = True

    def _stand_ins(self, context: StepContext) -> Iterator[Step]:
        """Other ops on the same operands; or any other, if the fault needs only that some op is there."""
        step, own = context.step, OPS[context.step.op]
        particular = any(
            key.step == context.index and key.feature in own.features for key in self.trigger.needs()
        )
        # Where the fault is in having twins, no step is the one that it is about.
        is_main = context.index == self.trigger.main and not twins(self.study.example.trial)
        is_filler = not is_main and not particular and len(step.names_read) == 1
        for op in (DRAWN[name] for name in ELEMENTWISE if name != step.op):
            if own.swappable and op.swappable:
                yield step._replace(op=op.name)
            elif is_filler:
                yield op.plainest(step, Tensor(context.x.shape, context.x.dtype.name))
