import pytest
from planted import plant

from padfuzz.interpreter.trial import from_plan
from padfuzz.isolation.worker import Worker
from padfuzz.judge.function import FunctionTarget
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.triage.probe import Prober


@pytest.fixture
def prober_of():
    """A prober on a runtime in this process: one with these planted faults, or this function."""

    def make(*faults):
        right_or_planted = plant("runtime", [fault for fault in faults if isinstance(fault, str)])
        run = next(filter(callable, faults), lambda model, inputs: right_or_planted(model, inputs))
        target = FunctionTarget(run, Worker("", "user_file")).start()
        target.worker.facts["forkable"] = False
        return Prober(target, [])

    return make


@pytest.fixture
def node():
    """The trial of one node on an input of this shape."""

    def make(op, shape, *operands, opset=19, data="mixed", **attrs):
        step = Step(op, ("x", *operands), ("y",), attrs)
        return from_plan(Plan(opset, {"x": Tensor(shape, "float32", data)}, (step,), ("y",)))

    return make
