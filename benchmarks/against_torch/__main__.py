"""Draws cases, computes each with the interpreter and with PyTorch, and counts those that agree."""

from __future__ import annotations

import argparse
import importlib
import itertools
import pkgutil
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import against_torch
from against_torch.calls import Inexpressible
from padfuzz.interpreter import Invalid, Undefined, Unknown, Value
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.compare import matches
from padfuzz.model.plan import Plan, Tensor
from padfuzz.strategies._scope import Scope

_MODULES = [
    importlib.import_module(f"{against_torch.__name__}.{module.name}")
    for module in pkgutil.iter_modules(against_torch.__path__)
    if module.name != "__main__"
]
BY_TORCH: dict[str, Callable[..., list[Any]]] = {
    op: function for module in _MODULES for op, function in getattr(module, "BY_TORCH", {}).items()
}
"""For each op, a function (step, opset, *operands) that computes its outputs. An absent operand is None."""


def _check_expressible(plan: Plan) -> None:
    """Raises `Inexpressible` if a plan has an op that no module translates."""
    for step in plan.steps:
        if step.op not in BY_TORCH:
            raise Inexpressible(step.op)


def _loaded(tensor: Tensor) -> Any:
    """A tensor's values in PyTorch. Floats become float64, and other types stay as they are."""
    array = tensor.array()
    return torch.from_numpy(array.astype(np.float64 if array.dtype.kind == "f" else array.dtype))


def by_torch(plan: Plan) -> list[np.ndarray]:
    """The outputs of a plan, computed by PyTorch."""
    values: dict[str, Any] = {"": None} | {name: _loaded(tensor) for name, tensor in plan.feeds.items()}
    for step in plan.steps:
        operands = [_loaded(x) if isinstance(x, Tensor) else values[x] for x in step.inputs]
        results = BY_TORCH[step.op](step, plan.opset, *operands)
        if any(step.outputs[len(results) :]):
            raise Inexpressible(f"the further outputs of {step.op}")
        values.update((name, y) for name, y in zip(step.outputs, results, strict=False) if name)
    return [values[name].numpy() for name in plan.outputs]


def _agrees(trial: Trial, outputs: list[np.ndarray]) -> bool:
    """Whether these outputs are one of the answers that the interpreter permits."""

    def same(value: Value, y: np.ndarray) -> bool:
        with np.errstate(all="ignore"):
            return matches(value, y.astype(value.array.dtype))

    return any(all(map(same, answer.outputs, outputs)) for answer in trial.truth.answers)


def main() -> int:
    """Compares drawn cases, and prints a table by op. The exit status is 1 if any differs."""
    parser = argparse.ArgumentParser(description="Check the interpreter against PyTorch.")
    parser.add_argument("--cases", type=int, default=10_000, help="how many cases to compare")
    parser.add_argument("--op", choices=sorted(BY_TORCH), help="compare only cases that have this op")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    scope = Scope(ops=[options.op]) if options.op else Scope()
    compared = 0
    agreed = Counter[str]()
    differed = Counter[str]()
    skipped = Counter[str]()
    for index in itertools.count():
        if compared == options.cases:
            break
        plan = scope.seeded(options.seed, index)
        if options.op and all(step.op != options.op for step in plan.steps):
            continue
        try:
            _check_expressible(plan)
            trial = from_plan(plan)
            if all(
                y.tolerance is not None and np.isinf(y.tolerance).all()
                for y in trial.truth.answers[0].outputs
            ):
                raise Undefined
            outputs = by_torch(plan)
        except (Invalid, Undefined, Unknown, Inexpressible) as error:
            skipped[str(error) if isinstance(error, Inexpressible) else "the spec gives no value"] += 1
            continue
        compared += 1
        rows = {step.op for step in plan.steps} | {"all cases"}
        if _agrees(trial, outputs):
            agreed.update(rows)
        else:
            differed.update(rows)
            print(f"Case {index} differs: {plan}", file=sys.stderr)
    print(f"PyTorch {torch.__version__}, seed {options.seed}\n\n{'cases with':20}{'agree':>8}{'differ':>8}")
    for op, _ in (agreed + differed).most_common():
        print(f"{op:20}{agreed[op]:8}{differed[op]:8}")
    print("\nLeft out:", *(f"{count:6}  {reason}" for reason, count in skipped.most_common()), sep="\n")
    return 1 if differed else 0


if __name__ == "__main__":
    sys.exit(main())
