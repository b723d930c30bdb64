"""Checks on a rewritten model that need no values: it is valid ONNX, and takes the original's inputs.

Each check returns a message, or the empty string if it finds nothing. They apply to optimizers and converters
alike, where `results` compares a result with its original. The interpreter's checks are in `rewrites`.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from padfuzz.graphs.declarations import Feeds, size_of, symbol_of
from padfuzz.intake.signature import spell
from padfuzz.interpreter.trial import Trial
from padfuzz.model.walk import initializer_names

NOT_A_MODEL = "the result is not an ONNX model"


def checker_error(model: bytes, *, full: bool) -> str:
    """The message with which onnx's checker rejects a model. The `full` check also infers shapes."""
    try:
        onnx.checker.check_model(model, full_check=full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return str(error)
    return ""


class ReturnedModel:
    """What a target returned as a model. However many checks ask, it is parsed and checked only once."""

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized

    @cached_property
    def parsed(self) -> onnx.ModelProto | None:
        """The model, which must not be edited. None if the bytes are no model at all."""
        try:
            return onnx.load_model_from_string(self.serialized)
        except DecodeError:
            return None

    @cached_property
    def plain_checker_error(self) -> str:
        """The message with which onnx's checker rejects it, without inferring shapes."""
        return checker_error(self.serialized, full=False)


def is_unchanged(old: onnx.ModelProto, new: onnx.ModelProto) -> bool:
    """Whether two models differ in nothing but metadata."""
    same_versions = old.opset_import == new.opset_import and old.ir_version == new.ir_version
    return same_versions and old.graph == new.graph and old.functions == new.functions


def is_another_model(original: bytes, result: ReturnedModel) -> bool:
    """Whether a result is a model at all, and differs from the original in more than metadata."""
    if result.serialized == original or result.parsed is None:
        return False
    return not is_unchanged(onnx.load_model_from_string(original), result.parsed)


def inputs_for(result: onnx.ModelProto, given: Feeds) -> Feeds:
    """The original's inputs that the result still has. If it has renamed them all, they go by position."""
    names = [info.name for info in result.graph.input]
    if len(names) == len(given) and not given.keys() & set(names):
        return dict(zip(names, given.values(), strict=True))
    return {name: given[name] for name in names if name in given}


def _takes(tensor: onnx.TypeProto.Tensor, x: np.ndarray) -> bool:
    """Whether an array fits a declared type. A symbolic or unknown size fits any."""
    if tensor.elem_type != onnx.helper.np_dtype_to_tensor_dtype(x.dtype):
        return False
    if not tensor.HasField("shape"):
        return True
    sizes = list(map(size_of, tensor.shape.dim))
    return len(sizes) == x.ndim and all(size in (None, n) for size, n in zip(sizes, x.shape, strict=True))


def refused_input(result: onnx.ModelProto, given: Feeds) -> str:
    """A message if the result does not take the inputs that the original took."""
    graph = result.graph
    inputs = inputs_for(result, given)
    defaults = initializer_names(graph)
    for info in graph.input:
        tensor = info.type.tensor_type
        x = inputs.get(info.name)
        if x is None and info.name not in defaults:
            return f"the result needs an input that the original does not: {info.name!r}"
        if x is not None and not _takes(tensor, x):
            dtype = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
            dims = spell(symbol_of(dim) or size_of(dim) for dim in tensor.shape.dim)
            return f"the result refuses the original's input: {info.name!r} must now be {dtype}{dims}"
    return ""


def new_checker_error(original: bytes, changed: bytes) -> str:
    """The message of the plain or the full check, if it rejects a changed model and passes the original."""
    for full in (False, True):
        message = checker_error(changed, full=full)
        if message and not checker_error(original, full=full):
            return message
    return ""


def invalidity(trial: Trial, result: onnx.ModelProto, serialized: bytes) -> str:
    """A message if a rewrite of the trial's model newly fails the checker, or refuses its inputs."""
    return new_checker_error(trial.model, serialized) or refused_input(result, trial.case.inputs)
