"""What pnnx says that it cannot convert is a gap, and what it only remarks on is not."""

import pytest

from padfuzz.environments import install
from padfuzz.targets.ncnn import announced_gap

LOG = "fp16 = 0\n############# pass_level2\n{}\n############# pass_ncnn\n"


@pytest.mark.parametrize(
    "line",
    [
        "can not resolve pads without shape",
        "permute 3-rank tensor with 4-rank dims is not possible",
        "softmax axis around batch axis 0 is unknown",
        "transpose rank is unknown",
        "fallback to reduce max all",
    ],
)
def test_an_announcement_is_the_reason(line):
    assert announced_gap(LOG.format(line)) == line


@pytest.mark.parametrize(
    "line", ["insert_reshape_pooling 4", "assume reshape 5-rank tensor has batch_index 0"]
)
def test_a_remark_is_no_gap(line):
    assert announced_gap(LOG.format(line)) == ""


@pytest.mark.installs
@pytest.mark.parametrize(
    ("op", "stride", "gap"), [("MaxPool", 2, True), ("AveragePool", 2, True), ("MaxPool", 1, False)]
)
def test_auto_pad_with_strides_is_a_gap(started, trial_of, op, stride, gap):
    install("ncnn")
    graph = f"""g (float[1,1,4,4] x) => (float[1,1,?,?] y) {{
        y = {op}<kernel_shape = [3,3], strides = [{stride},{stride}], auto_pad = "SAME_UPPER">(x) }}"""
    verdict = started("ncnn").judge(trial_of(graph, [[[[1, 5, 2, 7]] * 4]], opset=13))
    if gap:
        assert verdict.declined and "auto_pad SAME_UPPER with strides may lead to" in verdict.message
    else:
        assert verdict.right


@pytest.mark.installs
def test_an_input_that_pnnx_leaves_out_is_a_gap(started, trial_of):
    install("ncnn")
    graph = "g (float[1,1,2] x) => (float[?,?,?] y) <int64[3] shape = {1,1,2}> { y = Reshape(x, shape) }"
    verdict = started("ncnn").judge(trial_of(graph, [[[1, 5]]], opset=13))
    assert verdict.declined and "leaves out an input" in verdict.message
