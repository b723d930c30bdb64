"""Which cases a run skips to save time."""

from collections import Counter
from types import SimpleNamespace

import pytest

from padfuzz.campaign.session import TargetSession
from padfuzz.commands.run import Shard
from padfuzz.judge.verdict import Kind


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
