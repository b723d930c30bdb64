"""Titles and severities, from triggers."""

import pytest

from padfuzz.judge.verdict import Kind
from padfuzz.plans.features import FEATURES
from padfuzz.triage.cause import Cause
from padfuzz.triage.trigger import Constraint, StepTrigger, Trigger
from padfuzz.triage.wording import set_apart
from padfuzz.triage.wording.quotation import quotation
from padfuzz.triage.wording.rules import RULE_OF_A_REWRITE, broken_rule
from padfuzz.triage.wording.titles import symptom, title


def cause(op="MaxPool", kind=Kind.WRONG_VALUE, message="", passes=(), **features):
    """Each feature is its failing values, a slash, and its harmless ones."""
    step = StepTrigger(ops=[op])
    for id, text in features.items():
        fails, harmless = (part.split() for part in text.split("/"))
        place = FEATURES[id].index_of
        step.features[id] = Constraint(fails, harmless, any(place(v) < place(fails[0]) for v in harmless))
    words = dict.fromkeys(("target", "title", "explanation", "rule"), "")
    trigger = Trigger(steps=[step])
    return Cause(id="0123abcd", kind=kind, message=message, passes=[*passes], trigger=trigger, **words)


@pytest.mark.parametrize(
    ("op", "features", "words"),
    [
        ("Pad", {"pad_value": "0 other -inf/absent"}, "a Pad value given"),
        ("Pad", {"pad_value": "other -inf/absent 0"}, "a Pad value other than 0"),
        ("Pad", {"rank": "2 3 4 5/1"}, "2 or more axes"),
        ("ConvInteger", {"zero_point": "0 nonzero per_channel/absent"}, "an input zero point"),
        ("ConvInteger", {"zero_point": "nonzero/absent 0"}, "a zero point not 0"),
        ("ConvInteger", {"zero_point": "0 nonzero/absent per_channel"}, "zero point of one value"),
        ("MaxPool", {"auto_pad": "SAME_UPPER SAME_LOWER/absent VALID"}, "auto_pad SAME"),
        ("MaxPool", {"auto_pad": "SAME_UPPER SAME_LOWER/absent", "padding": "some/absent"}, "auto_pad SAME"),
        ("QLinearConv", {"strides": "gt1/absent", "dtype": "int8/uint8"}, "strides above 1; dtype int8"),
        ("QLinearConv", {"strides": "gt1/absent", "dtype": "uint8/int8"}, "strides above 1; dtype uint8"),
        ("MaxPool", {"rank": "3/4 5"}, "1-D"),
        ("MaxPool", {"rank": "3/4"}, "inputs that are not 2-D"),
        ("MaxPool", {"indices": "yes/no", "strides": "absent all1/gt1"}, "Indices; strides of 1"),
        (
            "Conv",
            {"strides": "gt1/absent", "input_channels": "1/gt1"},
            "strides above 1; one input channel per group",
        ),
        ("Pad", {"pad_axes": "given negative/absent", "opset": "19 18/13"}, "Pad's axes given"),
        ("Pad", {"pad_axes": "given negative/absent", "opset": "18/19"}, "Pad's axes given; opset 18"),
    ],
)
def test_a_title_names_the_condition_and_lists_no_values_that_mean_any(op, features, words):
    assert title(cause(op, **features)) == f"{op}: wrong values with {words}"


def test_a_fault_that_needs_nothing_says_so_and_what_was_seen():
    seen = cause("Conv", Kind.WRONG_SHAPE, "output 0 has shape [1, 2] instead of [1, 3]")
    assert title(seen) == "Conv: wrong shape even in its plainest form (shape [1, 2] instead of [1, 3])"


def test_two_findings_never_have_one_title():
    twin = cause(passes=["fold"], ceil_mode="1/absent")
    twin.title = title(twin)
    plain, taken = twin.title, {twin.title}
    for _ in range(2):
        set_apart(twin, taken)
        taken.add(twin.title)
    assert sorted(text.removeprefix(plain) for text in taken) == [
        "",
        "; in fold",
        "; in fold; finding 0123abcd",
    ]


def test_several_symptoms():
    assert symptom([Kind.WRONG_SHAPE, Kind.WRONG_VALUE]) == "wrong shape or values"
    assert symptom([Kind.ERROR, Kind.WRONG_SHAPE]) == "raises or wrong shape"


@pytest.mark.parametrize(
    ("message", "quoted"),
    [
        ("IndexError: tuple index out of range\n(raised as PassError)", "tuple index out of range"),
        (
            "Fail: [Error] : 1 : FAIL : Exception during initialization: /src/core/a.cc:7 virtual ns::Status "
            "ns::Rule::Apply(ns::Graph&) const Unexpected type of min",
            "Unexpected type of min",
        ),
        ("error: /io/a/b.cpp:8: error: (-215:Assertion failed) n == 5 in function 'f'", "n == 5"),
    ],
)
def test_an_error_is_quoted_without_its_wrapping(message, quoted):
    assert quotation(message) == quoted


@pytest.mark.parametrize(
    ("kind", "features", "severity"),
    [
        (Kind.WRONG_VALUE, {"ceil_mode": "1/absent"}, "critical"),
        (Kind.WRONG_SHAPE, {"dtype": "float64 float16/float32"}, "critical"),
        (Kind.CRASH, {}, "high"),
        (Kind.HANG, {}, "high"),
        (Kind.ERROR, {"opset": "10 2/13"}, "medium"),
        (Kind.WRONG_VALUE, {"opset": "6 2/13"}, "low"),
        (Kind.CRASH, {"data": "nonfinite/positive"}, "low"),
        (Kind.MAKES_AMBIGUOUS, {}, "low"),
        (Kind.CHANGES_READING, {}, "low"),
    ],
)
def test_severity(kind, features, severity):
    assert cause(kind=kind, **features).graded() == severity


def test_the_tables_name_only_values_that_features_have():
    for id, feature in FEATURES.items():
        named = {value for values in feature.phrases for value in values.split()}
        assert named | feature.unusual <= {*feature.values} or id == "opset", id


@pytest.mark.campaign
def test_a_fault_at_the_lowest_value_is_not_blamed_on_the_sign(command, with_body):
    with_body(
        "if 'MaxPool' in ops and has_lowest(right(model, inputs)[0]): raise IndexError('1')",
        "import numpy\nhas_lowest = lambda y: y.dtype.kind == 'f' and (y == numpy.finfo(y.dtype).min).any()",
    )
    findings = command(
        "run --target target.py --jobs 1 --json --seed 1 --op MaxPool --pattern pad-pool --cases 3000"
    ).findings
    assert len(findings) == 1, [finding["title"] for finding in findings]
    (finding,) = findings
    assert "the lowest" in finding["title"] and "negative" not in finding["title"]
    assert finding["severity"] == "low"


@pytest.mark.campaign
def test_a_fault_of_every_empty_result_says_so(command, with_body):
    with_body("if not (ys := right(model, inputs))[0].size: return [ys[0].astype('int16')]")
    findings = command("run --target target.py --jobs 1 --json --seed 1 --pattern pad --cases 1000").findings
    assert {("an empty result" in f["title"], f["severity"]) for f in findings} == {(True, "low")}


def test_a_title_does_not_repeat_what_its_condition_says():
    conv = cause("Conv", padding="some/absent all0")
    conv.trigger.steps[0].conditions = ["uneven_pads"]
    assert title(conv) == "Conv: wrong values with uneven pads"


def test_after_a_pad_a_title_says_whose_pads_matter():
    pool = cause("AveragePool", padding="some/absent all0")
    pool.trigger.steps[0].after = [0]
    pool.trigger = Trigger(steps=[StepTrigger(ops=["Pad"]), *pool.trigger.steps], main=1)
    assert title(pool) == "Pad→AveragePool: wrong values with pads of the AveragePool's own"


def pair(first, second):
    """The cause of a rewrite of two ops in a row, of which the second is the main one."""
    second.trigger.steps[0].after = [0]
    second.trigger = Trigger(steps=[*first.trigger.steps, *second.trigger.steps], main=1)
    return second


def test_a_need_of_two_steps_is_told_with_each_step():
    both = pair(*(cause("MaxPool", ceil_mode="1/absent") for _ in range(2)))
    assert "in the first MaxPool" in title(both) and "in the second MaxPool" in title(both)


def test_a_rewrite_is_not_blamed_on_the_rule_of_an_op_that_nothing_points_at():
    def rule(first, second):
        return broken_rule(pair(first, second).trigger, Kind.WRONG_VALUE, by_rewrite=True)

    assert rule(cause("HardSigmoid"), cause("Mul")) == RULE_OF_A_REWRITE
    assert rule(cause("Pad"), cause("MaxPool")) != RULE_OF_A_REWRITE
    assert rule(cause("Relu"), cause("MaxPool", ceil_mode="1/absent")) != RULE_OF_A_REWRITE
