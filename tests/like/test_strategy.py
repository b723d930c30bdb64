"""`like` as a Hypothesis strategy."""

import onnx
import pytest
from hypothesis import HealthCheck, find, given, settings

from padfuzz.errors import InputError
from padfuzz.model.decode import decode
from padfuzz.strategies import Example
from padfuzz.strategies._like import like

GATED_MEAN = """(float[1,2,3,4] x) => (float[1,2,1,1] y) <int64[2] a={2,3}> {
    s = Sigmoid(x) y = ReduceMean(s, a) }"""
SEEDED = settings(database=None, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.mark.campaign
def test_it_shrinks_to_the_model_with_the_one_change_that_matters(parsed):
    def drops_axes(example):
        return any(node.attrs.get("keepdims") == 0 for node in decode(*example).nodes)

    strategy = like(parsed(GATED_MEAN))
    plain = decode(*find(strategy, lambda example: True, settings=SEEDED))
    case = decode(*find(strategy, drops_axes, settings=settings(SEEDED, max_examples=500)))
    assert [(node.op, node.attrs) for node in case.nodes] == [
        ("Sigmoid", {}),
        ("ReduceMean", {"keepdims": 0}),
    ]
    assert case.opset == 18 and [x.tolist() for x in case.initializers.values()] == [[2, 3]]
    assert case.inputs["x"].tolist() == plain.inputs["x"].tolist()


def test_it_reads_a_path_and_a_test_may_edit_what_it_gets(parsed, tmp_path):
    onnx.save(parsed(GATED_MEAN), tmp_path / "model.onnx")

    @settings(SEEDED, max_examples=20)
    @given(like(tmp_path / "model.onnx"))
    def check(example):
        assert isinstance(example, Example)
        onnx.checker.check_model(example.model, full_check=True)
        assert example.model.graph.node and all(x.any() for x in example.inputs.values())
        del example.model.graph.node[:]
        for x in example.inputs.values():
            x[...] = 0

    check()


@pytest.mark.parametrize(("model", "cause"), [("missing.onnx", "does not exist"), (3, "not int")])
def test_a_bad_model_is_refused_at_once(model, cause):
    with pytest.raises(InputError, match=cause):
        like(model)
