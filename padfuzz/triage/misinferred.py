"""Shapes that an optimizer infers wrongly. One such mistake shows in many ways, by what reads the shape.

The checker may reject the declaration, a runtime may trip over the next node, or a pass may act on it. So the
target is asked what it declares when none of its passes runs.
"""

from __future__ import annotations

from typing import NamedTuple

import onnx

from padfuzz.graphs.declarations import size_of
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.judge.validity import ReturnedModel
from padfuzz.judge.verdict import Kind
from padfuzz.ops import OPS
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.wording import reword

_SYMPTOMS = (Kind.INVALID_OUTPUT, Kind.BREAKS_RUNTIME, Kind.ERROR, Kind.WRONG_SHAPE)

Sizes = list[int | None]
"""A declared shape, with None for each size that is not a number."""


class _Declaration(NamedTuple):
    """The shape that a target declares for one output of a node."""

    op: str
    name: str
    sizes: Sizes


def blame_shape_inference(target: Target, cause: Cause, example: Mismatch) -> None:
    """Puts a cause down to the shape that the target infers for one of its ops, if that accounts for it.

    A pass is then not to blame, and the settings of later ops only decide who notices the mistake.
    """
    if target.role is not Role.OPTIMIZER or example.kind not in _SYMPTOMS or cause.mark:
        return
    if cause.passes and example.kind is not Kind.WRONG_SHAPE:
        return
    wrong = _first_wrong_declaration(target, example.trial)
    if wrong is None or (cause.passes and not _comes_true(wrong, example)):
        return
    cause.misinferred = wrong.op
    if cause.passes:
        cause.passes, cause.source = [], ""
    for key, constraint in cause.trigger.constraints():
        ops = cause.trigger.steps[key.step].ops
        is_a_reader = wrong.op not in ops and _follows(cause, key.step, wrong.op)
        if is_a_reader and key.feature in OPS[ops[0]].features:
            constraint.incidental = True
    reword(cause)


def _follows(cause: Cause, index: int, op: str) -> bool:
    """Whether a step of a cause comes after one with this op."""
    steps = cause.trigger.steps
    return any(op in steps[earlier].ops for earlier in steps[index].after)


def _comes_true(wrong: _Declaration, example: Mismatch) -> bool:
    """Whether the declaration is of a graph output, to which the passes have given just that shape."""
    outputs = dict(zip(example.trial.case.outputs, example.verdict.actual or (), strict=False))
    return wrong.name in outputs and _fits(wrong.sizes, outputs[wrong.name].shape)


def _fits(sizes: Sizes, shape: tuple[int, ...]) -> bool:
    return len(sizes) == len(shape) and all(size in (None, n) for size, n in zip(sizes, shape, strict=True))


def _first_wrong_declaration(target: Target, trial: Trial) -> _Declaration | None:
    """The first shape that the target declares wrongly, where it leaves every node as it is."""
    if len(trial.truth.answers) != 1:
        return None
    model = _with_hidden_outputs(onnx.load_model_from_string(target.readable(trial)))
    reply = target.ask("optimize", model.SerializeToString(), {}, [])
    result = ReturnedModel(reply.value).parsed if reply.status == "model" else None
    if result is None or _wiring(result) != _wiring(model):
        return None
    declared = {
        info.name: list(map(size_of, info.type.tensor_type.shape.dim))
        for info in result.graph.value_info
        if info.type.tensor_type.HasField("shape")
    }
    values = trial.truth.values
    for node in trial.case.nodes:
        for name in node.outputs:
            if name in declared and name in values and not _fits(declared[name], values[name].shape):
                return _Declaration(node.op, name, declared[name])
    return None


def _wiring(model: onnx.ModelProto) -> set[tuple[str, ...]]:
    """Each node's op and outputs. A tool may turn a Constant node into an initializer."""
    return {(node.op_type, *node.output) for node in model.graph.node if node.input}


def _with_hidden_outputs(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with a last node after each output, so that the target has to infer that output's shape.

    What the model declares of an output would override the mistake, or make the target raise. NonZero takes
    any type and rank, and nothing can be folded into it.
    """
    graph = model.graph
    for output in graph.output:
        name = f"nonzero elements of {output.name}"
        graph.node.append(onnx.helper.make_node("NonZero", [output.name], [name]))
        output.CopyFrom(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [None, None]))
    return model
