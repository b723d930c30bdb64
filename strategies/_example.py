"""What the public strategies draw."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.errors import InputError, unknown
from padfuzz.model.edits import with_spelling
from padfuzz.model.plan import Plan
from padfuzz.model.spelling import OPEN_AXES
from padfuzz.plans.build import hides_rank


class Example(NamedTuple):
    """What the strategies give: a valid ONNX model, and a value for each of its graph inputs."""

    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]

    def __repr__(self) -> str:
        return f"Example({onnx.printer.to_text(self.model)!r}, {self.inputs!r})"

    def then(self, op: str, /, *operands: Any, **attributes: Any) -> Example:
        """A copy with one more node, of any standard op. It reads the first graph output, and replaces it.

        Each further operand is a constant, the name of a value in the graph, or None for an absent one.
        Python's floats get the type of the first operand. Raises InputError if the result is not valid.
        """
        model = copy.deepcopy(self.model)
        graph = model.graph
        opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
        _require_op(op, opset)
        old = copy.deepcopy(graph.output[0])
        names = [old.name]
        for operand in operands:
            if operand is None or isinstance(operand, str):
                names.append(operand or "")
            else:
                names.append(_unused_name(graph, f"{op.lower()}_operand"))
                graph.initializer.append(numpy_helper.from_array(_as_array(operand, old), names[-1]))
        output = _unused_name(graph, op.lower())
        try:
            graph.node.append(helper.make_node(op, names, [output], **attributes))
            graph.output[0].CopyFrom(_inferred(model, output))
            if graph.value_info:
                graph.value_info.append(old)
            onnx.checker.check_model(model, full_check=True)
        except (
            onnx.checker.ValidationError,
            onnx.shape_inference.InferenceError,
            TypeError,
            ValueError,
        ) as error:
            raise InputError(
                f"This {op} cannot follow {helper.printable_value_info(old)} at opset {opset}: "
                f"{str(error).strip()} Limit the strategy's opsets, dtypes or ranks to those that suit it."
            ) from error
        return Example(model, dict(self.inputs))


def _require_op(op: str, opset: int) -> None:
    """Raises InputError unless the standard has an op at this opset."""
    if onnx.defs.has(op, opset, ""):
        return
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    since = [schema.since_version for schema in schemas if schema.name == op]
    if not since:
        raise unknown("op", op, sorted({schema.name for schema in schemas}))
    raise InputError(
        f"{op} needs opset {min(since)}, and this example has {opset}. Limit the strategy's opsets."
    )


def _unused_name(graph: onnx.GraphProto, stem: str) -> str:
    taken = {value.name for value in (*graph.input, *graph.initializer)}
    taken.update(name for node in graph.node for name in node.output)
    while stem in taken:
        stem += "_"
    return stem


def _as_array(operand: Any, data: onnx.ValueInfoProto) -> np.ndarray:
    """A constant operand as an array. Python's floats get the type of the node's data."""
    array = np.asarray(operand)
    if array.dtype.kind == "f" and not isinstance(operand, np.ndarray | np.generic):
        return array.astype(helper.tensor_dtype_to_np_dtype(data.type.tensor_type.elem_type))
    return array


def _inferred(model: onnx.ModelProto, name: str) -> onnx.ValueInfoProto:
    """The declaration of an inner value, with the sizes that onnx infers and no symbol that it makes up."""
    inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    for info in inferred.graph.value_info:
        if info.name == name and info.type.tensor_type.HasField("shape"):
            for dimension in info.type.tensor_type.shape.dim:
                if dimension.dim_param.startswith("unk__"):
                    dimension.ClearField("dim_param")
            return info
    raise ValueError("onnx cannot infer the rank of its output.")


def without_helper_nodes(plan: Plan) -> Plan:
    """The plan without decoys and a hidden rank, whose nodes and graph inputs belong to none of its steps."""
    if hides_rank(plan):
        plan = with_spelling(plan, open_axes=OPEN_AXES[0])
    return with_spelling(plan, decoys=())
