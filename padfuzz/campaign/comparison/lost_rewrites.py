"""Deciding which of the graphs that a new optimizer no longer rewrites count as lost rewrites."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from padfuzz.campaign.recipes import ops_in, recipe_of
from padfuzz.campaign.report import LostRewrite
from padfuzz.interpreter.trial import Trial
from padfuzz.store.finding import as_text
from padfuzz.triage.location import locations
from padfuzz.triage.planless import has_plan
from padfuzz.triage.trigger import Key, Trigger
from padfuzz.triage.variants import decides_the_rewrite


def ops_of(trial: Trial) -> str:
    """Returns a case's ops in order, as in "Pad→Conv"."""
    return "→".join(ops_in(recipe_of(trial)))


def _is_setting_or_condition(key: Key) -> bool:
    """Whether a feature is a setting that a fix can test for, or a condition, which cannot be set."""
    return decides_the_rewrite(key) or not key.feature.write


def not_excused_by_a_fix(
    left_alone: Sequence[Trial], kept: Counter[str], faults: Sequence[Trigger]
) -> list[Trial]:
    """Returns the graphs of `left_alone` that a fix of the old target's faults had no need to give up.

    `left_alone` were rightly rewritten before, and are not rewritten now. `kept` counts, by their ops, the
    graphs that still are. A graph is excused in two cases:

    1. It meets a fault's trigger.
    2. It has a fault's settings, though not its conditions on sizes, which a simple fix does not test. But
       if most graphs of the same ops are given up in this way, the rewrite was turned off.

    A graph without a plan has no features to test. It falls under 2 if it has a fault's ops.
    """

    def meets_a_fault(trial: Trial, counts: Callable[[Key], bool]) -> bool:
        return has_plan(trial) and any(any(locations(trial, trigger, counts)) for trigger in faults)

    def has_settings_of_a_fault(trial: Trial) -> bool:
        if has_plan(trial):
            return meets_a_fault(trial, decides_the_rewrite)
        ops = {node.op for node in trial.case.nodes}
        return any(all(ops.intersection(step.ops) for step in trigger.steps) for trigger in faults)

    outside_triggers = [trial for trial in left_alone if not meets_a_fault(trial, _is_setting_or_condition)]
    given_up = Counter(map(ops_of, outside_triggers))
    lost = []
    for trial in outside_triggers:
        is_turned_off = given_up[ops_of(trial)] > kept[ops_of(trial)]
        if is_turned_off or not has_settings_of_a_fault(trial):
            lost.append(trial)
    return lost


def by_ops(trials: Iterable[Trial]) -> list[LostRewrite]:
    """Returns one row for each sequence of ops, with its smallest graph. The most frequent come first."""
    models_by_ops = defaultdict[str, set[bytes]](set)
    for trial in trials:
        models_by_ops[ops_of(trial)].add(trial.model)
    rows = []
    for ops, models in models_by_ops.items():
        smallest = min(models, key=lambda model: (len(model), model))
        rows.append(LostRewrite(ops, len(models), as_text(smallest)))
    return sorted(rows, key=lambda row: (-row.cases, row.ops))
