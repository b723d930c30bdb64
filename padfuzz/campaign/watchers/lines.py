"""Which lines of an optimizer's Python its worker has run. `targets/journal.py` records them."""

from __future__ import annotations

import json
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from padfuzz.campaign.reach import FunctionReach, Reach
from padfuzz.campaign.report import TargetReport
from padfuzz.isolation.worker import Worker
from padfuzz.judge.process import printable
from padfuzz.targets.base import Role


class LineWatcher:
    """Reads one worker's journal, which covers all its jobs: screened cases, replays and triage's probes."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._functions: dict[str, FunctionReach] = {}

    def unreported(self) -> Reach:
        """Returns the functions of which more has become known since this was last called."""
        changed = {}
        for record in self._worker.journal.read():
            event, file, function_id, detail = json.loads(record)
            file = printable(file)
            key = f"{file}:{function_id}"
            before = self._functions.get(key)
            if event == "outline":
                # A new process writes the outline again.
                after = before or msgspec.convert({"file": file, **detail}, FunctionReach)
            elif before is None:
                continue  # Writing its outline failed.
            else:
                after = _updated(before, event, set(detail))
            if after != before:
                self._functions[key] = changed[key] = after
        return Reach(changed)


def _updated(function: FunctionReach, event: str, lines: set[int]) -> FunctionReach:
    """What is known of a function after one record of the journal about some of its lines."""
    if event == "reached":
        return replace(
            function, unreached=[each for each in function.unreached if each.first_line not in lines]
        )
    if event == "rewritten":
        rewriting = lines.intersection(function.actions).union(function.rewriting)
        return replace(function, saw_rewritten=True, rewriting=sorted(rewriting))
    return replace(
        function,
        saw_left_alone=True,
        actions=sorted(set(function.actions) - lines),
        rewriting=sorted(set(function.rewriting) - lines),
    )


def count_lines(target: TargetReport, reach: Reach | None) -> None:
    """Adds what a job has newly seen to a target's report."""
    if reach is not None and reach.functions:
        target.reach = reach if target.reach is None else target.reach + reach


def merged_reach(shards: Iterable[TargetReport]) -> Reach | None:
    """What the shards of one target have reached together.

    It is None if a shard judged cases and kept no record of their lines, since those may have reached any.
    """
    total = Reach()
    for shard in shards:
        if shard.reach is not None:
            total += shard.reach
        elif shard.cases:
            return None
    return total if total.functions else None


def list_unreached(target: TargetReport, *, is_shard: bool) -> None:
    """Fills in a target's unreached lines. A shard keeps the text of rules that may fire in another."""
    if target.role != Role.OPTIMIZER:
        target.reach = None
    if target.reach is not None:
        target.unreached = target.reach.unreached()
        target.unfired = target.reach.unfired()
        target.reach = target.reach.trimmed(keep_unfired=is_shard)
