"""`audit --against`, on small models and the real onnxruntime."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from padfuzz import intake
from padfuzz.audit.report import Affected, ModelReport
from padfuzz.cli import main
from padfuzz.commands.against import FileComparison, ModelFiles
from padfuzz.judge.witnesses import Witnesses

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1, 4, 8, 8)).astype(np.float32)
W = RNG.normal(size=(4, 4, 3, 3)).astype(np.float32)
V = RNG.normal(size=(4, 4, 3, 3)).astype(np.float32)
K = RNG.uniform(0.5, 2, (4, 1, 1)).astype(np.float32)
HEAD = "g (float[1,4,8,8] x) => (float[1,4,?,?] y)"
SAME = "<pads = [1,1,1,1]>"
POOL = "MaxPool<kernel_shape = [3,3]>"
PADDED_POOL = "MaxPool<kernel_shape = [3,3], pads = [1,1,1,1]>"
PADS = np.array([0, 0, 1, 1, 0, 0, 1, 1])


def model(body, head=HEAD, opset=17, **weights):
    """A model whose nodes are named after their outputs. `w`, `v`, `k` and `p` have default values."""
    found = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> {head} {{ {body} }}')
    read = {name for node in found.graph.node for name in node.input}
    for node in found.graph.node:
        node.name = node.output[0].upper()
    for name, x in ({"w": W, "v": V, "k": K, "p": PADS} | weights).items():
        if name in read:
            found.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(x), name))
    return found


def nudged(x, by):
    copy = x.copy()
    copy.flat[5] += by
    return copy


@pytest.fixture(scope="module")
def compare():
    """Compares two models in this process, with one worker for all the tests."""
    witnesses = Witnesses()

    def run(a, b, **inputs):
        submission = intake.from_memory(a, inputs or {"x": X})
        report = ModelReport(command="audit", model="a", against="b")
        list(FileComparison(report, ModelFiles(submission, a, b), witnesses).stages())
        return report

    yield run
    witnesses.close()


def places(report):
    return [(row.evidence, row.nodes_in_model, row.nodes_in_against) for row in report.affected]


LEGAL = {
    "a fusion that keeps a name": (
        model(f"c = Conv{SAME}(x, w) m = Mul(c, k) y = Relu(m)"),
        model(f"c = Conv{SAME}(x, w) y = Relu(c)", w=W * K[:, None]),
    ),
    "a scale moved to the next layer": (
        model("c = Conv(x, w) r = Relu(c) y = Conv(r, v)"),
        model("c = Conv(x, w) r = Relu(c) y = Conv(r, v)", w=W * 3, v=V / 3),
    ),
    "a bias that a normalization cancels": (
        model("c = Conv(x, w, b) y = InstanceNormalization(c, b, b)", b=K.ravel()),
        model("c = Conv(x, w) y = InstanceNormalization(c, b, b)", b=K.ravel()),
    ),
    "a change in a channel that is dropped": tuple(
        model("c = Conv(x, w) y = Gather<axis = 1>(c, i)", i=[1, 2, 3, 3], w=w) for w in (W, nudged(W, 1))
    ),
    "zero padding after a Relu": (
        model(f"c = Conv(x, w) r = Relu(c) t = Pad(r, p) y = {POOL}(t)"),
        model(f"c = Conv(x, w) r = Relu(c) y = {PADDED_POOL}(r)"),
    ),
    "zero padding before a Relu": (
        model(f"t = Pad(x, p) m = {POOL}(t) y = Relu(m)"),
        model(f"m = {PADDED_POOL}(x) y = Relu(m)"),
    ),
    "two nodes in the other order": (
        model(f"r = Relu(x) y = {POOL}(r)"),
        model(f"r = {POOL}(x) y = Relu(r)"),
    ),
    "two equal nodes merged": (
        model("c = Conv(x, w) d = Conv(x, w) r = Relu(d) y = Add(c, r)"),
        model("c = Conv(x, w) r = Relu(c) y = Add(r, c)"),
    ),
    "computed in float16": (
        model("c = Conv(x, w) y = Conv(c, v)"),
        model(
            "h = Cast<to = 10>(x) c = Conv(h, w) d = Conv(c, v) y = Cast<to = 1>(d)",
            w=W.astype(np.float16),
            v=V.astype(np.float16),
        ),
    ),
    "random nodes": tuple(model(f"{n} = RandomNormalLike(x) y = Add(x, {n})") for n in "rs"),
    "a sequence": (
        model("s = SplitToSequence<axis = 1>(x) t = ConcatFromSequence<axis = 1>(s) y = Relu(t)"),
        model("y = Relu(x)"),
    ),
}


@pytest.mark.parametrize("x", [X, np.abs(X)], ids=["mixed", "positive"])
@pytest.mark.parametrize("rewrite", LEGAL)
def test_a_legal_rewrite_is_not_accused(compare, rewrite, x):
    a, b = LEGAL[rewrite]
    assert places(compare(a, b, x=x)) == places(compare(b, a, x=x)) == []


def network(conv=f"Conv{SAME}", act="LeakyRelu<alpha = 0.1>", join="r, x", names="crs", **weights):
    c, r, s = names
    body = f"{c} = {conv}(x, w) {r} = {act}({c}) {s} = Sub({join.replace('r', r)}) d = Conv({s}, v)"
    return model(f"{body} y = GlobalAveragePool(d)", **weights)


@pytest.mark.parametrize("names", ["crs", "efh", "src"], ids=["kept", "lost", "exchanged"])
@pytest.mark.parametrize(
    ("change", "position"),
    [
        ({"conv": "Conv<pads = [2,1,0,1]>"}, 0),
        ({"w": nudged(W, 0.01)}, 0),
        ({"act": "LeakyRelu<alpha = 0.101>"}, 1),
        ({"act": "Sigmoid"}, 1),
        ({"join": "x, r"}, 2),
    ],
    ids=["pad", "weight", "attribute", "op", "operands"],
)
def test_a_small_change_is_placed(compare, change, position, names):
    ((evidence, before, after),) = places(compare(network(), network(names=names, **change)))
    assert (evidence, before[0], after[0]) == ("reproduced", "CRS"[position], names[position].upper())


def test_a_change_in_a_fused_node_names_all_that_were_fused(compare):
    a = model("c = Conv(x, w) m = Mul(c, k) y = Relu(m)")
    b = model("c = Conv(x, w) y = Relu(c)", w=W * -K[:, None])
    assert places(compare(a, b)) == [("reproduced", ["C", "M"], ["C"])]


def test_correcting_a_stale_declaration_is_no_difference(compare):
    a, b = (model("y = Relu(x)", f"g (float[4] x) => (float[{size}] y)") for size in (5, 4))
    assert compare(a, b, x=K.ravel()).exit_status == 0


def test_a_change_at_the_border_is_latent_on_data_that_hides_it(compare):
    a = model(f"c = Conv(x, w) s = Add(c, b) t = Pad(s, p) y = {POOL}(t)", b=np.float32(100))
    b = model(f"c = Conv(x, w) s = Add(c, b) y = {PADDED_POOL}(s)", b=np.float32(100))
    report = compare(a, b)
    assert places(report) == [("latent", ["T", "Y"], ["Y"])]
    assert report.exit_status == 1


def test_a_bound_that_the_data_does_not_reach_is_latent(compare):
    a = model("c = Conv(x, w) y = Clip(c, l, h)", l=np.float32(0), h=np.float32(6))
    b = model("c = Conv(x, w) y = Relu(c)")
    assert places(compare(a, b, x=X / 100)) == [("latent", ["Y"], ["Y"])]


def quantized(fused=False, layers=6, first=None, scale=0.05):
    """Convolutions in QDQ form or as QLinearConv. `first` has other weights for the first of them."""
    weights = np.round(W * 30).astype(np.int8)
    lines = ["q0 = QuantizeLinear(x, s0, z)"]
    for i in range(layers):
        w = "u" if i == 0 else "w"
        if fused:
            lines.append(f"q{i + 1} = QLinearConv{SAME}(q{i}, s, z, {w}, t, z, s, z)")
        else:
            lines.append(f"d{i} = DequantizeLinear(q{i}, s, z) w{i} = DequantizeLinear({w}, t, z)")
            lines.append(f"c{i} = Conv{SAME}(d{i}, w{i}) q{i + 1} = QuantizeLinear(c{i}, s, z)")
    lines.append(f"y = DequantizeLinear(q{layers}, s, z)")
    u = weights if first is None else nudged(weights, first)
    scales = {"s0": np.float32(scale), "s": np.float32(0.05), "t": np.float32(0.005)}
    return model(" ".join(lines), w=weights, u=u, z=np.int8(0), **scales)


def test_rounding_is_told_from_a_change_in_a_quantized_model(compare):
    assert places(compare(quantized(), quantized(fused=True))) == []
    assert places(compare(quantized(), quantized(first=1))) == [("reproduced", ["W0", "C0"], ["W0", "C0"])]
    assert places(compare(quantized(), quantized(scale=0.0502))) == [("reproduced", ["Q0"], ["Q0"])]


def test_a_file_that_does_not_run_is_named_at_the_cause(compare):
    report = compare(network(), network(conv="Conv<pads = [1,1,1,0]>"))
    assert places(report) == [("reproduced", ["C"], ["C"])]
    assert report.affected[0].kind == "breaks-runtime"


def test_random_values_that_cannot_be_paired_are_undecided(compare):
    a, b = (model(f"r = RandomNormalLike<scale = {scale}>(x) y = Add(x, r)") for scale in (1.0, 2.0))
    assert compare(a, b).exit_status == 3


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("(float[1,4] x) => (float[n,4] y)", "the input 'x' is float32[1, 4] instead of float32[n, 4]"),
        ("(double[n,4] x) => (double[n,4] y)", "the input 'x' is float64[n, 4] instead of float32[n, 4]"),
        ("(float[n,4] x, float z) => (float[n,4] y)", "the input 'z' is new"),
        ("(float[n,4] x) => (float[n,4] y, float[n,4] r)", "the output 'r' is new"),
        ("(float[n,4] x) => (float[n,4] r)", "the output 'y' is missing"),
        ("(float[n,4] x) => (float[n,5] y)", "the output 'y' is float32[n, 5] instead of float32[n, 4]"),
        ("(float[m,4] x) => (float[?,?] y)", None),
    ],
)
def test_a_change_of_the_inputs_or_outputs_is_spelled_out(compare, head, message):
    body = "r = Relu(x) y = Neg(r)"
    a = model(body, "g (float[n,4] x) => (float[n,4] y)")
    report = compare(a, model(body, f"g {head}"), x=X[0, 0, :1, :4])
    assert [row.message for row in report.affected[:1]] == ([message] if message else [])


def test_dropping_an_input_with_a_default_matters_only_if_it_is_set(compare):
    a = model("y = Mul(x, k)", "g (float[1,4,8,8] x, float[4,1,1] k) => (float[1,4,?,?] y)")
    b = model("y = Mul(x, k)")
    report = compare(a, b)
    assert report.exit_status == 0
    assert "'k', which has a default, can no longer be set" in report.notices[0]
    assert compare(a, b, x=X, k=K * 2).affected[0].kind == "interface"


def test_the_command_names_the_nodes_of_both_files_as_text(audit, tmp_path):
    b = network(act="Relu")
    b.graph.node[1].name = "<b>new</b>"
    onnx.save(network(), "a.onnx")
    with zipfile.ZipFile("b.zip", "w") as archive:
        archive.writestr("b.onnx", b.SerializeToString())
    status, report, _ = audit("a.onnx --against b.zip --reports out")
    assert (status, report["against"], report["affected"][0]["nodes"]) == (1, "b.zip", ["R", "<b>new</b>"])
    page = next(Path("out").glob("*.html")).read_text()
    assert "&lt;b&gt;new" in page and "<b>new" not in page
    assert "<failure" in Path("out/junit.xml").read_text()
    assert audit("a.onnx --against a.onnx").status == 0


def test_a_dynamic_model_is_compared_at_a_second_size(audit):
    head = "g (float[n,4] x) => (float[?,4] y)"
    onnx.save(model("y = Relu(x)", head), "a.onnx")
    onnx.save(model("r = Relu(x) y = ReduceMax<axes = [0]>(r)", head), "b.onnx")
    assert audit("a.onnx --against b.onnx").report["affected"][0]["kind"] == "wrong-shape"
    assert audit("a.onnx --against b.onnx --shape n=1").status == 0


def test_a_first_file_that_does_not_run_decides_nothing(audit):
    a = model("y = Relu(x)")
    a.graph.node[0].domain = "nobody"
    a.opset_import.add(domain="nobody", version=1)
    onnx.save(a, "a.onnx")
    onnx.save(model("y = Relu(x)"), "b.onnx")
    status, _, err = audit("a.onnx --against b.onnx")
    assert status == 3 and "onnxruntime does not run a.onnx" in err
    assert audit("b.onnx --against a.onnx").places == [("reproduced", [["Y"]])]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--against a.onnx --target onnxruntime", "--target cannot be used with --against"),
        ("--against a.onnx --repair c.onnx", "--repair cannot be used with --against"),
        ("--against missing.onnx", "missing.onnx does not exist"),
        ("--against junk.onnx", "junk.onnx is truncated, damaged"),
        ("--against make.py", "only with --run-script"),
    ],
)
def test_bad_input_is_refused(tmp_path, monkeypatch, capsys, line, message):
    monkeypatch.chdir(tmp_path)
    onnx.save(model("y = Relu(x)"), "a.onnx")
    Path("junk.onnx").write_bytes(b"\xff" * 40)
    Path("make.py").touch()
    with pytest.raises(SystemExit) as stop:
        main(["audit", "a.onnx", *line.split()])
    assert stop.value.code == 2
    assert message in " ".join(capsys.readouterr().err.split())


def test_every_key_of_an_audit_is_documented():
    manual = (Path(__file__).parents[2] / "docs/reports.md").read_text()
    keys = {*ModelReport.__struct_fields__, *Affected.__struct_fields__}
    assert not {key for key in keys if f"`{key}`" not in manual}


BRANCH = (
    "s = ReduceSum<keepdims = 0>(x) z = Constant<value = float {{0}}>() c = Greater(s, z) "
    "y = If(c) <then_branch = t () => (float[1,4,8,8] a) {{ a = Relu(x) }}, "
    "else_branch = e () => (float[1,4,8,8] b) {{ b = {}(x) }}>"
)


@pytest.mark.parametrize(
    ("a", "b", "x", "status"),
    [
        (BRANCH.format("Neg"), BRANCH.format("Relu"), np.abs(X), 1),
        (BRANCH.format("Neg"), BRANCH.format("Neg"), X, 0),
        ("y = Identity(w)", "y = Identity(v)", X, 1),
        ("y = Relu(x)", "y = Identity(w)", X, 1),
        ("y = RandomUniformLike(x)", "y = Identity(x)", X, 3),
        ("r = Relu(x) y = Relu(r)", "y = Relu(x)", nudged(X, np.nan), 0),
        ("r = Relu(x) y = Neg(r)", "y = Neg(x)", np.full_like(X, np.nan), 1),
        ("r = Relu(x) y = Neg(r)", "y = Neg(x)", np.zeros_like(X), 1),
    ],
    ids=[
        "other branch",
        "same branch",
        "constants",
        "constant",
        "no longer random",
        "NaN",
        "all NaN",
        "zeros",
    ],
)
def test_unusual_models_and_data(compare, a, b, x, status):
    head = "g (float[1,4,8,8] x) => (float[?,?,?,?] y)"
    assert compare(model(a, head), model(b, head), x=x).exit_status == status


def test_outputs_that_no_node_computes(compare):
    head = "g (float[1,4,8,8] x) => (float[1,4,8,8] x, float[4,1,1] k)"
    a, b = (model("r = Mul(x, k)", head, k=k) for k in (K, K * 2))
    assert compare(a, a).exit_status == 0
    assert [row.nodes for row in compare(a, b).affected] == [["k"]]


def test_an_output_that_has_become_a_sequence_is_a_difference(compare):
    b = model("y = SequenceConstruct(x)", "g (float[1,4,8,8] x) => (seq(float[1,4,8,8]) y)")
    assert [row.kind for row in compare(model("y = Relu(x)"), b).affected] == ["interface"]
