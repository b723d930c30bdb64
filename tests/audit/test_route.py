"""`cause_of` takes a mismatch that was read from a model, whichever way it fails."""

import numpy as np
import onnx
import pytest

from padfuzz.judge.measured import trial_for
from padfuzz.triage.evidence import AsModel, AsWritten
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_of

X = np.array([-2, -1, 1, 2], np.float32)


def mismatch_of(target, op):
    """The first mismatch of a model of one node, which has a name, as no node of a plan has."""
    text = f'<ir_version: 8, opset_import: ["" : 17]> g (float[4] x) => (float[4] y) {{ y = {op}(x) }}'
    model = onnx.parser.parse_model(text)
    model.graph.node[0].name = "mine"
    trial = trial_for(model, {"x": X})
    return Mismatch(trial, next(v for v in (target.judge(trial) for _ in range(4)) if v.failed))


def route(target, mismatch, unsteady=()):
    return cause_of(Prober(target, []), mismatch, unsteady, Keep([17], op_and_kind=True))


def test_a_case_that_fails_only_as_it_was_written(started, with_body):
    target = started(with_body("if model.graph.node[0].name == 'mine': return [inputs['x']]"))
    cause, example = route(target, mismatch_of(target, "Relu"))
    assert cause.sighting == AsWritten() and b"mine" in example.trial.model


@pytest.mark.lacking("Softsign")
def test_a_case_without_a_plan_is_reduced_as_a_model(started, with_body):
    target = started(with_body("if 'Softsign' in ops: return list(inputs.values())"))
    cause, example = route(target, mismatch_of(target, "Softsign"))
    assert isinstance(cause.sighting, AsModel) and not cause.provisional
    assert [x.size for x in example.trial.case.inputs.values()] == [1]


@pytest.mark.lacking("Softsign")
def test_a_case_without_a_plan_that_does_not_fail_again_is_kept_as_it_is(started, with_body, tmp_path):
    flag = tmp_path / "failed"
    once = f"if 'Softsign' in ops:\n    x, = inputs.values()\n    if os.path.exists({str(flag)!r}):"
    target = started(with_body(f"{once}\n        return [x / (1 + abs(x))]\n    return [x]"))
    mismatch = mismatch_of(target, "Softsign")
    flag.touch()
    cause, example = route(target, mismatch)
    assert cause.provisional and example.trial is mismatch.trial


@pytest.mark.campaign
def test_a_failure_that_comes_and_goes_is_counted_and_then_known(started, with_body):
    body = "if 'Relu' in ops and next(calls) % 3 == 1: return [y + 1 for y in right(model, inputs)]"
    target = started(with_body(body, "import itertools; calls = itertools.count()"))
    mismatch = mismatch_of(target, "Relu")
    cause, _ = route(target, mismatch)
    assert 1 < cause.unsteady.failed < cause.unsteady.calls
    assert route(target, mismatch, [cause]) is cause
