"""Judging what a runtime computed, and what shape inference predicted."""

from __future__ import annotations

import numpy as np
import onnx

from padfuzz.interpreter import Answer, Truth, Value
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import Job, Worker
from padfuzz.judge.compare import all_match, difference
from padfuzz.judge.verdict import PASSED, PERMITTED, Kind, Oracle, Status, Verdict
from padfuzz.ops.core.ambiguities import ARITHMETIC
from padfuzz.ops.core.values import unjudged

_SECONDS = 60.0  # for onnxruntime on a case that is small enough to interpret
_TILE_ERROR = 2.0**-10  # of the largest computed value; one wrong tap is typically a tenth of that value


def open_questions(truth: Truth) -> frozenset[str]:
    """The ambiguities that a target might refuse a model over."""
    return truth.ambiguities - ARITHMETIC


def is_wholly_open(answer: Answer) -> bool:
    """Whether it has cells, and permits any value in each. An empty output is settled by its shape."""
    filled = [value for value in answer.outputs if value.array.size]
    return bool(filled) and all(v.tolerance is not None and np.isinf(v.tolerance).all() for v in filled)


def permits_anything(truth: Truth) -> bool:
    """Whether the interpreter has answers, and none of them rules out any value."""
    return bool(truth.answers) and all(map(is_wholly_open, truth.answers))


def is_partly_open(value: Value) -> bool:
    """Whether some element may hold any value."""
    return value.tolerance is not None and bool(np.isinf(value.tolerance).any())


def has_open_elements(truth: Truth) -> bool:
    """Whether some permitted answer has an element that may hold any value."""
    return any(is_partly_open(value) for answer in truth.answers for value in answer.outputs)


def _permitted(truth: Truth, fitting: list[Answer]) -> Verdict:
    if not truth.ambiguities:
        return PASSED
    sides = []
    for key, side in fitting[0].reading.items():
        others = any(answer.reading.get(key, side) != side for answer in truth.answers)
        if others and all(answer.reading.get(key) == side for answer in fitting):
            sides.append((key, side))
    return (PERMITTED if open_questions(truth) else PASSED)._replace(readings=tuple(sides))


def judge_outputs(trial: Trial, outputs: list[np.ndarray]) -> Verdict:
    answers = trial.truth.answers
    if fitting := [answer for answer in answers if all_match(answer.outputs, outputs)]:
        verdict = _permitted(trial.truth, fitting)
        if trial.truth.ambiguities and (fitting[0] is not answers[0] or has_open_elements(trial.truth)):
            verdict = verdict._replace(permitted_by=trial.truth.ambiguities)
        return verdict._replace(status=Status.AMBIGUOUS) if all(map(is_wholly_open, fitting)) else verdict
    kind, message = difference([answer.outputs for answer in answers], outputs)
    return Verdict(Status.MISMATCHED, kind, message, actual=outputs)


def judge_on(runtime: Worker, trial: Trial, model: bytes) -> Verdict:
    """The verdict on what plain onnxruntime makes of a trial's model, or of a rewrite of it."""
    reply = runtime.ask([Job("run", model, trial.case.inputs)], _SECONDS)[0]
    return judge_outputs(trial, reply.value) if reply.status == "outputs" else Verdict(Status.UNSUPPORTED)


def changed_reading(before: Verdict, after: Verdict) -> Verdict | None:
    """For one runtime without and with an optimization, if it takes another side in an open corner."""
    sides = dict(before.readings) if before.right and after.right else {}
    for corner, side in after.readings:
        if sides.get(corner, side) != side:
            name = corner.partition(" ")[0]
            message = f"in an open corner ({name}), onnxruntime goes from '{sides[corner]}' to '{side}'"
            return Verdict(Status.MISMATCHED, Kind.CHANGES_READING, message, name, oracle=Oracle.ORIGINAL)
    return None


def is_tile_rounding(trial: Trial, outputs: list[np.ndarray]) -> bool:
    """Whether the outputs are right but for the rounding of large Winograd tiles."""
    computed = (trial.truth.values[name] for node in trial.case.nodes for name in node.outputs if name)
    largest = max(float(np.abs(y[np.isfinite(y)], dtype=np.float64).max(initial=0)) for y in computed)

    def widened(value: Value) -> Value:
        more = largest * _TILE_ERROR * (value.array.dtype.kind == "f")
        return value._replace(tolerance=unjudged(value.tolerance, False, value.array.shape) + more)

    return any(all_match(list(map(widened, answer.outputs)), outputs) for answer in trial.truth.answers)


def _inferred(info: onnx.ValueInfoProto, right: np.ndarray) -> tuple[np.dtype, tuple[int, ...]]:
    """What inference leaves unknown is not wrong, so it is filled in from the right answer."""
    tensor = info.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else right.dtype
    if not tensor.HasField("shape"):
        return dtype, right.shape
    sizes = zip(tensor.shape.dim, (*right.shape, *[1] * len(tensor.shape.dim)), strict=False)
    return dtype, tuple(dim.dim_value if dim.HasField("dim_value") else size for dim, size in sizes)


def judge_shapes(truth: Truth, model: bytes) -> Verdict:
    infos = onnx.load_model_from_string(model).graph.output

    def fault(answer: Answer) -> tuple[Kind, str] | None:
        for i, (info, value) in enumerate(zip(infos, answer.outputs, strict=True)):
            dtype, shape = _inferred(info, value.array)
            if shape != value.array.shape:
                return (
                    Kind.WRONG_SHAPE,
                    f"output {i} is inferred as {list(shape)}, but is {list(value.array.shape)}",
                )
            if dtype != value.array.dtype:
                return Kind.WRONG_DTYPE, f"output {i} is inferred as {dtype}, but is {value.array.dtype}"
        return None

    faults = [fault(answer) for answer in truth.answers]
    if faults[0] and all(faults):
        return Verdict(Status.MISMATCHED, *faults[0])
    return _permitted(truth, [a for a, wrong in zip(truth.answers, faults, strict=True) if not wrong])
