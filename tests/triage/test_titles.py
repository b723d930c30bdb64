"""Titles and severities, from triggers."""

import re
from itertools import product
from pathlib import Path

import pytest
from msgspec.structs import replace

from padfuzz.judge.verdict import Kind
from padfuzz.ops import DRAWN, MISREADINGS
from padfuzz.ops.core.title_words import SHORT_NAMES, SHORTER_WORDS, WITHOUT_THE_OP
from padfuzz.plans.features import FEATURES
from padfuzz.store.corpus import Corpus
from padfuzz.targets.base import NO_REASON
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import (
    AsModel,
    AsWritten,
    ByNames,
    Earlier,
    InBatch,
    OnlySlow,
    RightBefore,
    Succession,
    Unexplained,
    Unsteady,
)
from padfuzz.triage.marks import SHAPE_LOST_IN_MERGING
from padfuzz.triage.trigger import Constraint, Key, StepTrigger, Trigger
from padfuzz.triage.wording import reword, set_apart
from padfuzz.triage.wording.explanations import explanation
from padfuzz.triage.wording.phrases import exact_phrase
from padfuzz.triage.wording.quotation import reason_of, shortened
from padfuzz.triage.wording.rules import RULE_OF_A_REWRITE, broken_rule
from padfuzz.triage.wording.titles import title
from padfuzz.triage.wording.ways import as_told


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
        ("Pad", {"pad_value": "0 other -inf/absent"}, "with an explicit fill value"),
        ("Pad", {"pad_value": "other -inf/absent 0"}, "with a nonzero fill value"),
        ("ConvInteger", {"zero_point": "0 nonzero per_channel/absent"}, "with x_zero_point given"),
        ("ConvInteger", {"zero_point": "0 nonzero/absent per_channel"}, "with a scalar x_zero_point"),
        (
            "MaxPool",
            {"auto_pad": "SAME_UPPER SAME_LOWER/absent", "padding": "some/absent"},
            "with auto_pad=SAME_*",
        ),
        ("QLinearConv", {"strides": "gt1/absent", "dtype": "uint8/int8"}, "with strides > 1 and uint8 data"),
        ("MaxPool", {"rank": "3 5/4"}, "with 1 spatial axis"),
        ("MaxPool", {"rank": "5 3/4"}, "with 3 spatial axes"),
        ("MaxPool", {"indices": "yes/no", "strides": "absent all1/gt1"}, "with the Indices output"),
        ("Sub", {"swapped": "no/yes", "dtype": "float16/float32"}, "with float16 data"),
        ("Pad", {"pad_axes": "given negative/absent", "opset": "19 18/13"}, "with axes given"),
        ("Pad", {"opset": "1 2/3 13"}, "before opset 3"),
        (
            "Slice",
            {"constants": "input/initializer", "stored_apart": "all third/second"},
            "with non-constant ends",
        ),
    ],
)
def test_a_title_names_the_conditions_and_no_usual_default(op, features, words):
    assert title(cause(op, **features)) == f"{op} can give wrong values {words}"


def test_an_error_s_title_has_the_ranks_of_that_error_and_of_no_other():
    def error(signature, ranks):
        return replace(cause(kind=Kind.ERROR, rank=ranks), signature=signature)

    assert title(error("index", "3 5/4")) == "MaxPool can fail with 1 or 3 spatial axes"
    assert title(replace(error("index", "3/4"), ways=[error("broadcast", "5/4")])).endswith("1 spatial axis")


def test_a_shape_that_is_lost_in_merging_is_blamed_on_no_op():
    marked = replace(cause(kind=Kind.INVALID_OUTPUT), mark=SHAPE_LOST_IN_MERGING)
    assert title(marked) == "Merging duplicate nodes can drop the declared shape of a graph output"


def test_a_title_that_leaves_a_condition_out_keeps_the_rare_ones_and_claims_less():
    needs = {
        "dilations": "gt1/absent",
        "strides": "gt1/absent",
        "padding": "some/absent",
        "group": "gt1/absent",
    }
    wide = cause("Conv", **needs, symbolic="yes/no", rank="5/3 4")
    reword(wide)
    assert wide.title == "Conv can give wrong values with symbolic dimensions, 3 spatial axes and group > 1"
    assert all(words in wide.explanation for words in ("dilations > 1", "strides > 1", "padding"))


def test_a_fault_that_needs_nothing_says_what_was_seen():
    seen = cause("Conv", Kind.WRONG_SHAPE, "output 0 has shape [1, 2] instead of [1, 3]")
    assert title(seen) == "Conv can give the wrong shape: [1, 2] instead of [1, 3]"


def test_a_pass_is_named_unless_its_name_is_padfuzzs_own():
    assert title(cause(passes=["fuse_it"])) == "fuse_it can change the result of MaxPool"
    assert title(cause(passes=["unnamed-rules"])) == "Optimization can change the result of MaxPool"


def test_a_title_that_is_taken_gets_a_further_detail_and_never_an_id():
    twin = cause(ceil_mode="1/absent", kernel="gt1/1", dtype="float16/")
    twin.title = title(twin)
    taken = [twin.title]
    for _ in range(3):
        set_apart(twin, taken)
        taken.append(twin.title)
    endings = [text.removeprefix(taken[0]) for text in dict.fromkeys(taken)]
    assert endings == ["", " and a kernel larger than 1", " (seen with float16 data)"]


LONG = "a_very_long_name_" * 12
SORTS = {
    "learnt": {},
    "misread": {"misreading": "no-such", "behaves_as_if": LONG},
    "provisional": {"provisional": True, "learnt": False, "sighting": Unexplained("time ran out")},
    "by names": {"sighting": ByNames([LONG, LONG])},
    "as written": {"sighting": AsWritten()},
    "slow": {"sighting": OnlySlow(30)},
    "batched": {"sighting": InBatch(24, 1000, any_op=True), "batched": True},
    "planless": {"sighting": AsModel([LONG] * 9, [LONG, "axis given"], ["float32"], 13)},
    "right before": {"sighting": RightBefore("a graph", ["overhang-divisor", "last-window"])},
    "unsteady": {
        "unsteady": Unsteady(failed=1, calls=9, earlier=Earlier("ConvTranspose→Relu→Relu", b"", []))
    },
    "stateful": {"unsteady": Unsteady(failed=1, calls=9, stateful=True)},
    "follower": {"follows": "89abcdef", "succession": Succession(narrower_in=["rank"])},
}


@pytest.mark.parametrize("sort", SORTS)
def test_no_title_is_too_long(sort):
    needs = {"auto_pad": "SAME_UPPER/absent", "rank": "3 5/4", "dtype": "float64 float16/float32"}
    for kind, passes, details in product(Kind, ([], [LONG], ["fold"]), (0, 9)):
        last = cause("GlobalAveragePool", kind, f"it must not {LONG} {'go on ' * 40}", passes, **needs)
        long = replace(pair(cause("InstanceNormalization"), last), **SORTS[sort], title_details=details)
        reword(long)
        assert len(long.title) <= 100 and ";" not in long.title, long.title


def test_every_misreading_has_words_that_fit_a_title():
    for name, misreading in MISREADINGS.items():
        assert bool(misreading.predicate) != bool(misreading.one_mode), name
        misread = replace(
            cause(max(misreading.ops, key=len)), misreading=name, behaves_as_if=misreading.__doc__
        )
        words = misreading.one_mode[1] if misreading.one_mode else misreading.predicate.partition(" ")[2]
        assert title(misread).endswith(words), name


@pytest.mark.parametrize(
    ("misreading", "feature", "values", "words"),
    [
        ("ignored-pad-value", "pad_value", "inf / absent other", "Pad with a fill value of inf fills"),
        ("ignored-pad-mode", "pad_mode", "wrap / absent edge", "mode=wrap"),
    ],
)
def test_a_misreading_of_only_some_values_names_those(misreading, feature, values, words):
    misread = replace(cause("Pad", **{feature: values}), misreading=misreading, behaves_as_if="so")
    misread.trigger.steps[0].features[feature].decisive = True
    assert words in title(misread)


def test_a_fold_that_moves_indices_is_not_put_down_to_the_fill():
    def rule(*needs):
        return DRAWN["MaxPool"].rule_for(needs, wrong_shape=False, absorbed=["Pad"])

    assert "-inf" in rule() and "Indices" in rule("indices")


def test_every_value_of_a_feature_has_words():
    for name, op in DRAWN.items():
        trigger = Trigger(steps=[StepTrigger(ops=[name])])
        for feature in op.features:
            words = {exact_phrase(trigger, Key(0, feature), [value]) for value in feature.values}
            assert not re.search(r"\b(gt\d|lt\d|all[01]|absent|per_channel)\b", " ".join(words)), words


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("IndexError: tuple index out of range\n(raised as PassError)", "tuple index out of range"),
        ("AttributeError: 'Node' object has no attribute 'x'", "'Node' object has no attribute 'x'"),
        (
            "Fail: [ONNXRuntimeError] : 1 : FAIL : Exception during initialization: /src/core/a.cc:7 virtual "
            "ns::Status ns::Rule::Apply(ns::Graph&) const a != b was false. Unexpected type of min. Got 3",
            "Unexpected type of min",
        ),
        ("Fail: 'Linear' mode only supports:\n  * 2-D inputs or\n  * 3-D inputs", ""),
        ("error: /io/a/b.cpp:8: error: (-215:Assertion failed) n == 5 in function 'f'", "assertion n == 5"),
        (
            'TractError: running pass declutter\n\nCaused by:\n    0: Pulling "y"\n    1: Invalid axis',
            "Invalid axis",
        ),
        ("TractError: Condition failed: `a.len() ==\n       b.len()`", "assertion a.len() == b.len()"),
        (
            "RuntimeError: Exception from src/core.cpp:105:\nCheck 'false' failed at src/a.cpp:1:\n"
            "While validating ONNX node '<Node(Pad): y>':\nThe rank must be static\n\nSummary:\n-- failed",
            "The rank must be static",
        ),
        (
            "RuntimeError: Type inference failed: Node 'conv1' (Conv1d): Conv1d expects a bias of rank 1",
            "Conv1d expects a bias of rank 1",
        ),
        ("ValueError: the sizes differ (2 vs. 3). Check them", "the sizes differ (2 vs. 3)"),
    ],
)
def test_an_error_is_quoted_without_its_wrapping(message, reason):
    assert reason_of(message) == reason


@pytest.mark.parametrize(
    ("reason", "room", "start"),
    [
        ("Unrecognized attribute: dilations for operator QLinearAveragePool", 40, 33),
        ("No Op registered for Round with domain_version of 10", 40, 26),
        ("Mismatched attribute type in 'InsertedCast_x : to'", 48, 0),
        ("Inconsistent pad: input of rank 1, pads are: [(0, 0), (0, 0)]", 50, 33),
        ("setting an array element with a sequence", 35, 0),
        ("The number of scale elements that the second input has must match the input shape", 50, 0),
        ("assertion layout == BLOCK || layout == NCHW, or so", 45, 0),
    ],
)
def test_a_long_reason_is_cut_only_where_it_is_still_a_statement(reason, room, start):
    assert shortened(reason, room) == reason[:start]


def test_the_main_condition_goes_before_the_pass_and_that_before_the_reason():
    def named(name, reason):
        text = title(cause("Conv", Kind.ERROR, reason, [name], dtype="float64/float32"))
        return [words in text for words in ("float64", name, reason)]

    long_reason = "the weights must have the type of the first input"
    assert named("fuse_it", long_reason) == [True, True, True]
    assert named("fuse_it" * 4, long_reason) == [True, True, False]
    assert named("fuse_it" * 10, long_reason) == [True, False, True]


def test_a_title_names_first_the_op_that_the_example_has():
    either = pair(cause("Div"), cause("Add"))
    either.trigger.steps[1].ops = ["Add", "Sub", "Mul", "Div", "Max"]
    for ops, start in ((["Div", "Max"], "Div→Max/"), (["Div", "Div"], "Div→Div/"), ([], "Div→Add/")):
        assert title(replace(either, example_ops=ops)).startswith(start)
    assert either.trigger.ops[0] == "Add"


def test_a_pass_is_not_said_to_break_only_one_of_the_ops_that_it_fuses():
    first = cause("ConvTranspose")
    last = cause("BatchNormalization", Kind.INVALID_OUTPUT, "bad", dtype="float64 float16/float32")
    fused = replace(pair(first, last), passes=["FuseBatchNormIntoConvTransposeOfAnyRankOrType"])
    assert "OrType" in title(fused) and " ConvTranspose " not in title(fused)


def test_a_conversion_to_the_next_opset_is_told_by_the_step_that_goes_wrong():
    def named(name):
        found = cause("Concat", passes=[name], opset="11 12/13 19 22 18 14 15")
        return title(replace(found, target="onnx-version-converter")).partition("Concat ")[2]

    assert named("one-down") == "from opset 11 to 10" and named("one-up") == "from opset 12 to 13"
    assert named("to-newest") == "at opsets 11-12"


def test_ranks_with_a_gap_are_named_only_if_images_lie_in_it():
    patchy = cause("Squeeze", rank="2 4 5/1 3")
    reword(patchy)
    assert "rank" not in patchy.title + patchy.explanation
    error = replace(cause("Squeeze", Kind.ERROR, rank="3 5/1 2 4"), signature="IndexError")
    assert title(error).endswith("with input rank 3 or 5")


def test_only_a_misreading_without_known_exceptions_is_said_to_hold_always():
    assert title(cause(kind=Kind.CRASH, message="killed by SIGFPE")) == "MaxPool can crash: killed by SIGFPE"
    misread = replace(cause(dtype="float32/float16"), misreading="ignored-pads", behaves_as_if="so")
    misread.trigger.steps[0].features["dtype"].harmless = []
    assert title(misread) == "MaxPool ignores pads"
    assert title(decided(misread, dtype="float32/float16")) == "MaxPool can ignore pads"
    assert title(pair(cause("Relu"), replace(misread))) == "Relu→MaxPool can ignore pads"
    misread.trigger.has_exceptions = True
    assert title(misread) == "MaxPool can ignore pads"


def decided(base, **features):
    """A cause with these features, each of whose harmless values has cured a case by itself."""
    trigger = cause(base.trigger.ops[0], **features).trigger
    for _, seen in trigger.constraints():
        seen.decisive, seen.seen_right = True, seen.harmless
    return replace(base, trigger=trigger)


@pytest.mark.parametrize(
    ("op", "features", "words"),
    [
        ("MaxPool", {"strides": "absent all1/gt1"}, "with strides of 1"),
        ("Conv", {"group": "gt1/absent", "kernel": "1/gt1"}, "with group > 1 and a kernel of size 1"),
        ("MatMul", {"rank": "1 5/2 3 4"}, "with input rank 1"),
        (
            "Add",
            {"constant_along": "scalar/channels", "constant_rank": "higher/lower"},
            "with a higher-rank one-element constant",
        ),
    ],
)
def test_a_simplest_value_is_named_where_ordinary_layers_are_right(op, features, words):
    assert title(decided(cause(op), **features)) == f"{op} can give wrong values {words}"


def test_a_step_for_which_any_op_will_do_is_not_blamed():
    found = pair(cause("MaxPool", kernel="gt1/1", ceil_mode="1/absent"), cause("Dropout"))
    found.trigger.steps[0].is_any_op = True
    reword(found)
    assert found.title == "Dropout can give wrong values"
    assert found.explanation == "It was seen for a node of any op, followed by Dropout."


@pytest.mark.parametrize(
    ("kind", "output", "passes", "words"),
    [
        (Kind.WRONG_VALUE, 1, [], "MaxPool can give wrong Indices"),
        (Kind.WRONG_SHAPE, 1, [], "MaxPool can give Indices of the wrong shape with ceil_mode=1"),
        (Kind.WRONG_VALUE, 1, ["fuse_it"], "fuse_it can change the Indices of MaxPool"),
        (Kind.WRONG_VALUE, 0, [], "MaxPool can give wrong values with the Indices output"),
    ],
)
def test_a_further_output_is_named_if_the_first_is_right(kind, output, passes, words):
    more = {"ceil_mode": "1/absent"} if kind is Kind.WRONG_SHAPE else {}
    assert title(cause("MaxPool", kind, f"output {output} has", passes, indices="yes/no", **more)) == words


def test_beside_quantized_weights_a_zero_point_says_whose_it_is():
    def named(**features):
        return title(pair(cause("DequantizeLinear", qdq_zeros="nonzero/0"), cause("Conv", **features)))

    assert "a nonzero activation zero point" in named(weight_type="uint8/float")
    assert named().endswith("with a nonzero zero point")


def test_a_second_telling_condition_goes_before_the_reason():
    reason = "the weights must have the type of the first input"
    needs = {"symbolic": "yes/no", "auto_pad": "SAME_UPPER SAME_LOWER/absent"}
    assert title(cause("Conv", Kind.ERROR, reason, **needs)).endswith("dimensions and auto_pad=SAME_*")


def test_why_a_result_is_invalid_is_told_only_for_want_of_a_condition():
    def named(**features):
        return title(
            cause("Squeeze", Kind.INVALID_OUTPUT, "no axis may be listed twice", ["fuse"], **features)
        )

    assert named().endswith("listed twice") and named(squeeze_axes="negative/given").endswith("negative axes")


def test_a_result_that_only_refuses_an_input_is_said_to_change_the_inputs():
    message = "the result refuses the original's input: 'x' must now be float[2]"
    found = cause("Expand", Kind.INVALID_OUTPUT, message, ["fuse"], symbolic="yes/no")
    assert title(found) == "fuse can change the graph inputs of Expand with symbolic dimensions"


def test_an_error_that_needs_nothing_is_told_with_what_it_was_never_seen_without():
    def named(**features):
        found = replace(cause("Conv", Kind.ERROR, bias="yes/", **features), signature="no")
        found.trigger.steps[0].features["bias"].unclear = ["no"]
        return title(found)

    assert named().endswith("(seen with a bias)") and named(group="gt1/absent").endswith(
        "fail with group > 1"
    )


def test_symbolic_dimensions_that_only_got_past_another_error_are_not_named():
    needs = {"grid_reach": "huge/inside", "symbolic": "yes/"}
    assert "symbolic" not in title(decided(cause("GridSample"), **needs))
    assert "symbolic" in title(replace(cause("GridSample", symbolic="yes/"), learnt=False))


def test_a_condition_that_another_way_may_have_in_other_words_is_still_told():
    found = cause("Pad", dtype="float16/float32")
    other = cause("Pad", dtype="float16/float32")
    found.trigger.steps[0].conditions = ["empty_result"]
    assert "an empty result" in title(replace(found, ways=[other]))


def test_a_parallel_node_gives_way_to_the_use_of_its_output():
    found = pair(cause("Conv", output_use="exposed/once"), cause("Add"))
    found.trigger.steps.append(StepTrigger(ops=["Conv"]))
    assert title(found).endswith("output also a graph output")


def test_what_nearly_every_layer_has_is_no_condition():
    found = cause("Resize", resize_direction="up down both/same", antialias="1/absent")
    assert title(found) == "Resize can give wrong values with antialias=1"


def test_a_limit_on_a_count_is_told_with_its_threshold():
    found = cause("Conv", group="gt1/absent")
    found.trigger.steps[0].conditions = ["ragged_groups"]
    found.trigger.steps[0].at_least = {"output_channels": 9}
    assert title(found).endswith("group > 1 and over 8 filters per group, no multiple of 8")


def test_a_rank_that_only_gives_another_need_room_is_not_named():
    def named(ranks):
        found = cause("Conv", rank=ranks, dilations="gt1/absent")
        found.trigger.steps[0].features["dilations"].decisive = True
        return title(found)

    assert "spatial" not in named("4 5/3") and "3 spatial axes" in named("5/3 4")


def test_a_need_of_the_example_alone_is_not_named():
    found = cause("Resize", resize_sizes="yes/no", antialias="1/absent")
    found.trigger.steps[0].features["resize_sizes"].incidental = True
    reword(found)
    assert "antialias=1" in found.title and "sizes" not in found.title + found.explanation


def test_a_non_constant_operand_is_named_although_it_comes_with_which_one():
    found = cause("Slice", constants="input/initializer", stored_apart="fourth/all second")
    found.trigger.steps[0].features["constants"].incidental = True
    assert title(found).endswith("with non-constant axes")
    found.trigger.steps[0].features["stored_apart"].incidental = True
    assert "constant" not in title(found)


def test_a_misreading_of_the_values_alone_says_that_the_shape_is_right():
    misread = replace(cause("Pad"), misreading="ignored-crops", behaves_as_if="so", misreads_only_values=True)
    assert title(misread) == "Pad ignores negative pads, though the shape is right"


def test_an_input_of_the_only_op_is_told_without_that_op():
    found = cause("Conv", empty_names="yes/no")
    found.trigger.steps[0].features["empty_names"].exactly = {"yes": 'Conv\'s B set to ""'}
    assert title(found) == 'Conv can give wrong values with B set to ""'


def test_a_size_that_only_gives_another_need_room_is_not_named():
    found = cause("GridSample", grid_reach="huge/inside", batch="gt1/1")
    found.trigger.steps[0].features["grid_reach"].decisive = True
    reword(found)
    assert "huge" in found.title and "batch" not in found.title + found.explanation


def test_a_fault_that_any_renaming_hides_is_not_blamed_on_names():
    def by(*names):
        return title(replace(cause("Slice", Kind.CRASH), sighting=ByNames([*names])))

    assert by("x", "x_min") == "Slice can crash with tensors named x and x_min"
    assert by("x", "starts", "ends", "y") == "Slice can crash"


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


def test_a_feature_names_only_values_that_it_has():
    for id, feature in FEATURES.items():
        named = {value for values in feature.phrases for value in values.split()}
        assert named | feature.unusual <= {*feature.values} or id == "opset", id
        assert feature.as_common_as_simplest in (None, *feature.values), id
        assert feature.nearly_always <= {*feature.values}, id


def test_features_and_misreadings_name_only_features_that_exist():
    for id, feature in FEATURES.items():
        assert {*feature.implies} <= FEATURES.keys(), id
        assert feature.brought_about_by in ("", *FEATURES), id
    for name, misreading in MISREADINGS.items():
        assert {*misreading.implies, *misreading.mentions} <= FEATURES.keys(), name


def test_shorter_words_replace_only_words_that_are_in_use():
    in_use = {words for feature in FEATURES.values() for words in (feature.words, *feature.phrases.values())}
    assert {*SHORTER_WORDS, *WITHOUT_THE_OP} <= in_use
    assert SHORT_NAMES.keys() <= DRAWN.keys()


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
    assert "lowest" in finding["title"] and "negative" not in finding["title"]
    assert finding["severity"] == "low"


@pytest.mark.campaign
def test_a_fault_of_every_empty_result_says_so(command, with_body):
    with_body("if not (ys := right(model, inputs))[0].size: return [ys[0].astype('int16')]")
    findings = command("run --target target.py --jobs 1 --json --seed 1 --pattern pad --cases 1000").findings
    assert {("an empty result" in f["title"], f["severity"]) for f in findings} == {(True, "low")}


def test_a_title_does_not_repeat_what_its_condition_says():
    conv = cause("Conv", padding="some/absent all0")
    conv.trigger.steps[0].conditions = ["uneven_pads"]
    assert title(conv) == "Conv can give wrong values with uneven pads"


def test_after_a_pad_a_title_says_whose_pads_matter():
    pool = cause("AveragePool", padding="some/absent all0")
    pool.trigger.steps[0].after = [0]
    pool.trigger = Trigger(steps=[StepTrigger(ops=["Pad"]), *pool.trigger.steps], main=1)
    assert title(pool) == "Pad→AveragePool can give wrong values with pads on the AveragePool"


def pair(first, second):
    """The cause of a rewrite of two ops in a row, of which the second is the main one."""
    second.trigger.steps[0].after = [0]
    second.trigger = Trigger(steps=[*first.trigger.steps, *second.trigger.steps], main=1)
    return second


def test_a_need_of_two_steps_is_told_with_each_step():
    both = pair(*(cause("Conv", bias="yes/no") for _ in range(2)))
    assert title(both).endswith("with a bias on each Conv")


def test_a_need_of_one_of_two_equal_ops_says_which():
    assert title(pair(cause("Conv"), cause("Conv", group="gt1/absent"))).endswith("on the second Conv")


def test_which_of_two_equal_ops_is_left_out_sooner_than_the_pass():
    twice = pair(cause("Conv"), cause("Conv", group="gt1/absent", passes=["fuse_it" * 7]))
    assert title(twice) == f"{'fuse_it' * 7} can change the result of Conv→Conv with group > 1"


def test_steps_that_only_meet_later_are_not_told_as_a_chain():
    meeting = cause("Add")
    steps = [StepTrigger(ops=["Relu"]), StepTrigger(ops=["Tanh"]), StepTrigger(ops=["Add"], after=[0, 1])]
    meeting.trigger = Trigger(steps=steps, main=2)
    reword(meeting)
    assert (
        meeting.title.startswith("Relu+Tanh→Add") and "Relu and Tanh, followed by Add" in meeting.explanation
    )


def test_a_rewrite_is_not_blamed_on_the_rule_of_an_op_that_nothing_points_at():
    def rule(first, second):
        return broken_rule(pair(first, second).trigger, Kind.WRONG_VALUE, by_rewrite=True)

    assert rule(cause("HardSigmoid"), cause("Mul")) == RULE_OF_A_REWRITE
    assert rule(cause("Pad"), cause("MaxPool")) != RULE_OF_A_REWRITE
    assert rule(cause("Relu"), cause("MaxPool", ceil_mode="1/absent")) == RULE_OF_A_REWRITE


@pytest.mark.parametrize("overflows", [False, True])
def test_a_sign_that_only_makes_a_cast_overflow_is_not_named(overflows):
    found = decided(cause("Cast"), cast_to_integer="yes/no", data="negative mixed/positive")
    if overflows:
        found.trigger.steps[0].features["cast_to_integer"].exactly = {"yes": "an overflow"}
    assert ("negative inputs" in title(found)) != overflows


def test_the_padded_axis_is_not_named_beside_axes_that_are_out_of_order():
    found = decided(cause("Pad"), pad_on_planes="yes/no", pad_unsorted="yes/no")
    assert title(found).endswith("values with axes not in ascending order")


def test_a_kernel_of_1_is_not_named_beside_negative_same_padding():
    found = cause(kernel="1/gt1")
    found.trigger.steps[0].conditions = ["negative_same"]
    assert title(found).endswith("values with negative SAME padding")


def test_a_pad_that_auto_pad_makes_is_called_so():
    found = cause(auto_pad="SAME_UPPER SAME_LOWER/absent", dilations="gt1/absent")
    found.trigger.steps[0].conditions = ["pad_reaches_kernel"]
    assert title(found).endswith("with a SAME pad >= the kernel size and dilations > 1")


@pytest.mark.parametrize(("is_any_op", "words"), [(False, "of unknown rank"), (True, "of dynamic length")])
def test_the_reshape_that_hides_a_rank_is_named_if_any_op_may_follow(is_any_op, words):
    found = cause(open_axes="rank/all_but_channels")
    found.trigger.steps[0].is_any_op = is_any_op
    assert title(found).endswith(words)


def test_duplicates_are_named_although_any_op_may_read_one():
    found, ops = cause("Relu"), ["Relu", "Tanh"]
    found.trigger.steps = [StepTrigger(ops=ops, is_twin=True) for _ in range(3)]
    found.trigger.steps.insert(2, StepTrigger(ops=ops, is_any_op=True, after=[1]))
    found.example_ops = ["Tanh", "Tanh", "Relu", "Tanh"]
    assert title(found).endswith("with 3 duplicate nodes")
    assert [step.ops[0] for step in as_told(found).trigger.steps] == found.example_ops


def test_a_title_has_room_for_a_pad_mode_beside_a_value_and_opsets():
    found = cause("Pad", pad_mode="edge reflect/absent", pad_value="0 other/absent", opset="9 10/11 13")
    assert "with mode != constant and an explicit fill value" in title(found)


@pytest.mark.parametrize(
    ("misreading", "op", "features", "words"),
    [
        ("grid-always-linear", "GridSample", {"grid_mode": "cubic/absent"}, "treats mode=cubic as linear"),
        ("nearest-as-floor", "Resize", {"nearest_mode": "absent/floor"}, "defaults nearest_mode to floor"),
    ],
)
def test_a_title_names_only_the_modes_that_were_mistaken(misreading, op, features, words):
    found = replace(cause(op, **features), misreading=misreading, behaves_as_if="so")
    assert title(found) == f"{op} {words}"


def test_a_need_does_not_give_way_to_a_form_that_could_not_be_varied():
    found = cause("Reshape", symbolic="yes/no", open_axes="rank/")
    found.trigger.steps[0].features["open_axes"].unclear = ["all_but_channels"]
    reword(found)
    assert "symbolic dimensions" in found.title and "seen only with" not in found.explanation


def test_every_shipped_entry_can_be_worded_anew():
    for entry in Corpus(Path(__file__).parents[2] / "corpus").entries():
        assert explanation(entry.finding)


def test_a_silent_fault_names_no_rank_if_none_was_right():
    found = cause("Resize", rank="5/", resize_axes="given negative/")
    found.trigger.steps[0].features["rank"].unclear = ["3", "4"]
    assert title(found) == "Resize can give wrong values (seen with axes given)"


def test_narrower_words_stand_for_values_that_add_nothing_to_say():
    found = cause("BatchNormalization", own_types="statistics both/none")
    found.trigger.steps[0].features["own_types"].exactly = {"statistics": "float64 mean and var"}
    assert title(found).endswith("with float64 mean and var")


def test_each_mode_for_all_is_of_a_feature_of_its_op():
    for misreading in MISREADINGS.values():
        if misreading.one_mode:
            id, _ = misreading.one_mode
            assert any(FEATURES[id] in DRAWN[op].features for op in misreading.ops)


@pytest.mark.parametrize(
    ("op", "features", "ending"),
    [
        ("Pad", {"opset": "5 6 7 8 9 10/11 12 13"}, "values before opset 11"),
        ("Pad", {"opset": "7 8 9 10/5 6 11 12 13"}, "values at opsets 7-10"),
        ("Flatten", {"rank": "2/3 4 5", "data": "empty/positive"}, "values with an empty input"),
        ("QuantizeLinear", {"qdq_half_scales": "yes/no", "dtype": "float16/float32"}, "with float16 scales"),
    ],
)
def test_a_title_states_no_limit_that_is_only_the_examples(op, features, ending):
    assert title(cause(op, **features)).endswith(ending)


def test_the_highest_rank_that_is_tried_is_no_limit():
    trigger = cause("Relu", rank="3 4 5/1 2").trigger
    assert exact_phrase(trigger, Key(0, FEATURES["rank"]), ["3", "4", "5"]) == "input rank >= 3"


def test_a_value_that_fails_otherwise_makes_no_condition_of_the_usual_ones():
    found = cause("Split", split_parts="2/1", split_axis="negative/absent")
    found.trigger.steps[0].features["split_parts"].other_faults = ["gt2"]
    assert "parts" not in title(found)


def test_a_condition_does_not_repeat_the_misreading():
    found = cause("Upsample", upsample_planes="yes/no")
    found = replace(found, misreading="ignored-plane-scales", behaves_as_if="so")
    assert title(found) == "Upsample ignores the batch and channel scales"


def test_a_step_that_shares_weights_is_not_called_parallel():
    found = cause("ConvTranspose", shared_weights="yes/no")
    found.trigger.steps.append(StepTrigger(ops=["Conv"]))
    assert title(found).endswith("values with weights shared with a Conv node")


@pytest.mark.parametrize(("rank", "words"), [(3, "1 spatial axis"), (5, "3 spatial axes")])
def test_of_the_ranks_on_both_sides_of_images_the_examples_is_named(rank, words):
    found = cause("Conv", rank="3 5/4")
    found.trigger.example_rank = rank
    assert title(found).endswith(f"with {words}")


def unclear(found, **features):
    """The cause, in which some values of these features were tried and told nothing."""
    for id, values in features.items():
        found.trigger.steps[found.trigger.main].features[id].unclear = values.split()
    return found


@pytest.mark.parametrize(("right", "is_named"), [("nearest", False), ("linear", True), ("absent", True)])
def test_a_mode_is_a_condition_only_if_the_default_was_right(right, is_named):
    found = cause("GridSample", grid_reach="huge/inside", grid_mode=f"cubic/{right}")
    assert ("cubic" in title(found)) == is_named


def test_what_was_never_seen_right_is_told_as_an_observation():
    found = unclear(cause("MaxPool", Kind.CRASH, rank="5/"), rank="3 4")
    reword(found)
    assert found.title == "MaxPool can crash (seen with 3 spatial axes)"
    assert "though that may not be needed" in found.explanation


def test_words_do_not_rule_out_a_simpler_value_that_was_tried_in_vain():
    def found():
        return cause("Pad", pad_amounts="both_signs/all0 positive")

    assert title(found()).endswith("pads of both signs")
    assert title(unclear(found(), pad_amounts="negative")).endswith("with negative pads")


def test_a_small_size_is_a_condition_only_if_it_cured_one_node():
    assert "kernel" not in title(cause("Conv", kernel="1/gt1"))
    assert "kernel" not in title(pair(decided(cause("Conv"), kernel="1/gt1"), cause("PRelu")))
    assert "rank" not in title(pair(cause("Reshape"), decided(cause("Reshape"), rank="1 2/3 4 5")))
    assert "1 spatial axis" in title(pair(cause("Conv"), decided(cause("Resize"), rank="3/4")))


def test_what_only_brings_an_empty_tensor_about_is_not_named():
    crop = cause("Pad", pad_amounts="negative/all0 positive")
    crop.trigger.steps[0].conditions = ["empty_result"]
    assert title(crop).endswith("values with an empty result")
    concat = decided(cause("Concat"), data="empty/positive", concat_axis="0 negative/1")
    assert title(concat).endswith("values with an empty input")


def test_the_rank_of_images_is_no_condition_but_limits_a_misreading():
    found = replace(decided(cause(), rank="4/3 5"), misreading="ignored-pads", behaves_as_if="so")
    assert title(found) == "MaxPool can ignore pads"


def test_the_conditions_of_a_misreading_stand_before_it():
    found = replace(decided(cause(), rank="5/3 4"), misreading="ignored-pads", behaves_as_if="so")
    assert title(found) == "MaxPool with 3 spatial axes ignores pads"


def test_what_only_lets_a_misreading_show_is_not_named():
    found = replace(cause("Pad", pad_unsorted="yes/no"), misreading="ignored-pad-axes", behaves_as_if="so")
    assert title(found) == "Pad ignores the axes input"


def test_a_way_with_another_symptom_does_not_widen_a_title():
    found = cause("Resize", Kind.WRONG_SHAPE, rank="3/4", resize_sizes="yes/no")
    other = cause("Resize", rank="4/", resize_sizes="yes/no")
    assert "1 spatial axis" in title(replace(found, ways=[other]))


@pytest.mark.parametrize(
    ("ops", "after", "words"),
    [
        (
            "Min Min Min Min",
            [[], [0], [], [2]],
            "Min→Min can give wrong values with 2 such chains on one input",
        ),
        ("Elu Min Max Abs", [[], [0], [], [2]], "Max→Abs can give wrong values with a parallel Elu→Min"),
        ("Min Min Min", [[], [], []], "Min can give wrong values with 3 such nodes on one input"),
    ],
)
def test_other_branches_are_told_as_they_are_wired(ops, after, words):
    steps = [StepTrigger(ops=[op], after=reads) for op, reads in zip(ops.split(), after, strict=True)]
    trigger = Trigger(steps=steps, main=len(steps) - 1, example_inputs=1)
    assert title(replace(cause(), trigger=trigger)) == words
    trigger.example_inputs = 2
    assert title(replace(cause(), trigger=trigger)) == words.replace("on one input", "in parallel")


def test_a_branch_of_any_op_is_told_by_what_it_reads():
    found = pair(cause("Gemm"), cause("Mul"))
    found.trigger.steps.append(StepTrigger(ops=["Relu"], is_any_op=True, after=[0]))
    assert title(found).endswith("with a second consumer on the Gemm")


def test_a_difference_between_two_nodes_is_not_put_on_one():
    found = cause("InstanceNormalization", epsilons_differ="yes/no")
    found.trigger.steps.append(StepTrigger(ops=["InstanceNormalization"]))
    assert title(found).endswith("values with different epsilons in two nodes")


def test_duplicates_of_nearly_any_op_are_not_blamed_on_some():
    steps = [StepTrigger(ops=["Relu", "Tanh", "Elu", "Abs", "Neg"], is_twin=True) for _ in range(3)]
    assert title(replace(cause(), trigger=Trigger(steps=steps))).startswith("A model can")


def test_a_failure_without_a_reason_is_quoted_only_for_want_of_a_condition():
    message = "RuntimeError: the module gave no output" + NO_REASON
    assert title(cause("Resize", Kind.ERROR, message)).endswith("fail: the module gave no output")
    assert title(cause("Resize", Kind.ERROR, message, antialias="1/absent")).endswith("antialias=1")


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("Broadcasting 256,F32 0, 1, 2, 3, 4, 5, 6, 7... to [1]", "Broadcasting 256,F32 to [1]"),
        ("Trying to substitute a 1,F32🟰 1,F32  by 2,F32", "Trying to substitute a 1,F32 by 2,F32"),
        ("InternalError: Check failed: b != 0 (0 vs. 0) : Divide by zero", "Divide by zero"),
        ("Check failed: a == b (2 vs. 1) : ErrorContext(fn=main, param=x)", "assertion a == b"),
    ],
)
def test_a_reason_is_quoted_without_the_values_that_it_prints(message, reason):
    assert reason_of(message) == reason


def test_a_reason_is_cut_short_only_if_the_title_has_nothing_else():
    message = "assertion `" + " && ".join(["sizes.are_equal()"] * 8) + "` failed"
    assert title(cause("Pad", Kind.ERROR, message)).startswith("Pad can fail: assertion sizes.are_equal() &&")
    assert title(cause("Pad", Kind.ERROR, message)).endswith("…")
    assert title(cause("Pad", Kind.ERROR, message, dtype="int8/float32")).endswith("int8 data")


def test_an_error_s_only_guess_goes_before_the_end_of_its_reason():
    found = cause("Conv", Kind.ERROR, "x " * 40, bias="yes/", constants="node/", stored_apart="third/")
    found = replace(unclear(found, bias="no", constants="initializer"), signature="x")
    assert title(found).startswith("Conv can fail (seen with B from a Constant node): x x")


def test_the_only_setting_that_cured_the_example_is_told_even_if_in_doubt():
    found = decided(cause("BatchNormalization"), training="yes/no")
    found.trigger.steps[0].features["training"].incidental = True
    assert title(found).endswith("(seen with training_mode=1)")


def test_a_type_that_could_not_be_done_without_is_told_as_an_observation():
    found = unclear(cause("PRelu", dtype="float16/", data="negative/positive"), dtype="float32")
    assert title(found).endswith("(seen with float16 data)")


def test_an_incidental_rank_is_no_limit_of_what_was_tested():
    found = unclear(cause("Resize", rank="5/"), rank="3 4")
    found.trigger.steps[0].features["rank"].incidental = True
    assert "spatial" not in explanation(found)


def test_conditions_take_fewer_words_before_one_is_left_out():
    found = pair(cause("Conv"), cause("Add", constant_along="width height batch/scalar channels"))
    found.trigger.steps[0].conditions = ["one_position"]
    assert title(found).endswith("with a one-pixel output and a constant along a non-channel axis")


def test_a_row_of_one_op_takes_fewer_words_before_a_condition_loses_its_node():
    steps = [StepTrigger(ops=["Reshape"], after=[*range(i)]) for i in range(3)]
    steps[0].conditions = ["reshape_keeps_shape"]
    found = cause(kind=Kind.INVALID_OUTPUT, message="the result needs an input", passes="ab")
    found.trigger = Trigger(steps=steps, main=2)
    assert title(found).endswith("of 3 Reshape nodes with an unchanged shape on the first")


def test_conditions_in_one_place_name_it_once():
    found = cause("Reshape", shape_has_zero="yes/no", shape_has_minus_one="yes/no")
    assert title(found).endswith("with a 0 and a -1 in the shape")


def test_a_tangle_of_alternatives_is_told_by_what_they_share():
    found = cause("Reshape", shape_from_input="gathered unpacked ranged/no sliced")
    assert title(found).endswith("with a shape computed from Shape")


def test_the_op_of_a_way_is_named_only_if_the_title_has_that_way_s_conditions():
    assert title(replace(cause("MatMul"), ways=[cause("Gemm")])).startswith("MatMul/Gemm can")
    assert title(replace(cause("MatMul"), ways=[cause("Gemm", dtype="float16/float32")])).startswith(
        "MatMul can"
    )


def test_a_mode_that_another_way_does_without_is_not_named():
    found = cause("GridSample", grid_reach="huge/inside", grid_mode="cubic/absent nearest")
    way = unclear(
        cause("GridSample", grid_reach="huge/inside", grid_mode="cubic/nearest"), grid_mode="absent"
    )
    way.trigger.steps[0].features["grid_mode"].incidental = True
    assert title(replace(found, ways=[way])).endswith("with a huge coordinate")


def test_a_misreading_names_an_unusual_form_that_it_needs():
    found = cause("Resize", resize_planes="yes/no")
    assert "channel axis" in title(replace(found, misreading="same-length-copied", behaves_as_if="so"))


def test_findings_with_the_same_conditions_are_told_apart_by_what_was_seen():
    twin = cause(message="output 0 has 2 instead of 1 at [0, 0]", ceil_mode="1/absent")
    reword(twin)
    set_apart(twin, [twin.title])
    assert twin.title == title(twin) == "MaxPool can give wrong values with ceil_mode=1: 2 instead of 1"


def test_a_misreading_s_title_is_widened_only_by_the_ways_that_it_predicts():
    def resize(mode, misreading):
        return replace(cause("Resize", resize_transform=f"{mode}/half_pixel"), misreading=misreading)

    found = resize("tf_crop_and_resize", "same-length-copied")
    for misreading, is_named in (("same-length-copied", True), ("same-shape-copied", False), (None, False)):
        widened = replace(found, ways=[resize("asymmetric", misreading)])
        assert ("asymmetric" in title(widened)) == is_named
