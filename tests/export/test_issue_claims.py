"""What a bug report says beside its script: each claim has evidence, and names what it is about."""

import numpy as np
import onnx
import pytest

from padfuzz.export import as_one_text, text
from padfuzz.export.issue.assertions import OF_THE_INPUTS, against_answers
from padfuzz.interpreter import Value
from padfuzz.judge.validity import refused_input
from padfuzz.judge.verdict import Kind, Oracle, Status, Verdict
from padfuzz.model.differences import CaseDifference
from padfuzz.ops import OPS
from padfuzz.store.finding import OrdinaryExample
from padfuzz.triage.evidence import ByNames, StoredCase
from padfuzz.triage.trigger import Constraint, StepTrigger, Trigger

HEAD = '<ir_version: 9, opset_import: ["" : 19]>'
POOL = HEAD + "g (float[1,1,2] x) => (float[?,?,?] y) { y = MaxPool <kernel_shape = [1]> (x) }"


def needing(fails, harmless, **more):
    return Constraint(fails.split(), harmless.split(), needed=True, **more)


def one_step(op, **features):
    return Trigger(steps=[StepTrigger(ops=[op], features=features)])


def rewritten(kind, message, text):
    after = onnx.parser.parse_model(HEAD + text).SerializeToString()
    return Verdict(Status.MISMATCHED, Kind(kind), message, after=after)


@pytest.fixture
def issue(entry_of):
    return lambda *arguments, **facts: as_one_text(entry_of(*arguments, **facts), "issue")


def test_each_condition_is_told_with_its_node(issue):
    pad = StepTrigger(ops=["Pad"], features={"pad_mode": needing("edge", "absent")})
    pool = StepTrigger(ops=["AveragePool", "MaxPool"], after=[0])
    opsets = needing("11 12", "13 19 22 18 14 15", unclear=["10"], seen_right=["13"])
    pool.features = {"ceil_mode": needing("1", "absent"), "opset": opsets}
    report = issue("tvm", verdict="wrong-value", trigger=Trigger(steps=[pad, pool], main=1))
    assert "- on the MaxPool: ceil_mode=1\n" in report and "- on the Pad: mode" in report
    assert "- opsets 11-12 (not at opset 13; nothing is known of earlier ones)" in report
    assert "with AveragePool in place of the MaxPool" in report


def test_twins_are_said_to_take_another_op_only_together(issue):
    twins = [StepTrigger(ops=["MaxPool", "AveragePool"], is_twin=True) for _ in range(2)]
    report = issue("tvm", verdict="wrong-value", trigger=Trigger(steps=twins))
    assert report.count("also seen") == 1 and "AveragePool as the op of the duplicate nodes" in report


@pytest.mark.parametrize(("alpha", "is_told"), [(0.5, False), (0.25, True)])
def test_what_only_keeps_two_nodes_equal_is_no_condition(alpha, is_told, issue):
    model = f"""g (float[1,1,2] x) => (float[?,?,?] y, float[?,?,?] z) {{
        y = Elu <alpha = 0.5> (x)
        z = Elu <alpha = {alpha}> (x)
    }}"""
    (feature,) = OPS["Elu"].features
    first = StepTrigger(ops=["Elu"], features={feature.id: needing(feature.values[-1], "absent")})
    trigger = Trigger(steps=[first, StepTrigger(ops=["Elu"])])
    assert ("on the first Elu" in issue("tvm", HEAD + model, verdict="error", trigger=trigger)) == is_told


def test_a_wrongly_inferred_shape_is_told_with_its_op(issue):
    report = issue("onnxslim", POOL, verdict="error", trigger=one_step("MaxPool"), misinferred="MaxPool")
    assert "infers a wrong shape for the output of the MaxPool" in report


def test_each_contrast_is_an_edit_of_the_script(issue):
    contrasts = [
        CaseDifference("attribute", "ceil_mode", "1", "y"),
        CaseDifference("shape", "x", "[1, 1, 3]"),
        CaseDifference("types", "float32", "float64"),
    ]
    facts = {"verdict": "wrong-value", "trigger": one_step("MaxPool"), "contrasts": contrasts}
    assert (
        "any one of these changes:\n\n- `ceil_mode=1` on the MaxPool\n"
        "- `x` of shape [1, 1, 3]\n- float64 in place of float32\n"
    ) in issue("tvm", POOL, **facts)
    assert "came out right" not in issue("tvm", POOL, varies=True, **facts)


@pytest.mark.parametrize(
    ("kind", "passes", "function", "said"),
    [
        ("error", ["Fuse"], "log", "The exception comes from `a/b.py:7` in `log`."),
        ("wrong-value", [], "pool", "The variations that fail all run `a/b.py:7` in `pool`"),
        ("wrong-value", [], "parse_attributes", None),
        ("wrong-value", ["Fuse"], "Fuse.check", "The code of `Fuse` is in `a/b.py`."),
        ("wrong-value", ["Fuse"], "Folding.log", None),
    ],
)
def test_a_place_in_the_source_is_given_as_far_as_there_is_evidence(kind, passes, function, said, issue):
    report = issue("tvm", POOL, verdict=kind, passes=passes, source=f"a/b.py:7 in {function}")
    assert said in report if said else "b.py" not in report


def test_the_spec_is_quoted_on_what_the_fault_needs(issue):
    model = """g (float16[2,1] x) => (float16[?,?] y) <float16[1] one = {15360}> {
        y, mean, variance = BatchNormalization <training_mode = 1> (x, one, one, one, one)
    }"""
    trigger = one_step(
        "BatchNormalization", training=needing("yes", "no"), dtype=needing("float16", "float32")
    )
    report = issue("tvm", HEAD + model, {"x": np.float16([[1], [3]])}, verdict="wrong-value", trigger=trigger)
    of_the_attribute, of_the_type = [
        line.removeprefix("> ") for line in report.splitlines() if line.startswith("> ")
    ]
    schema = onnx.defs.get_schema("BatchNormalization", 19)
    assert "float16" in of_the_type and of_the_type in " ".join(schema.doc.split())
    assert of_the_attribute == schema.attributes["training_mode"].description
    assert "between the nodes" not in report  # Nothing reads the running statistics.


def test_an_invalid_result_is_told_with_what_it_has_lost(issue):
    twins = "g (float[1,1,2] x) => (float[?,?,?] y, float[?,?,?] z) { y = Relu (x) z = Relu (x) }"
    result = "g (float[1,1,2] x) => (float[] y, float[?,?,?] z) { y = Relu (x) z = Identity (y_1) }"
    report = issue(
        "onnxscript", HEAD + twins, verdict=rewritten("invalid-output", "a rule is broken", result)
    )
    assert "The Relu nodes that give `y` and `z` have equal inputs and attributes." in report
    assert "The graph output `y` has lost the shape" in report and "output `z` has lost" not in report
    assert "It reads `y_1`, which no node" in report
    assert "`onnx.checker` rejects it" in report and "What is wrong with it" not in report


def test_nodes_are_not_called_duplicates_for_having_equal_weights(issue):
    model = """g (float[1] x) => (float[?] y, float[?] z) <float[1] a = {1}, float[1] b = {1}> {
        y = Mul (x, a)
        z = Mul (x, b)
    }"""
    assert "equal inputs" not in issue("tvm", HEAD + model, {"x": np.float32([1])}, verdict="error")


def test_a_shape_that_the_result_declares_wrongly_is_named(issue):
    model = "g (float[1,1,2] x) => (float[?,?,?] y) { t = Relu (x) y = Relu (t) }"
    result = "g (float[1,1,2] x) => (float[1,n,2] y) <float[1,2,n] t> { t = Relu (x) y = Relu (t) }"
    report = issue("onnxslim", HEAD + model, verdict=rewritten("invalid-output", "seen", result))
    assert "It declares `t` with the shape [1, 2, ?], which should be [1, 1, 2]." in report
    assert "It declares `y`" not in report


def test_a_tensor_is_another_once_a_node_before_it_has_changed(issue):
    model = "g (float[1,1,2] x) => (float[?,?,?] y) { s = Transpose (x) t = Relu (s) y = Transpose (t) }"
    result = (
        "g (float[1,1,2] x) => (float[?,?,?] y) <float[1,1,2] t> { s = Abs (x) t = Relu (s) y = Abs (t) }"
    )
    report = issue("onnxslim", HEAD + model, verdict=rewritten("invalid-output", "seen", result))
    assert "It declares" not in report


def test_a_result_that_only_refuses_an_input_is_not_called_invalid(issue):
    result = onnx.parser.parse_model(POOL.replace("1,1,2", "1,1,3"))
    message = refused_input(result, {"x": np.zeros((1, 1, 2), "float32")})
    report = issue("onnxslim", POOL, verdict="invalid-output", message=message)
    assert "into one that no longer takes the same inputs" in report


def test_a_result_is_not_faulted_for_lacking_an_input_that_it_does_not_need(issue):
    model = "g (float[1] x, float[1] w) => (float[?] y) { y = Add (x, w) }"
    verdict = rewritten("wrong-value", "seen", "g (float[1] x) => (float[?] y) { y = Identity (x) }")
    report = issue("onnxscript", HEAD + model, {"x": np.float32([1]), "w": np.float32([2])}, verdict=verdict)
    assert "y: float32[1] = [1.0]" in report.partition("## Actual")[2] and ".run(None, feeds)" in report


@pytest.mark.parametrize(("first", "is_explained"), [(-1.000001, True), (-5, False)])
def test_a_difference_that_looks_like_rounding_is_said_not_to_be(first, is_explained, issue):
    verdict = Verdict(Status.MISMATCHED, Kind.WRONG_VALUE, "seen", actual=[np.float32([[[first, -2]]])])
    assert ("nothing has to be rounded" in issue("tvm", POOL, verdict=verdict)) == is_explained


def test_a_right_runtime_is_said_to_give_the_output_only_if_no_other_is_right(issue):
    facts = {"verdict": "wrong-value", "right_on": ["onnx-reference 1.20.0"]}
    ambiguous = POOL.replace("19", "13").replace("[1]>", "[1], strides = [2], ceil_mode = 1>")
    assert "This is what onnx.reference 1.20.0 returns" in issue("tvm", POOL, **facts)
    report = issue("tvm", ambiguous, **facts)
    assert "onnx.reference 1.20.0 gives an output that the spec permits" in report
    assert report.count("Or, by another reading of the spec:") == 1


def test_an_error_of_the_script_s_own_is_not_called_the_target_s(issue):
    def summary(message):
        return issue("mnn", POOL, verdict="error", message=message).split("\n")[2]

    assert "raises" not in summary("RuntimeError: the converted model does not load")
    assert "raises" not in summary("RuntimeError: the module gave an output of negative size, with the shape")
    assert "MNN raises an error" in summary("TypeError: call to readMap meet a error")


@pytest.fixture
def with_a_layer(entry_of):
    """Makes an entry of one node. `sizes` are those of the input in its example and in its ordinary one."""

    def make(node, value, sizes=(1, 16), dtypes=("float", "float"), target="tvm"):
        def entry(size):
            graph = (
                f"g ({dtypes[0]}[{size}] x) => ({dtypes[1]}[?] y) <float scale = {{0.1}}> {{ y = {node} }}"
            )
            x = np.full(size, value, dtypes[0].replace("float", "float32"))
            return entry_of(target, HEAD + graph, {"x": x}, verdict="wrong-value")

        small, large = map(entry, sizes)
        small.finding.ordinary = OrdinaryExample(StoredCase.of(large.model, large.inputs), "1.0", "seen")
        return small

    return make


def has_a_larger_example(entry):
    return "## A larger example" in as_one_text(entry, "issue")


@pytest.mark.parametrize(("sizes", "is_shown"), [((1, 16), True), ((3, 16), True), ((1, 1), False)])
def test_a_larger_layer_is_shown_if_its_output_has_several_elements(sizes, is_shown, with_a_layer):
    assert has_a_larger_example(with_a_layer("Relu (x)", 1, sizes)) == is_shown


def test_a_larger_layer_is_left_out_if_its_right_outputs_are_not_stored(with_a_layer):
    entry = with_a_layer("Relu (x)", 1)
    entry.finding.measured = True
    assert entry.with_ordinary_example() is None


def test_sofie_s_script_builds_only_the_nodes_of_its_model(issue):
    report = issue("sofie", verdict="wrong-value")
    assert "ROperator_Pad<float>" in report and "(MaxPool, " in report and "Conv" not in report


@pytest.mark.parametrize(("target", "is_said"), [("onnxsim", True), ("onnxscript", False)])
def test_a_pass_is_called_off_by_default_only_if_the_script_turns_it_on(target, is_said, issue):
    assert ("off by default" in issue(target, POOL, verdict="error", run_with=["Fuse"])) == is_said


def test_a_long_result_is_only_counted_and_one_node_is_blamed(issue):
    chain = " ".join(f"t{i + 1} = Relu (t{i})" for i in range(30))
    result = f"g (float[1,1,2] x) => (float[?,?,?] y) {{ t0 = Relu (x) {chain} y = Relu (lost) }}"
    report = issue("onnxsim", POOL, verdict=rewritten("invalid-output", "Relu_7: a rule is broken", result))
    assert "The result has 32 nodes." in report and "t29" not in report and "Relu_7" not in report


def test_a_size_of_a_symbolic_axis_is_told_with_the_input_s(issue):
    result = "g (float[1,1,n] x) => (float[1,0,?] y) { y = MaxPool <kernel_shape = [1]> (x) }"
    model = POOL.replace("1,1,2", "1,1,n")
    shape = "[1, 1, 2] when `x` has the shape [1, 1, 2]."
    assert shape in issue("onnxslim", model, verdict=rewritten("invalid-output", "seen", result))
    report = issue("onnx-shape-inference", model, verdict="wrong-shape")
    assert "when `x` has the shape [1, 1, 2]" in report and "y: float32[1, 1, 2]\n" in report


def test_a_crash_names_the_converter_and_a_dated_release_is_no_local_build(issue):
    facts = {"verdict": "crash", "message": "killed by SIGSEGV", "fails_on": ["1.0.20250503"]}
    report = issue("ncnn", POOL, **facts)
    assert "ncnn or its converter pnnx crashes" in report
    assert "- ncnn 1.0.20250503\n" in report and "`pnnx<=20250503`" in report
    report = issue("ncnn", POOL, printed="pnnx was killed by signal 11", **facts)
    assert report.startswith("# pnnx: ") and "\npnnx crashes" in report
    assert "last output" not in report


def test_a_node_is_told_from_one_of_its_op_for_which_any_will_do(issue):
    second = StepTrigger(ops=["MaxPool"], after=[0], features={"ceil_mode": needing("1", "absent")})
    trigger = Trigger(steps=[StepTrigger(ops=["MaxPool"], is_any_op=True), second], main=1)
    report = issue("tvm", POOL, verdict="wrong-value", trigger=trigger)
    assert "- on the second MaxPool: ceil_mode=1" in report and "in place of the first MaxPool" in report


def test_an_open_point_of_the_spec_is_not_put_to_the_reader_as_a_question(issue):
    attributes = "kernel_shape = [1], strides = [2], ceil_mode = 1"
    model = HEAD + f"g (float[1,1,2] x) => (float[?,?,?] y) {{ y = MaxPool <{attributes}> (x) }}"
    assert "(What the spec leaves open: " in issue("tvm", model, verdict="wrong-value")


def test_a_larger_layer_says_so_if_only_the_small_one_fails_in_the_base(with_a_layer):
    entry = with_a_layer("Relu (x)", 1)
    entry.finding.shared_with = "onnxruntime 1.20.0"
    assert "Unlike the first model" not in as_one_text(entry, "issue")
    entry.finding.ordinary.right_on = ["onnxruntime 1.20.0"]
    assert "Unlike the first model, this one works in onnxruntime" in as_one_text(entry, "issue")


def test_optimizations_do_not_open_the_report_of_a_fault_that_needs_none(issue):
    opening = "With graph optimizations enabled"
    assert opening in issue("onnxruntime-opt", POOL, verdict="error")
    assert opening not in issue("onnxruntime-opt", POOL, verdict="error", shared_with="onnxruntime 1.0")


def test_outputs_that_follow_different_readings_are_wrong_together():
    answers = [[Value(np.float32([y])), Value(np.float32([y]))] for y in (0.5, 1)]
    mixed = [np.float32([0.5]), np.float32([1])]
    checks = against_answers(answers, mixed, Kind.WRONG_VALUE)
    for answer in answers:
        exec(checks, {"np": np, "outputs": [value.array for value in answer]})
    with pytest.raises(AssertionError, match="wrong-value"):
        exec(checks, {"np": np, "outputs": mixed})


def test_an_output_with_ties_may_still_round():
    right = Value(np.float32([8 / 7, 6]), np.full(2, 1e-6), np.float32([[8 / 7], [0]]))
    checks = against_answers([[right]], [np.float32([0, 6])], Kind.WRONG_VALUE)
    exec(checks, {"np": np, "outputs": [np.float32([8 / 7 + 5e-7, 0])]})
    with pytest.raises(AssertionError):
        exec(checks, {"np": np, "outputs": [np.float32([0, 6])]})


@pytest.mark.parametrize(("value", "is_shown"), [(255, False), (0, True), (7, True)])
def test_a_larger_layer_is_left_out_if_it_is_saturated(value, is_shown, with_a_layer):
    assert has_a_larger_example(with_a_layer("Identity (x)", value, dtypes=("uint8", "uint8"))) == is_shown


@pytest.mark.parametrize(("value", "is_shown"), [(0.15, False), (0.2, True)])
def test_a_larger_layer_is_left_out_if_it_has_a_rounding_tie(value, is_shown, with_a_layer):
    entry = with_a_layer("QuantizeLinear (x, scale)", value, dtypes=("float", "uint8"))
    assert has_a_larger_example(entry) == is_shown


@pytest.mark.parametrize(("rows", "columns"), [(40, 3), (18, 1)])
def test_an_output_of_many_or_short_rows_is_printed_in_few_lines(rows, columns, issue):
    model = HEAD + f"g (float[{rows},{columns}] x) => (float[?,?] y) {{ y = Relu (x) }}"
    report = issue("tvm", model, {"x": np.ones((rows, columns), "float32")}, verdict="wrong-value")
    assert report.partition("## Expected")[2].partition("## Actual")[0].count("\n") < 20


@pytest.mark.parametrize(("oracle", "is_hedged"), [(Oracle.ORIGINAL, True), (Oracle.INTERPRETER, False)])
def test_a_runtime_s_output_for_the_original_is_not_passed_off_as_right(oracle, is_hedged, entry_of):
    result = "g (float[1,1,2] x) => (float[?,?,?] y) { y = Neg (x) }"
    entry = entry_of("onnxsim", POOL, verdict=rewritten("wrong-value", "seen", result))
    entry.finding.oracle = oracle
    assert ("may itself be wrong" in as_one_text(entry, "issue")) == is_hedged


def test_a_wrong_further_output_is_named_without_the_rule_of_the_first(issue):
    model = POOL.replace("y)", "y, int64[?,?,?] at)").replace("y =", "y, at =")
    trigger = one_step("MaxPool", indices=needing("yes", "no"))
    report = issue("tvm", model, verdict="wrong-shape", message="output 1 has shape", trigger=trigger)
    assert "returns Indices of the wrong shape" in report and "pad_begin" not in report


def test_a_condition_on_some_operand_says_which_the_example_has(issue):
    model = HEAD + "g (float[1,1,2] x, float[1,1,1] w) => (float[?,?,?] y) { y = Conv (x, w) }"
    inputs = {"x": np.ones((1, 1, 2), "float32"), "w": np.ones((1, 1, 1), "float32")}
    trigger = one_step("Conv", constants=needing("input", "initializer"))
    assert "(in the example, Conv's W)" in issue("tvm", model, inputs, verdict="error", trigger=trigger)


def test_a_fault_that_needs_some_type_is_not_said_to_show_with_every_type(issue):
    def report(**features):
        trigger = one_step("Conv", dtype=Constraint(["float32", "float64"]), **features)
        return issue("tvm", verdict="error", trigger=trigger)

    assert "element type" in report() and "element type" not in report(weight_type=needing("int8", "float"))


def test_a_title_is_filed_with_the_condition_that_its_id_had_displaced(entry_of):
    entry = entry_of(
        "tvm", POOL, verdict="error", trigger=one_step("MaxPool", ceil_mode=needing("1", "absent"))
    )
    entry.finding.title = f"MaxPool can fail [{entry.finding.id[:8]}]"
    assert as_one_text(entry, "issue").startswith("# TVM: MaxPool can fail with ceil_mode=1")


def test_an_ambiguous_conversion_claims_no_wrong_output_and_quotes_the_newest_change(issue):
    model = POOL.replace("19", "13").replace(
        "MaxPool <", "AveragePool <pads = [0, 1], count_include_pad = 1, "
    )
    result = model.replace("13", "22")
    report = issue("onnx-version-converter", model, verdict="makes-ambiguous", graph_after=result)
    assert "no wrong output is claimed" in report and "start in the right padded region" in report
    newer, older = (POOL.replace("19", opset) for opset in ("22", "21"))
    report = issue("onnx-version-converter", newer, verdict="makes-ambiguous", graph_after=older)
    assert report.count("\nOnly [") == 1  # The older text has only the start of the newer one's line.


@pytest.mark.parametrize(("op", "is_said"), [("Max", True), ("Conv", False)])
def test_an_error_in_onnx_s_function_body_is_said_to_be_there(op, is_said, issue):
    model = "g (float[1,1,2] x) => (float[?,?,?] y) <int32[3] s = {1,1,1}> { y = CenterCropPad (x, s) }"
    report = issue("onnxruntime", HEAD + model, verdict="error", message=f"Fail: Optype ({op}) has two types")
    assert ("function body for CenterCropPad" in report) == is_said


def test_a_result_that_onnxruntime_has_no_kernel_for_is_not_called_invalid(issue):
    result = "g (float[1,1,2] x) => (float[?,?,?] y) { y = Identity (x) }"
    report = issue("onnxsim", POOL, verdict=rewritten("breaks-runtime", "9 : NOT_IMPLEMENTED", result))
    assert "onnxruntime has no kernel" in report and "A valid model" not in report
    assert "assert" not in report


def test_an_ambiguous_conversion_quotes_where_the_two_texts_differ(issue):
    model = """<ir_version: 6, opset_import: ["" : 11]>
    g (float[1,1,2] x) => (float[?,?,?] y) <float[1,1,2] w = {1,2}> {
        y = ConvTranspose <output_shape = [2]> (x, w)
    }"""
    result = model.replace("11", "10")
    report = issue("onnx-version-converter", model, verdict="makes-ambiguous", graph_after=result)
    assert "auto_pads == SAME_UPPER" in report and "auto_pads != SAME_UPPER" in report


@pytest.mark.parametrize(("pad", "may_refuse"), [(1, False), (3, True)])
def test_an_error_may_replace_a_crash_where_the_spec_is_silent(pad, may_refuse, issue):
    model = f"""g (float[1,1,2] x) => (float[?,?,?] y) <int64[6] pads = {{0,0,0,0,0,{pad}}}> {{
        y = Pad <mode = "reflect"> (x, pads)
    }}"""
    report = issue("tract", HEAD + model, verdict="crash")
    assert ("An error would do too" in report) == ("Refusing the model would be fine" in report) == may_refuse


@pytest.mark.parametrize(
    ("op", "said", "not_said"),
    [("Conv", "ceil(input_size / stride)", "* stride"), ("ConvTranspose", "input_size * stride", "ceil(")],
)
def test_the_rule_of_same_padding_is_the_op_s_own(op, said, not_said, issue):
    model = f"""g (float[1,1,2] x) => (float[?,?,?] y) <float[1,1,2] w = {{1,2}}> {{
        y = {op} <auto_pad = "SAME_LOWER"> (x, w)
    }}"""
    facts = {"misreading": "same-lower-as-upper", "trigger": one_step(op)}
    report = issue("tvm", HEAD + model, verdict="wrong-value", **facts)
    assert said in report and not_said not in report


def test_a_note_of_one_line_is_prose(issue):
    assert "\n\nIt is meant.\n\n" in issue("tvm", POOL, verdict="error", note="It is meant.")


@pytest.mark.parametrize(
    ("id", "fails", "harmless", "is_claimed"),
    [("weight_type", "int8", "float", False), ("bias", "yes", "no", True)],
)
def test_every_type_is_not_claimed_beside_a_condition_on_a_type(issue, id, fails, harmless, is_claimed):
    model = HEAD + "g (float[1,1,2] x) => (float[?,?,?] y) <float[1,1,1] w = {1}> { y = Conv (x, w) }"
    trigger = one_step("Conv", dtype=Constraint(["float32", "float16"]), **{id: needing(fails, harmless)})
    assert ("every element type" in issue("tvm", model, verdict="error", trigger=trigger)) == is_claimed


def test_what_was_never_seen_right_is_not_listed_as_a_condition(issue):
    ranks = Constraint(["5"], unclear=["3", "4"])
    report = issue("tvm", POOL, verdict="error", trigger=one_step("MaxPool", rank=ranks))
    assert "- 3 spatial axes" not in report and "It was seen only with 3 spatial axes" in report


def test_the_conditions_have_the_rank_that_the_title_has(issue):
    ranks = Constraint(["3", "5"], ["4"])
    assert "- 1 spatial axis\n" in issue(
        "tvm", POOL, verdict="wrong-value", trigger=one_step("MaxPool", rank=ranks)
    )


def test_small_tensors_are_an_observation_and_no_condition(issue):
    trigger = one_step("MaxPool")
    trigger.needs_small_tensors = True
    report = issue("tvm", POOL, verdict="wrong-value", trigger=trigger)
    assert "right at two much larger sizes" in report and "- small tensors" not in report


@pytest.mark.parametrize(("sighting", "name"), [(None, "c2"), (ByNames(["c", "c_"]), "c_")])
def test_constants_are_numbered_unless_their_names_matter(sighting, name, issue):
    model = """g (float[1,1,2] x) => (float[?,?,?] y) <float c = {1}, float c_ = {2}> {
        t = Add (x, c)
        y = Mul (t, c_)
    }"""
    report = issue("tvm", HEAD + model, verdict="error", message="Error: no c_ here", sighting=sighting)
    assert f'["t", "{name}"]' in report and f"no {name} here" in report


def test_changed_inputs_are_what_the_script_checks(issue):
    changed = "g (float[1,1,3] x) => (float[?,?,?] y) { y = MaxPool <kernel_shape = [1]> (x) }"
    model, result = map(onnx.parser.parse_model, (POOL, HEAD + changed))
    message = refused_input(result, {"x": np.zeros((1, 1, 2), "float32")})
    assert OF_THE_INPUTS in issue("onnxslim", POOL, verdict=rewritten("invalid-output", message, changed))
    exec(OF_THE_INPUTS, {"model": model, "result": model})
    with pytest.raises(AssertionError, match="invalid-output: the inputs are"):
        exec(OF_THE_INPUTS, {"model": model, "result": result})


def test_the_rows_of_an_array_are_aligned_whatever_precedes_it():
    _, *rows = text.python(np.arange(24.0).reshape(3, 8)).split("\n")
    assert len(rows) == 3 and len({row.rindex("[") for row in rows}) == 1


@pytest.mark.parametrize(("verdict", "is_quoted"), [("wrong-value", True), ("error", False)])
def test_the_spec_s_words_on_precision_are_quoted_only_for_wrong_values(issue, verdict, is_quoted):
    node = "y = BatchNormalization (x, c, c, c, c)"
    graph = f"g (float16[1,1] x) => (float16[?,?] y) <float16[1] c = {{1}}> {{ {node} }}"
    trigger = one_step("BatchNormalization", dtype=needing("float16", "float32"))
    report = issue("tvm", HEAD + graph, {"x": np.ones((1, 1), "float16")}, verdict=verdict, trigger=trigger)
    assert ("to avoid overflow" in report) == is_quoted
