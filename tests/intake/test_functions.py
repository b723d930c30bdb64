import numpy as np
import onnx
import pytest

from padfuzz.errors import InputError
from padfuzz.intake import from_memory, limits
from padfuzz.interpreter.trial import Trial
from padfuzz.model.walk import all_nodes


def with_functions(graph, *functions, imports='"" : 18, "local" : 1', own='"" : 18, "local" : 1'):
    bodies = "".join(f'\n<domain: "local", opset_import: [{own}]> {text}' for text in functions)
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {graph}{bodies}")


LEAK = 'Leak <slope: float = 0.5> (p) => (q) { ["act"] q = LeakyRelu <alpha: float = @slope> (p) }'
CALL = "g (float[1] x) => (float[1] y) { y = local.F(x) }"


def test_a_model_without_functions_is_its_own_written_form(model):
    submission = from_memory(model)
    assert submission.as_written is submission.model


def test_nested_calls_get_their_attributes_and_names():
    twice = """Twice <a, b> (p) => (q) {
        ["first"] t = local.Leak <slope: float = @a> (p)
        q = local.Leak <slope: float = @b> (t) }"""
    graph = 'g (float[1] x) => (float[1] y) { t = local.Leak(x)  ["block"] y = local.Twice <a = 3.0> (t) }'
    written = with_functions(graph, LEAK, twice)
    submission = from_memory(written)
    assert submission.as_written == written
    assert not submission.model.functions
    assert [entry.domain for entry in submission.model.opset_import] == [""]
    names = [node.name for node in submission.model.graph.node]
    assert names == ["Leak:t/act", "block/first/act", "block/Leak:q/act"]
    (y,) = Trial.of(submission.model, {"x": np.array([-8], "f")}).expected
    assert y.tolist() == [-8 * 0.5 * 3 * 0.5]


def test_a_call_in_a_subgraph():
    graph = """g (bool c, float[1] x) => (float[1] y) { y = If(c) <
        then_branch = t () => (float[1] a) { a = local.Leak(x) },
        else_branch = e () => (float[1] b) { b = Neg(x) }> }"""
    model = from_memory(with_functions(graph, LEAK)).model
    onnx.checker.check_model(model, full_check=True)
    assert [node.op_type for node in all_nodes(model.graph.node)] == ["If", "LeakyRelu", "Neg"]


@pytest.mark.parametrize(("imports", "opset"), [('"" : 18, "local" : 1', 18), ('"local" : 1', 16)])
def test_a_function_with_other_imports(imports, opset):
    body = "F (p) => (q) { t = Relu(p)  q = vendor.Op(t) }"
    model = from_memory(with_functions(CALL, body, imports=imports, own='"" : 16, "vendor" : 2')).model
    assert [node.op_type for node in model.graph.node] == ["Relu", "Op"]
    assert {entry.domain: entry.version for entry in model.opset_import} == {"": opset, "vendor": 2}


def test_both_forms_get_the_repaired_declarations():
    graph = "g (float[1,1,4] x) => (float[1,1,9] y) <float[7] t> { t = local.F(x)  y = Relu(t) }"
    body = "F (p) => (q) <float[5] u> { u = Neg(p)  q = MaxPool <kernel_shape = [2]> (u) }"
    submission = from_memory(with_functions(graph, body))
    assert len(submission.as_written.functions) == 1
    assert submission.as_written.graph.output == submission.model.graph.output
    for model in (submission.model, submission.as_written):
        onnx.checker.check_model(model, full_check=True)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("F (p) => (q) { q = local.F(p) }", "recursive|nested calls"),
        ("F () => (q) { q = Constant <value_floats = [1.0]> () }", "more inputs or outputs"),
        ("F (p) => (q) { q = MaxPool <kernel_shape: ints = @k> (p) }", "kernel_shape"),
    ],
)
def test_a_bad_call_is_refused(body, cause):
    with pytest.raises(InputError, match=cause):
        from_memory(with_functions(CALL, body))


def test_calls_that_multiply_meet_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "INLINED_NODES", 100)
    doubling = [
        f"F{'x' * i} (p) => (q) {{ t = local.Fx{'x' * i}(p)  q = local.Fx{'x' * i}(t) }}" for i in range(9)
    ]
    with pytest.raises(InputError, match="the limit is 100"):
        from_memory(with_functions(CALL, *doubling, f"F{'x' * 9} (p) => (q) {{ q = Neg(p) }}"))
