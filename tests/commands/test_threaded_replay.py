"""A fault that was found with threads is not taken for fixed on a machine that cannot run them."""

import pytest
from planted import plant

from padfuzz.campaign import replays
from padfuzz.interpreter.trial import from_plan
from padfuzz.isolation.worker import Worker
from padfuzz.judge.function import FunctionTarget
from padfuzz.judge.verdict import Kind
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.store.finding import Finding
from padfuzz.triage.trigger import StepTrigger, Trigger


@pytest.mark.parametrize(
    ("threaded", "cores", "result"), [(True, 1, "OUT_OF_REACH"), (True, 2, "PASSES"), (False, 1, "PASSES")]
)
def test_a_threaded_example_passes_only_on_several_cores(monkeypatch, threaded, cores, result):
    monkeypatch.setattr(replays, "usable_cores", lambda: cores)
    right = plant("runtime", [])
    target = FunctionTarget(lambda model, inputs: right(model, inputs), Worker("", "user_file")).start()
    plan = Plan(19, {"x": Tensor((2,), "float32", "mixed")}, (Step("Relu", ("x",), ("y",), {}),), ("y",))
    trigger = Trigger(steps=[StepTrigger(ops=["Relu"])])
    finding = Finding(id="0123abcd", target="mine", kind=Kind.CRASH, rule="", message="", trigger=trigger)
    replay = replays.replayed(target, finding, from_plan(plan._replace(threaded=threaded)))
    assert replay.result.name == result
