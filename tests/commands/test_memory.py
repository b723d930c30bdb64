"""What a job lets go of, so that a long run stays level."""

import numpy as np

from padfuzz.campaign.engine import Options, setup_for
from padfuzz.campaign.report import Tally
from padfuzz.campaign.session import close_sessions
from padfuzz.campaign.tasks.triaging import KnownCauses, TaskTriage
from padfuzz.environments.spec import parse
from padfuzz.interpreter.trial import from_plan
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.reduce import Keep

RAISES = """
if 'LpPool' in ops:
    raise ValueError('no such norm')
"""
POOL = "g (float[1,1,4] x) => (float[?,?,?] y) { y = LpPool<kernel_shape = [2]>(x) }"


def test_the_cases_before_a_failure_are_kept_only_until_its_cause_is_known(with_body, trial_of):
    spec = parse(str(with_body(RAISES)))
    setup = setup_for([spec], Options())
    try:
        session = setup.session(spec)
        trial = from_plan(trial_of(POOL, np.float32([[[1, 2, 3, 4]]])).lifted())
        mismatch = Mismatch(trial, session.target.judge(trial))
        found = TaskTriage(setup, session, KnownCauses([], []), Tally()).explain(mismatch, Keep())
        assert session.target.before[trial.fingerprint]
        assert TaskTriage(setup, session, KnownCauses([found.finding], []), Tally()).is_known(mismatch, 1)
        assert trial.fingerprint not in session.target.before
    finally:
        close_sessions()
