"""Whether a case exposes a fault, decided directly, without padfuzz's workers, judge or triage."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx

from padfuzz.interpreter import Invalid, Undefined, Value
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.compare import all_match, matches
from padfuzz.judge.outputs import open_questions
from padfuzz.strategies._scope import campaign_scope
from planted import FAULTS, plant
from planted.fault import Segfault


def _loads(model: bytes) -> bool:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        onnxruntime.InferenceSession(model, options, enable_fallback=0)
    except Exception:
        return False
    return True


def _keeps(old: Value, new: Value) -> bool:
    if new.tolerance is not None and new.array.shape == old.array.shape:
        tolerance = np.zeros(old.array.shape) if old.tolerance is None else old.tolerance
        if (np.isinf(new.tolerance) & ~np.isinf(tolerance)).any():
            return False
        old = old._replace(tolerance=tolerance + new.tolerance)
    return matches(old, new.array)


def _broken_by(trial: Trial, model: onnx.ModelProto, optimized: onnx.ModelProto) -> bool:
    if optimized == model:
        return False
    try:
        after = Trial.of(optimized, trial.case.inputs)
    except (Invalid, Undefined):
        return True
    for new in after.truth.answers:
        if not any(all(map(_keeps, old.outputs, new.outputs)) for old in trial.truth.answers):
            return True
    return not _loads(after.model) and _loads(trial.model)


def exposes(trial: Trial, role: str, target: Callable[..., Any]) -> bool:
    model = onnx.load_model_from_string(trial.model)
    if trial.must_refuse and role == "optimizer":
        return False
    try:
        result = target(model) if role == "optimizer" else target(model, trial.case.inputs)
    except NotImplementedError:
        return False
    except Segfault:
        return not trial.must_refuse
    except Exception:  # A runtime may raise where the spec leaves the answer open.
        return not trial.must_refuse and not (role == "runtime" and open_questions(trial.truth))
    if role == "optimizer":
        return _broken_by(trial, model, result)
    return trial.must_refuse or not any(all_match(answer.outputs, result) for answer in trial.truth.answers)


@cache
def drawn(seed: int, cases: int) -> dict[int, Trial]:
    scope, trials = campaign_scope((), ()), {}
    for index in range(cases):
        with contextlib.suppress(Undefined):
            trials[index] = from_plan(scope.seeded(seed, index))
    return trials


@cache
def hits(name: str, seed: int, cases: int) -> frozenset[int]:
    """The numbers of the drawn cases that expose this fault."""
    fault = FAULTS[name]
    target = plant(fault.role, [name])
    return frozenset(
        index
        for index, trial in drawn(seed, cases).items()
        if any(node.op in fault.ops for node in trial.case.nodes) and exposes(trial, fault.role, target)
    )


def compatible(names: Sequence[str], cases: int = 3000) -> bool:
    """Planted together, each fault still shows by itself on half of the cases that expose it."""
    role = FAULTS[names[0]].role
    together, trials = plant(role, names), drawn(0, cases)
    for name in names:
        own = hits(name, 0, cases)
        alone = own.difference(*(hits(other, 0, cases) for other in names if other != name))
        if 2 * sum(exposes(trials[index], role, together) for index in alone) < max(len(own), 1):
            return False
    return True
