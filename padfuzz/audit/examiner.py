"""One target on one model: which nodes have had a verdict, and which of them go wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from padfuzz.audit.difference import difference_of
from padfuzz.audit.part import Part, Sample
from padfuzz.audit.report import Difference, Whole
from padfuzz.campaign.report import FindingReport, TargetReport
from padfuzz.graphs.network import Nodes
from padfuzz.judge.outputs import permits_anything
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Oracle, Status, Verdict, first_line, unjudged
from padfuzz.judge.witnesses import is_exhaustion
from padfuzz.triage.probe import same_symptom

_LARGE = 10_000  # elements; beyond this a case may be slow without hanging
_ELEMENTS_PER_LIMIT = 20_000  # A target that loops in Python needs its own time limit for about so many.
_LEAST_LIMITS, _MOST_LIMITS = 3, 24  # That is two minutes for a whole model on most targets.
NO_ANSWER = (Kind.ERROR, Kind.CRASH, Kind.HANG)


def time_limit(target: Target, sample: Sample) -> float:
    if sample.elements <= _LARGE:
        return target.patience
    return target.patience * min(max(sample.elements / _ELEMENTS_PER_LIMIT, _LEAST_LIMITS), _MOST_LIMITS)


def judge(
    target: Target, sample: Sample, passes: Sequence[str] | None = None, *, seconds: float = math.inf
) -> Verdict:
    """The target's verdict on a sample, within the time that its size calls for, or these `seconds`.

    If that is neither right nor a difference, its message gives the reason. Running out of time or memory
    on a large sample accuses nobody, and counts as declining it.
    """
    if isinstance(trial := sample.trial(target), str):
        return unjudged(trial)
    seconds = min(seconds, time_limit(target, sample))
    with target.limited(seconds):
        verdict = target.judge(trial, passes)
    if sample.elements > _LARGE:
        target.forget_trials()
        if is_exhaustion(verdict.kind, verdict.message):
            why = (
                f"no answer within {seconds:.0f} s" if verdict.kind is Kind.HANG else "it runs out of memory"
            )
            return Verdict(Status.UNSUPPORTED, verdict.kind, why)
    if verdict.right and verdict.oracle is Oracle.INTERPRETER and permits_anything(trial.truth):
        why = f"no single answer ({', '.join(sorted(trial.truth.ambiguities)) or 'it is not finite'})"
        return verdict._replace(right=False, message=why)
    return verdict


def differs(verdict: Verdict) -> bool:
    return verdict.failed or verdict.undecided


def is_too_large(verdict: Verdict) -> bool:
    return verdict.declined and verdict.kind is not None


def same_trouble(a: Verdict, b: Verdict) -> bool:
    """Whether two verdicts are both wrong, both undecided or both refusals, and alike."""
    if a.declined and b.declined:
        # An error names the node, and the time allowed goes by the size.
        return (
            a.kind is b.kind and a.raised == b.raised and (a.raised or bool(a.kind) or a.message == b.message)
        )
    return differs(a) and differs(b) and a.failed == b.failed and same_symptom(a, b)


@dataclass(eq=False)
class Fault:
    """Some nodes that a target gets wrong, cannot run, or differs on where no oracle decides."""

    part: Part
    """The fewest nodes that show it, on the data that showed it."""
    block: Nodes
    """The nodes among which it was found."""
    verdict: Verdict
    error: Difference | None = None
    case: int | None = None
    """The number of the judgement that first showed it."""
    only_cut_out: bool = False
    """It gives no values for these nodes alone, or none of the right type, but does inside the model."""
    varies: bool = False
    """The verdict compares two runs of the target with each other."""
    line: FindingReport | None = None
    passes_off: Sequence[str] = ()
    """With its default passes but these, the target gets the block right."""
    ruled_out_by: Nodes = ()
    """For a latent fault, the nodes that keep from it the data that it needs."""
    repaired: bool | None = None


class Examiner:
    """Judges parts of one model on one target, and keeps what was found."""

    def __init__(self, target: Target, tally: TargetReport) -> None:
        self.target, self.tally = target, tally
        self.faults: list[Fault] = []
        self.judged: set[int] = set()
        self.reasons: dict[int, str] = {}
        """Why a node had no verdict, the last time that it had none."""
        self.refusals: dict[Nodes, Verdict] = {}
        """The single nodes that it declined, and the blocks that were too large for it."""
        self.permitted: dict[str, set[int]] = {}
        """By ambiguity, the nodes on which that permits its answer."""
        self.whole: Whole | None = None

    @property
    def affecting(self) -> list[Fault]:
        return [fault for fault in self.faults if not fault.only_cut_out]

    def count(self, verdict: Verdict) -> None:
        self.tally.cases += 1
        self.tally.count(verdict)

    def add(self, part: Part, block: Nodes, verdict: Verdict) -> Fault:
        """Records a fault. Blocks overlap, so it counts as a case only when it is first seen."""
        self.count(verdict)
        error = difference_of(part.sample.trial(self.target), verdict)
        self.faults.append(Fault(part, block, verdict, error, self.tally.cases))
        return self.faults[-1]

    def withdraw(self, fault: Fault) -> None:
        self.faults.remove(fault)
        self.tally.cases -= 1
        setattr(self.tally, fault.verdict.status, getattr(self.tally, fault.verdict.status) - 1)
        if fault.verdict.undecided:
            self.tally.undecided -= 1

    def examine(self, part: Part, block: Nodes = ()) -> None:
        """Judges a part. If that gives no verdict, its nodes are judged one by one."""
        if any(is_too_large(seen) and set(nodes) <= set(part.nodes) for nodes, seen in self.refusals.items()):
            return
        verdict, block = judge(self.target, part.sample), block or part.nodes
        if verdict.right or differs(verdict):
            self.judged.update(part.nodes)
        else:
            why = first_line(verdict.message)
            self.reasons |= dict.fromkeys(part.nodes, f"declined: {why}" if verdict.declined else why)
        if differs(verdict):
            # The rest may have a fault of its own.
            last = self._fault_in(part, block, verdict).part.nodes[-1]
            if rest := self._needed([i for i in part.nodes if i != last], part):
                self.examine(part.only(rest), block)
            return
        self.count(verdict)
        for name in verdict.permitted_by if part.is_real else ():
            self.permitted.setdefault(name, set()).update(part.nodes)
        if is_too_large(verdict) or (verdict.declined and len(part.nodes) == 1):
            self.refusals[part.nodes] = verdict
        elif not verdict.right and len(part.nodes) > 1:
            for i in self._needed(part.nodes, part):
                if i not in self.judged:
                    self.examine(part.only([i]), block)

    @staticmethod
    def _needed(nodes: Sequence[int], part: Part) -> list[int]:
        live = set(part.network.live)
        return [i for i in nodes if i in live]

    def _fault_in(self, part: Part, block: Nodes, verdict: Verdict) -> Fault:
        """A fault that is known from another block or other data, or else a new one."""
        for known in self.faults:
            if differs(known.verdict) and set(known.part.nodes) <= set(part.nodes):
                again = part.only(known.part.nodes)
                seen = judge(self.target, again.sample)
                if same_trouble(seen, known.verdict):
                    self._update(known, again, seen)
                    return known
        fewest, verdict = self.fewest(part, verdict)
        return self.add(fewest, block, verdict)

    def _update(self, fault: Fault, part: Part, verdict: Verdict) -> None:
        """Real data is better evidence than a probe, and other inputs may bring a fault into the model."""
        anew = fault.only_cut_out and part.flow is not fault.part.flow
        if part.is_real and (anew or not fault.part.is_real):
            fault.part, fault.verdict = part, verdict
            fault.error = difference_of(part.sample.trial(self.target), verdict)
            fault.only_cut_out, fault.ruled_out_by = False, ()

    def fewest(self, part: Part, verdict: Verdict) -> tuple[Part, Verdict]:
        """None of the nodes that are left can be taken out without the symptom going too."""
        shrank = True
        while shrank:
            shrank = False
            for i in reversed(part.nodes):
                rest = [other for other in part.nodes if other != i]
                if self._needed(rest, part):
                    fewer = part.only(rest)
                    seen = judge(self.target, fewer.sample)
                    # A node that is handed a wrong result may do anything.
                    upstream = i == part.nodes[-1] and seen.failed and seen.actual is not None
                    if upstream or same_trouble(seen, verdict):
                        part, verdict, shrank = fewer, seen, True
        return part, verdict
