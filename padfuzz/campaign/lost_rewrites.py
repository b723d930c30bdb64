"""Which of the graphs that a new optimizer leaves alone count as lost rewrites."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from padfuzz.campaign.report import LostRewrite
from padfuzz.interpreter.trial import Trial
from padfuzz.store.entry import as_text
from padfuzz.triage.location import locations
from padfuzz.triage.trigger import Key, Trigger
from padfuzz.triage.variants import decides_the_rewrite


def ops_of(trial: Trial) -> str:
    return "→".join(step.op for step in trial.plan.steps)


def _decides_or_is_a_condition(key: Key) -> bool:
    return decides_the_rewrite(key) or not key.feature.write


def not_the_price_of_a_fix(
    left_alone: Sequence[Trial], kept: Counter[str], faults: Sequence[Trigger]
) -> list[Trial]:
    """Of rightly rewritten graphs that are now left alone, those that no fix of these faults had to give up.

    A fix may give up each graph that has a fault's settings, though the fault also needs a condition on
    sizes. But if that takes most graphs of the same ops, the rewrite was turned off. `kept` counts, by their
    ops, the graphs that are still rewritten.
    """

    def meets_a_fault(trial: Trial, counts: Callable[[Key], bool]) -> bool:
        return any(any(locations(trial, trigger, counts)) for trigger in faults)

    outside = [trial for trial in left_alone if not meets_a_fault(trial, _decides_or_is_a_condition)]
    given_up = Counter(map(ops_of, outside))
    return [
        trial
        for trial in outside
        if given_up[ops_of(trial)] > kept[ops_of(trial)] or not meets_a_fault(trial, decides_the_rewrite)
    ]


def by_ops(trials: Iterable[Trial]) -> list[LostRewrite]:
    """One line for each sequence of ops, with its smallest graph. The most frequent come first."""
    groups = defaultdict[str, set[bytes]](set)
    for trial in trials:
        groups[ops_of(trial)].add(trial.model)
    lost = [
        LostRewrite(ops, len(models), as_text(min(sorted(models), key=len))) for ops, models in groups.items()
    ]
    return sorted(lost, key=lambda rewrite: (-rewrite.cases, rewrite.ops))
