import numpy as np
import pytest

from padfuzz.interpreter import Invalid, Undefined, interpret
from padfuzz.interpreter.trial import try_from_plan
from padfuzz.strategies._blocks import tape_of
from padfuzz.strategies._scope import Scope
from padfuzz.triage.misreadings import CATALOGUE
from padfuzz.triage.predict import changes_answer, predicts


@pytest.fixture(scope="module")
def trials():
    scope = Scope()
    return list(filter(None, (try_from_plan(scope.plan(tape_of(1, i))) for i in range(2500))))


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_misreading_gives_a_wrong_answer_that_it_then_predicts(trials, name):
    for trial in trials:
        try:
            outputs = [v.array for v in interpret(trial.case, semantics=CATALOGUE[name]).answers[0].outputs]
        except (Invalid, Undefined):
            continue
        if predicts((name,), trial, outputs) and changes_answer(name, trial):
            assert not predicts((name,), trial, trial.expected)
            return
    pytest.fail("it never changes an answer")


def test_interleaved_pads_with_and_without_the_right_shape(trial_of):
    pool = "y = MaxPool<kernel_shape=[2,2], pads=[0,1,0,1]>(x)"
    trial = trial_of(f"g (float[1,1,2,2] x) => (float[1,1,1,3] y) {{ {pool} }}", [[[[1, 2], [3, 4]]]])
    assert predicts(("interleaved-pads",), trial, [np.float32([[[[4, 4], [4, 4]]]])])
    assert predicts(("interleaved-pads",), trial, [np.float32([[[[4, 4, 4]]]])])
    assert not predicts(("interleaved-pads",), trial, [np.float32([[[[4, 3, 4]]]])])
    assert not predicts(("ignored-dilations",), trial, [np.float32([[[[4, 4, 4]]]])])
