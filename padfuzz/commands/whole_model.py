"""The values that flow through a user's model, and where a target first parts from them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from onnx import helper

from padfuzz.isolation.worker import Reply
from padfuzz.judge.target import Target
from padfuzz.model.lower import lowered
from padfuzz.model.plan import SIGNS, Tensor
from padfuzz.reduce.regions import Dataflow, Region
from padfuzz.targets.base import Role

PATIENCE = 120.0
"""Seconds for one run of a whole model."""


def run_plainly(reference: Target, model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> Reply:
    with reference.limited(PATIENCE):
        return reference.ask(
            "run", lowered(model, reference.max_opset, reference.max_ir).SerializeToString(), inputs
        )


def flowing_values(
    reference: Target, model: onnx.ModelProto, inputs: dict[str, np.ndarray], names: Iterable[str]
) -> dict[str, np.ndarray] | str:
    """The named values as onnxruntime computes them, or its reason for not doing so."""
    tapped, wanted = onnx.ModelProto(), [name for name in dict.fromkeys(names) if name not in inputs]
    if not wanted:
        return dict(inputs)
    tapped.CopyFrom(model)
    del tapped.graph.output[:]
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
    status, value, _ = run_plainly(reference, tapped, inputs)
    return inputs | dict(zip(wanted, value, strict=True)) if status == "outputs" else value.partition("\n")[0]


def made_up_values(model: onnx.ModelProto, inputs: dict[str, np.ndarray], names: Iterable[str]) -> list[dict]:
    """Stand-ins for the flowing values, of the inferred shapes, in each sign pattern."""
    sized = onnx.ModelProto()
    sized.CopyFrom(model)
    for info in sized.graph.input:
        if info.name in inputs:
            info.CopyFrom(_typed(info.name, inputs[info.name]))
    graph, wanted = onnx.shape_inference.infer_shapes(sized).graph, set(names) - set(inputs)
    types = {
        info.name: info.type.tensor_type for info in (*graph.value_info, *graph.output) if info.name in wanted
    }
    shapes = {name: tuple(dim.dim_value for dim in t.shape.dim) for name, t in types.items()}
    dtypes = {name: helper.tensor_dtype_to_np_dtype(t.elem_type) for name, t in types.items() if t.elem_type}
    usable = [
        name for name in dtypes if dtypes[name] != np.int64 and 0 < np.prod(shapes[name], dtype=float) < 2e7
    ]
    return [
        inputs | {n: Tensor(shapes[n], dtypes[n].name, sign).array() for n in usable} for sign in SIGNS[::-1]
    ]


def _typed(name: str, array: np.ndarray, *, sized: bool = True) -> onnx.ValueInfoProto:
    shape = array.shape if sized else [None] * array.ndim
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def part_of(
    model: onnx.ModelProto, graph: Dataflow, region: Region, values: Mapping[str, np.ndarray]
) -> onnx.ModelProto:
    """A region of any ops, as a model."""
    nodes = [model.graph.node[i] for i in region.nodes]
    used = {name for node in nodes for name in node.input} & graph.constants
    part = helper.make_graph(
        nodes,
        "part",
        [_typed(name, values[name]) for name in region.inputs],
        [_typed(name, values[name], sized=False) for name in region.outputs],
        [tensor for tensor in model.graph.initializer if tensor.name in used],
    )
    settings = {"opset_imports": model.opset_import, "ir_version": max(model.ir_version, 4)}
    return helper.make_model(part, functions=model.functions, **settings)


def _close(a: np.ndarray, b: np.ndarray) -> bool:
    """Loosely, since rounding adds up over many layers and nobody is accused on this evidence."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    a64, b64 = a.astype(np.float64), b.astype(np.float64)
    scale = np.abs(a64[np.isfinite(a64)]).max(initial=0) * (2e-2 if a.itemsize < 4 else 1e-3)
    return bool(np.allclose(a64, b64, rtol=0, atol=scale, equal_nan=True))


def disagreement(
    target: Target, reference: Target, model: onnx.ModelProto, inputs: dict[str, np.ndarray]
) -> str | None:
    """How a target differs from plain onnxruntime: "" if it does not, None if that cannot be told."""
    right = run_plainly(reference, model, inputs)
    if right.status != "outputs" or target.role == Role.SHAPES:
        return None
    with target.limited(PATIENCE):
        verb = "run" if target.role == Role.RUNTIME else "optimize"
        reply = target.ask(verb, model.SerializeToString(), inputs if verb == "run" else {})
    if reply.status == "hang" or (reply.status in ("unsupported", "error") and target.declined(reply)):
        return None
    if reply.status == "model":
        reply = run_plainly(reference, onnx.load_model_from_string(reply.value), inputs)
        if reply.status != "outputs" and target.role == Role.CONVERTER:
            return None
    if reply.status != "outputs":
        return f"{reply.status}: {reply.value.strip().partition(chr(10))[0]}"
    same = len(right.value) == len(reply.value) and all(map(_close, right.value, reply.value))
    return "" if same else "the outputs differ"
