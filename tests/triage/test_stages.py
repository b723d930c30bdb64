"""Each stage of triage alone, on a runtime with a planted fault."""

import gc
import itertools
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from planted import plant

from padfuzz.interpreter.trial import from_plan
from padfuzz.judge.verdict import Kind, mismatch
from padfuzz.model.opsets import NEWEST
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.targets.base import Role
from padfuzz.triage.blame import find_misreading, find_passes
from padfuzz.triage.budget import BRIEF, THOROUGH
from padfuzz.triage.confirm import Flaky, confirm
from padfuzz.triage.disguises import known_in_disguise
from padfuzz.triage.learn import learn_trigger
from padfuzz.triage.learn.fault import FaultTest
from padfuzz.triage.location import Location, as_plan, locations
from padfuzz.triage.pipeline import explain
from padfuzz.triage.predict import refutes
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.recognize import Outcome, recognize
from padfuzz.triage.reduce import Keep, Reducer

DILATED = {"kernel_shape": (2, 2), "dilations": (2, 2)}
SPARSE = {"kernel_shape": (2, 2), "strides": (3, 3)}


def know(prober, trial):
    prober.known.append(explain(prober, prober.mismatch(trial), Keep()).cause)
    return prober.known[-1]


def ops_of(trial):
    return [step.op for step in trial.plan.steps]


class TestRecognize:
    def test_by_a_misreading_that_predicts_the_output(self, prober_of, node):
        prober = prober_of("average-undilated")
        cause = know(prober, node("AveragePool", (1, 1, 5, 5), **DILATED))
        other = node("AveragePool", (2, 3, 9), kernel_shape=(3,), dilations=(3,))
        assert cause.misreading and recognize(prober, prober.mismatch(other)) is cause

    def test_by_a_trigger_without_which_the_case_passes(self, prober_of, node):
        prober = prober_of("sparse-windows-packed")
        cause = know(prober, node("AveragePool", (1, 1, 6, 6), **SPARSE))
        other = node("AveragePool", (1, 2, 9, 4), kernel_shape=(1, 2), strides=(4, 1))
        assert not cause.misreading and recognize(prober, prober.mismatch(other)) is cause

    def test_by_a_distinctive_error_but_only_in_the_ops_of_the_trigger(self, prober_of, node):
        prober = prober_of("negative-same-raises")
        same = {"auto_pad": "SAME_UPPER", "strides": (2,)}
        cause = know(prober, node("Conv", (1, 1, 4), Tensor((1, 1, 1), "float32", "weights"), **same))
        mismatch = prober.mismatch(node("Conv", (1, 2, 6), Tensor((3, 2, 1), "float32", "weights"), **same))
        assert recognize(prober, mismatch) is cause
        cause.trigger.ops[:] = ["LpPool"]
        assert recognize(prober, mismatch) is mismatch

    def test_by_a_wrong_shape_that_the_next_node_raises_on(self, prober_of, node):
        prober = prober_of("average-undilated")
        cause = know(prober, node("AveragePool", (1, 1, 5, 5), **DILATED))
        cause.misreading = None
        steps = (
            Step("AveragePool", ("x",), ("t",), DILATED),
            Step("Mul", ("t", Tensor((3,), "float32", "weights")), ("y",), {}),
        )
        mismatch = prober.mismatch(from_plan(Plan(19, {"x": Tensor((1, 1, 5, 5), "float32")}, steps, ("y",))))
        assert (cause.kind, mismatch.kind) == (Kind.WRONG_SHAPE, Kind.ERROR)
        assert recognize(prober, mismatch) is cause

    def test_a_second_bug_under_a_known_one_is_what_is_left(self, prober_of, node):
        cause = know(prober_of("sparse-windows-packed"), node("AveragePool", (1, 1, 6, 6), **SPARSE))
        prober = prober_of("sparse-windows-packed", "ceil-counts-padding")
        prober.known.append(cause)
        both = node("AveragePool", (1, 1, 6, 6), **SPARSE, ceil_mode=1, pads=(1, 1, 1, 1))
        left = recognize(prober, prober.mismatch(both))
        assert isinstance(left, Mismatch) and left.verdict.failed
        assert not any(locations(left.trial, cause.trigger))

    def test_not_by_a_fault_that_taking_the_trigger_out_brings_in(self, prober_of, node):
        right, wrong = plant("runtime", []), plant("runtime", ["average-undilated"])

        def run(model, inputs):
            if inputs["x"].dtype == "float64":
                raise ValueError("there is no buffer for numbers of this width")
            y = wrong(model, inputs)
            spoilt = inputs["x"].shape[1] == 5 and y[0].shape != right(model, inputs)[0].shape
            return [y[0] + 100 * spoilt]

        prober, pool = prober_of(run), node("AveragePool", (1, 1, 6, 6), **DILATED)
        cause = know(prober, pool)
        know(prober, from_plan(pool.plan._replace(feeds={"x": Tensor((1, 1, 6, 6), "float64")})))
        cause.trigger.steps[0].features["dtype"].harmless = ["float64"]
        case = prober.mismatch(node("AveragePool", (1, 5, 6, 6), **DILATED))
        assert recognize(prober, case) is case

    def test_a_known_cause_in_a_part_of_an_example(self, prober_of, node):
        prober = prober_of("sparse-windows-packed", "max-starts-at-smallest")
        pool = node("AveragePool", (1, 1, 6, 6), **SPARSE)
        cause = know(prober, pool)
        steps = (pool.plan.steps[0]._replace(outputs=("t",)), Step("Relu", ("t",), ("y",), {}))
        chain = from_plan(pool.plan._replace(steps=steps, feeds={"x": Tensor((1, 1, 6, 6), "float32")}))
        assert known_in_disguise(prober, prober.mismatch(chain)) is cause
        double = Tensor((1, 1, 1), "float64", "negative")
        other = Plan(13, {"x": double}, (Step("MaxPool", ("x",), ("y",), {"kernel_shape": (1,)}),), ("y",))
        assert known_in_disguise(prober, prober.mismatch(from_plan(other))) is None


class TestReduce:
    def test_the_example_is_small_and_still_fails(self, prober_of, node):
        prober = prober_of("ceil-ignored")
        start = prober.mismatch(node("LpPool", (2, 3, 7, 5), **SPARSE, ceil_mode=1, p=3))
        example = Reducer(prober, start, THOROUGH, Keep()).reduce(start)
        assert example.verdict.failed and ops_of(example.trial) == ["MaxPool"]
        assert example.trial.case.inputs["x"].size <= 3

    def test_it_keeps_the_op_and_the_opset_that_were_asked_for(self, prober_of, node):
        prober = prober_of("ceil-ignored")
        start = prober.mismatch(node("LpPool", (2, 3, 7, 5), **SPARSE, ceil_mode=1, opset=22))
        example = Reducer(prober, start, THOROUGH, Keep([22], op_and_kind=True)).reduce(start)
        assert (ops_of(example.trial), example.trial.case.opset, example.kind) == (["LpPool"], 22, start.kind)

    def test_a_start_that_does_not_fail_again_is_flaky(self, prober_of, node):
        start = prober_of("ceil-ignored").mismatch(node("LpPool", (2, 3, 7, 5), **SPARSE, ceil_mode=1))
        with pytest.raises(Flaky):
            Reducer(prober_of(plant("runtime", [])), start, THOROUGH, Keep()).reduce(start)

    def test_it_keeps_a_name_that_the_fault_needs(self, prober_of):
        right = plant("runtime", [])
        prober = prober_of(
            lambda model, feeds: [y + np.float32("data" in feeds) for y in right(model, feeds)]
        )
        step = Step("Softmax", ("data",), ("y",), {})
        start = prober.mismatch(from_plan(Plan(19, {"data": Tensor((1,), "float32")}, (step,), ("y",))))
        example = Reducer(prober, start, THOROUGH, Keep()).reduce(start)
        assert example.verdict.failed and list(example.trial.case.inputs) == ["data"]

    def test_it_does_not_slip_onto_a_known_cause(self, prober_of, node):
        prober = prober_of("average-undilated", "sparse-windows-packed")
        know(prober, node("AveragePool", (1, 1, 5), kernel_shape=(2,), dilations=(2,)))
        start = prober.mismatch(node("AveragePool", (1, 1, 7, 7), **SPARSE, dilations=(1, 2)))
        example = Reducer(prober, start, THOROUGH, Keep()).reduce(start)
        assert "dilations" not in example.trial.plan.steps[0].attrs

    def test_a_setting_that_only_decides_how_it_fails_is_dropped(self, prober_of, node):
        right, wrong = plant("runtime", []), plant("runtime", ["average-undilated"])

        def run(model, inputs):
            y = wrong(model, inputs)
            rounds_up = any(a.name == "ceil_mode" and a.i for a in model.graph.node[0].attribute)
            if not rounds_up and y[0].shape != right(model, inputs)[0].shape:
                raise ValueError("the window does not fit")
            return y

        prober = prober_of(run)
        start = prober.mismatch(node("AveragePool", (1, 1, 6, 6), **DILATED, ceil_mode=1))
        example = Reducer(prober, start, THOROUGH, Keep()).reduce(start)
        assert example.kind is Kind.ERROR and "ceil_mode" not in example.trial.plan.steps[0].attrs


class TestBlame:
    @pytest.mark.pinned
    def test_a_misreading_gets_no_credit_for_what_known_ones_predict(self, started, node):
        prober = Prober(started("onnx-reference"), [])
        know(prober, node("MaxPool", (1, 1, 2), kernel_shape=(2,), pads=(0, 1)))
        example = prober.mismatch(node("MaxPool", (1, 1, 2), kernel_shape=(2,), pads=(1, 0), ceil_mode=1))
        assert find_misreading(prober, example, THOROUGH) is None

    def test_a_misreading_is_named_with_a_case_that_it_predicted(self, prober_of, node):
        prober = prober_of("average-undilated")
        example = prober.mismatch(node("AveragePool", (1, 1, 3), kernel_shape=(2,), dilations=(2,)))
        named = find_misreading(prober, example, THOROUGH)
        assert named.name == "ignored-dilations" and named.predicted.trial is not example.trial

    def test_two_that_agree_on_the_example_are_told_apart(self, prober_of, node):
        prober = prober_of("last-window-kept")
        pool = node("MaxPool", (1, 1, 1), kernel_shape=(1,), pads=(0, 1), ceil_mode=1, opset=13)
        example = prober.mismatch(from_plan(pool.plan, strict=True))
        assert find_misreading(prober, example, THOROUGH).name == "kept-last-window"

    def test_one_that_fits_only_the_example_is_not_named(self, prober_of, node):
        right, wrong = plant("runtime", []), plant("runtime", ["average-undilated"])
        prober = prober_of(lambda model, inputs: (wrong if inputs["x"].size == 3 else right)(model, inputs))
        example = prober.mismatch(node("AveragePool", (1, 1, 3), kernel_shape=(2,), dilations=(2,)))
        assert find_misreading(prober, example, THOROUGH) is None

    def test_none_is_named_for_predicting_only_empty_outputs(self, prober_of, trial_of):
        right = plant("runtime", [])

        def run(model, inputs):
            return [y[:0] if len(model.graph.node[0].input) == 5 else y for y in right(model, inputs)]

        graph = """g (float[3] x) => (float[?] y) <int64[1] s = {2}, int64[1] e = {0}, int64[1] k = {-1}> {
            y = Slice(x, s, e, "", k) }"""
        prober = prober_of(run)
        assert find_misreading(prober, prober.mismatch(as_plan(trial_of(graph, [1, 2, 3]))), THOROUGH) is None

    @pytest.mark.pinned
    def test_unsqueeze_s_axes_that_are_inserted_in_turn_are_told(self, started, trial_of):
        graph = "g (float[2,3] x) => (float[?,?,?,?] y) { y = Unsqueeze<axes = [1, 0]>(x) }"
        prober = Prober(started("onnx-reference"), [])
        example = prober.mismatch(as_plan(trial_of(graph, [[1, 2, 3], [4, 5, 6]], 11)))
        assert find_misreading(prober, example, THOROUGH).name == "axes-inserted-in-turn"

    def test_no_pass_is_blamed_for_rewording_a_kernels_error(self, node):
        def judge(trial, passes=None):
            return mismatch(Kind.ERROR, "the zero points differ" + " in channels last" * bool(passes))

        target, trial = (
            SimpleNamespace(role=Role.RUNTIME, passes=("layout",), judge=judge),
            node("Relu", (1,)),
        )
        assert find_passes(target, Mismatch(trial, judge(trial, target.passes))) == []

    @pytest.mark.pinned
    def test_the_passes_are_a_smallest_set(self, started, trial_of):
        graph = """g (float[1,1,1] x) => (float[?,?,?] y) <int64[6] p = {0,0,0,0,0,1}> {
            t = Pad(x, p) y = MaxPool<kernel_shape=[2]>(t) }"""
        target, trial = started("onnxoptimizer"), trial_of(graph, [[[-1]]])
        assert find_passes(target, Mismatch(trial, target.judge(trial))) == ["fuse_pad_into_pool"]


def learnt(trial, fails, budget=THOROUGH):
    """What is learnt of a fault that shows wherever `fails` holds for the steps."""

    class ByRule(FaultTest):
        def outcome(self, case):
            return Outcome.FAILS if fails(*case.trial.steps) else Outcome.PASSES

    return learn_trigger(Location.of(trial), ByRule(), budget).trigger


def needs(trigger):
    return {(key.step, key.feature.id): trigger[key].fails for key in trigger.needs()}


class TestLearn:
    @pytest.mark.parametrize("budget", [THOROUGH, BRIEF])
    def test_features_and_a_range_of_opsets(self, node, budget):
        trial = node("MaxPool", (1, 1, 2), kernel_shape=(1,), ceil_mode=1, opset=11, data="positive")
        trigger = learnt(trial, lambda c: c.attrs.get("ceil_mode") and c.plan.opset < 13, budget)
        assert needs(trigger) == {(0, "ceil_mode"): ["1"], (0, "opset"): ["11", "10", "12"]}
        assert trigger.steps[0].features["dtype"].harmless == [] == trigger.conditions()

    def test_features_that_make_no_difference_share_their_questions(self, node):
        trial, asked = node("MaxPool", (1, 1, 2), kernel_shape=(1,), opset=13, data="positive"), set()
        trigger = learnt(trial, lambda c: not asked.add(from_plan(c.plan).fingerprint))
        values = sum(len(constraint.fails) - 1 for _, constraint in trigger.constraints())
        assert not any(constraint.harmless for _, constraint in trigger.constraints())
        assert len(asked) < values / 2

    @pytest.mark.parametrize("harmless", [{"1"}, {"16", "17", "18"}, {"20", "21", "22", "23"}, {"29"}])
    def test_a_surprise_is_traced_to_its_own_feature(self, node, harmless):
        trial = node("MaxPool", (1, 1, 2), kernel_shape=(1,), opset=13, data="positive")
        harmless = {str(min(int(opset), NEWEST)) for opset in harmless}

        def fails(c):
            return str(c.plan.opset) not in harmless and c.x.dtype != "float16" and not c.plan.declared

        found = {
            key.feature.id: set(c.harmless) for key, c in learnt(trial, fails).constraints() if c.harmless
        }
        assert found == {"opset": harmless, "dtype": {"float16"}, "declared": {"yes"}}

    def test_a_condition_between_numbers(self, node):
        trial = node("MaxPool", (1, 1, 1), kernel_shape=(1,), strides=(2,), opset=13, data="positive")
        trigger = learnt(trial, lambda c: any(axis.stride > axis.kernel for axis in c.axes))
        assert trigger.steps[0].conditions == ["stride_above_kernel"]
        assert trigger.steps[0].features["kernel"].fails == ["1", "gt1"]

    def test_a_condition_between_a_pad_and_its_pool(self):
        steps = (
            Step("Pad", ("x",), ("t",), {"pads": (0, 0, 0, 0, 0, 1)}),
            Step("MaxPool", ("t",), ("y",), {"kernel_shape": (2,), "strides": (2,), "ceil_mode": 1}),
        )
        trial = from_plan(Plan(22, {"x": Tensor((1, 1, 2), "float32", "positive")}, steps, ("y",)))

        def loses_a_window(pad, c):
            ends = pad.attrs["pads"][c.x.ndim + 2 :]
            starts = [(a.windows - 1) * a.stride - a.begin - a.size for a in c.axes]
            return c.attrs.get("ceil_mode") and any(
                0 < e >= -start for e, start in zip(ends, starts, strict=True)
            )

        assert learnt(trial, loses_a_window).steps[1].conditions == ["last_window_in_pad"]

    @pytest.mark.parametrize("budget", [THOROUGH, BRIEF])
    @pytest.mark.parametrize(("even_fail", "conditions"), [(False, ["uneven_pads"]), (True, [])])
    def test_a_condition_that_nearly_every_neighbour_meets(self, node, budget, even_fail, conditions):
        trial = node("Conv", (1, 1, 1), Tensor((1, 1, 1), "float32", "weights"), pads=(0, 2), data="positive")
        trigger = learnt(trial, lambda c: any(b != e or (b and even_fail) for b, e in c.pads), budget)
        assert trigger.steps[0].conditions == conditions

    @pytest.mark.parametrize(
        ("shape", "fails", "relation"),
        [
            ((1, 2, 2), lambda y: y[1] == y[-1] > 1, "width_is_channels"),
            ((1, 1, 9), lambda y: y[-1] > 8 and y[-1] % 8, "ragged_width"),
            ((1, 9, 1), lambda y: y[1] > 8 and y[1] % 8, "ragged_channels"),
            ((1, 8, 1), lambda y: y[1] % 8 == 0, "whole_channels"),
            ((1, 32, 1), lambda y: y[1] % 32 == 0 or y[1] == 40, "whole_channels"),
            ((1, 2, 2), lambda y: y[1] > 1 and y[-1] > 1, None),
            ((1, 8, 1), lambda y: y[1] >= 8, None),
            ((1, 17, 1), lambda y: y[1] >= 17, None),
            ((1, 1, 24), lambda y: y[-1] >= 24, None),
        ],
    )
    def test_a_relation_of_sizes(self, node, shape, fails, relation):
        trial = node("MaxPool", shape, kernel_shape=(1,), opset=13, data="positive")
        named = [key.feature.id for key in learnt(trial, lambda c: fails(c.y.shape)).conditions()]
        assert [id for id in named if "channels" in id or "width" in id] == ([relation] if relation else [])

    @pytest.mark.parametrize("per_group", [True, False])
    def test_a_threshold_counts_the_channels_of_a_group_or_all(self, node, per_group):
        def conv(group, maps):
            return node(
                "Conv", (1, group, 1), Tensor((group * maps, 1, 1), "float32", "weights"), group=group
            )

        trigger = learnt(conv(1, 17), lambda c: c.y.shape[1] // c.attrs.get("group", 1) ** per_group >= 17)
        assert trigger.steps[0].at_least == {"output_channels" if per_group else "output_channels_in_all": 17}
        assert any(locations(conv(2, 9), trigger)) is any(locations(conv(20, 1), trigger)) is not per_group

    def test_a_relation_of_a_group_s_channels(self, node):
        trial = node("Conv", (1, 2, 1), Tensor((18, 1, 1), "float32", "weights"), group=2)

        def fails(c):
            group = c.attrs.get("group", 1)
            return group > 1 and c.y.shape[1] // group > 8 and c.y.shape[1] // group % 8

        (step,) = learnt(trial, fails).steps
        assert step.conditions == ["ragged_groups"] and step.at_least == {"output_channels": 9}

    def test_each_step_is_constrained(self):
        first = Step("MaxPool", ("x",), ("t",), {"kernel_shape": (1,), "ceil_mode": 1})
        second = Step("MaxPool", ("t",), ("y",), {"kernel_shape": (1,), "storage_order": 1})
        trial = from_plan(Plan(13, {"x": Tensor((1, 1, 1), "float32")}, (first, second), ("y",)))
        trigger = learnt(trial, lambda a, b: a.attrs.get("ceil_mode") and b.attrs.get("storage_order"))
        assert needs(trigger) == {(0, "ceil_mode"): ["1"], (1, "storage_order"): ["1"]}
        swapped = (first._replace(attrs=second.attrs), second._replace(attrs=first.attrs))
        assert any(locations(trial, trigger))
        assert not any(locations(from_plan(trial.plan._replace(steps=swapped)), trigger))

    def test_other_ops_join_only_if_they_share_the_fault(self, prober_of, node):
        cause = know(
            prober_of("last-window-kept"),
            node("MaxPool", (1, 1, 2), kernel_shape=(1,), strides=(2,), ceil_mode=1, opset=22),
        )
        assert cause.trigger.ops == ["MaxPool", "AveragePool"]
        cause = know(prober_of("average-undilated"), node("AveragePool", (1, 1, 5, 5), **DILATED))
        assert cause.trigger.ops == ["AveragePool"] and "MaxPool" in cause.limits["op"]

    def test_other_neighbours_join_only_if_they_share_the_fault(self, prober_of):
        right, wrong_after = plant("runtime", []), {"Relu", "Sub", "Mul"}

        def run(model, inputs):
            ops = [node.op_type for node in model.graph.node]
            ceil = any(a.name == "ceil_mode" and a.i for node in model.graph.node for a in node.attribute)
            wrong = ceil and "MaxPool" in ops and wrong_after.intersection(ops[: ops.index("MaxPool")])
            return [y + np.float32(bool(wrong)) for y in right(model, inputs)]

        def after(op, *operands):
            pool = Step("MaxPool", ("t",), ("y",), {"kernel_shape": (1,), "ceil_mode": 1})
            steps = (Step(op, ("x", *operands), ("t",), {}), pool)
            return from_plan(Plan(13, {"x": Tensor((1, 1, 2), "float32")}, steps, ("y",)))

        prober = prober_of(run)
        cause = know(prober, after("Sub", Tensor((), "float32", "weights")))
        assert cause.trigger.steps[0].ops == ["Relu", "Sub", "Mul"]
        assert recognize(prober, prober.mismatch(after("Relu"))) is cause
        assert know(prober_of(run), after("Relu")).id == cause.id


class TestConfirm:
    def test_a_steady_fault_is_confirmed(self, prober_of, node):
        prober = prober_of("average-undilated")
        mismatch = prober.mismatch(node("AveragePool", (1, 1, 5, 5), **DILATED))
        assert confirm(prober.target, mismatch, 5).kind is Kind.WRONG_SHAPE

    def test_one_right_answer_among_the_repeats_is_noticed(self, prober_of, node):
        right, calls = plant("runtime", []), itertools.count()
        prober = prober_of(
            lambda model, inputs: [y + np.float32(next(calls) != 4) for y in right(model, inputs)]
        )
        with pytest.raises(Flaky):
            confirm(prober.target, prober.mismatch(node("Relu", (2,))), 5)


def test_explaining_frees_its_cases_without_the_garbage_collector(prober_of, node):
    """A job collects seldom, so cases in a reference cycle would add up through a night."""
    prober = prober_of("sparse-windows-packed")
    gc.disable()
    try:
        know(prober, node("AveragePool", (1, 1, 6, 6), **SPARSE))
        probes = [weakref.ref(trial) for trial in prober.failures]
        prober.forget()
        assert len(probes) > 10 and not any(probe() for probe in probes)
    finally:
        gc.enable()


def test_a_misreading_is_held_against_the_reading_that_the_target_took(trial_of):
    pool = 'MaxPool<auto_pad="VALID", ceil_mode=1, strides=[2], kernel_shape=[2]>'
    trial = trial_of(f"g (float[1,1,3] x) => (float[?,?,?] y) {{ y = {pool}(x) }}", [[[-np.inf] * 3]], 13)
    lowest = np.finfo(np.float32).min
    for last, refuted in ((lowest, False), (0, True)):
        assert refutes("lowest-for-minus-infinity", trial, [np.float32([[[-np.inf, last]]])]) is refuted


def test_a_crash_that_is_sometimes_survived_says_so(with_body, started, node):
    body = """
        if ops == ["MaxPool"] and any(a.name == "ceil_mode" and a.i for a in model.graph.node[0].attribute):
            if inputs["x"].shape[0] == 1:
                os.abort()
            return [y + 100 for y in right(model, inputs)]
    """
    cause = know(
        Prober(started(with_body(body)), []), node("MaxPool", (1, 1, 3), kernel_shape=(2,), ceil_mode=1)
    )
    assert "can crash with ceil_mode=1" in cause.title and "give wrong values instead" in cause.explanation


@pytest.mark.pinned
def test_settings_that_only_bring_a_coincidence_about_make_no_second_cause(started, node):
    prober = Prober(started("onnx-reference"), [])
    first = know(prober, node("Resize", (1, 1, 7), scales=(1.0, 1.0, 17 / 7), sizes=(1, 1, 17)))
    halved = {"scales": (1.0, 1.0, 0.5), "coordinate_transformation_mode": "half_pixel_symmetric"}
    assert know(prober, node("Resize", (1, 1, 7), **halved)).id == first.id
    assert first.title.endswith("with an integer source coordinate that is inexact in floats")


@pytest.mark.pinned
def test_of_two_misreadings_that_fit_the_example_the_one_that_fits_its_case_is_named(started, node):
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "roi": (0, 0, 0, -0.25, 1, 1, 1, 1)}
    case = node("Resize", (1, 1, 2, 2), opset=13, scales=(1.0, 1.0, 1.5, 1.0), sizes=(1, 1, 3, 2), **crop)
    assert know(Prober(started("onnxruntime"), []), case).misreading == "same-length-copied"
