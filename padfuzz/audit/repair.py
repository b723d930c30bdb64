"""Searching for rewrites under which a target gets a faulty place right, and no other gets it wrong."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from padfuzz.audit.blocks import Blocks
from padfuzz.audit.examiner import Examiner, Fault, differs, judge
from padfuzz.audit.part import Part, Sample
from padfuzz.audit.patches import Patch, patched, patches_for
from padfuzz.audit.workaround import surroundings
from padfuzz.graphs.network import Namer
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.rewrites import judge_rewrite
from padfuzz.judge.target import Target

_DEPTH = 3  # rewrites in a row, such as explicit pads, then a Pad of their own, then that as a Concat
_TRIES = 200  # for one place; that is all pairs of rewrites, and some triples


def _rewritten(part: Part, patches: Sequence[Patch]) -> Sample:
    sample = part.sample
    if not patches:
        return sample
    return Sample(patched(sample.model, patches), sample.feeds, sample.elements, strict=sample.strict)


def _interpreted(sample: Sample) -> Trial | None:
    """Its trial, if the interpreter can check a rewrite of it."""
    trial = sample.trial()
    return None if isinstance(trial, str | MeasuredTrial) else trial


def _is_equal(part: Part, after: Sample) -> bool:
    """By the interpreter. onnxruntime must load the result if it loads the original."""
    if (before := _interpreted(part.sample)) is None:
        return True  # This data says nothing.
    return judge_rewrite(
        before, after.model.SerializeToString(), part.flow.witnesses.onnxruntime.refusal
    ).right


class Mender:
    """Faults are mended one after another, each on top of the patches so far."""

    def __init__(self, examiners: Sequence[Examiner], namer: Namer) -> None:
        self.examiners, self.namer = examiners, namer
        self.changes: list[tuple[Fault, list[Patch]]] = []
        self._hopeless: dict[Hashable, str] = {}

    @property
    def patches(self) -> list[Patch]:
        return [patch for _, patches in self.changes for patch in patches]

    def _with_mended(self, part: Part) -> Part:
        """A patch may read the input of another node of its place, so the two stay together."""
        nodes = set(part.nodes)
        for fault, _ in reversed(self.changes):
            nodes.update(fault.part.nodes if nodes.intersection(fault.part.nodes) else ())
        return part if len(nodes) == len(part.nodes) else Part(part.flow, nodes, part.changed)

    def mend(self, examiner: Examiner, fault: Fault, until: float) -> str:
        """Why it cannot be, if so. The search ends at `until`."""
        if fault.varies:
            return "the output varies from run to run, so no rewrite can be checked"
        if _interpreted(fault.part.sample) is None:
            return "the interpreter alone cannot judge these nodes, so no rewrite can be checked"
        likeness = (examiner, Blocks(fault.part.flow).likeness(fault.part.nodes))
        if likeness in self._hopeless:
            return self._hopeless[likeness]
        parts, earlier = list(map(self._with_mended, surroundings(examiner, fault))), self.patches
        own, target, tries = parts[0], examiner.target, 0
        samples = [_rewritten(part, earlier) for part in parts]
        if judge(target, samples[0]).right and not any(judge(target, s).failed for s in samples):
            return ""
        others = [other.target for other in self.examiners if other is not examiner]
        right_on = [[other for other in others if judge(other, sample).right] for sample in samples]
        for chosen, after in islice(self._equal_rewrites(own), _TRIES):
            tries += 1
            if judge(target, after).right and self._holds(parts, [*earlier, *chosen], target, right_on):
                self.changes.append((fault, chosen))
                return ""
            if time.time() > until:
                return f"its share of --time ran out after {tries} of the equal forms"
        why = f"it is not right in any of {tries} equal forms" if tries else "no rewrite suits it"
        return self._hopeless.setdefault(likeness, why)

    def _equal_rewrites(self, part: Part) -> Iterator[tuple[list[Patch], Sample]]:
        """The fewest patches first, and among as many, those of a kind that has mended another place."""
        earlier, pending, seen = self.patches, deque[list[Patch]]([[]]), set[frozenset[tuple[str, str]]]()
        proven = {patch.words for patch in earlier}
        while pending:
            start = _rewritten(part, [*earlier, *(done := pending.popleft())])
            trial = _interpreted(start)
            found = patches_for(start.model, trial, self.namer) if trial else ()
            for patch in sorted(found, key=lambda patch: patch.words not in proven):
                chosen = [*done, patch]
                if (key := frozenset((p.output, p.words) for p in chosen)) in seen:
                    continue
                seen.add(key)
                if _is_equal(part, after := _rewritten(part, [*earlier, *chosen])):
                    yield chosen, after
                    pending += [chosen] * (len(chosen) < _DEPTH)

    @staticmethod
    def _holds(parts: list[Part], patches: list[Patch], target: Target, right_on: list[list[Target]]) -> bool:
        for part, others in zip(parts, right_on, strict=True):
            after = _rewritten(part, patches)
            verdict = judge(target, after)
            if differs(verdict) or (verdict.declined and part.is_real) or not _is_equal(part, after):
                return False
            if not all(judge(other, after).right for other in others):
                return False
        return True
