"""Measures where the time of one case goes, in microseconds on one core, beside onnxruntime alone."""

from __future__ import annotations

import contextlib
import gc
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

from padfuzz.campaign.session import Skipping, TargetSession
from padfuzz.campaign.sources import Cases, Drawn
from padfuzz.environments.spec import parse
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.experience import feature_values
from padfuzz.judge.target import Target
from padfuzz.targets.onnxruntime import Adapter

CASES = 10_000  # for each stage
TASK = 1000  # cases that are screened together, as in a run
_FIRST_TIMED = 20_000  # The cases before it fill the caches.


def _geometry(trial: Trial) -> object:
    """Returns what cases would need to have in common for one interpretation to serve them all."""
    return tuple((context.step.op, context.x.shape[2:], repr(context.attrs)) for context in trial.steps)


def profile(patterns: tuple[str, ...]) -> dict[str, float]:
    """Returns the microseconds that each stage takes for one case of these patterns."""
    target = Target(parse("onnxruntime")).start()
    session = TargetSession(target)
    source = Drawn(1, patterns=patterns)
    runtime = Adapter()
    times: dict[str, float] = {}

    def timed(label: str, function: Callable[[Any], Any], arguments: Iterable[Any]) -> list[Any]:
        results = []
        started = time.perf_counter()
        for argument in arguments:
            with contextlib.suppress(Exception):  # A case may have no answer, and onnxruntime may refuse it.
                results.append(function(argument))
        times[label] = (time.perf_counter() - started) / CASES * 1e6
        return results

    def screen(first: int) -> None:
        session.screen(Cases(source, range(first, first + TASK)), Skipping(), strict=False)

    for first in range(0, _FIRST_TIMED, TASK):
        screen(first)
    gc.collect()
    plans = timed(
        "drawing", lambda i: source.plan(i, target.max_opset), range(_FIRST_TIMED, _FIRST_TIMED + CASES)
    )
    trials = timed("interpreting", from_plan, plans)
    timed("reading features", feature_values, trials)
    timed("writing the model", lambda trial: trial.model, trials)
    # The target runs in another process, so this thread's CPU time is padfuzz's share of screening.
    cpu_before = time.thread_time()
    timed("all", screen, range(_FIRST_TIMED + CASES, _FIRST_TIMED + 2 * CASES, TASK))
    own = (time.thread_time() - cpu_before) / CASES * 1e6
    whole = times.pop("all")
    times["comparing and counting"] = own - sum(times.values())
    times["onnxruntime, in batches"] = whole - own
    times["all, without triage"] = whole
    timed("onnxruntime alone", lambda trial: runtime.run(trial.model, trial.case.inputs, None), trials)
    target.close()
    return times | {f"geometries in {TASK} cases": len(set(map(_geometry, trials[:TASK])))}


def main() -> None:
    """Prints the times for the default mix of patterns, and for the core patterns."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    gc.disable()  # As good as in a job, which collects garbage seldom.
    default = profile(())
    core = profile(("core",))
    print(f"{'':28}{'default':>8}{'core':>8}")
    for label in default:
        print(f"{label:28}{default[label]:8.0f}{core[label]:8.0f}")


if __name__ == "__main__":
    main()
