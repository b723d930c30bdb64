"""Each adapter on its real package, against answers worked out by hand."""

import functools
import os
import re
import subprocess

import numpy as np
import onnx
import onnx.parser
import pytest

from padfuzz.environments import install
from padfuzz.interpreter import interpret
from padfuzz.interpreter.trial import from_plan
from padfuzz.isolation.worker import Job, Worker
from padfuzz.model.decode import decode
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.strategies._sizes import with_small_values
from padfuzz.targets import registry

installs, sofie, burn = pytest.mark.installs, pytest.mark.sofie, pytest.mark.burn
FROM_PYPI = [
    pytest.param(name, marks=installs)
    for name in ("tvm", "tract", "opencv", "openvino", "mnn", "ncnn", "iree")
]
WITH_PAD = [*FROM_PYPI, pytest.param("sofie", marks=sofie)]
RUNTIMES = [*WITH_PAD, pytest.param("burn", marks=burn)]
OPTIMIZERS = [pytest.param(name, marks=installs) for name in ("onnxsim", "onnxslim")]

X = np.array([[[[1, 2, 3], [4, 5, 6]]]], "float32")
MAX_POOL = "(float[1,1,2,3] x) => (float[?,?,?,?] y) { y = MaxPool<kernel_shape=[2,2], strides=[1,1]>(x) }"
PAD_CONV = """(float[1,1,2,3] x) => (float[?,?,?,?] y)
    <int64[8] p = {0,0,0,1,0,0,0,0}, float[1,1,2,2] w = {1,10,100,1000}> {
        padded = Pad<mode="constant">(x, p)
        y = Conv<kernel_shape=[2,2], pads=[0,0,0,0]>(padded, w)
    }"""


def model(graph, opset=13):
    return onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["" : {opset}]> g {graph}')


class Target:
    def __init__(self, name, version=None):
        if name == "burn":
            python = os.environ.get("PADFUZZ_BURN_PYTHON") or pytest.fail("Set PADFUZZ_BURN_PYTHON.")
        else:
            python = str(install(name, version))
        self.info, self.worker = registry.info_of(name), Worker(python, name)

    def ask(self, verb, graph, inputs, opset=13, passes=None):
        job = Job(verb, model(graph, opset).SerializeToString(), inputs, passes)
        return self.worker.ask([job], timeout=120)[0]

    def run(self, graph, x=X, **more):
        reply = self.ask("run", graph, {"x": x, **more})
        assert reply.status == "outputs", reply.value
        return reply.value

    def optimize(self, graph, passes=None):
        reply = self.ask("optimize", graph, {}, passes=passes)
        assert reply.status == "model", reply.value
        return onnx.load_model_from_string(reply.value)

    def refuses(self, graph, x=X):
        status, message, *_ = self.ask("run", graph, {"x": x})
        listed = status == "error" and any(re.search(pattern, message) for pattern, _ in self.info.refusals)
        return status == "unsupported" or listed


@pytest.fixture(scope="module")
def target():
    started = []

    @functools.cache
    def get(name, version=None):
        started.append(Target(name, version))
        return started[-1]

    yield get
    for each in started:
        each.worker.stop()


@pytest.mark.parametrize("name", RUNTIMES)
def test_runs_a_pool(target, name):
    (y,) = target(name).run(MAX_POOL)
    np.testing.assert_array_equal(y, np.array([[[[5, 6]]]], "float32"), strict=True)


@pytest.mark.parametrize("name", WITH_PAD)
def test_reads_initializers(target, name):
    assert target(name).run(PAD_CONV)[0].tolist() == [[[[4010, 5421, 6532]]]]


@pytest.mark.parametrize("name", RUNTIMES)
def test_an_input_with_a_default_is_fed_or_declined(target, name):
    graph = """(float[1,1,2,3] x, float[1,1,1,1] w, float[1] b) => (float[?,?,?,?] y)
        <float[1,1,1,1] w = {5}> { y = Conv<kernel_shape=[1,1], strides=[1,1]>(x, w, b) }"""
    inputs = {"x": X, "w": np.full((1, 1, 1, 1), 2, "float32"), "b": np.ones(1, "float32")}
    reply = target(name).ask("run", graph, inputs)
    assert reply.status == "unsupported" or np.array_equal(reply.value, [2 * X + 1]), reply.value


@installs
def test_tract_gets_no_symbol_that_would_contradict_a_size(target):
    graph = "(float[1,1,2,3] x) => (float[a,b,c,d] y) <float[e,f,g,h] t> { t = Relu(x) y = Neg(t) }"
    assert np.array_equal(target("tract").run(graph), [-X])


@installs
def test_tract_is_told_a_boolean_input_as_such(target):
    graph = "(bool[n] x) => (bool[n] y) { y = Not(x) }"
    reply = target("tract").ask("run", graph, {"x": np.array([True, False])})
    assert np.array_equal(reply.value, [[False, True]]), reply.value


@pytest.mark.parametrize("name", RUNTIMES)
def test_takes_symbolic_sizes(target, name):
    assert target(name).run(MAX_POOL.replace("[1,1,2,3]", "[n,1,h,w]"))[0].tolist() == [[[[5, 6]]]]


@pytest.mark.parametrize("name", RUNTIMES)
def test_keeps_inputs_and_outputs_in_graph_order(target, name):
    graph = """(float[1,1,2,3] x, float[1,1,2,3] a) => (float[?,?,?,?] z, float[?,?,?,?] b) {
        b = MaxPool<kernel_shape=[2,2], strides=[1,1]>(a)
        z = MaxPool<kernel_shape=[2,3], strides=[1,1]>(x)
    }"""
    z, b = target(name).run(graph, a=-X)
    assert (z.tolist(), b.tolist()) == ([[[[6]]]], [[[[-1, -2]]]])


@pytest.mark.parametrize("name", WITH_PAD)
def test_one_spatial_axis_is_not_taken_for_channels(target, name):
    graph = "(float[1,2,3] x) => (float[?,?,?] y) { y = MaxPool<kernel_shape=[2], strides=[1]>(x) }"
    assert target(name).run(graph, X[0])[0].tolist() == [[[2, 3], [5, 6]]]


@pytest.mark.parametrize("name", FROM_PYPI)
def test_batches_and_channels_keep_their_places(target, name):
    """Five channels fill no packed layout, and ncnn's own tensors have no batch axis."""
    graph = "(float[2,5,2,3] x) => (float[?,?,?,?] y) { y = MaxPool<kernel_shape=[1,3], strides=[1,1]>(x) }"
    x = np.arange(60, dtype="float32").reshape(2, 5, 2, 3)
    np.testing.assert_array_equal(target(name).run(graph, x)[0], x[..., 2:], strict=True)


@installs
def test_a_refusal_that_openvino_drops_on_one_thread_is_no_wrong_shape(target):
    graph = '(float[1,1,1,1,1] x, float[5] scales) => (float[?,?,?,?,?] y) { y = Resize(x, "", scales) }'
    inputs = {"x": np.ones((1,) * 5, "float32"), "scales": np.float32([1, 2, 1, 1, 1])}
    reply = target("openvino").ask("run", graph, inputs)
    assert reply.status == "error" and "only supports resize on spatial dimensions" in reply.value


@sofie
def test_dilations_that_sofie_s_parser_would_drop_are_a_gap(target):
    pool = "y = AveragePool<kernel_shape=[1,2], dilations=[1,2]>(x)"
    assert target("sofie").refuses(f"(float[1,1,2,3] x) => (float[?,?,?,?] y) {{ {pool} }}")


@installs
def test_mnn_s_empty_output_keeps_its_type(target):
    graph = "(int64[4] x) => (int64[?] y) <int64[1] two = {2}> { y = Slice(x, two, two) }"
    assert target("mnn").run(graph, np.arange(4))[0].dtype == "int64"


@pytest.mark.parametrize("name", WITH_PAD)
def test_refuses_an_op_that_nobody_defines(target, name):
    assert target(name).refuses("(float[1,1,2,3] x) => (float[1,1,2,3] y) { y = NobodyDefinesThis(x) }")


@pytest.mark.parametrize(
    ("name", "version"),
    [
        pytest.param("tract", "0.21.7", marks=installs),
        pytest.param("opencv", "4.12.0.88", marks=installs),
        *(pytest.param(name, None, marks=installs) for name in ("openvino", "mnn", "ncnn", "iree")),
        pytest.param("sofie", None, marks=sofie),
        pytest.param("burn", None, marks=burn),
    ],
)
def test_refuses_a_type_that_the_api_would_spoil(target, name, version):
    assert target(name, version).run(MAX_POOL)[0].tolist() == [[[[5, 6]]]]
    assert target(name, version).refuses(MAX_POOL.replace("float", "double"), X.astype("float64"))


@pytest.mark.parametrize("name", [pytest.param(name, marks=installs) for name in ("iree", "ncnn")])
def test_a_compiler_that_outlasts_the_limit_is_ended(target, name):
    worker = target(name).worker
    worker.start()
    group, job = worker._process.pid, Job("run", model(PAD_CONV).SerializeToString(), {"x": X})
    assert worker.ask([job], timeout=0.1)[0].status == "hang"
    assert worker._process is None or worker._process.pid != group


@pytest.mark.parametrize("name", [pytest.param(name, marks=installs) for name in ("mnn", "ncnn")])
def test_winograd_s_rounding_is_no_fault(started, name):
    install(name)
    runtime = started(name)
    for channels, maps, rows, k in ((1, 14, 3, 3), (16, 16, 14, 3), (3, 8, 28, 7), (8, 64, 14, 7)):
        step = Step("Conv", ("x", Tensor((maps, channels, k, k), "float32", "weights")), ("y",), {})
        plan = Plan(13, {"x": Tensor((2, channels, rows, 15), "float32", "mixed")}, (step,), ("y",))
        assert runtime.judge(from_plan(with_small_values(plan))).status in ("passed", "ambiguous")


@installs
def test_iree_s_signless_integers_get_their_declared_type(target):
    graph = """(float[1,1,2,3] x) => (uint8[?,?,?,?] y) <float s = {1}, uint8 z = {200}> {
        y = QuantizeLinear(x, s, z) }"""
    np.testing.assert_array_equal(target("iree").run(graph)[0], (X + 200).astype("uint8"), strict=True)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer_fuses_and_keeps_the_meaning(target, name):
    optimized = target(name).optimize(PAD_CONV)
    assert [node.op_type for node in optimized.graph.node] == ["Conv"]
    (y,) = interpret(decode(optimized, {"x": X})).answers[0].outputs
    assert y.array.tolist() == [[[[4010, 5421, 6532]]]]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_one_pass_can_be_singled_out(target, name):
    optimizer = target(name)
    optimizer.worker.start()
    passes = optimizer.worker.facts["passes"]
    fusing = [each for each in passes if len(optimizer.optimize(PAD_CONV, [each]).graph.node) == 1]
    assert len(fusing) == 1
    assert "pad" in fusing[0].lower()


@installs
@pytest.mark.parametrize(
    ("name", "version"), [("onnxslim", "0.1.32"), ("tvm", "0.25.0"), ("ncnn", "1.0.20250503")]
)
def test_old_release_gets_dependencies_that_it_works_with(target, name, version):
    old = target(name, version)
    reply = old.ask("run" if old.info.role == "runtime" else "optimize", PAD_CONV, {"x": X})
    assert reply.status in ("outputs", "model"), reply.value
    assert old.worker.facts["version"] == version


@installs
@pytest.mark.parametrize(("name", "reporter"), [("openvino", "telemetry"), ("mnn", "aliyun")])
def test_a_target_comes_without_its_telemetry(name, reporter):
    probe = "from importlib.metadata import distributions; print(*(d.name for d in distributions()))"
    packages = subprocess.check_output([install(name), "-I", "-c", probe], text=True).split()
    assert name in map(str.lower, packages)
    assert not [package for package in packages if reporter in package]


@sofie
def test_sofie_6_40_shows_its_interleaved_pads(target):
    graph = "(float[1,1,2,2] x) => (float[?,?,?,?] y) { y = MaxPool<kernel_shape=[2,2], pads=[0,1,0,1]>(x) }"
    (y,) = target("sofie", "6.40.00").run(graph, np.array([[[[1, 2], [3, 4]]]], "float32"))
    assert y.shape == (1, 1, 1, 3)
    assert y.tolist() != [[[[3, 4, 4]]]]


@sofie
def test_sofie_reports_why_its_code_does_not_compile(target):
    graph = "(float[2] x) => (float[3] y) <int64[2] p = {1,0}, float v = {-inf}> { y = Pad(x, p, v) }"
    reply = target("sofie", "6.40.00").ask("run", graph, {"x": np.ones(2, "float32")})
    assert reply.status == "error"
    assert "undeclared identifier 'inf'" in reply.value


@burn
def test_burn_gives_one_message_for_every_op_that_it_lacks(target):
    bodies = ["y = GlobalMaxPool(x)", "t = LpPool<kernel_shape=[1,1]>(x) y = Relu(t)"]
    graphs = [f"(float[1,1,2,3] x) => (float[?,?,?,?] y) {{ {body} }}" for body in bodies]
    replies = [target("burn").ask("run", graph, {"x": X}) for graph in graphs]
    assert [reply.status for reply in replies] == ["error", "error"]
    assert len({reply.value.partition("op(s):")[0] for reply in replies}) == 1
