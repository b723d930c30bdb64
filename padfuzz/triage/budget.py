"""How many questions triage may put to a target."""

from __future__ import annotations

from typing import NamedTuple

from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind


class Budget(NamedTuple):
    """The most questions that each stage may ask about one mismatch."""

    reduce_calls: int
    """A drawn case is minimal after about 40. The rest is for users' models."""
    ways_per_value: int
    """Setting a feature in one way may meet a coincidence of sizes, or another bug."""
    rare_values: bool
    """Whether other spellings of a default, and rare values, are tried."""
    neighbours: int
    """Nearby sizes from which conditions are learnt. It takes two passing ones to name a condition."""
    retests: int
    """Cases with which a relation of sizes, a threshold or another op is tried."""
    refutations: int
    """Varied cases with which one bound of a trigger is put to the test. Most bounds take fewer."""
    misreading_cases: int
    """Further cases on which misreadings compete. Half as many hits end the contest."""
    repeats: int
    """How often the example must fail. Five more repeats come before, and a fault of one call in two passes
    ten by a chance of 1 in 1,000."""
    rechecks: int = 40
    """How often a case that used to fail must be right."""
    series: int = 200
    """Calls in which an unsteady fault is counted. One of 1 in 10 hides by a chance of 1 in 10^9."""


THOROUGH = Budget(700, 3, True, neighbours=30, retests=4, refutations=12, misreading_cases=28, repeats=5)
"""For a target that answers in about a millisecond."""
BRIEF = Budget(100, 1, False, neighbours=10, retests=2, refutations=3, misreading_cases=12, repeats=5)
"""For a crash, after which each question costs a new worker."""
SLOW = BRIEF._replace(repeats=2, rechecks=2, series=60)
"""For a target that takes tens of milliseconds a case or more."""
HANG = BRIEF._replace(repeats=1, rechecks=1, series=20)
"""Each repeat takes the whole time limit."""
HANG_MARGIN = 4
"""The example of a hang has to outlast so many time limits. Its exports wait for one, and so still fail on a
machine that is several times as fast."""


def budget_for(target: Target, kind: Kind) -> Budget:
    """The budget for a mismatch of this kind."""
    if kind is Kind.HANG:
        return HANG
    if target.info.slow:
        return SLOW
    return BRIEF if kind is Kind.CRASH else THOROUGH
