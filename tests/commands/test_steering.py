"""Which cases a run skips to save time."""

from collections import Counter
from types import SimpleNamespace

import onnx
import pytest

from padfuzz.campaign.session import TargetSession
from padfuzz.campaign.watchers.paths import PathWatcher
from padfuzz.commands.run import Shard
from padfuzz.interpreter.trial import from_plan
from padfuzz.judge.verdict import PASSED, Kind
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.targets.base import Role


def watched(watcher, pattern, results):
    """Shows the watcher one case of this pattern, as rewritten to each of these lone ops."""
    steps = (Step("Relu", ("x",), ("y",), {}),)
    trial = from_plan(Plan(13, {"x": Tensor((2,), "float32")}, steps, ("y",), pattern=pattern))
    for op in results:
        graph = onnx.GraphProto(node=[onnx.NodeProto(op_type=op)])
        watcher.watch(trial, PASSED._replace(after=onnx.ModelProto(graph=graph).SerializeToString()))
    return watcher.one_in(pattern)


def test_a_pattern_is_sent_less_while_it_reaches_no_rare_path():
    watcher = PathWatcher(SimpleNamespace(role=Role.OPTIMIZER))
    assert watched(watcher, "residual", ["Common"] * 60) > 1
    assert watched(watcher, "residual", ["Rare"]) == 1
    assert watched(watcher, "pad-pool", ["Common"] * 60) == 1
    assert sum(watcher.unreported().values()) == 121 and not watcher.unreported()


@pytest.mark.parametrize("shards", [2, 4, 8, 64])
def test_every_shard_sends_some_cases_that_meet_a_known_trigger(shards):
    session = TargetSession.__new__(TargetSession)
    session.failed_with_trigger = Counter(a=100)
    session.right_with_trigger = Counter()
    for kind, share in ((Kind.WRONG_VALUE, 1 / 8), (Kind.HANG, 1 / 64)):
        cause = SimpleNamespace(id="a", kind=kind)
        for number in range(1, shards + 1):
            sent = [not session.is_futile(cause, i) for i in Shard(number, shards).indices(4000 * shards)]
            assert share / 2 < sum(sent) / len(sent) < share * 2
