"""The rule for "same cause", a sentence at a time."""

import pytest
from msgspec.structs import asdict, replace

from padfuzz.campaign.remainders import is_remainder
from padfuzz.judge.verdict import Kind
from padfuzz.store.entry import Finding
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import Unsteady
from padfuzz.triage.identify import id_of, identify
from padfuzz.triage.sameness import same_cause
from padfuzz.triage.trigger import Constraint, StepTrigger, Trigger

NEEDED = {
    "ceil_mode": Constraint(["1"], ["absent", "0"], True),
    "storage_order": Constraint(["1"], ["absent", "0"], True),
    "strides": Constraint(["gt1"], ["absent"], True),
    "1-D": Constraint(["3"], ["4"]),
    "3-D": Constraint(["5"], ["4"], True),
    "dilations": Constraint(["gt1"], ["absent"], True),
    "symbolic": Constraint(["no"], ["yes"]),
    "opset": Constraint(["10", "6"], ["13", "11"], True),
    "dtype": Constraint(["uint8"], ["float32"], True),
    "group": Constraint(["gt1"], ["absent"], True),
    "declared": Constraint(["yes"], ["no"], True),
    "indices": Constraint(["yes"]),
    "batch": Constraint(["gt1"], ["1"], True),
}
LONG = "one two three four five"
FUSED = {"kind": Kind.ERROR, "passes": ["p"], "before": ["Pad"]}
FOLDED = FUSED | {"kind": Kind.WRONG_SHAPE}
IGNORED = {"misreading": "ignored-ceil-mode", "kind": Kind.WRONG_SHAPE}


def cause(*needs, ops=("MaxPool",), conditions=(), before=(), **facts):
    main = StepTrigger(
        ops=list(ops),
        after=list(range(len(before))),
        features={"rank" if id.endswith("-D") else id: NEEDED[id] for id in needs},
        conditions=list(conditions),
    )
    trigger = Trigger(steps=[*(StepTrigger(ops=[op]) for op in before), main], main=len(before))
    words = dict.fromkeys(("id", "target", "title", "explanation", "rule", "message", "learnt_on"), "a")
    return Cause(**words | {"kind": Kind.WRONG_VALUE, "trigger": trigger} | facts)


@pytest.fixture
def example(node):
    return node("MaxPool", (1, 1, 3), kernel_shape=(2,), ceil_mode=1)


@pytest.mark.parametrize(
    ("known", "new", "same"),
    [
        (cause("strides", misreading="a"), cause("ceil_mode", ops=["Conv"], misreading="a"), True),
        (cause("strides", misreading="a"), cause("strides", misreading="b"), False),
        (cause(misreading="a", limits={"op": ["Conv"]}), cause(ops=["Conv"], misreading="a"), False),
        (cause(misreading="a", limits={"strides": ["gt1"]}), cause("strides", misreading="a"), True),
        (
            cause(misreading="a", limits={"strides": ["gt1"]}),
            cause("strides", misreading="a", learnt_on="b"),
            True,
        ),
        (cause("strides", signature=LONG), cause("ceil_mode", ops=["Conv"], signature=LONG), True),
        (cause("strides", signature="short"), cause("ceil_mode", signature="short"), False),
        (cause(signature=LONG, passes=["p"]), cause(signature=LONG, passes=["q"]), False),
        (cause("ceil_mode"), cause("ceil_mode", ops=["LpPool", "MaxPool"]), True),
        (cause("ceil_mode"), cause("ceil_mode", ops=["LpPool"]), False),
        (cause("ceil_mode"), cause("ceil_mode", before=["Pad"]), False),
        (cause("ceil_mode"), cause("ceil_mode", "storage_order"), False),
        (cause("ceil_mode"), cause("ceil_mode", "strides"), True),
        (cause("ceil_mode", "strides"), cause("ceil_mode"), True),
        (cause("ceil_mode"), cause("ceil_mode", "strides", learnt_on="b"), True),
        (cause("ceil_mode", "dilations"), cause("ceil_mode", "strides"), False),
        (cause("dilations"), cause("dilations", "strides"), False),
        (cause("dilations", "3-D"), cause("dilations"), True),
        (cause("dilations", "3-D"), cause("dilations", "1-D"), False),
        (
            cause("strides", conditions=["uneven_pads"]),
            cause("strides", conditions=["stride_above_kernel"]),
            False,
        ),
        *(
            (
                cause(need, conditions=["uneven_pads"], passes=passes),
                cause(need, conditions=["stride_leaves_rest"], passes=passes),
                same,
            )
            for need, passes, same in [
                ("ceil_mode", ["p"], True),
                ("ceil_mode", [], False),
                ("strides", ["p"], False),
            ]
        ),
        (cause("strides", conditions=["begin_pad"]), cause("strides", conditions=["end_pad"]), True),
        (cause(conditions=["width_is_channels"]), cause(conditions=["height_is_channels"]), False),
        (
            cause(conditions=["width_is_channels"], passes=["p"]),
            cause(conditions=["height_is_channels"], passes=["p"]),
            True,
        ),
        (cause("ceil_mode"), cause("ceil_mode", kind=Kind.ERROR), True),
        (cause("storage_order"), cause("storage_order", kind=Kind.ERROR), False),
        (cause("ceil_mode"), cause("ceil_mode", kind=Kind.CRASH), False),
        (cause("ceil_mode", kind=Kind.CRASH), cause("ceil_mode", "batch"), True),
        (cause("ceil_mode", kind=Kind.CRASH), cause("ceil_mode", kind=Kind.HANG), True),
        (cause("ceil_mode", kind=Kind.CRASH), cause("batch"), False),
        (cause("ceil_mode", kind=Kind.CRASH), cause("ceil_mode", learnt_on="b"), True),
        (
            cause("storage_order", kind=Kind.ERROR, signature="a"),
            cause("storage_order", "batch", kind=Kind.ERROR, signature="b"),
            False,
        ),
        *(
            (
                cause("ceil_mode", kind=Kind.ERROR, source="a.py:3 in f"),
                cause("ceil_mode", *more, kind=Kind.ERROR, source="a.py:9 in g"),
                not more,
            )
            for more in ([], ["batch"])
        ),
        (
            cause("ceil_mode", conditions=["resize_lands_inexactly"]),
            cause("storage_order", "batch", conditions=["resize_lands_inexactly"]),
            True,
        ),
        (cause("ceil_mode", passes=["p"]), cause(kind=Kind.CHANGES_READING, passes=["p"]), True),
        (cause("storage_order", passes=["p"]), cause(kind=Kind.CHANGES_READING, passes=["p"]), False),
        (cause("ceil_mode", passes=["q"]), cause(kind=Kind.MAKES_AMBIGUOUS, passes=["p"]), False),
        (
            cause("ceil_mode", kind=Kind.MAKES_AMBIGUOUS, passes=["p"]),
            cause("ceil_mode", passes=["p"]),
            False,
        ),
        *(
            (
                cause("ceil_mode", kind=Kind.CHANGES_READING, passes=["p"]),
                cause("batch", kind=Kind.CHANGES_READING, passes=passes),
                "p" in passes,
            )
            for passes in (["p", "q"], ["q"])
        ),
        (cause("ceil_mode", "strides", **FOLDED), cause("ceil_mode", "opset", **FOLDED), True),
        (cause("ceil_mode", "opset", **FOLDED), cause("ceil_mode", "storage_order", **FOLDED), False),
        (cause("storage_order", **FUSED), cause("storage_order", "batch", "3-D", **FOLDED), True),
        (cause("storage_order", "batch", **FOLDED), cause("storage_order", "declared", **FUSED), True),
        (cause("storage_order", **FUSED), cause("storage_order", "dtype", **FOLDED), False),
        (cause("opset", **FOLDED), cause("opset", "batch", **FUSED), False),
        (cause("1-D", kind=Kind.ERROR), cause("3-D", "group"), True),
        (cause("storage_order"), cause("storage_order", "batch", kind=Kind.ERROR), True),
        (cause("storage_order", "batch", kind=Kind.ERROR), cause("storage_order"), True),
        (cause("storage_order", "batch"), cause("storage_order", kind=Kind.ERROR), False),
        (
            cause("symbolic", misreading="a", limits={"op": ["Conv"]}),
            cause("symbolic", ops=["Conv"], misreading="a"),
            True,
        ),
        (cause("opset", "ceil_mode", passes=["p"]), cause("opset", "storage_order", passes=["p"]), True),
        (cause("opset", "ceil_mode"), cause("opset", "storage_order"), False),
        (
            cause("dilations", signature="int8", message="int8: It has no such attribute", **FUSED),
            cause(
                "dilations", "batch", signature="uint8", message="uint8: It has no such attribute", **FUSED
            ),
            True,
        ),
        *(
            (
                cause("ceil_mode", passes=["p"], source="a.py:3 in P.rewrite"),
                cause("ceil_mode", ops=["LpPool"], passes=["q"], source=f"a.py:{line} in Q.rewrite"),
                line == 3,
            )
            for line in (3, 9)
        ),
        *(
            (
                cause("ceil_mode", kind=Kind.MAKES_AMBIGUOUS, message="(last-window)"),
                cause("storage_order", kind=Kind.MAKES_AMBIGUOUS, message=message),
                message == "(last-window)",
            )
            for message in ("(last-window)", "(empty-window)")
        ),
        (cause("ceil_mode", "dtype"), cause("ceil_mode", conditions=["lowest_input"]), True),
        (cause("ceil_mode", conditions=["lowest_input"]), cause("ceil_mode", "dtype"), True),
        (cause("ceil_mode", "dtype"), cause("storage_order", conditions=["lowest_input"]), False),
        (cause("1-D", kind=Kind.ERROR), cause("3-D"), True),
        (cause("1-D", kind=Kind.ERROR), cause("3-D", "storage_order"), False),
        (cause("1-D", kind=Kind.CRASH), cause("3-D"), False),
        (cause("ceil_mode", ops=["ConvInteger"]), cause("ceil_mode", ops=["QLinearConv"]), True),
        (cause("ceil_mode", ops=["ConvInteger"]), cause("ceil_mode", ops=["Conv"]), False),
        (
            cause("ceil_mode", signature="int8", message="int8: It has no such attribute", **FUSED),
            cause(
                "ceil_mode",
                "storage_order",
                signature="uint8",
                message="uint8: It has no such attribute",
                **FUSED,
            ),
            True,
        ),
        (
            cause("ceil_mode", signature="int8", message="int8: It has no such attribute", **FUSED),
            cause(
                "ceil_mode", "storage_order", signature="uint8", message="uint8: It has no such type", **FUSED
            ),
            False,
        ),
        (
            cause("ceil_mode", conditions=["begin_pad"], **FUSED),
            cause("ceil_mode", "storage_order", **FUSED),
            True,
        ),
    ],
)
def test_same_cause(example, known, new, same):
    assert same_cause(known, new, example) is same


@pytest.mark.parametrize(("limits", "same"), [({}, True), ({"op": ["AveragePool"]}, False)])
def test_a_misreading_that_leaves_no_window_is_still_the_cause(node, limits, same):
    example = node("AveragePool", (1, 1, 1), kernel_shape=(2,), strides=(2,), ceil_mode=1)
    new = cause("ceil_mode", ops=["AveragePool"], kind=Kind.WRONG_SHAPE)
    assert same_cause(cause("ceil_mode", limits=limits, **IGNORED), new, example) is same


@pytest.mark.parametrize(
    ("needs", "size", "same"),
    [(["ceil_mode"], 3, True), (["ceil_mode"], 4, False), (["dilations"], 3, False)],
)
def test_an_error_is_a_misreadings_if_that_matters_and_it_needs_no_more(node, needs, size, same):
    example = node("MaxPool", (1, 1, size), kernel_shape=(2,), strides=(2,), ceil_mode=1)
    new = cause(*needs, kind=Kind.ERROR)
    assert same_cause(cause("ceil_mode", "strides", **IGNORED), new, example) is same


@pytest.mark.parametrize(
    ("needs", "facts", "same"),
    [
        (["storage_order"], {"kind": Kind.ERROR}, True),
        (["indices"], {"misreading": "swapped-pads"}, True),
        ([], {"misreading": "swapped-pads"}, False),
        (["storage_order"], {"kind": Kind.CRASH}, False),
    ],
)
def test_a_fault_that_shows_only_where_a_known_misreading_matters(node, needs, facts, same):
    example = node("MaxPool", (1, 1, 3), kernel_shape=(2,), strides=(2,), ceil_mode=1)
    known, new = cause("ceil_mode", **IGNORED), cause("ceil_mode", *needs, **facts)
    assert not same_cause(known, new, example)
    assert same_cause(known, replace(new, only_within=[known.misreading]), example) is same


@pytest.mark.parametrize(("known", "same"), [("same-length-copied", True), ("ignored-antialias", False)])
def test_a_misreading_may_be_a_special_case_of_a_known_one(node, known, same):
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "roi": (0, 0, 0.25, 1, 1, 0.5)}
    example = node("Resize", (1, 1, 4), scales=(1.0,) * 3, sizes=(1, 1, 4), mode="linear", **crop)
    old, young = (cause("1-D", ops=["Resize"], misreading=name) for name in (known, "same-shape-copied"))
    assert same_cause(old, replace(young, only_within=[known]), example) is same


@pytest.mark.parametrize(("least", "same"), [(9, True), (17, False)])
def test_a_quantized_conv_and_its_fused_form_fail_from_the_same_size(example, least, same):
    known, new = cause(ops=["Conv"], before=["DequantizeLinear"]), cause(ops=["QLinearConv"])
    known.trigger.steps.append(StepTrigger(ops=["QuantizeLinear"], after=[0, 1]))
    known.trigger.steps[1].at_least["output_channels"] = 9
    new.trigger.steps[0].at_least["output_channels"] = least
    assert same_cause(known, new, example) is same


def test_an_id_follows_what_is_needed_and_not_the_example():
    base = cause("ceil_mode")
    assert id_of(base) == id_of(cause("ceil_mode", conditions=["end_pad"], kind=Kind.WRONG_SHAPE, title="b"))
    others = [cause("strides"), cause("ceil_mode", target="b"), cause("ceil_mode", passes=["p"])]
    assert len({id_of(c) for c in (base, *others)}) == 4


def test_causes_that_differ_never_share_an_id(example):
    known = cause("strides", conditions=["uneven_pads"])
    known = replace(known, id=id_of(known))
    assert identify([known], cause("strides"), example) == (known.id, True)
    other = identify([known], cause("strides", conditions=["stride_above_kernel"]), example)
    assert other.id != known.id and not other.known


@pytest.mark.parametrize(("kind", "left"), [(Kind.WRONG_VALUE, True), (Kind.ERROR, False)])
def test_only_a_like_fault_is_left_of_one_that_came_and_went(example, kind, left):
    old = Finding(**asdict(cause(id="old")) | {"unsteady": Unsteady(failed=20, calls=200)})
    assert is_remainder(cause("ceil_mode", kind=kind), example, old) is left


@pytest.mark.parametrize(("kind", "left"), [(Kind.WRONG_SHAPE, True), (Kind.HANG, False)])
def test_a_case_that_was_not_reduced_is_left_only_of_a_like_fault(example, kind, left):
    old = Finding(**asdict(cause("ceil_mode", id="old")))
    assert is_remainder(cause(kind=kind, learnt=False), example, old) is left
