"""The health check: a target must get one trivial case right before it is tested.

Without it, a broken installation would be reported as hundreds of findings.
"""

from __future__ import annotations

import time
from collections.abc import Callable

from padfuzz.errors import TargetUnavailable
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.model.plan import Plan, Step, Tensor

_WINDOW = {"kernel_shape": (1, 1), "strides": (1, 1), "pads": (0, 0, 0, 0)}
_WEIGHTS = Tensor((1, 1, 1, 1), "float32", "weights")
_STEPS = (
    *(Step(op, ("x",), ("y",), _WINDOW) for op in ("MaxPool", "AveragePool", "LpPool")),
    *(Step(op, ("x", _WEIGHTS), ("y",), _WINDOW) for op in ("Conv", "ConvTranspose")),
    Step("Pad", ("x",), ("y",), {"pads": (0,) * 8}),
    Step("Reshape", ("x",), ("y",), {"shape": (1, 4)}),
)
_INPUTS = {"x": Tensor((1, 1, 2, 2), "float32")}
KNOWN_GOOD = [
    Plan(opset, _INPUTS, (step,), ("y",), declared=True) for opset in (13, 19, 10) for step in _STEPS
]
"""Cases that no reading of the spec gets wrong, in enough ops and opsets that any target supports one."""

_MOST_HANGS = 2  # Each costs a whole time limit, so a target that always hangs is given up early.


def check_health(judge: Callable[[Trial], Verdict], name: str) -> float:
    """Judges known-good cases until one passes, and returns the seconds that one such case takes.

    Raises TargetUnavailable if none passes. `name` is the target's, for that message.
    """
    verdicts = []
    hangs = 0
    for plan in KNOWN_GOOD:
        trial = from_plan(plan)
        verdict = judge(trial)
        if verdict.status == Status.PASSED:
            # A second run is timed, since the first may include one-off costs such as late imports.
            started = time.monotonic()
            judge(trial)
            return time.monotonic() - started
        verdicts.append(verdict)
        if verdict.kind == Kind.HANG:
            hangs += 1
        if hangs == _MOST_HANGS:
            break
    failures = [verdict for verdict in verdicts if verdict.failed]
    shown = failures[0] if failures else verdicts[0]
    raise TargetUnavailable(
        f"The target {name} gets no known-good case right, so it was not tested. "
        f"{shown.kind or 'Unsupported'}: {shown.message}"
    )
