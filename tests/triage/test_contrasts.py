"""A contrast is one edit of an example with which a runtime was right, and not by luck."""

from planted import plant

from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.model.differences import CaseDifference
from padfuzz.triage.cause import Cause
from padfuzz.triage.contrasts import contrasts
from padfuzz.triage.location import Location
from padfuzz.triage.pipeline import explain
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.reduce import Keep

RIGHT = plant("runtime", [])


def contrasts_of(example, kind, *right, **facts):
    trigger = Location.of(example).as_trigger()
    cause = Cause(id="", target="", kind=kind, rule="", message="", trigger=trigger, **facts)
    return contrasts(cause, Mismatch(example, Verdict(Status.MISMATCHED, kind)), right)


def test_explaining_records_the_edit_that_cures(prober_of, node):
    def run(model, inputs):
        if any(attribute.name == "ceil_mode" for attribute in model.graph.node[0].attribute):
            raise ValueError("cannot make sense of this way of rounding")
        return RIGHT(model, inputs)

    prober = prober_of(run)
    mismatch = prober.mismatch(node("MaxPool", (1, 1, 4), kernel_shape=(2,), ceil_mode=1))
    cause = explain(prober, mismatch, Keep()).cause
    assert cause.contrasts == [CaseDifference("attribute", "ceil_mode", node="y")]


def test_other_numbers_are_a_contrast_only_to_an_error(node):
    example = node("LeakyRelu", (4,), alpha=0.5)
    right = node("LeakyRelu", (5,), alpha=0.5), node("LeakyRelu", (4,))
    longer, plainer = CaseDifference("shape", "x", "[5]"), CaseDifference("attribute", "alpha", node="y")
    assert contrasts_of(example, Kind.ERROR, *right) == [longer, plainer]
    assert contrasts_of(example, Kind.WRONG_VALUE, *right) == [plainer]
    assert contrasts_of(example, Kind.ERROR, *right, passes=["Fusion"]) == []


def test_each_part_of_the_model_is_told_once_and_alone(node):
    example = node("LeakyRelu", (4,), alpha=0.5)
    right = node("LeakyRelu", (5,)), node("LeakyRelu", (6,), alpha=0.5), node("LeakyRelu", (7,), alpha=0.5)
    assert contrasts_of(example, Kind.ERROR, *right) == [CaseDifference("shape", "x", "[6]")]
