"""An optimizer's export brings its own small reading of the spec. It must agree with the interpreter."""

from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest

from padfuzz.export.standalone import pytest_file
from padfuzz.interpreter import Undefined
from padfuzz.interpreter.trial import from_plan
from padfuzz.store.finding import Finding
from padfuzz.strategies._patterns import PATTERNS, SINGLE_NODES, VALID
from padfuzz.strategies._scope import Scope
from padfuzz.triage.trigger import StepTrigger, Trigger

WORDS = dict.fromkeys(("id", "title", "explanation", "rule", "message"), "a")
FINDING = Finding(
    target="onnx-version-converter",
    kind="wrong-value",
    trigger=Trigger(steps=[StepTrigger(ops=["Pad"])]),
    **WORDS,
)


def work(model):
    return [
        (n.op_type, list(n.input), list(n.output), sorted(a.name for a in n.attribute))
        for n in model.graph.node
    ]


@pytest.mark.parametrize(
    "patterns",
    [SINGLE_NODES, PATTERNS["resize"], pytest.param(VALID[len(SINGLE_NODES) :], marks=pytest.mark.campaign)],
)
def test_an_unchanged_model_passes(patterns):
    scope, checked = Scope(patterns=patterns), 0
    for index in range(100):
        try:
            trial = from_plan(scope.seeded(1, index))
        except Undefined:
            continue
        if trial.must_refuse:
            continue
        model = onnx.load_model_from_string(trial.model)
        entry = SimpleNamespace(
            finding=FINDING, trial=trial, truth=trial.truth, model=model, inputs=trial.case.inputs
        )
        (source,) = pytest_file(entry).values()
        names = {"__name__": "exported"}
        exec(source, names)
        rebuilt = names["make_model"]()
        assert work(rebuilt) == work(model)
        assert [x.tobytes() for x in names["INPUTS"].values()] == [x.tobytes() for x in entry.inputs.values()]
        names["in_own_process"] = lambda *_, result=rebuilt: (result, None)
        try:
            next(test for name, test in names.items() if name.startswith("test_"))("one-up", Path())
        except BaseException as error:
            raise AssertionError(f"{onnx.printer.to_text(model)}\n{entry.inputs}") from error
        checked += 1
    assert checked > 90
