"""Judging a runtime's outputs, and the shapes that inference predicts, against the interpreter's answers."""

from __future__ import annotations

import numpy as np
import onnx

from padfuzz.interpreter import Answer, Truth, Value
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import Job, Worker
from padfuzz.judge.compare import all_match, difference
from padfuzz.judge.verdict import PASSED, PERMITTED, Kind, Oracle, Status, Verdict
from padfuzz.ops import ARITHMETIC

_SECONDS = 60.0  # Ample for onnxruntime on any case that is small enough to interpret.
# As a share of the largest computed value. One wrong tap of a kernel is typically a tenth of that value.
_TILE_ERROR = 2.0**-10


def open_questions(truth: Truth) -> frozenset[str]:
    """The case's ambiguities that a target might refuse it over, which is all but those of arithmetic."""
    return truth.ambiguities - ARITHMETIC


def is_wholly_open(answer: Answer) -> bool:
    """Whether an answer has elements, and permits any value in every one of them.

    An empty output is not open: its shape settles it.
    """
    filled = [value for value in answer.outputs if value.array.size]
    if not filled:
        return False
    return all(value.tolerance is not None and np.isinf(value.tolerance).all() for value in filled)


def permits_anything(truth: Truth) -> bool:
    """Whether the interpreter has answers, and none of them rules out any value."""
    return bool(truth.answers) and all(map(is_wholly_open, truth.answers))


def is_partly_open(value: Value) -> bool:
    """Whether some element may hold any value."""
    return value.tolerance is not None and bool(np.isinf(value.tolerance).any())


def has_open_elements(truth: Truth) -> bool:
    """Whether some permitted answer has an element that may hold any value."""
    return any(is_partly_open(value) for answer in truth.answers for value in answer.outputs)


def _right_verdict(truth: Truth, fitting: list[Answer]) -> Verdict:
    """The verdict on a result that fits these answers, with the sides that it is seen to take.

    A side of an ambiguity shows if all the fitting answers take it, and some other answer does not.
    """
    if not truth.ambiguities:
        return PASSED
    readings = []
    for ambiguity, side in fitting[0].reading.items():
        has_other_side = any(answer.reading.get(ambiguity, side) != side for answer in truth.answers)
        if has_other_side and all(answer.reading.get(ambiguity) == side for answer in fitting):
            readings.append((ambiguity, side))
    verdict = PERMITTED if open_questions(truth) else PASSED
    return verdict._replace(readings=tuple(readings))


def judge_outputs(trial: Trial, outputs: list[np.ndarray]) -> Verdict:
    """The verdict on a runtime's outputs: right if they match any answer that the interpreter permits."""
    truth = trial.truth
    fitting = [answer for answer in truth.answers if all_match(answer.outputs, outputs)]
    if not fitting:
        kind, message = difference([answer.outputs for answer in truth.answers], outputs)
        return Verdict(Status.MISMATCHED, kind, message, actual=outputs)
    verdict = _right_verdict(truth, fitting)
    if truth.ambiguities and (fitting[0] is not truth.answers[0] or has_open_elements(truth)):
        verdict = verdict._replace(permitted_by=truth.ambiguities)
    if all(map(is_wholly_open, fitting)):  # No value was checked, so this is no pass.
        return verdict._replace(status=Status.AMBIGUOUS)
    return verdict


def judge_on(runtime: Worker, trial: Trial, model: bytes) -> Verdict:
    """Runs a trial's model, or a rewrite of it, on plain onnxruntime, and judges the outputs."""
    (reply,) = runtime.ask([Job("run", model, trial.case.inputs)], _SECONDS)
    if reply.status != "outputs":
        return Verdict(Status.UNSUPPORTED)
    return judge_outputs(trial, reply.value)


def changed_reading(before: Verdict, after: Verdict) -> Verdict | None:
    """A mismatch if an optimization makes onnxruntime take another side in an ambiguity, or else None.

    `before` and `after` are its verdicts without and with the optimization.
    """
    if not (before.right and after.right):
        return None
    old_sides = dict(before.readings)
    for ambiguity, new_side in after.readings:
        old_side = old_sides.get(ambiguity, new_side)
        if old_side != new_side:
            name = ambiguity.partition(" ")[0]  # Without the op that follows in brackets.
            message = (
                f"where the spec is ambiguous ({name}), onnxruntime goes from '{old_side}' to '{new_side}'"
            )
            return Verdict(Status.MISMATCHED, Kind.CHANGES_READING, message, name, oracle=Oracle.ORIGINAL)
    return None


def is_tile_rounding(trial: Trial, outputs: list[np.ndarray]) -> bool:
    """Whether the outputs are right but for the rounding of large Winograd tiles.

    That rounding spreads over a tile, so it is bounded by the largest value and not by each element's own.
    """
    computed = (trial.truth.values[name] for node in trial.case.nodes for name in node.outputs if name)
    largest = max(float(np.abs(y[np.isfinite(y)], dtype=np.float64).max(initial=0)) for y in computed)

    def widened(value: Value) -> Value:
        tolerance = np.zeros(value.array.shape) if value.tolerance is None else value.tolerance
        if value.array.dtype.kind == "f":
            tolerance = tolerance + largest * _TILE_ERROR
        return value._replace(tolerance=tolerance)

    return any(all_match(list(map(widened, answer.outputs)), outputs) for answer in trial.truth.answers)


def _inferred_type(info: onnx.ValueInfoProto, right: np.ndarray) -> tuple[np.dtype, tuple[int, ...]]:
    """The inferred element type and shape of an output.

    What inference leaves unknown is not wrong, so it is filled in from the right answer.
    """
    tensor = info.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else right.dtype
    if not tensor.HasField("shape"):
        return dtype, right.shape
    shape = []
    for axis, dim in enumerate(tensor.shape.dim):
        if dim.HasField("dim_value"):
            shape.append(dim.dim_value)
        elif axis < right.ndim:
            shape.append(right.shape[axis])
        else:
            shape.append(1)  # The rank is wrong, whatever stands here.
    return dtype, tuple(shape)


def _inference_mismatch(graph: onnx.GraphProto, answer: Answer) -> Verdict | None:
    """The mismatch between a graph's inferred outputs and one answer, or None if they agree."""
    for i, (info, value) in enumerate(zip(graph.output, answer.outputs, strict=True)):
        right = value.array
        dtype, shape = _inferred_type(info, right)
        if shape != right.shape:
            message = f"output {i} is inferred as {list(shape)}, but is {list(right.shape)}"
            return Verdict(Status.MISMATCHED, Kind.WRONG_SHAPE, message)
        if dtype != right.dtype:
            message = f"output {i} is inferred as {dtype}, but is {right.dtype}"
            return Verdict(Status.MISMATCHED, Kind.WRONG_DTYPE, message)
    return None


def judge_shapes(truth: Truth, model: bytes) -> Verdict:
    """The verdict on a model from shape inference: right if its outputs' types fit any permitted answer."""
    graph = onnx.load_model_from_string(model).graph
    fitting = []
    mismatches = []
    for answer in truth.answers:
        if wrong := _inference_mismatch(graph, answer):
            mismatches.append(wrong)
        else:
            fitting.append(answer)
    if not fitting:
        return mismatches[0]
    return _right_verdict(truth, fitting)
