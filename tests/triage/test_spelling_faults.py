"""A fault that needs a way of writing a graph keeps it through reduction, and its title names it."""

import pytest
from planted import plant

from padfuzz.interpreter.trial import from_plan
from padfuzz.model.edits import with_spelling
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.plans.spellings import every_decoy
from padfuzz.triage.case_parts import helper_nodes
from padfuzz.triage.names import names_that_matter
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_of

RIGHT = plant("runtime", [])
WEIGHTS, BIAS = Tensor((2, 2, 2), "float32", "weights"), Tensor((2,), "float32", "weights")


def conv(*operands, constants="initializer", **spelling):
    steps = (Step("Conv", ("x", *operands), ("t",), {}, constants), Step("Relu", ("t",), ("y",), {}))
    return with_spelling(Plan(18, {"x": Tensor((2, 2, 5), "float32")}, steps, ("y",)), **spelling)


def takes_the_default_bias(model, inputs):
    defaults = {tensor.name for tensor in model.graph.initializer}
    biases = {name for node in model.graph.node if node.op_type == "Conv" for name in node.input[2:]}
    return RIGHT(model, {name: x for name, x in inputs.items() if name not in biases & defaults})


def trips_over_an_empty_name(model, inputs):
    if any(node.op_type == "Conv" and "" in node.input for node in model.graph.node):
        raise KeyError("")
    return RIGHT(model, inputs)


def overwrites_a_name(model, inputs):
    names = {tensor.name for tensor in model.graph.initializer}
    if any(node.op_type == "Conv" and f"{node.input[1]}_bias" in names for node in model.graph.node):
        raise ValueError("that name is taken")
    return RIGHT(model, inputs)


@pytest.mark.parametrize(
    ("run", "plan", "named", "initializers"),
    [
        (takes_the_default_bias, conv(WEIGHTS, BIAS, constants="default"), "overridable initializer", 2),
        (trips_over_an_empty_name, conv(WEIGHTS, empty_names=True, value_info="symbolic"), 'set to ""', 1),
        (overwrites_a_name, conv(WEIGHTS, decoys=every_decoy(conv(WEIGHTS))), "w and w_bias", 2),
    ],
)
def test_the_spelling_is_named_and_the_cause_is_known_again(prober_of, run, plan, named, initializers):
    prober = prober_of(run)
    cause, example = cause_of(prober, prober.mismatch(from_plan(plan)), [], Keep())
    assert named in cause.title
    assert len(example.trial.plan.steps) == 1 and len(example.trial.case.initializers) == initializers
    assert example.trial.plan.spelling.value_info == "as_outputs"
    prober.known.append(cause)
    assert cause_of(prober, prober.mismatch(from_plan(plan._replace(opset=11))), [], Keep()) is cause


def test_names_are_blamed_for_an_error_on_a_model_that_would_be_declined(prober_of):
    def declines_conv_after_reading_names(model, inputs):
        outputs = overwrites_a_name(model, inputs)
        if any(node.op_type == "Conv" for node in model.graph.node):
            raise NotImplementedError("no such op")
        return outputs

    prober = prober_of(declines_conv_after_reading_names)
    mismatch = prober.mismatch(from_plan(conv(WEIGHTS, decoys=every_decoy(conv(WEIGHTS)))))
    assert names_that_matter(prober, mismatch) == ["w", "w_bias"]


def test_the_node_that_holds_the_decoys_is_no_case_of_its_own():
    plan = Plan(13, {"x": Tensor((2,), "float32")}, (Step("Relu", ("x",), ("y",), {}),), ("y",))
    trial = from_plan(with_spelling(plan, decoys=every_decoy(plan)))
    assert [node.op for node in trial.case.nodes] == ["Relu", "Concat"]
    assert list(helper_nodes(trial)) == []
