"""Learning which kinds of case a target refuses, from the verdicts so far."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from padfuzz.judge.verdict import Status, Verdict
from padfuzz.model.plan import Plan

_EVIDENCE = 12


def traits(plan: Plan) -> list[Hashable]:
    x = next(iter(plan.feeds.values()))
    found: list[Hashable] = [x.dtype, len(x.shape), plan.constants]
    for op, _, outputs, attrs in plan.steps:
        found += [op, (op, x.dtype), (op, "rank", len(x.shape)), (op, plan.opset), (op, plan.constants)]
        if op == "Pad":
            found.append((op, attrs.get("mode"), min(attrs["pads"]) < 0, "computed" in attrs))
            continue
        kernel, pads = attrs.get("kernel_shape", ()), attrs.get("pads", ())
        wide = bool(kernel and pads) and any(map(int.__ge__, pads, kernel + kernel))
        same = attrs.get("auto_pad", "")[:1] == "S"
        found.append((op, wide, same, same and max(attrs.get("dilations", (1,))) > 1, len(outputs)))
    return found


class RefusalStats:
    def __init__(self) -> None:
        self._counts: defaultdict[Hashable, list[int]] = defaultdict(lambda: [0, 0])
        self._refused: set[Hashable] = set()
        self._troublesome: set[Hashable] = set()
        self._answered: set[Hashable] = set()

    def learn(self, found: list[Hashable], verdict: Verdict) -> None:
        unsupported = verdict.status == Status.UNSUPPORTED
        if not unsupported:
            self._answered.update(found)
            self._refused.difference_update(found)
        elif not self._refused.isdisjoint(found):
            return  # Already explained, so it says nothing about the case's other traits.
        raised = bool(verdict.message) and verdict.actual is None
        for trait in found:
            count = self._counts[trait]
            count[raised] += 1
            if count[True] >= _EVIDENCE and trait not in self._answered:
                self._refused.add(trait)
            if count[True] > count[False]:
                self._troublesome.add(trait)
            else:
                self._troublesome.discard(trait)

    def always_refuses(self, found: list[Hashable]) -> bool:
        return not self._refused.isdisjoint(found)

    def often_raises(self, found: list[Hashable]) -> bool:
        return not self._troublesome.isdisjoint(found)
