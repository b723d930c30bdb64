import pytest

from padfuzz.judge.verdict import Kind
from padfuzz.triage.cause import Constraint, StepTrigger, Trigger
from padfuzz.triage.words import title


@pytest.mark.parametrize(
    ("fails", "words"),
    [
        (["nonzero"], "not 0"),
        (["0", "nonzero"], "of one value"),
        (["nonzero", "per_channel"], "not 0 or per channel"),
        (["0", "nonzero", "per_channel"], "given"),
    ],
)
def test_values_that_make_up_a_whole_are_told_as_that_whole(fails, words):
    step = StepTrigger(ops=["ConvInteger"], features={"zero_point": Constraint(fails, ["absent"], True)})
    assert title(Trigger(steps=[step]), Kind.ERROR, None) == f"ConvInteger: raises with zero point {words}"
