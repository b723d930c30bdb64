"""The lines of an optimizer's rules that no case reached: how they are recorded, chosen and reported."""

import re

import pytest

from padfuzz.campaign.reach import Reach
from padfuzz.campaign.report import TargetReport
from padfuzz.campaign.watchers.lines import LineWatcher, merged_reach
from padfuzz.judge.verdict import Kind

# Each line that should be listed once an Identity of two elements has been removed ends in a tag.
TARGET = '''
"""An optimizer with two rules."""
import os

def optimize(model):
    import rules
    rules.drop_identity(model.graph)
    rules.drop_dropout(model.graph)
    return model
'''
RULES = '''
import os, signal, threading

def size_of(value):
    """The length of the first axis."""
    if value is None:
        return "only at import"
    if not value.type.tensor_type.shape.dim:
        return 0  # scalar <b>|*x*
    return value.type.tensor_type.shape.dim[0].dim_value

size_of(None)

def drop_identity(graph):
    def in_a_thread():
        """A docstring."""
        graph.doc_string = "seen"

    def one_liner(): return 1
    if graph.node[0].op_type != "Identity" or len(graph.node) != 2: return
    size = size_of(graph.input[0])
    if size > 100: return
    if size == 3:
        thread = threading.Thread(target=in_a_thread)  # three
        thread.start()  # three
        thread.join()  # three
    elif size == 4:
        os.abort()  # crash
    elif size == 5:
        os.killpg(0, signal.SIGKILL)  # kill
    elif size == 6:
        while True:  # hang
            pass  # hang
    graph.node[1].input[0] = graph.node[0].input[0]
    del graph.node[0]

def drop_dropout(graph):
    for node in graph.node:
        if node.op_type == "NoSuchOp":
            node.op_type = "Identity"
'''.replace('"seen"', '"seen"  # thread')
ALL_TAGS = {"scalar", "thread", "three", "crash", "kill", "hang"}


def tags(reach):
    """The tags of the listed lines. It fails if a line has none."""
    lines = [line for each in reach.unreached() for line in each.source.split("\n")]
    return {re.search(r"# (\w+)", line)[1] for line in lines}


@pytest.fixture
def optimizer(tmp_path):
    (tmp_path / "target.py").write_text(TARGET)
    (tmp_path / "rules.py").write_text(RULES)
    return tmp_path / "target.py"


@pytest.fixture
def identity(trial_of):
    def make(size):
        return trial_of(
            f"g (float[{size}] x) => (float[{size}] y) {{ t = Identity(x) y = Relu(t) }}", [1] * size
        )

    return make


def test_a_line_counts_however_its_job_ends(started, optimizer, identity):
    target = started(optimizer, 1.0)
    watcher = LineWatcher(target.worker)
    reach = watcher.unreported()
    assert not reach.unreached() and "rules.py: drop_identity" in reach.unfired()

    assert target.judge(identity(2)).right
    reach += watcher.unreported()
    assert tags(reach) == ALL_TAGS and reach.unfired() == ["rules.py: drop_dropout"]
    for each in reach.unreached():
        written = RULES.split("\n")[each.first_line - 1 : each.last_line]
        assert each.file == "rules.py" and each.source.split() == " ".join(written).split()

    target.worker.forks = True
    assert target.judge(identity(3)).right
    target.worker.forks = False
    assert [target.judge(identity(size)).kind for size in (4, 6, 5)] == [Kind.CRASH, Kind.HANG, Kind.CRASH]
    assert target.judge(identity(2)).right  # A new worker has reached little, and that takes nothing back.
    assert tags(reach + watcher.unreported()) == {"scalar"}
    assert not watcher.unreported().functions


def test_a_line_is_unreached_only_if_it_is_so_in_every_shard(started, optimizer, identity):
    shards = []
    for size in (2, 4):
        target = started(optimizer)
        target.judge(identity(size))
        reach = LineWatcher(target.worker).unreported().trimmed(keep_unfired=True)
        shards.append(TargetReport(name="t", spec="t", cases=1, reach=reach))
    assert not shards[1].reach.unreached()  # The rule fired only in the first.
    assert tags(merged_reach(shards)) == tags(merged_reach(shards[::-1])) == ALL_TAGS - {"crash"}
    assert merged_reach([*shards, TargetReport(name="t", spec="t", cases=1)]) is None


@pytest.mark.pinned
def test_a_rule_of_onnxscript_is_listed_only_once_it_has_fired(started, trial_of):
    target = started("onnxscript")
    watcher = LineWatcher(target.worker)
    reach = Reach()
    graph = """g (float[1,1,3] x) => (float[1,1,5] y) <int64[6] p = {0,0,1,0,0,1}, float[1,1,1] w = {2}>
        { t = Pad<mode = "MODE">(x, p) u = Relu(x) v = Relu(u) y = Conv(t, w) }"""
    listed = []
    for mode in ("edge", "constant"):
        assert target.judge(trial_of(graph.replace("MODE", mode), [[[1, 2, 3]]])).after
        reach += watcher.unreported()
        listed.append("\n".join(each.source for each in reach.unreached() if "ConvPad" in each.function))
    assert not listed[0]
    assert "must not contain negative values" in listed[1] and "mode must be 'constant'" not in listed[1]


def test_probes_do_not_change_how_an_error_is_named(started, tmp_path, identity):
    source = "def deeper(model):\n    return deeper(model)\n"
    source += "def optimize(model):\n    return deeper(model) if len(model.graph.node) == 2 else model\n"
    (tmp_path / "target.py").write_text(source)
    reply = started(tmp_path / "target.py").ask("optimize", identity(2).model, {})
    assert (reply.site, reply.source) == ("target.py:deeper", "target.py:2 in deeper")
