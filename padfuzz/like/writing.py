"""Writing a plan that has kept nodes as an ONNX model."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper, shape_inference

from padfuzz.graphs.declarations import Feeds, size_of
from padfuzz.interpreter import interpret
from padfuzz.interpreter.declared_shapes import declared_shapes
from padfuzz.like.kept import KEPT, KeptNode
from padfuzz.model.case import UNDEFINED_OP, Case
from padfuzz.model.encode import encode_graph, encode_model
from padfuzz.model.opsets import operand_count
from padfuzz.model.plan import Plan
from padfuzz.plans.build import build
from padfuzz.reduce.models import ModelWithInputs


def _all_values(case: Case, of_the_steps: Feeds) -> Feeds:
    """The values of a plan's steps, with those of the nodes that only hold or compute their operands."""
    values = case.initializers | case.inputs | of_the_steps
    for node in case.nodes:
        if node.op != UNDEFINED_OP and not values.keys() >= set(filter(None, node.outputs)):
            operands = {name: values[name] for name in node.inputs if name}
            values |= interpret(Case(case.opset, [node], operands, {}, ())).values
    return values


def _agrees(info: onnx.ValueInfoProto, y: np.ndarray) -> bool:
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        return True
    sizes = list(map(size_of, tensor.shape.dim))
    return len(sizes) == y.ndim and all(size in (None, n) for size, n in zip(sizes, y.shape, strict=True))


def _declare_sizes(model: onnx.ModelProto, values: Feeds, value_info: str) -> None:
    """Declares the sizes that onnx infers, as exporters do, unless it gets one of them wrong."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    del bare.graph.value_info[:]
    inferred = shape_inference.infer_shapes(bare, data_prop=True).graph
    if not all(_agrees(info, values[info.name]) for info in (*inferred.output, *inferred.value_info)):
        return
    del model.graph.output[:]
    model.graph.output.extend(inferred.output)
    if value_info == "as_outputs":
        model.graph.value_info.extend(inferred.value_info)


def written(plan: Plan, of_the_steps: Feeds, *, has_open_shapes: bool) -> ModelWithInputs:
    """The model of a plan, and its inputs. `of_the_steps` has the values that its steps compute."""
    case = build(plan)
    values = _all_values(case, of_the_steps)
    bare = [node._replace(attrs={}) if node.op == UNDEFINED_OP else node for node in case.nodes]
    shapes = declared_shapes(case, values, None, sized=False)
    model = onnx.load_model_from_string(
        encode_model(case.opset, encode_graph(case._replace(nodes=bare), values, shapes))
    )
    domains: dict[str, int] = {}
    for node, proto in zip(case.nodes, model.graph.node, strict=True):
        if node.op == UNDEFINED_OP:
            kept: KeptNode = node.attrs[KEPT]
            proto.CopyFrom(kept.written(node.inputs, node.outputs))
            if plan.spelling.empty_names and not kept.captured:
                proto.input.extend([""] * (operand_count(kept.op, case.opset) - len(proto.input)))
            domains.update(kept.domains)
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in domains.items())
    if plan.declared and not has_open_shapes:
        _declare_sizes(model, values, plan.spelling.value_info)
    return ModelWithInputs(model, dict(case.inputs))
