"""What is asked of a rewritten model before any value is compared: it is valid, and takes the same inputs."""

from __future__ import annotations

import numpy as np
import onnx

from padfuzz.intake.signature import Feeds, size_of, spell, symbol_of
from padfuzz.interpreter.trial import Trial

NOT_A_MODEL = "the result is not an ONNX model"


def checker_error(model: bytes, *, full: bool) -> str:
    """What onnx's checker has against a model, if anything."""
    try:
        onnx.checker.check_model(model, full_check=full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return str(error)
    return ""


def is_unchanged(old: onnx.ModelProto, new: onnx.ModelProto) -> bool:
    """Whether they differ in nothing but metadata."""
    same_versions = old.opset_import == new.opset_import and old.ir_version == new.ir_version
    return same_versions and old.graph == new.graph and old.functions == new.functions


def inputs_for(result: onnx.ModelProto, given: Feeds) -> Feeds:
    """The original's inputs, as far as the result has them. If all are renamed, they go by position."""
    names = [info.name for info in result.graph.input]
    if len(names) == len(given) and not given.keys() & set(names):
        return dict(zip(names, given.values(), strict=True))
    return {name: given[name] for name in names if name in given}


def _takes(tensor: onnx.TypeProto.Tensor, x: np.ndarray) -> bool:
    if tensor.elem_type != onnx.helper.np_dtype_to_tensor_dtype(x.dtype):
        return False
    if not tensor.HasField("shape"):
        return True
    sizes = list(map(size_of, tensor.shape.dim))
    return len(sizes) == x.ndim and all(size in (None, n) for size, n in zip(sizes, x.shape, strict=True))


def refused_input(result: onnx.ModelProto, given: Feeds) -> str:
    """Why the result does not take the inputs that the original took, if so."""
    graph, inputs = result.graph, inputs_for(result, given)
    defaults = {t.name for t in graph.initializer} | {t.values.name for t in graph.sparse_initializer}
    for info in graph.input:
        tensor, x = info.type.tensor_type, inputs.get(info.name)
        if x is None and info.name not in defaults:
            return f"the result needs an input that the original does not: {info.name!r}"
        if x is not None and not _takes(tensor, x):
            dtype = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
            dims = spell(symbol_of(dim) or size_of(dim) for dim in tensor.shape.dim)
            return f"the result refuses the original's input: {info.name!r} must now be {dtype}{dims}"
    return ""


def new_checker_error(original: bytes, changed: bytes) -> str:
    """What the plain or the full check has against a changed model, where it passes the original."""
    for full in (False, True):
        if (message := checker_error(changed, full=full)) and not checker_error(original, full=full):
            return message
    return ""


def invalidity(trial: Trial, result: onnx.ModelProto, serialized: bytes) -> str:
    """Why a result is not valid, if so."""
    return new_checker_error(trial.model, serialized) or refused_input(result, trial.case.inputs)
