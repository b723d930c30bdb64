import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from onnx.reference import ReferenceEvaluator

import padfuzz
from padfuzz.errors import InputError
from padfuzz.model.opsets import NEWEST, ir_version
from padfuzz.strategies import cases

X = {"x": np.array([[[-1, -2]]], "float32")}


def model(node="MaxPool <kernel_shape = [2]>"):
    header = '<ir_version: 7, opset_import: ["" : 13]> g (float[1,1,2] x) => (float[?,?,?] y)'
    return onnx.parser.parse_model(f"{header} {{ y = {node} (x) }}")


def reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def test_importing_padfuzz_is_light():
    code = (
        "import sys, padfuzz.pytest_plugin; padfuzz.__version__; print({'onnx', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(hasattr(padfuzz, name) for name in padfuzz.__all__)


def test_outcomes():
    def declines(model, inputs):
        raise NotImplementedError

    assert padfuzz.check(model(), X, reference) == padfuzz.check(model(), None, "onnxruntime") == "passed"
    assert padfuzz.check(model(), X, declines) == "unsupported"
    two_shapes = model("MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1>")
    assert padfuzz.check(two_shapes, X, "onnxruntime") == "ambiguous"


WEIGHTED = """<ir_version: 7, opset_import: ["" : 13]> g (float[1,1,2] x) => (float[?,?,?] y) """
CONV = WEIGHTED + "<float[1,1,1] w = {2}, float c = {3}> { t = Conv(x, w) y = Mul(t, c) }"


@pytest.mark.parametrize(
    ("result", "rewritten"),
    [
        (CONV, False),
        (CONV.replace("t = ", "u = ").replace("(t,", "(u,"), False),
        (CONV.replace(", float c = {3}> {", "> { c = Constant <value = float {3}> ()"), False),
        (CONV.replace("{2}", "{6}").replace("{3}", "{1}"), True),
        (CONV.replace("(t, c)", "(c, t)"), True),
        (WEIGHTED + "<float[1,1,1] w = {6}> { y = Conv(x, w) }", True),
    ],
)
def test_a_result_says_whether_nodes_or_constants_were_rewritten(result, rewritten):
    calls = []

    def optimize(proto):
        calls.append(proto)
        return onnx.parser.parse_model(result)

    outcome = padfuzz.check(onnx.parser.parse_model(CONV), X, optimize)
    assert (outcome, outcome.rewritten, len(calls)) == ("passed", rewritten, 1)
    assert {outcome: 1}["passed"] and pickle.loads(pickle.dumps(outcome)).rewritten is rewritten


@pytest.mark.campaign
@pytest.mark.parametrize("target", ["onnxoptimizer", "onnxruntime-opt"])
def test_a_worker_says_whether_it_rewrote(target):
    removable = onnx.parser.parse_model(WEIGHTED + "{ t = Identity(x) y = Relu(t) }")
    assert padfuzz.check(removable, X, target).rewritten is True
    assert padfuzz.check(model("Relu"), X, target).rewritten is False
    assert padfuzz.check(removable, X, reference).rewritten is None


def test_mismatch_shows_the_case():
    with pytest.raises(AssertionError, match=r"(?s)wrong-value: output 0 has -2.0 instead of -1.0.*MaxPool"):
        padfuzz.check(model(), X, lambda model, inputs: [inputs["x"][..., 1:]])


def test_optimizer_is_told_by_its_signature():
    def optimize(model, level=2):
        model.graph.node[0].op_type = "AveragePool"
        return model

    original = model()
    with pytest.raises(AssertionError, match=r"(?s)optimize: wrong-value.*Graph after.*AveragePool"):
        padfuzz.check(original, X, optimize)
    assert original == model()
    assert padfuzz.check(original, X, lambda model: model) == "passed"
    assert padfuzz.check(original, X, lambda model, inputs=None: reference(model, inputs)) == "passed"


def test_error_keeps_its_traceback():
    with pytest.raises(AssertionError, match="error: ZeroDivisionError") as caught:
        padfuzz.check(model(), X, lambda model, inputs: 1 / 0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("node", "target", "message"),
    [
        ("RandomNormalLike", reference, "cannot judge this model.*random"),
        ("MaxPool <kernel_shape = [2], pads = [0, -1]>", reference, "negative"),
        ("Relu", lambda *arguments: [], "run.model, inputs"),
        ("Relu", 7, "--target string"),
        ("Relu", lambda model, inputs: inputs["x"], "must return a list"),
        ("Relu", "onnxruntim", "Did you mean"),
    ],
)
def test_what_cannot_be_judged_never_passes(node, target, message):
    with pytest.raises(InputError, match=message):
        padfuzz.check(model(node), X, target)


def test_worker_is_kept_until_its_file_changes(tmp_path):
    path, log = tmp_path / "mine.py", tmp_path / "log"
    source = f"open({str(log)!r}, 'a').write('.')\ndef optimize(model):\n    return model\n"
    for text, starts in ((source, "."), (source, "."), (source + "\n", "..")):
        path.write_text(text)
        assert padfuzz.check(model(), X, path) == "passed"
        assert log.read_text() == starts


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(cases())
def test_every_drawn_case_can_be_checked(case):
    assert padfuzz.check(case.model, case.inputs, lambda model: model) != "unsupported"


@pytest.mark.lacking("ThresholdedRelu", "Softplus")
def test_a_rewrite_into_an_op_that_the_interpreter_lacks_is_right_or_wrong():
    def replacing_with(op):
        def optimize(proto):
            proto.graph.node[0].op_type = op
            return proto

        return optimize

    inputs = {"x": np.float32([[[-1, 2]]])}
    assert padfuzz.check(model("Relu"), inputs, replacing_with("ThresholdedRelu")) == "passed"
    with pytest.raises(AssertionError, match="wrong-value"):
        padfuzz.check(model("Relu"), inputs, replacing_with("Softplus"))


@pytest.mark.parametrize("last", ["Relu", pytest.param("Softsign", marks=pytest.mark.lacking("Softsign"))])
def test_a_result_is_not_blamed_for_an_opset_that_onnxruntime_lacks(last):
    def optimize(proto):
        proto.graph.node[0].op_type = "Gemm"
        return proto

    proto = onnx.parser.parse_model(f"""<ir_version: {ir_version(NEWEST)}, opset_import: ["" : {NEWEST}]>
        g (float[2,2] x) => (float[2,2] y) {{ t = MatMul(x, x) y = {last}(t) }}""")
    assert padfuzz.check(proto, {"x": np.float32([[1, 2], [3, 4]])}, optimize) == "passed"
