"""A known fault in another form is no new finding, and a second fault beside it still is one."""

import numpy as np
import pytest
from msgspec.structs import replace
from planted import plant

from padfuzz.interpreter.trial import from_plan
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.model.plan import SWAPPED, Plan, Step, Tensor
from padfuzz.triage import route
from padfuzz.triage.budget import THOROUGH
from padfuzz.triage.confirm import as_saved
from padfuzz.triage.disguises import known_in_disguise
from padfuzz.triage.evidence import ByNames
from padfuzz.triage.pipeline import _reduce_and_blame, explain
from padfuzz.triage.predict import predicts
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.recognize import Outcome, outcome_of, recognize
from padfuzz.triage.reduce import Keep, Reducer
from padfuzz.triage.unsteady import is_lucky_hit

RIGHT = plant("runtime", [])
UNDILATED = plant("runtime", ["average-undilated"])
DILATED = {"kernel_shape": (2,), "dilations": (2,)}


def know(prober, trial):
    prober.known.append(explain(prober, prober.mismatch(trial), Keep()).cause)
    prober.forget()
    return prober.known[-1]


def attributes(model):
    return {a.name: a.i or a.s.decode() or tuple(a.ints) for n in model.graph.node for a in n.attribute}


def is_over_one(model, name):
    return max(attributes(model).get(name) or [1]) > 1


def known_apart(prober_of, faults):
    """The causes of some faults, each learnt from its case on a runtime that has no other."""
    return [know(prober_of(run), trial) for run, trial in faults]


class TestTwoAtOnce:
    @staticmethod
    def in_float64(model, inputs, run=RIGHT):
        wide = any(x.dtype == np.float64 for x in inputs.values())
        return [y + 100 * wide for y in run(model, inputs)]

    @pytest.fixture
    def known(self, prober_of, node):
        pool = node("AveragePool", (1, 1, 5), **DILATED)
        wide = from_plan(pool.plan._replace(feeds={"x": Tensor((1, 1, 5), "float64")}))
        return known_apart(prober_of, [(UNDILATED, pool), (self.in_float64, wide)])

    @staticmethod
    def pool(dtype):
        step = Step("AveragePool", ("x",), ("y",), DILATED)
        return from_plan(Plan(19, {"x": Tensor((1, 1, 5), dtype)}, (step,), ("y",)))

    def test_both_known_is_a_hit(self, prober_of, known):
        prober = prober_of(lambda model, inputs: self.in_float64(model, inputs, UNDILATED))
        prober.known += known
        assert recognize(prober, prober.mismatch(self.pool("float64"))) in known

    def test_a_case_that_lacks_the_need_of_one_is_not(self, prober_of, known):
        def run(model, inputs):
            outputs = self.in_float64(model, inputs, UNDILATED)
            return [y + 7 * (y.dtype == np.float16 and is_over_one(model, "dilations")) for y in outputs]

        prober = prober_of(run)
        prober.known += known
        assert isinstance(recognize(prober, prober.mismatch(self.pool("float16"))), Mismatch)


def test_a_case_is_no_hit_of_a_fault_that_every_edit_brings_in(prober_of, node):
    def without_dilations(model, inputs):
        if not is_over_one(model, "dilations"):
            raise ValueError("there is no kernel for windows without gaps")
        return RIGHT(model, inputs)

    def run(model, inputs):
        without_dilations(model, inputs)
        return [y + 100 for y in UNDILATED(model, inputs)]

    pool, plain = node("AveragePool", (1, 1, 5), **DILATED), node("AveragePool", (1, 1, 5), kernel_shape=(2,))
    undilated, raising = known_apart(prober_of, [(UNDILATED, pool), (without_dilations, plain)])
    for key, constraint in undilated.trigger.constraints():
        if key.feature.id != "dilations":
            constraint.harmless = []
    prober = Prober(prober_of(run).target, [undilated, raising])
    assert isinstance(recognize(prober, prober.mismatch(pool)), Mismatch)


class TestErrorTerm:
    @pytest.mark.parametrize(("second_fault", "is_hit"), [(0, True), (3, False)])
    def test_a_further_setting_that_changes_no_error(self, prober_of, second_fault, is_hit):
        """The runtime adds in place of subtracting, but still gets the sign of the bias right."""

        def run(model, inputs):
            nodes = {node.op_type: node for node in model.graph.node}
            if not {"Conv", "Sub"} <= nodes.keys() or nodes["Sub"].input[1] != nodes["Conv"].output[0]:
                return RIGHT(model, inputs)
            unbiased = type(model).FromString(model.SerializeToString())
            conv, sub = (next(n for n in unbiased.graph.node if n.op_type == op) for op in ("Conv", "Sub"))
            has_bias = len(conv.input) > 2
            del conv.input[2:]
            (right,) = RIGHT(unbiased, inputs)
            sub.op_type = "Add"
            (wrong,) = RIGHT(unbiased, inputs)
            return [RIGHT(model, inputs)[0] + (wrong - right) + second_fault * has_bias]

        def case(*bias):
            conv = Step("Conv", ("x", Tensor((1, 1, 2), "float32", "weights"), *bias), ("t",), {})
            sub = Step("Sub", ("t", Tensor((1,), "float32", "positive")), ("y",), {SWAPPED: 1})
            return from_plan(Plan(19, {"x": Tensor((1, 1, 4), "float32")}, (conv, sub), ("y",)))

        prober = prober_of(run)
        cause = know(prober, case())
        biased = prober.mismatch(case(Tensor((1,), "float32", "positive")))
        assert cause.misreading and not predicts((cause.misreading,), biased.trial, biased.verdict.actual)
        assert (recognize(prober, biased) is cause) is is_hit


@pytest.mark.parametrize(("more_elements", "is_known"), [(0, True), (1, False)])
def test_a_wrong_shape_is_a_known_misreadings_whatever_fills_it(prober_of, node, more_elements, is_known):
    def run(model, inputs):
        (y,) = UNDILATED(model, inputs)
        spoilt = is_over_one(model, "dilations") and inputs["x"].shape[1] > 1
        return [np.pad(y + 100, [(0, 0), (0, 0), (0, more_elements)]) if spoilt else y]

    (cause,) = known_apart(prober_of, [(UNDILATED, node("AveragePool", (1, 1, 5), **DILATED))])
    prober = Prober(prober_of(run).target, [cause])
    example = prober.mismatch(node("AveragePool", (1, 2, 5), **DILATED))
    assert (known_in_disguise(prober, example) is cause) is is_known


class TestHandedOn:
    @staticmethod
    def run(model, inputs):
        """Loses the first axis of a Transpose's result, unless that is the last node. Softmax then raises."""
        ops = [node.op_type for node in model.graph.node]
        if "Transpose" not in ops[:-1]:
            return RIGHT(model, inputs)
        if "Softmax" in ops:
            raise ValueError("the axis of a softmax lies beyond the rank")
        return [y.reshape(-1, 1, 1, 1, 1, 1) for y in RIGHT(model, inputs)]

    @staticmethod
    def before(op):
        steps = (Step("Transpose", ("x",), ("t",), {}), Step(op, ("t",), ("y",), {}))
        return from_plan(Plan(19, {"x": Tensor((2, 3), "float32")}, steps, ("y",)))

    def test_an_error_of_the_next_node_is_the_known_wrong_shape(self, prober_of):
        prober = prober_of(self.run)
        cause = know(prober, self.before("Relu"))
        cause.trigger.steps[1].ops[:] = ["Relu"]
        assert known_in_disguise(prober, prober.mismatch(self.before("Softmax"))) is cause

    def test_the_wrong_shape_is_the_example_whichever_comes_first(self, prober_of):
        assert know(prober_of(self.run), self.before("Softmax")).kind is Kind.WRONG_SHAPE

    def test_a_fault_that_needs_one_follower_is_not_handed_on(self, prober_of):
        def run(model, inputs):
            is_fused = {"Relu", "Softmax"} & {node.op_type for node in model.graph.node}
            return (self.run if is_fused else RIGHT)(model, inputs)

        prober = prober_of(run)
        know(prober, self.before("Relu"))
        assert known_in_disguise(prober, prober.mismatch(self.before("Softmax"))) is None


def test_an_example_is_not_reduced_until_another_faults_misreading_fits_it(prober_of, node):
    """In MaxPool, the misreading is true only of a short input."""
    known = know(
        prober_of("ceil-ignored"), node("LpPool", (1, 1, 5), kernel_shape=(2,), strides=(2,), ceil_mode=1)
    )
    known.trigger.ops[:] = ["LpPool"]
    floor = plant("runtime", ["ceil-ignored"])

    def run(model, inputs):
        (y,), (right,) = floor(model, inputs), RIGHT(model, inputs)
        return [y + 100 * (y.shape != right.shape and inputs["x"].size > 3)]

    prober = Prober(prober_of(run).target, [known])
    start = prober.mismatch(node("MaxPool", (1, 1, 9), kernel_shape=(2,), strides=(2,), ceil_mode=1))
    example, _ = _reduce_and_blame(Reducer(prober, start, THOROUGH, Keep(op_and_kind=True)), start)
    assert not predicts((known.misreading,), example.trial, example.verdict.actual)


def test_a_known_clash_of_names_is_seen_in_a_model_that_loses_them_as_a_plan(prober_of, node):
    def run(model, inputs):
        return [y + ({"w", "w_"} <= inputs.keys()) for y in RIGHT(model, inputs)]

    x = Tensor((2,), "float32")
    trial = from_plan(Plan(19, {"w": x, "w_": x}, (Step("Add", ("w", "w_"), ("y",), {}),), ("y",)))
    prober = prober_of(run)
    mismatch = prober.mismatch(as_saved(trial))
    cause = know(prober_of(UNDILATED), node("AveragePool", (1, 1, 5), **DILATED))
    prober.known.append(
        replace(cause, learnt=False, misreading=None, kind=Kind.WRONG_VALUE, sighting=ByNames(["c", "c_"]))
    )
    assert route.known_cause_of(prober, mismatch, []) is prober.known[0]


def test_a_node_that_raises_alone_hands_nothing_on_to_a_fusion(prober_of, node):
    def run(model, inputs):
        ops = {node.op_type for node in model.graph.node}
        if "Transpose" in ops and "Softmax" not in ops:
            raise ValueError("there is no kernel for a Transpose by itself")
        return [y + 100 * ("Transpose" in ops) for y in RIGHT(model, inputs)]

    prober = prober_of(run)
    know(prober, node("Transpose", (2, 3)))
    assert known_in_disguise(prober, prober.mismatch(TestHandedOn.before("Softmax"))) is None


def test_a_part_that_fails_by_its_names_does_not_explain_a_whole_that_does_not(prober_of, node):
    def run(model, inputs):
        ops = {node.op_type for node in model.graph.node}
        return [y + 100 * ("Softmax" in ops or "x" in inputs) for y in RIGHT(model, inputs)]

    prober = prober_of(run)
    assert isinstance(know(prober, node("Transpose", (2, 3))).sighting, ByNames)
    assert known_in_disguise(prober, prober.mismatch(TestHandedOn.before("Softmax"))) is None


@pytest.mark.parametrize(("signal", "outcome"), [("SIGABRT", Outcome.FAILS), ("SIGFPE", Outcome.UNCLEAR)])
def test_a_crash_in_memory_is_not_reduced_to_one_in_arithmetic(prober_of, node, monkeypatch, signal, outcome):
    def killed_by(name):
        return Verdict(Status.MISMATCHED, Kind.CRASH, message=f"killed by {name}")

    prober = prober_of()
    monkeypatch.setattr(prober, "judge", lambda trial: killed_by(signal))
    assert outcome_of(prober, node("Relu", (1,)), killed_by("SIGSEGV"), checked=False) is outcome


class TestLuckyHit:
    @pytest.fixture
    def steady(self, prober_of, node):
        def run(model, inputs):
            spoilt = is_over_one(model, "dilations") and inputs["x"].shape[1] > 1
            return [y + 100 * spoilt for y in RIGHT(model, inputs)]

        return know(prober_of(run), node("MaxPool", (1, 2, 5), **DILATED))

    def test_it_needs_all_but_the_sizes(self, steady, node):
        assert is_lucky_hit(steady, node("MaxPool", (1, 1, 5), **DILATED), steady)
        assert not is_lucky_hit(steady, node("MaxPool", (1, 2, 5), kernel_shape=(2,)), steady)
        crash = replace(steady, kind=Kind.CRASH)
        assert not is_lucky_hit(steady, node("MaxPool", (1, 1, 5), **DILATED), crash)

    def test_a_failure_that_does_not_repeat_is_put_down_to_it(self, steady, prober_of, node):
        trial = node("MaxPool", (1, 1, 5), **DILATED)
        once = prober_of(lambda model, inputs: [y + 100 for y in RIGHT(model, inputs)]).mismatch(trial)
        assert route._unsteady_cause(Prober(prober_of().target, [steady]), once, Keep()) is steady
