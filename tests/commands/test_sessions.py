"""Which of a job's targets share their workers."""

import math

import pytest

from padfuzz.campaign.session import close_sessions, session_for
from padfuzz.environments.spec import parse

PAD_THEN_CONV = """g (float[1,1,2,2] x) => (float[1,1,4,4] y)
    <int64[8] pads = {0,0,1,1,0,0,1,1}, float[1,1,1,1] w = {3}> { t = Pad(x, pads) y = Conv(t, w) }"""


@pytest.fixture
def target_of():
    """Starts targets as one job of a campaign does, and closes them after the test."""
    yield lambda spec: session_for("test", spec, None, math.inf).target
    close_sessions()


def test_an_entry_s_passes_run_in_the_worker_that_is_already_started(target_of, trial_of):
    spec = parse("onnxoptimizer")
    default = target_of(spec)
    fusing = target_of(spec.with_only(["fuse_pad_into_conv"]))
    idle = target_of(spec.with_only(["eliminate_identity"]))
    assert fusing.worker is default.worker and idle.worker is default.worker

    trial = trial_of(PAD_THEN_CONV, [[[[1, 2], [3, 4]]]])
    assert [target.rewrites(trial) for target in (fusing, idle, default)] == [True, False, True]


def test_targets_that_the_user_named_have_workers_of_their_own(target_of):
    default = target_of(parse("onnxoptimizer"))
    assert target_of(parse("onnxoptimizer:fuse_pad_into_conv")).worker is not default.worker


def test_only_the_passes_may_differ_within_one_build():
    spec = parse("onnxoptimizer")
    assert spec.is_same_build(spec.with_only(["fuse_pad_into_conv"]))
    assert not spec.is_same_build(parse("onnxscript"))
    assert not spec.is_same_build(parse("onnxoptimizer==0.3.13"))
    assert not spec.is_same_build(spec._replace(python="/another/python"))
