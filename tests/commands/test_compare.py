"""A case that only the old target gets right is broken, and a rewrite that is lost is listed."""

from xml.etree import ElementTree

import pytest

from padfuzz.campaign.comparison.regressions import Suspect, find_regressions
from padfuzz.campaign.session import close_sessions
from padfuzz.campaign.tasks import Setup
from padfuzz.environments.spec import parse
from padfuzz.judge.verdict import Kind, mismatch
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.store.corpus import Corpus

pytestmark = pytest.mark.campaign

COMPARE = "compare old.py target.py --seed 1 --jobs 1 --json"
POOLS = f"{COMPARE} --pattern pool --op MaxPool --opset 13 --cases 60"
INDICES = "any(len(node.output) > 1 for node in model.graph.node)"


@pytest.fixture
def builds(with_body, tmp_path):
    """Writes `old.py` and `target.py`, the new build."""

    def write(old, new, setup=""):
        with_body(old).rename(tmp_path / "old.py")
        with_body(new, setup)

    return write


def test_a_lost_op_is_broken_in_every_report(command, builds, tmp_path):
    builds("pass", "if 'MaxPool' in ops: raise RuntimeError('this layout is not supported')")
    result = command(f"{POOLS} --corpus kept")
    (line,) = result.json["broken"]
    assert (result.status, line["severity"], line["ops"]) == (1, "medium", ["MaxPool"]) and line["hits"] > 30
    assert "float[1,1,1] x" in result.json["graphs"][line["id"]] and not result.json["gaps"]
    assert Corpus(tmp_path / "kept").get(line["id"]).finding.title == line["title"]
    assert "MaxPool" in ElementTree.parse(tmp_path / "reports/junit.xml").find(".//failure").text
    for name in ("summary.md", "report.html"):
        assert "y = MaxPool" in (tmp_path / "reports" / name).read_text()
    # No drawn case has a MaxPool now, but the entry's case does.
    result = command(f"{COMPARE} --pattern reshape --cases 8 --corpus kept")
    assert (result.status, [f["id"] for f in result.json["broken"]]) == (1, [line["id"]])


@pytest.mark.parametrize(("old", "status"), [("pass", 1), (f"if {INDICES}: raise NotImplementedError", 0)])
def test_a_lost_output_is_broken_unless_both_lack_it(command, builds, old, status):
    builds(old, f"if {INDICES}: raise KeyError(1)")
    result = command(POOLS)
    assert (result.status, ["Indices" in f["title"] for f in result.json["broken"]]) == (
        status,
        [True] * status,
    )


def test_a_refusal_that_comes_and_goes_is_broken(command, builds):
    setup = "import itertools\ncalls = itertools.count(1)"
    builds("pass", "if next(calls) % 16 == 0: raise NotImplementedError('no scratch buffer')", setup)
    result = command(POOLS)
    assert result.status == 1 and all("no scratch buffer" in f["title"] for f in result.json["broken"])


def test_a_lost_opset_is_broken(command, builds):
    builds("pass", "pass", setup="MAX_OPSET = 17")
    result = command(f"{COMPARE} --pattern pool --cases 8")
    (line,) = result.json["broken"]
    assert result.status == 1 and "no opset above 17" in line["title"]


def test_a_new_error_where_the_spec_is_open_is_broken_and_low(command, builds):
    setup = "from padfuzz.interpreter.trial import Trial"
    builds("pass", "if 'last-window' in Trial.of(model, inputs).truth.ambiguities: raise KeyError", setup)
    result = command(POOLS.replace("60", "200"))
    assert result.status == 1 and result.json["broken"]
    assert all(f["severity"] == "low" and "last-window" in f["title"] for f in result.json["broken"])


def test_a_shared_fault_on_a_case_that_was_right_is_broken(command, builds):
    fault = "if ops == ['MaxPool'] and {}: raise ValueError('the window buffer could never be made ready')"
    builds(fault.format("inputs['x'].dtype == 'float64'"), fault.format("True"))
    result = command(POOLS)
    assert result.status == 1 and "medium" in [f["severity"] for f in result.json["broken"]]
    assert not any("double" in result.json["graphs"][f["id"]] for f in result.json["broken"])


@pytest.mark.parametrize(("old", "found"), [("pass", 1), ("if next(calls) % 3 == 0: return []", 0)])
def test_an_unexplained_case_is_broken_unless_the_old_one_was_lucky(with_body, tmp_path, old, found):
    setup = "import itertools\ncalls = itertools.count(1)"
    with_body(f"if 'Reshape' in ops:\n    {old}", setup).rename(tmp_path / "old.py")
    with_body("if 'Reshape' in ops: return [y + 1 for y in right(model, inputs)]")
    reshape = Step("Reshape", ("x",), ("y",), {"shape": (3, 2)})
    plan = Plan(13, {"x": Tensor((2, 3), "float32")}, (reshape,), ("y",))
    specs = (parse(str(tmp_path / "old.py")), parse(str(tmp_path / "target.py")))
    try:
        suspect = Suspect(plan, mismatch(Kind.WRONG_VALUE, "wrong"))
        regressions = find_regressions(Setup(str(tmp_path), specs), [suspect], ())
    finally:
        close_sessions()
    assert [(r.finding.kind, r.finding.provisional) for r in regressions] == [
        (Kind.WRONG_VALUE, True)
    ] * found


APPENDER = """
from onnx import TensorProto, helper

def optimize(model):
    '''Puts a node after a lone MaxPool. A Relu there is right only for data that is not negative.'''
    node, *others = model.graph.node
    dtype = model.graph.input[0].type.tensor_type.elem_type
    if others or node.op_type != "MaxPool" or dtype != TensorProto.FLOAT:
        return model
    op = {with_ceil} if any(a.name == "ceil_mode" and a.i for a in node.attribute) else {without}
    if op:
        model.graph.node.append(helper.make_node(op, ["pooled"], node.output[:1]))
        node.output[0] = "pooled"
    return model
"""
FAULTY = APPENDER.format(with_ceil="'Relu'", without="'Identity'")
FIXED = APPENDER.format(with_ceil=None, without="'Identity'")
TURNED_OFF = APPENDER.format(with_ceil=None, without=None)


def test_a_fix_that_gives_up_only_wrong_rewrites_loses_none(command, tmp_path):
    (tmp_path / "old.py").write_text(FAULTY)
    (tmp_path / "target.py").write_text(FIXED)
    result = command(f"{POOLS} --keep-rewrites")
    (line,) = result.json["fixed"]
    assert (result.status, result.json["rewrites_lost"], line["rewrite_lost"]) == (0, [], False)


def test_a_lost_rewrite_is_measured_against_the_old_build(command, tmp_path):
    (tmp_path / "old.py").write_text(FAULTY)
    (tmp_path / "target.py").write_text(TURNED_OFF)
    assert command("run --target old.py --pattern pool --op MaxPool --cases 60 --seed 1 --jobs 1").status == 1
    # No drawn case has a MaxPool, so only the verification of the entry can see the loss.
    line = f"{COMPARE} --pattern reshape --cases 8 --corpus corpus --keep-rewrites"
    result = command(line)
    assert (result.status, [lost["ops"] for lost in result.json["rewrites_lost"]]) == (1, ["MaxPool"])
    (tmp_path / "old.py").write_text(TURNED_OFF)
    result = command(line)
    assert result.status == 0 and not any("is lost" in notice for notice in result.json["notices"])
