"""How far each runtime's smooth functions are from the exact ones, and how much of the tolerance that takes.

./dev python benchmarks/approximations.py [--target NAME] [--dtype float32] [--each]

All functions share one model, which is halved until the runtime takes it. A runtime whose error exceeds the
tolerance is listed with its worst input: a campaign would report that. It exits with 1 if no runtime ran.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from padfuzz.environments.spec import parse
from padfuzz.errors import TargetUnavailable
from padfuzz.interpreter.trial import Trial, from_plan, try_from_plan
from padfuzz.judge.process import TargetProcess
from padfuzz.model.plan import FLOATS, Plan, Step, literal

RUNTIMES = (
    *("onnxruntime", "onnx-reference", "openvino", "opencv", "tract"),
    *("tvm", "mnn", "ncnn", "iree", "onnxruntime+webgpu"),
)
SECONDS = 120  # A compiler takes some for a model of thirty functions.
POINTS = 2048  # In each of an input's two halves.
LEAST_FOR_RELATIVE = 1e-3  # Below this, a result's relative error only shows the absolute one again.


class Function(NamedTuple):
    """One op with its attributes, and the range in which it is measured."""

    op: str
    low: float = -1e4
    high: float = 1e4
    attrs: tuple[tuple[str, Any], ...] = ()
    exponent: float | None = None
    opset: int = 20

    @property
    def label(self) -> str:
        """Its name in the tables."""
        details = [value for _, value in self.attrs]
        if self.exponent is not None:
            details.append(self.exponent)
        return " ".join([self.op, *map(str, details)])

    def inputs(self, dtype: str) -> np.ndarray:
        """Even steps where the function bends, and sizes from 1e-4 up to the ends of its range."""
        even = np.linspace(max(self.low, -10), min(self.high, 10), POINTS)
        sizes = np.geomspace(1e-4, max(-self.low, self.high), POINTS // 2)
        x = np.concatenate([even, sizes, -sizes]).clip(self.low, self.high)
        return x.astype(dtype).reshape(1, 4, 32, -1)


FUNCTIONS = (
    *map(Function, ("Sigmoid", "Tanh", "Erf", "HardSwish", "Gelu")),
    Function("Gelu", attrs=(("approximate", "tanh"),)),
    *map(Function, ("Mish", "Softplus", "Elu", "Celu", "Selu", "Softsign")),
    Function("Elu", attrs=(("alpha", 2.0),)),
    Function("Celu", attrs=(("alpha", 2.0),)),
    Function("Swish", opset=24),
    *(Function(op, -80, 80) for op in ("Exp", "Sinh", "Cosh")),
    *(Function(op, 1e-4) for op in ("Log", "Reciprocal")),
    Function("Pow", -30, 30, exponent=3),
    Function("Pow", 1e-4, exponent=0.75),
    *(Function(op, -100, 100) for op in ("Sin", "Cos", "Tan")),
    *(Function(op, -1, 1) for op in ("Asin", "Acos", "Atanh")),
    *map(Function, ("Atan", "Asinh")),
    Function("Acosh", 1),
)


class Error(NamedTuple):
    """The largest errors of one function on one runtime."""

    absolute: float
    relative: float
    share: float
    """Of the tolerance."""
    worst: str
    """The element that takes the largest share."""


def plan_of(functions: Sequence[Function], dtype: str) -> Plan:
    """A graph with one node for each function, on an input of its own."""
    feeds = {}
    steps = []
    for i, function in enumerate(functions):
        feeds[f"x{i}"] = literal(function.inputs(dtype), dtype)
        operands = [] if function.exponent is None else [literal(function.exponent, dtype)]
        steps.append(Step(function.op, (f"x{i}", *operands), (f"y{i}",), dict(function.attrs)))
    outputs = tuple(step.outputs[0] for step in steps)
    return Plan(functions[0].opset, feeds, tuple(steps), outputs, declared=True)


def outputs_of(
    target: TargetProcess, functions: Sequence[Function], dtype: str
) -> dict[Function, np.ndarray]:
    """The target's output for each of the functions that it runs. They must be of one opset."""
    trial = from_plan(plan_of(functions, dtype))
    reply = target.ask("run", trial.model, trial.case.inputs)
    if reply.status == "outputs" and [y.size for y in reply.value] == [y.size for y in trial.expected]:
        return dict(zip(functions, reply.value, strict=True))
    if len(functions) == 1:
        return {}
    half = len(functions) // 2
    return outputs_of(target, functions[:half], dtype) | outputs_of(target, functions[half:], dtype)


def all_outputs(target: TargetProcess, dtype: str) -> dict[Function, np.ndarray]:
    """The target's output for each function that it runs in a type. Without Sigmoid, it lacks the type."""
    first, *others = [function for function in FUNCTIONS if try_from_plan(plan_of([function], dtype))]
    outputs = outputs_of(target, [first], dtype)
    if outputs:
        for opset in sorted({function.opset for function in others if function.opset <= target.max_opset}):
            outputs |= outputs_of(target, [f for f in others if f.opset == opset], dtype)
    return outputs


def error_of(function: Function, y: np.ndarray, dtype: str) -> Error:
    """The errors of a runtime's output, over the elements that are judged."""
    trial: Trial = from_plan(plan_of([function], dtype))
    (right,) = trial.truth.answers[0].outputs
    assert right.tolerance is not None
    judged = np.isfinite(right.tolerance)
    x, expected, actual = (a.reshape(judged.shape)[judged] for a in (function.inputs(dtype), right.array, y))
    distance = np.fmin(np.abs(actual.astype(np.float64) - expected), np.inf)  # A NaN is infinitely far.
    shares = distance / right.tolerance[judged]
    large = np.abs(expected) >= LEAST_FOR_RELATIVE
    at = shares.argmax()
    worst = f"{actual[at]:.7g} instead of {expected[at]:.7g} at {x[at]:.6g}"
    return Error(distance.max(), (distance[large] / np.abs(expected[large])).max(), shares[at], worst)


def print_tables(errors: dict[tuple[str, str, str], Error], *, each: bool) -> None:
    """Prints the largest errors within the tolerance, and then what exceeds it.

    The keys of `errors` are a function's label, a type and a runtime.
    """
    rows: dict[tuple[str, ...], dict[str, Error]] = {}
    for (label, dtype, runtime), error in errors.items():
        if error.share <= 1:
            rows.setdefault((dtype, label, runtime if each else ""), {})[runtime] = error
    print(
        f"\n{'type':9}{'function':12}{'runtimes':>8}{'absolute':>10}{'relative':>10}{'share':>7}  largest in"
    )
    for (dtype, label, _), found in sorted(rows.items()):
        absolute = max(error.absolute for error in found.values())
        relative = max(error.relative for error in found.values())
        runtime = max(found, key=lambda name: found[name].share)
        figures = f"{absolute:10.1e}{relative:10.1e}{found[runtime].share:7.2f}"
        print(f"{dtype:9}{label:12}{len(found):8}{figures}  {runtime}")
    print("\nBeyond the tolerance:")
    for (label, dtype, runtime), error in errors.items():
        if error.share > 1:
            print(f"{runtime:19}{dtype:9}{label:12}{error.share:9.2g} times: {error.worst}")


def main() -> int:
    """Measures each runtime that is installed, and prints the tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--target", action="append", help="default: every built-in runtime")
    parser.add_argument("--dtype", action="append", choices=FLOATS, help="default: all")
    parser.add_argument("--each", action="store_true", help="print a row for each runtime")
    options = parser.parse_args()
    errors: dict[tuple[str, str, str], Error] = {}
    for name in options.target or RUNTIMES:
        try:
            target = TargetProcess(parse(name), SECONDS)
            target.launch()
        except TargetUnavailable as error:
            print(f"{name}: missing. {error}")
            continue
        counts = []
        try:
            for dtype in options.dtype or FLOATS:
                outputs = all_outputs(target, dtype)
                counts.append(f"{len(outputs)} in {dtype}")
                errors |= {(f.label, dtype, name): error_of(f, y, dtype) for f, y in outputs.items()}
        finally:
            target.close()
        print(
            f"{name} {target.version}: of {len(FUNCTIONS)} functions, it runs {', '.join(counts)}", flush=True
        )
    print_tables(errors, each=options.each)
    return 0 if errors else 1


if __name__ == "__main__":
    sys.exit(main())
