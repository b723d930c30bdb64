"""The rule for "same cause", a clause at a time, and the ids that causes get."""

from itertools import combinations
from types import SimpleNamespace

import pytest
from msgspec.structs import asdict, replace

from padfuzz.campaign.duplicates import add_way, are_duplicates, covers
from padfuzz.campaign.fixes import is_remainder
from padfuzz.campaign.sharing import find_owner
from padfuzz.environments.spec import parse
from padfuzz.judge.error_signature import signature_of
from padfuzz.judge.severity import Severity
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.model.plan import Tensor
from padfuzz.ops import MISREADINGS
from padfuzz.ops.core.misreading import SPECIAL_CASES
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.store.finding import Finding
from padfuzz.store.layout import owner_of
from padfuzz.triage.blame import overlooked_settings
from padfuzz.triage.cause import Cause, Known
from padfuzz.triage.evidence import ByNames, Unsteady
from padfuzz.triage.identify import identify, precedence
from padfuzz.triage.ids import id_of
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.same_cause import same_cause
from padfuzz.triage.spread import may_join
from padfuzz.triage.trigger import Constraint, StepTrigger, Trigger

CEIL, STRIDED, DILATED = {"ceil_mode": ["1"]}, {"strides": ["gt1"]}, {"dilations": ["gt1"]}
IGNORES_CEIL = {"misreading": "ignored-ceil-mode", "kind": Kind.WRONG_SHAPE}
LONG = "IndexError tuple index out of range"


def cause(needs=(), *, ops=("MaxPool",), before=(), conditions=(), **facts):
    """A cause that needs these failing values, by feature id."""
    features = {id: Constraint(values, ["absent"], needed=True) for id, values in dict(needs).items()}
    main = StepTrigger(
        ops=list(ops), after=list(range(len(before))), features=features, conditions=list(conditions)
    )
    trigger = Trigger(steps=[*(StepTrigger(ops=[op]) for op in before), main], main=len(before))
    words = dict.fromkeys(("id", "target", "rule", "message"), "a")
    return Cause(**words | {"kind": Kind.WRONG_VALUE, "trigger": trigger} | facts)


def error(needs=(), signature="KeyError", source="", **facts):
    return cause(needs, kind=Kind.ERROR, signature=signature, source=source, **facts)


@pytest.fixture
def example(node):
    """Its last window exists only because of ceil_mode."""
    return node("MaxPool", (1, 1, 3), kernel_shape=(2,), strides=(2,), ceil_mode=1)


@pytest.fixture
def are_one(node):
    """The rule's answer for a pair for which neither the order nor the example may matter."""
    example = node("Tanh", (3,))  # It lies inside no trigger.

    def answer(a, b):
        (same,) = {same_cause(a, b, example, None), same_cause(b, a, example, None)}
        return same

    return answer


@pytest.mark.parametrize("facts", [{}, IGNORES_CEIL, {"kind": Kind.ERROR, "signature": "KeyError"}])
def test_one_cause_has_the_same_passes_and_an_op_in_common(are_one, facts):
    known = cause(CEIL, passes=["p"], **facts)
    assert are_one(known, cause(CEIL, ops=["LpPool", "MaxPool"], passes=["p"], **facts))
    assert not are_one(known, cause(CEIL, ops=["LpPool"], passes=["p"], **facts))
    assert not are_one(known, cause(CEIL, passes=["q"], **facts))


def test_one_misreading_that_is_confined_to_either_of_two_modes_is_two_causes(are_one):
    antialiased = cause({"antialias": ["1"]}, ops=["Resize"], misreading="same-length-copied")
    cropping = cause(
        {"resize_transform": ["tf_crop_and_resize"]}, ops=["Resize"], misreading="same-length-copied"
    )
    assert are_one(antialiased, cropping)
    antialiased.trigger.steps[0].features["antialias"].decisive = True
    assert not are_one(antialiased, cropping)
    assert are_one(antialiased, cause(ops=["Resize"], misreading="same-length-copied"))


def test_a_distinctive_error_may_need_a_further_pass(are_one):
    assert are_one(error(CEIL, LONG, passes=["p"]), error(CEIL, LONG, passes=["p", "q"]))
    assert not are_one(error(CEIL, LONG), error(CEIL, LONG, passes=["q"]))
    assert not are_one(cause(CEIL, passes=["p"]), cause(CEIL, passes=["p", "q"]))


def test_two_misreadings_decide_whatever_the_triggers(are_one):
    assert are_one(cause(CEIL, **IGNORES_CEIL), cause(DILATED, before=["Pad"], **IGNORES_CEIL))
    assert not are_one(cause(CEIL, **IGNORES_CEIL), cause(CEIL, misreading="swapped-pads"))


def test_a_misreading_takes_in_only_an_output_that_it_predicts(example):
    known, (right,) = cause(CEIL, **IGNORES_CEIL), example.expected
    assert same_cause(known, cause(CEIL | DILATED, kind=Kind.WRONG_SHAPE), example, [right[..., :-1]])
    assert not same_cause(known, cause(STRIDED, kind=Kind.WRONG_SHAPE), example, [right[..., :-1]])
    assert not same_cause(known, cause(CEIL, kind=Kind.WRONG_SHAPE), example, [right[..., :-1] + 7])
    assert not same_cause(known, cause(CEIL, kind=Kind.CRASH), example, None)


def test_a_misreading_takes_in_an_error_only_with_its_settings_and_sizes_that_do_not_fit(example, node):
    known = cause(CEIL, **IGNORES_CEIL)
    fitting = node("MaxPool", (1, 1, 4), kernel_shape=(2,), strides=(2,), ceil_mode=1)
    assert same_cause(known, error(CEIL), example, None)
    assert not same_cause(known, error(CEIL), fitting, None)
    assert not same_cause(known, error(STRIDED), example, None)


def test_a_setting_that_only_makes_a_misreading_matter_need_not_be_shared(example):
    known = cause(CEIL | INDICES, **IGNORES_CEIL)
    assert same_cause(known, error(CEIL), example, None)
    known.trigger.steps[0].features["indices"].decisive = True
    assert not same_cause(known, error(CEIL), example, None)


def test_a_misreading_without_a_setting_takes_in_an_error_only_by_the_same_routes(example):
    assert same_cause(cause(STRIDED, **IGNORES_CEIL), error(STRIDED), example, None)
    assert not same_cause(cause(STRIDED, **IGNORES_CEIL), error(STRIDED | DILATED), example, None)
    assert not same_cause(cause(DILATED, **IGNORES_CEIL), error(DILATED), example, None)
    assert not same_cause(cause(**IGNORES_CEIL), error(), example, None)


def test_a_misreading_takes_in_its_special_case_and_no_other_that_happens_to_agree(node):
    example = node("MaxPool", (1, 1, 3), kernel_shape=(2,), auto_pad="SAME_LOWER")
    outputs = node("MaxPool", (1, 1, 3), kernel_shape=(2,), auto_pad="SAME_UPPER").expected
    lower = {"auto_pad": ["SAME_LOWER"]}
    wide, special = (cause(lower, misreading=name) for name in ("same-sides-swapped", "same-lower-as-upper"))
    assert same_cause(wide, special, example, outputs)
    assert not same_cause(special, wide, example, outputs)
    assert not same_cause(wide, cause(lower, misreading="swapped-pads"), example, outputs)
    assert precedence(wide) < precedence(special)
    assert MISREADINGS.keys() >= {*SPECIAL_CASES, *SPECIAL_CASES.values()}


def test_a_misreading_that_often_does_not_hold_comes_last():
    sure, unsure = cause(CEIL, **IGNORES_CEIL), cause(CEIL, **IGNORES_CEIL)
    unsure.trigger.has_exceptions = True
    assert precedence(sure) < precedence(unsure)


def test_one_misreading_in_two_separate_geometries_is_two_causes(are_one):
    strided, dilated, both = (cause(CEIL | g, **IGNORES_CEIL) for g in (STRIDED, DILATED, STRIDED | DILATED))
    assert not are_one(strided, dilated)
    assert are_one(strided, both)


def test_two_ways_of_writing_a_graph_lead_to_one_misreading(are_one):
    symbolic = cause(CEIL | {"symbolic": ["yes"]}, **IGNORES_CEIL)
    symbolic.trigger.steps[0].features["symbolic"].decisive = True
    assert are_one(symbolic, cause(CEIL | {"constants": ["input"]}, **IGNORES_CEIL))
    assert not are_one(symbolic, cause(CEIL | {"dtype": ["float16"]}, **IGNORES_CEIL))
    assert not are_one(symbolic, before_11(CEIL, **IGNORES_CEIL))


def test_a_cause_joins_one_with_its_settings_inside_whose_trigger_its_example_lies(example):
    known, new = cause(CEIL | STRIDED), cause(CEIL, before=["Pad"], conditions=["pads_differ"])
    assert same_cause(known, new, example, None)
    assert not same_cause(cause(CEIL | DILATED), new, example, None)
    assert not same_cause(known, replace(new, kind=Kind.CRASH), example, None)
    assert not same_cause(known, cause(CEIL | INDICES), example, None)
    assert not same_cause(cause(STRIDED), cause(DILATED), example, None)
    known.trigger.steps[0].features["dtype"] = Constraint(["float16"], ["float32"])
    assert not same_cause(known, new, example, None)


def test_a_fault_of_a_pass_whose_need_was_not_found_joins_one_whose_needs_its_example_has(example):
    new = cause(**IN_PASS)
    assert not same_cause(cause(CEIL, **IN_PASS), new, example, None)
    new.trigger.has_exceptions = True
    assert same_cause(cause(CEIL, **IN_PASS), new, example, None)
    assert not same_cause(cause(INDICES, **IN_PASS), new, example, None)
    assert not same_cause(cause(CEIL), replace(new, passes=[]), example, None)
    assert precedence(cause(CEIL, **IN_PASS)) < precedence(new)


def test_a_further_pass_does_not_count_if_the_example_fails_by_the_known_one(example):
    assert same_cause(cause(CEIL, passes=["p"]), cause(CEIL, passes=["p", "q"]), example, None)
    assert not same_cause(cause(INDICES, passes=["p"]), cause(INDICES, passes=["p", "q"]), example, None)
    assert not same_cause(cause(CEIL, passes=["p", "q"]), cause(CEIL, passes=["p"]), example, None)
    assert not same_cause(cause(CEIL), cause(CEIL, passes=["q"]), example, None)


def test_a_distinctive_error_from_one_line_is_one_cause(are_one):
    known = error(CEIL, LONG, "a.py:3 in f")
    assert are_one(known, error(DILATED, LONG, "a.py:3 in f"))
    assert not are_one(known, error(DILATED, LONG, "a.py:9 in f"))
    assert not are_one(error(CEIL), error(DILATED))


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        (cause(CEIL), cause(CEIL, kind=Kind.WRONG_SHAPE), True),
        (cause(CEIL), cause(CEIL, kind=Kind.INVALID_OUTPUT, signature="no such tensor"), True),
        (cause(CEIL), cause(CEIL, kind=Kind.CRASH, also=[Kind.WRONG_VALUE]), True),
        (cause(CEIL), cause(CEIL, kind=Kind.CRASH), False),
        (cause(CEIL), error(CEIL), False),
        (error(CEIL), error(CEIL, "ValueError"), False),
        (error(CEIL, source="a.py:3 in f"), error(CEIL, "ValueError", "a.py:9 in f"), True),
        (error(CEIL, source="a.py:3 in f"), error(CEIL, "ValueError", "a.py:9 in g"), False),
    ],
)
def test_other_causes_need_a_symptom_in_common(are_one, a, b, same):
    assert are_one(a, b) is same


def test_they_need_the_same_chain_of_ops(are_one):
    assert are_one(cause(CEIL, before=["Pad"]), cause(CEIL, before=["Pad"]))
    assert not are_one(cause(CEIL, before=["Pad"]), cause(CEIL, before=["Relu"]))
    assert not are_one(cause(CEIL, before=["Pad"]), cause(CEIL))


def test_they_need_the_same_settings_with_a_value_in_common(are_one):
    upper, lower = {"auto_pad": ["SAME_UPPER"]}, {"auto_pad": ["SAME_LOWER"]}
    assert are_one(cause(upper), cause({"auto_pad": ["SAME_UPPER", "SAME_LOWER"]}))
    assert not are_one(cause(upper), cause(lower))
    assert not are_one(cause(upper), cause(upper | CEIL))


def test_a_fault_at_the_default_stays_apart_from_another_at_another_value(are_one):
    plain, lower = cause(CEIL), cause(CEIL)
    plain.trigger.steps[0].features["auto_pad"] = Constraint(["absent"], other_faults=["SAME_LOWER"])
    lower.trigger.steps[0].features["auto_pad"] = Constraint(["SAME_LOWER"], other_faults=["absent"])
    assert not are_one(plain, lower)


def test_a_setting_of_a_parallel_step_counts_too(are_one):
    beside = cause(before=["Pad"])
    beside.trigger.steps.append(cause(CEIL).trigger.steps[0])
    assert not are_one(beside, cause(before=["Pad"]))


def test_a_last_opset_counts_as_a_setting(are_one):
    old = cause(CEIL)
    old.trigger.steps[0].features["opset"] = Constraint(["10"], ["19", "11"], needed=True)
    assert not are_one(old, cause(CEIL))


def test_beside_a_setting_one_may_need_more_routes_than_the_other(are_one):
    assert are_one(cause(CEIL), cause(CEIL | STRIDED, conditions=["uneven_pads"]))
    assert not are_one(cause(CEIL | DILATED), cause(CEIL | STRIDED))
    assert not are_one(cause(CEIL, conditions=["uneven_pads"]), cause(CEIL, conditions=["pads_differ"]))
    assert are_one(cause(CEIL | {"batch": ["gt1"]}), cause(CEIL | {"group": ["gt1"]}))


def test_without_a_setting_they_need_the_same_routes(are_one):
    assert are_one(cause(STRIDED), cause(STRIDED, conditions=["end_pad"]))  # That condition is incidental.
    assert not are_one(cause(STRIDED), cause(STRIDED | DILATED))
    assert not are_one(cause(STRIDED), cause(STRIDED, conditions=["uneven_pads"]))


OMITTED = {"empty_names": ["yes"]}


def raising(message, needs=(), op="Split", **facts):
    """A cause in one op with this error."""
    return error(needs, signature_of(message), ops=[op], message=message, **facts)


def test_one_error_in_two_ops_is_one_cause_if_they_need_the_same(are_one):
    message = "Failed to analyse node {}: wrong number of inputs"
    split = raising(message.format("Split13"), OMITTED)
    assert are_one(split, raising(message.format("LayerNorm"), OMITTED, "LayerNormalization"))
    assert are_one(split, raising(message.format("MaxPool"), OMITTED | CEIL, "MaxPool"))
    assert not are_one(split, raising(message.format("MaxPool"), CEIL, "MaxPool"))
    assert not are_one(split, raising(message.format("Relu"), OMITTED | {"symbolic": ["yes"]}, "Relu"))
    half = {"dtype": ["float16"]}
    assert not are_one(raising(message, half), raising(message, half, "Relu"))


def test_errors_in_two_ops_differ_by_their_native_line_and_by_what_they_quote(are_one):
    message = "{}: the required argument '{}' was not found for '{}'"
    known = raising(message.format("dict.hpp:7", "mode", "x"), op="Resize")
    assert are_one(known, raising(message.format("dict.hpp:7", "mode", "y"), op="Upsample"))
    assert not are_one(known, raising(message.format("dict.hpp:9", "mode", "x"), op="Upsample"))
    assert not are_one(known, raising(message.format("dict.hpp:7", "scales", "x"), op="Upsample"))


def test_in_one_mode_of_one_op_an_error_may_have_one_more_word(are_one):
    message = "Failed to analyse node {}: wrong number of inputs"
    known = raising(message.format("t2.ab"), op="MaxPool")
    assert are_one(known, raising(message.format("y.ab"), STRIDED, "MaxPool"))
    assert not are_one(known, raising(message.format("y.ab"), CEIL, "MaxPool"))
    assert not are_one(known, raising(message.format("y.ab"), op="LpPool"))
    assert not are_one(known, raising(message.format("after fusing"), op="MaxPool"))
    assert not are_one(*(raising(message.format(name), op="MaxPool") for name in ("mean", "scale")))


def test_the_names_that_a_further_pass_makes_up_do_not_part_two_errors(are_one):
    message = 'In node ("{}", Round) : ("{}": tensor(float),) , no op is registered for Round at this opset'
    known = raising(message.format("b", "b_div"), passes=["p"])
    assert are_one(known, raising(message.format("/q/b", "/q/b_div"), passes=["p", "q"]))
    assert not are_one(known, raising(message.format("/q/b", "/q/b_div"), passes=["q"]))


def test_one_pass_that_raises_alike_has_one_fault_whatever_the_op(are_one):
    known = raising(LONG, CEIL, "MaxPool", passes=["p"])
    assert are_one(known, raising(LONG, OMITTED, passes=["p"]))
    assert not are_one(known, raising(LONG, CEIL, "MaxPool", passes=["q"]))
    invalid = {"kind": Kind.INVALID_OUTPUT, "signature": LONG, "passes": ["p"]}
    assert not are_one(cause(CEIL, **invalid), cause(OMITTED, ops=["Split"], **invalid))


def test_two_passes_have_one_fault_only_in_a_line_that_both_run(are_one):
    known = cause(OMITTED, passes=["p"], source="a.py:3 in P.check", lines_run=[3, 20])
    sibling = cause(OMITTED, ops=["Split"], passes=["q"], source="a.py:30 in Q.check", lines_run=[3, 30])
    assert are_one(known, sibling)
    assert not are_one(known, replace(sibling, lines_run=[30]))
    assert not are_one(known, replace(sibling, source="b.py:30 in Q.check"))
    assert not are_one(known, replace(sibling, learnt_on="2.0"))
    assert not are_one(known, replace(sibling, trigger=cause({"symbolic": ["yes"]}).trigger))


def test_in_one_pass_further_steps_do_not_count_nor_the_values_at_one_line(are_one):
    assert are_one(cause(CEIL, passes=["p"]), cause(CEIL, before=["Pad"], passes=["p"]))
    assert not are_one(cause(CEIL, passes=["p"]), cause(OMITTED, before=["Pad"], passes=["p"]))
    upper = cause({"auto_pad": ["SAME_UPPER"]}, passes=["p"], source="a.py:3 in f")
    lower = cause({"auto_pad": ["SAME_LOWER"]}, passes=["p"], source="a.py:3 in f")
    assert are_one(upper, lower)
    assert not are_one(upper, replace(lower, source="a.py:9 in f"))


def test_a_finding_s_first_way_in_a_sibling_pass_is_compared_with_too(example):
    known = [cause(CEIL, id="first", passes=["p"]), cause(CEIL, id="first", passes=["q"])]
    assert identify(known, cause(CEIL | STRIDED, passes=["q"]), example) == ("first", True)


def test_a_mark_decides_whatever_the_ops_and_passes(are_one):
    assert are_one(cause(CEIL, passes=["p"], mark="m"), cause(ops=["Split"], passes=["q"], mark="m"))
    assert not are_one(cause(CEIL, mark="m"), cause(CEIL, mark="n"))


def test_a_misread_op_may_stand_beside_any_main_op(are_one):
    after_pool = [cause(ops=[op], before=["MaxPool"], **IGNORES_CEIL) for op in ("Conv", "Resize")]
    assert are_one(*after_pool)


def test_a_further_setting_may_only_serve_a_condition(are_one):
    uneven = {"conditions": ["uneven_pads"]}
    assert are_one(cause(CEIL, **uneven), cause(CEIL | OMITTED, **uneven))
    upper, lower = {"auto_pad": ["SAME_UPPER"]}, {"auto_pad": ["SAME_LOWER"]}
    assert not are_one(cause(upper, **uneven), cause(lower, **uneven))


def test_a_cause_with_a_value_that_the_other_lacks_is_no_special_case_of_it(are_one):
    facts = {"ops": ["Pad"], "conditions": ["pads_differ"]}
    negative, any_axes = {"pad_axes": ["negative"]}, {"pad_axes": ["given", "negative"]}
    unsorted = {"pad_unsorted": ["yes"]}
    assert not are_one(cause(negative, **facts), cause(any_axes | unsorted, **facts))
    assert are_one(cause(any_axes, **facts), cause(negative | unsorted, **facts))


def test_in_a_fusion_any_routes_may_serve_a_condition(are_one):
    uneven = {"conditions": ["uneven_pads"]}
    assert are_one(*(cause(CEIL | route, before=["Pad"], **uneven) for route in (STRIDED, DILATED)))
    assert not are_one(*(cause(CEIL | route, **uneven) for route in (STRIDED, DILATED)))


@pytest.mark.parametrize(("kind", "same"), [(Kind.MAKES_AMBIGUOUS, True), (Kind.WRONG_VALUE, False)])
def test_any_settings_may_serve_the_condition_under_which_a_pass_leaves_the_answer_open(are_one, kind, same):
    facts = {"conditions": ["uneven_pads"], "kind": kind, "passes": ["p"]}
    assert are_one(cause(CEIL, **facts), cause({"auto_pad": ["SAME_UPPER"]}, **facts)) is same


def test_two_stages_may_pass_on_one_error(are_one):
    inner = "tensor is of one type, accessed as another"
    folding = raising(f"while folding constants\n    1: {inner}", CEIL, "MaxPool")
    assert are_one(folding, raising(f"evaluating a node\n    {inner}", CEIL, "MaxPool"))
    assert not are_one(folding, raising(f"evaluating a node\n    {inner}", OMITTED, "MaxPool"))
    assert not are_one(folding, raising("evaluating a node\n    no kernel takes this type", CEIL, "MaxPool"))


def test_an_error_joins_values_that_are_wrong_only_for_some_numbers(are_one):
    sometimes = cause(CEIL)
    sometimes.trigger.has_exceptions = True
    assert are_one(sometimes, error(CEIL))
    assert not are_one(sometimes, error(CEIL | STRIDED))


def test_any_last_op_lets_the_checker_see_a_fault_outside_the_passes(are_one):
    def ending_in(op, **facts):
        chain = cause(ops=[op], before=["MaxPool"], kind=Kind.INVALID_OUTPUT, **facts)
        chain.trigger.steps[0] = cause(CEIL).trigger.steps[0]
        return chain

    assert are_one(ending_in("Add"), ending_in("Conv"))
    assert not are_one(ending_in("Add", passes=["p"]), ending_in("Conv", passes=["p"]))


def test_a_pass_has_one_fault_with_empty_inputs(are_one):
    empty = {"data": ["empty"]}
    assert are_one(cause(empty | CEIL, passes=["p"]), cause(empty | OMITTED, passes=["p"]))
    assert not are_one(cause(empty | CEIL, passes=["p"]), cause(empty | OMITTED, passes=["q", "p"]))
    assert not are_one(cause(empty | CEIL, passes=["p"]), cause(empty | CEIL, passes=["q"]))
    assert not are_one(cause(empty | CEIL), cause(empty | OMITTED))


def test_crashes_may_differ_in_an_op_between_two_others(are_one):
    def around(op, kind=Kind.CRASH):
        chain = cause(OMITTED, ops=["QuantizeLinear"], before=["DequantizeLinear", op], kind=kind)
        chain.trigger.steps[1].after = [0]
        return chain

    assert are_one(around("Flatten"), around("Squeeze"))
    assert not are_one(around("Flatten", Kind.WRONG_VALUE), around("Squeeze", Kind.WRONG_VALUE))
    assert not are_one(*(cause(OMITTED, before=[op], kind=Kind.CRASH) for op in ("Flatten", "Squeeze")))


INDICES, MISFIT = {"indices": ["yes"]}, "axis 3 is out of bounds"
IN_PASS = {"passes": ["p"]}


def misfit(needs, **facts):
    return raising(MISFIT, needs, "MaxPool", **facts)


def before_11(needs, **facts):
    old = cause(needs, **facts)
    old.trigger.steps[0].features["opset"] = Constraint(["10"], ["19", "11"], needed=True)
    return old


def test_an_error_about_shapes_joins_a_wrong_shape_that_needs_the_same(are_one):
    shape = cause(CEIL, kind=Kind.WRONG_SHAPE)
    assert are_one(shape, misfit(CEIL))
    assert not are_one(shape, misfit(CEIL | INDICES))
    assert not are_one(shape, raising("no kernel for inputs.size() == 2", CEIL, "MaxPool"))
    assert not are_one(cause(kind=Kind.WRONG_SHAPE), misfit({}))


def test_it_joins_wrong_values_only_in_the_same_pass(are_one):
    assert not are_one(cause(CEIL), misfit(CEIL))
    assert are_one(cause(CEIL, **IN_PASS), misfit(CEIL, **IN_PASS))
    assert not are_one(cause(CEIL, **IN_PASS), error(CEIL, **IN_PASS))


@pytest.mark.parametrize(("target", "expected"), [("onnx-reference", True), ("wrapper.py", False)])
def test_two_errors_about_shapes_at_one_line_are_one_unless_it_may_only_call_the_runtime(
    are_one, target, expected
):
    line = {"target": target, "source": "a.py:3 in run"}
    other = raising("cannot split the innermost dimension", INDICES, "MaxPool", **line)
    assert are_one(misfit(CEIL, **line), other) == expected


def test_a_special_case_joins_the_general_one_in_a_pass(are_one):
    general, special = cause(CEIL, **IN_PASS), cause(CEIL | INDICES, **IN_PASS)
    assert are_one(general, special)
    assert not are_one(cause(CEIL), cause(CEIL | INDICES))
    assert not are_one(cause(**IN_PASS), special)
    assert not are_one(cause(CEIL | STRIDED, **IN_PASS), special)
    assert not are_one(cause(CEIL | {"data": ["negative"]}, **IN_PASS), special)
    assert not are_one(general, before_11(CEIL, **IN_PASS))
    assert not are_one(general, replace(special, mark="m"))
    general.trigger.steps[0].features["indices"] = Constraint(["no"], ["yes"])
    assert not are_one(general, special)


@pytest.mark.parametrize("kind", [Kind.WRONG_SHAPE, Kind.WRONG_VALUE])
def test_in_a_fusion_a_special_case_joins_the_general_one(are_one, kind):
    fused = {"before": ["Pad"], "kind": kind}
    assert are_one(cause(CEIL, **fused), cause(CEIL | INDICES, **fused))
    assert not are_one(cause(CEIL | STRIDED, **fused), cause(CEIL | INDICES, **fused))
    equal_sizes = cause(CEIL, conditions=["width_is_channels"], **fused)
    assert are_one(equal_sizes, cause(CEIL | INDICES, **fused)) is (kind is Kind.WRONG_SHAPE)


def test_a_wrong_shape_needs_no_route_of_the_general_one_if_a_pass_overlooks_their_setting(are_one):
    facts = {"kind": Kind.WRONG_SHAPE, **IN_PASS}
    special = cause(CEIL | INDICES, overlooked=["ceil_mode", "indices"], **facts)
    assert are_one(cause(CEIL | STRIDED, overlooked=["ceil_mode"], **facts), special)
    assert not are_one(cause(CEIL | STRIDED, **facts), special)


def test_a_group_and_a_single_op_share_a_kernel_if_they_fail_from_one_size_on(are_one):
    def from_size(least, **facts):
        fault = cause(conditions=["ragged_groups"], **facts)
        fault.trigger.steps[-1].at_least = {"output_channels": least}
        return fault

    single, group = from_size(9, ops=["QLinearConv"]), {"ops": ["Conv"], "before": ["DequantizeLinear"]}
    assert are_one(single, from_size(9, **group))
    assert not are_one(single, from_size(17, **group))
    assert not are_one(single, from_size(9, ops=["Conv"]))


def test_siblings_share_a_special_case_only_if_no_op_s_setting_is_needed(are_one):
    first = {"passes": ["p"], "source": "a.py:20 in P.f", "lines_run": [3, 4, 20]}
    second = {"passes": ["q"], "source": "a.py:30 in Q.f", "lines_run": [3, 4, 30]}
    assert are_one(cause(OMITTED, **first), cause(OMITTED | CEIL, **second))
    assert not are_one(cause(INDICES, **first), cause(INDICES | CEIL, **second))


def test_settings_that_a_pass_never_reads_do_not_count_in_one_form_of_graph(are_one):
    facts = {"passes": ["p"], "source": "a.py:3 in f", "lines_run": [3, 4]}
    assert are_one(before_11(CEIL, **facts), before_11(INDICES, **facts))
    assert not are_one(before_11(CEIL, **facts), before_11(INDICES, **facts | {"lines_run": [3, 5]}))
    assert not are_one(cause(CEIL, **facts), cause(INDICES, **facts))


@pytest.mark.parametrize(("overlooked", "same"), [(["ceil_mode"], True), ([], False)])
def test_any_routes_lead_to_a_setting_that_a_pass_overlooks(are_one, overlooked, same):
    ways = (cause(CEIL | route, overlooked=overlooked, **IN_PASS) for route in (STRIDED, DILATED))
    assert are_one(*ways) is same


@pytest.mark.pinned
def test_a_setting_that_only_makes_a_pass_fire_is_not_overlooked(started, node):
    target = started("onnxscript")
    weights = Tensor((1, 1, 2), "float32")
    trial = node("Conv", (1, 1, 4), weights, auto_pad="SAME_UPPER", kernel_shape=(2,))
    needs = {"auto_pad": ["SAME_UPPER"], "dtype": ["float64"]}
    fault = cause(needs, ops=["Conv"], passes=["NormalizePadFormatConv"])
    fault.trigger.steps[0].features["dtype"].harmless = ["float32"]
    assert overlooked_settings(target, fault, Mismatch(trial, Verdict(Status.MISMATCHED))) == ["dtype"]


def test_without_a_setting_one_may_need_a_further_size(are_one):
    assert are_one(cause(DILATED), cause(DILATED | {"batch": ["gt1"]}))
    assert not are_one(cause({"rank": ["5"]}), cause({"rank": ["5"], "batch": ["gt1"]}))


def test_a_route_is_need_enough_for_one_wrong_shape(are_one):
    shape = cause(STRIDED, kind=Kind.WRONG_SHAPE)
    assert are_one(shape, misfit(STRIDED))
    assert not are_one(shape, misfit(DILATED))
    assert not are_one(shape, misfit(STRIDED | DILATED))


@pytest.mark.parametrize(
    ("of_crash", "of_error", "same"),
    [
        (CEIL, CEIL, True),
        (CEIL, CEIL | {"rank": ["4"]}, True),
        (CEIL, CEIL | STRIDED, False),
        (CEIL, CEIL | INDICES, False),
        (CEIL, CEIL | {"data": ["empty"]}, False),
        ({"auto_pad": ["SAME_UPPER"]}, {"auto_pad": ["VALID"]}, False),
        ({"dtype": ["float16"]}, {"dtype": ["float16"]}, False),
        (STRIDED, STRIDED, False),
        ({}, {}, False),
    ],
)
def test_a_crash_and_an_error_are_one_only_by_the_same_narrow_need(are_one, of_crash, of_error, same):
    assert are_one(cause(of_crash, kind=Kind.CRASH), error(of_error)) is same


def test_an_omitted_attribute_is_a_narrow_need(are_one):
    def omitting(id, fault):
        fault.trigger.steps[0].features[id] = Constraint(["absent"], ["all1"], seen_right=["all1"])
        return fault

    crash = omitting("strides", cause(kind=Kind.CRASH))
    assert are_one(crash, omitting("strides", error()))
    assert are_one(omitting("strides", cause(CEIL)), omitting("strides", error(INDICES)))
    assert not are_one(omitting("strides", cause(DILATED)), omitting("strides", error()))
    assert not are_one(crash, omitting("dilations", error()))
    assert not are_one(crash, omitting("strides", error(ops=["Conv"])))
    assert not are_one(crash, error())
    assert are_one(crash, omitting("strides", cause(ops=["LpPool"], kind=Kind.CRASH)))
    assert not are_one(crash, omitting("dilations", cause(ops=["LpPool"], kind=Kind.CRASH)))
    assert not are_one(crash, omitting("strides", cause(CEIL, ops=["LpPool"], kind=Kind.CRASH)))


def test_wrong_shapes_may_differ_in_a_last_op_that_only_maps_elements(are_one):
    def ending_in(op, needs=CEIL, kind=Kind.WRONG_SHAPE):
        chain = cause(ops=[op], before=["MaxPool"], kind=kind)
        chain.trigger.steps[0] = cause(needs).trigger.steps[0]
        return chain

    assert are_one(ending_in("Relu"), ending_in("Sigmoid"))
    assert not are_one(ending_in("Relu"), ending_in("Sigmoid", INDICES))
    assert not are_one(ending_in("Relu", {}), ending_in("Sigmoid", {}))
    assert not are_one(*(ending_in(op, kind=Kind.WRONG_VALUE) for op in ("Relu", "Sigmoid")))
    for op in ("Add", "PRelu", "BatchNormalization", "QuantizeLinear", "Flatten"):
        assert not are_one(ending_in("Relu"), ending_in(op))


def test_in_one_pass_other_ops_have_one_fault_only_in_lines_that_both_run(are_one):
    known = cause(OMITTED, source="a.py:3 in f", lines_run=[3, 20], **IN_PASS)
    other = cause(OMITTED, ops=["Split"], source="a.py:3 in f", lines_run=[3, 30], **IN_PASS)
    assert are_one(known, other)
    assert not are_one(known, replace(other, source="a.py:30 in g", lines_run=[30]))
    assert not are_one(known, replace(other, source="", lines_run=[]))
    assert not are_one(known, replace(other, trigger=cause({"symbolic": ["yes"]}, ops=["Split"]).trigger))


def test_a_setting_that_a_pass_overlooks_may_show_in_any_way(are_one):
    facts = {"overlooked": ["ceil_mode"], **IN_PASS}
    assert are_one(cause(CEIL, **facts), error(CEIL, **facts))
    assert not are_one(cause(CEIL, **facts), error(CEIL, **IN_PASS))
    assert not are_one(cause(CEIL, **facts), error(CEIL, **facts | {"passes": ["q"]}))
    assert not are_one(cause(CEIL, **facts), error(CEIL | INDICES, **facts))
    assert not are_one(cause(CEIL | STRIDED, **facts), error(CEIL | DILATED, **facts))
    half, of_type = {"dtype": ["float16"]}, {"overlooked": ["dtype"], **IN_PASS}
    assert not are_one(cause(half, **of_type), error(half, **of_type))


def test_beside_an_overlooked_setting_one_may_need_another_that_makes_the_pass_fire(are_one):
    facts = {"overlooked": ["ceil_mode"], **IN_PASS}
    general, special = cause(CEIL | STRIDED, **facts), cause(CEIL | INDICES | DILATED, **facts)
    assert are_one(general, special)
    assert not are_one(general, replace(special, overlooked=["ceil_mode", "indices"]))
    assert not are_one(general, before_11(CEIL | DILATED, **facts))


def test_siblings_may_overlook_one_setting_whatever_type_brings_that_out(are_one):
    first = {"passes": ["p"], "source": "a.py:20 in P.f", "lines_run": [3, 4, 20]}
    second = {"passes": ["q"], "source": "a.py:30 in Q.f", "lines_run": [3, 4, 30]}
    known = cause(CEIL, overlooked=["ceil_mode"], **first)
    half = cause(CEIL | {"dtype": ["float16"]}, overlooked=["ceil_mode", "dtype"], **second)
    assert are_one(known, half)
    assert not are_one(known, replace(half, overlooked=["dtype"]))
    assert not are_one(known, replace(half, lines_run=[30]))


def test_a_clash_of_names_covers_a_like_one_that_is_no_worse():
    def clashing(*names, **facts):
        fault = cause(learnt=False, sighting=ByNames(list(names)), **facts)
        return SimpleNamespace(finding=Finding(**asdict(fault), fails_on=["1.0"]))

    silent, loud = clashing("c", "c_"), clashing("shape", "shape_", ops=["Reshape"], kind=Kind.ERROR)
    assert covers(silent.finding, loud)
    assert not covers(loud.finding, silent)
    assert not are_duplicates(silent, clashing("y", "y_bias"))
    assert not are_duplicates(silent, clashing("c", "c_", passes=["p"]))
    assert not are_duplicates(clashing("x"), clashing("y"))


def test_of_two_ways_with_one_severity_the_silent_one_comes_first():
    assert precedence(cause(CEIL)) < precedence(error(CEIL))


def test_a_title_s_trigger_has_only_the_ways_with_its_passes_and_symptom():
    ways = [cause(ops=["LpPool"]), error(ops=["Conv"]), cause(ops=["AveragePool"], **IN_PASS)]
    finding = cause(ways=ways)
    assert finding.overall_trigger().ops == ["MaxPool", "LpPool"]
    assert len(finding.widest_trigger().ops) == 4


def test_no_two_shipped_entries_are_duplicates():
    entries = [entry for entry in Corpus(SHIPPED).entries() if entry.finding.learnt]
    pairs = (
        (a, b) for a, b in combinations(entries, 2) if {*a.finding.trigger.ops} & {*b.finding.trigger.ops}
    )
    assert [(a.finding.id, b.finding.id) for a, b in pairs if are_duplicates(a, b)] == []


def test_each_shipped_shared_entry_finds_its_owner():
    entries = Corpus(SHIPPED).entries()
    shared = [entry for entry in entries if owner_of(entry.folder)]
    owners = [find_owner(entry, entries) for entry in shared]
    assert shared and [owner and owner.folder for owner in owners] == [owner_of(e.folder) for e in shared]


def test_an_id_follows_the_settings_and_not_the_case_that_was_met_first():
    base = cause(CEIL)
    assert id_of(base) == id_of(cause(CEIL | STRIDED, conditions=["end_pad"], kind=Kind.WRONG_SHAPE))
    assert id_of(base) == id_of(error(CEIL, also=[Kind.WRONG_VALUE]))
    others = [cause(STRIDED), cause(DILATED), cause(CEIL, target="b"), cause(CEIL, passes=["p"]), error(CEIL)]
    assert len({id_of(other) for other in (base, *others)}) == 6


def test_causes_that_differ_never_share_an_id(example):
    known = []
    for condition in ("uneven_pads", "pads_differ", "stride_above_kernel"):
        new = cause(CEIL, conditions=[condition])
        id, is_known = identify(known, new, example)
        assert not is_known and id not in [other.id for other in known]
        known.append(replace(new, id=id))
    assert identify(known, cause(CEIL, conditions=["pads_differ"]), example) == (known[1].id, True)


def test_only_a_finding_s_first_way_is_compared_with(node):
    example = node("MaxPool", (1, 1, 3), kernel_shape=(2,), dilations=(2,), ceil_mode=1)
    known = [cause(CEIL | STRIDED, id="first"), cause(CEIL, id="first")]
    assert not identify(known, cause(CEIL | DILATED), example).known


@pytest.mark.parametrize(("kind", "left"), [(Kind.WRONG_VALUE, True), (Kind.ERROR, False)])
def test_only_a_like_fault_is_left_of_one_that_came_and_went(example, kind, left):
    old = Finding(**asdict(cause(id="old")) | {"unsteady": Unsteady(failed=20, calls=200)})
    assert is_remainder(cause(CEIL, kind=kind), example, old) is left


@pytest.mark.parametrize(("kind", "left"), [(Kind.WRONG_SHAPE, True), (Kind.HANG, False)])
def test_a_case_that_was_not_reduced_is_left_only_of_a_like_fault(example, kind, left):
    old = Finding(**asdict(cause(CEIL, id="old")))
    assert is_remainder(cause(kind=kind, learnt=False), example, old) is left


def test_a_wrongly_inferred_shape_is_one_cause_if_the_same_is_needed_of_its_op(are_one):
    known = error(CEIL, misinferred="MaxPool")
    behind = {"ops": ["Transpose"], "before": ["MaxPool"], "kind": Kind.INVALID_OUTPUT}
    assert are_one(known, cause(CEIL | {"transpose_perm": ["swaps"]}, misinferred="MaxPool", **behind))
    assert not are_one(known, cause(CEIL, **behind))
    assert not are_one(known, cause(CEIL | DILATED, misinferred="MaxPool", **behind))
    assert not are_one(error(misinferred="MaxPool"), cause(misinferred="MaxPool", **behind))


def test_a_pass_that_overlooks_how_quantizations_differ_has_one_fault(are_one):
    def differing(id, overlooked=True):
        return cause({id: ["differing"]}, ops=["QuantizeLinear"], passes=["p"], overlooked=[id] * overlooked)

    assert are_one(differing("qdq_scales"), differing("qdq_zeros"))
    assert not are_one(differing("qdq_scales"), differing("qdq_zeros", overlooked=False))


def test_one_fusion_takes_the_kin_of_an_op(are_one):
    def fused(op, needs=(("constant_rank", ["higher"]),)):
        return cause(needs, ops=["Add"], before=[op], kind=Kind.WRONG_SHAPE)

    assert are_one(fused("MatMul"), fused("Gemm"))
    assert not are_one(fused("MatMul"), fused("Conv"))
    assert not are_one(fused("MatMul", needs=()), fused("Gemm", needs=()))


def test_crashes_that_come_by_luck_are_told_apart_only_by_what_they_need_of_their_ops(are_one):
    def crash(needs, by_luck=True):
        found = cause(needs, kind=Kind.CRASH)
        found.trigger.has_exceptions = by_luck
        return found

    plain, rerun = {"auto_pad": ["VALID"], "rank": ["4"]}, {"auto_pad": ["VALID"], "rerun": ["yes"]}
    assert are_one(crash(plain), crash(rerun))
    assert not are_one(crash(plain, by_luck=False), crash(rerun, by_luck=False))
    assert not are_one(crash(plain), crash(rerun | {"auto_pad": ["SAME_LOWER"]}))
    assert not are_one(crash(plain), crash({"ceil_mode": ["1"], "rerun": ["yes"]}))


def test_values_that_only_bring_a_condition_about_do_not_tell_causes_apart(are_one):
    def along(axis, condition):
        return cause({"constant_along": [axis]}, ops=["Mul"], conditions=[condition])

    assert are_one(along("channels", "constant_enlarges"), along("width", "constant_enlarges"))
    assert not are_one(along("channels", "ragged_width"), along("width", "ragged_width"))


def test_the_same_narrow_needs_may_show_in_any_way(are_one):
    assert are_one(cause(CEIL | STRIDED), error(CEIL | STRIDED))
    assert not are_one(cause(CEIL | STRIDED), error(CEIL | DILATED))
    assert not are_one(cause(CEIL | {"rank": ["4"]}), error(CEIL | {"rank": ["4"]}))
    half = {"dtype": ["float16"]}
    assert not are_one(cause(half | OMITTED), error(half | OMITTED))


def test_a_special_case_of_narrow_needs_joins_them_in_one_op(are_one):
    assert are_one(cause(CEIL | STRIDED), cause(CEIL | STRIDED | INDICES))
    assert not are_one(cause(CEIL | STRIDED), error(CEIL | STRIDED | INDICES))
    assert not are_one(cause(CEIL | {"rank": ["4"]}), cause(CEIL | INDICES | {"rank": ["4"]}))


def test_a_misreading_takes_in_a_cause_that_always_fails_by_its_very_needs(example):
    known, new = cause(CEIL | STRIDED, **IGNORES_CEIL), cause(CEIL | STRIDED, kind=Kind.WRONG_SHAPE)
    assert same_cause(known, new, example, None)
    assert not same_cause(cause(CEIL, **IGNORES_CEIL), cause(CEIL, kind=Kind.WRONG_SHAPE), example, None)
    new.trigger.has_exceptions = True
    assert not same_cause(known, new, example, None)


def test_narrow_needs_at_separate_ranks_do_not_join_two_symptoms(are_one):
    wrong, raises = cause(CEIL | STRIDED), error(CEIL | STRIDED)
    wrong.trigger.steps[0].features["rank"] = Constraint(["3", "4"], ["5"])
    raises.trigger.steps[0].features["rank"] = Constraint(["5"], ["3", "4"], needed=True)
    assert not are_one(wrong, raises)


def test_where_types_must_differ_it_does_not_count_which_is_which(are_one):
    def quantized(needs):
        return cause(needs, ops=["Add"], before=["DequantizeLinear"])

    unsigned_data = quantized({"dtype": ["uint8"], "operand_type": ["int8"]})
    assert are_one(unsigned_data, quantized({"qdq_type": ["int8"], "operand_type": ["uint8"]}))
    assert are_one(unsigned_data, quantized({"qdq_type": ["int8"], "qdq_types_differ": ["yes"]}))
    assert not are_one(unsigned_data, quantized({"qdq_type": ["int8"], "operand_type": ["int8"]}))


def test_one_setting_may_fail_in_other_words_for_each_unusual_type(are_one):
    def of_type(own, unclear, needs=CEIL):
        fault = error(needs, signature=own)
        fault.trigger.steps[0].features["dtype"] = Constraint([own], ["float32"], True, unclear=unclear)
        return fault

    assert are_one(of_type("float16", ["float64"]), of_type("float64", ["float16"]))
    assert not are_one(of_type("float16", ["float64"]), of_type("float64", []))
    assert not are_one(of_type("float16", ["float64"], {}), of_type("float64", ["float16"], {}))


def test_an_error_that_an_op_always_raises_takes_in_its_kin(are_one):
    message = "it panics in linear: missing weight"
    always, transposed = raising(message, op="MatMul"), raising(message, {"transB": ["1"]}, "Gemm")
    assert are_one(always, transposed)
    assert not are_one(always, raising(message, CEIL, "MaxPool"))
    assert not are_one(raising(message, {"weight_rank": ["1"]}, "MatMul"), transposed)


def test_kindred_ops_share_a_wrong_shape_that_is_confined_to_the_same_ranks(are_one):
    def right_at(rank, op, kind=Kind.WRONG_SHAPE):
        fault = cause(ops=[op], kind=kind)
        fault.trigger.steps[0].features["rank"] = Constraint(["3"], [rank])
        return fault

    assert are_one(right_at("4", "Conv"), right_at("4", "ConvTranspose"))
    assert not are_one(right_at("4", "Conv"), right_at("5", "ConvTranspose"))
    assert not are_one(right_at("4", "Conv"), right_at("4", "MaxPool"))
    assert not are_one(*(right_at("4", op, Kind.WRONG_VALUE) for op in ("Conv", "ConvTranspose")))


def test_in_a_fusion_one_of_the_kin_may_need_a_setting_that_the_other_does_not_have(are_one):
    def padded(op, needs):
        return cause(needs, ops=[op], before=["Pad"])

    zero_point, per_channel = {"zero_point": ["nonzero"]}, {"channel_scales": ["yes"]}
    assert are_one(padded("ConvInteger", zero_point), padded("QLinearConv", zero_point | per_channel))
    assert not are_one(padded("ConvInteger", zero_point), padded("QLinearConv", per_channel))
    assert not are_one(padded("ConvInteger", OMITTED), padded("QLinearConv", OMITTED))


def test_kindred_ops_may_hand_their_wrong_shape_on_to_different_bystanders(are_one):
    def dropped(op, follower):
        fault = cause(ops=[follower], before=[op], kind=Kind.WRONG_SHAPE)
        fault.trigger.steps[0].features["neutral_constant"] = Constraint(["yes"], ["no"], needed=True)
        fault.trigger.steps[1].after = [0]
        return fault

    assert are_one(dropped("Add", "Relu"), dropped("Mul", "Sigmoid"))
    assert not are_one(dropped("Add", "Relu"), dropped("Mul", "Conv"))


def test_a_geometry_alone_does_not_join_a_wrong_shape_and_wrong_values_that_need_more(are_one):
    of_high_rank = cause(STRIDED | {"rank": ["4"]})
    assert are_one(cause(STRIDED), of_high_rank)
    assert not are_one(cause(STRIDED, kind=Kind.WRONG_SHAPE), of_high_rank)


def test_a_setting_is_read_if_one_of_two_wrong_outputs_needs_a_further_geometry(are_one):
    unread = {"confused": {"ceil_mode": ["absent"]}}
    strided = cause(CEIL | STRIDED, **unread)
    assert are_one(strided, cause(CEIL | STRIDED, misreading="swapped-pads", **unread))
    assert not are_one(strided, cause(CEIL | STRIDED | DILATED, misreading="swapped-pads", **unread))


def test_an_example_may_meet_a_trigger_s_condition_by_a_value_that_was_not_tried(node):
    upper, lower = {"auto_pad": ["SAME_UPPER"]}, cause({"auto_pad": ["SAME_LOWER"]})
    example = node("MaxPool", (1, 1, 4), kernel_shape=(1,), strides=(2,), auto_pad="SAME_LOWER")
    assert same_cause(cause(upper, conditions=["negative_same"]), lower, example, None)
    assert not same_cause(cause(upper, conditions=["strided_unit_kernel"]), lower, example, None)


@pytest.mark.parametrize(
    ("facts", "version", "joins"),
    [
        ({}, "1.0", True),
        ({}, "1.1", False),
        ({"mark": ""}, "1.0", False),
        ({"kind": Kind.WRONG_VALUE}, "1.0", False),
    ],
)
def test_on_one_release_a_marked_mistake_is_not_new_for_a_more_usual_example(facts, version, joins):
    marked = {"target": "onnxscript", "learnt_on": "1.0", "mark": "m", "kind": Kind.INVALID_OUTPUT}
    known = Known(**asdict(cause(severity=Severity.LOW, **marked)), example=None, stored=True)
    prober = SimpleNamespace(known=[known], target=SimpleNamespace(spec=parse("onnxscript"), version=version))
    assert may_join(prober, known, cause(severity=Severity.MEDIUM, **marked | facts), None) is joins


def test_a_finding_is_as_severe_as_its_worst_way():
    finding = Finding(**asdict(cause(severity=Severity.LOW)))
    add_way(finding, Known(**asdict(cause(CEIL, severity=Severity.MEDIUM)), example=None, added_later=True))
    assert finding.severity is Severity.MEDIUM


def test_a_cause_that_fails_with_other_ops_is_no_special_case(are_one):
    general = cause(OMITTED, ops=["Sub", "Max"], before=["Pad"])
    special = OMITTED | {"dtype": ["uint8"]}
    assert are_one(general, cause(special, ops=["Max"], before=["Pad"]))
    assert not are_one(general, cause(special, ops=["Add", "Max"], before=["Pad"]))
