from types import SimpleNamespace

import onnx

from padfuzz.campaign.watchers.paths import PathWatcher
from padfuzz.interpreter.trial import from_plan
from padfuzz.judge.verdict import PASSED
from padfuzz.strategies._scope import campaign_scope
from padfuzz.targets.base import Role


def watched(watcher, pattern, results):
    """Shows the watcher one case of this pattern, as rewritten to each of these lone ops."""
    trial = from_plan(campaign_scope((), (), (pattern,)).seeded(1, 0))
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
