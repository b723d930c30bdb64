import numpy as np
import pytest

from padfuzz.interpreter import Invalid, Undefined, interpret
from padfuzz.interpreter.trial import try_from_plan
from padfuzz.judge.outputs import is_wholly_open, judge_outputs
from padfuzz.ops import MISREADINGS
from padfuzz.strategies._scope import campaign_scope
from padfuzz.triage.predict import changes_answer, misreadings_of, predicts


def trials_for(name):
    """Drawn cases that hold an op of this misreading, made only as they are needed.

    Every second one is strict, since some misreadings are otherwise permitted.
    """
    scope = campaign_scope(tuple(sorted(MISREADINGS[name].ops)), ())
    return filter(None, (try_from_plan(scope.seeded(1, i), strict=i % 2 == 1) for i in range(20_000)))


def wrong_answers(trials, name):
    """The cases on which the judge rejects what this misreading gives."""
    for trial in (trial for trial in trials if name in misreadings_of(trial)):
        try:
            answer = interpret(trial.case, strict=trial.strict, semantics=MISREADINGS[name]).answers[0]
        except (Invalid, Undefined):
            continue
        outputs = [value.array for value in answer.outputs]
        if not is_wholly_open(answer) and judge_outputs(trial, outputs).failed:
            yield trial, outputs


@pytest.mark.parametrize("name", MISREADINGS)
def test_each_misreading_predicts_its_own_wrong_answer_and_no_other(name):
    predicted = (pair for pair in wrong_answers(trials_for(name), name) if predicts((name,), *pair))
    trial, outputs = next(predicted, (None, None))
    assert trial, "it never gives a wrong answer that it predicts"
    assert changes_answer(name, trial)
    assert not predicts((name,), trial, [np.full_like(y, 99) if y.size else y[None] for y in outputs])


def test_interleaved_pads_with_and_without_the_right_shape(trial_of):
    pool = "y = MaxPool<kernel_shape=[2,2], pads=[0,1,0,1]>(x)"
    trial = trial_of(f"g (float[1,1,2,2] x) => (float[1,1,1,3] y) {{ {pool} }}", [[[[1, 2], [3, 4]]]])
    assert predicts(("interleaved-pads",), trial, [np.float32([[[[4, 4], [4, 4]]]])])
    assert predicts(("interleaved-pads",), trial, [np.float32([[[[4, 4, 4]]]])])
    assert not predicts(("interleaved-pads",), trial, [np.float32([[[[4, 3, 4]]]])])
    assert not predicts(("ignored-dilations",), trial, [np.float32([[[[4, 4, 4]]]])])
