"""One target on one model: which nodes have had a verdict, and which of them go wrong."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from padfuzz.audit.difference import error_of, is_blunt, is_quantization_noise
from padfuzz.audit.network import Nodes
from padfuzz.audit.part import Part, Sample
from padfuzz.audit.report import Difference, Whole
from padfuzz.campaign.report import FindingReport, TargetReport
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.outputs import is_wholly_open
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import PERMITTED, Kind, Status, Verdict
from padfuzz.ops.across.dataflow import is_standard
from padfuzz.triage.probe import same_symptom

_LARGE = 10_000  # elements; beyond this a case may be slow without hanging
_PATIENCE_IF_LARGE = 6  # times the target's own limit
TOO_LARGE = Verdict(Status.UNSUPPORTED, message="too slow or too large at this size")
_FOREIGN = Verdict(Status.UNSUPPORTED, message="it raises on an op that is not ONNX's own")
_NO_MEMORY = re.compile("GiB of memory|MemoryError|bad_alloc|Failed to allocate")


def exhausted(kind: str | None, message: str) -> bool:
    """It ran out of time or memory, which on a large model is no fault."""
    return kind == Kind.HANG or (kind in (Kind.CRASH, Kind.ERROR) and bool(_NO_MEMORY.search(message)))


def judge(target: Target, sample: Sample, passes: Sequence[str] | None = None) -> Verdict:
    """A verdict that is neither right nor failed gives the reason as its message."""
    if isinstance(trial := sample.trial(target), str):
        return Verdict(Status.AMBIGUOUS, message=trial)
    large = sum(value.size for value in trial.truth.values.values()) > _LARGE
    with target.limited(target.patience * (_PATIENCE_IF_LARGE if large else 1)):
        verdict = target.judge(trial, passes)
    if verdict.kind is Kind.CHANGES_READING:
        verdict = PERMITTED
    if large:
        target.forget_trials()
        if exhausted(verdict.kind, verdict.message):
            return TOO_LARGE
        if (
            verdict.kind is Kind.WRONG_VALUE
            and verdict.actual
            and is_quantization_noise(trial, verdict.actual)
        ):
            return PERMITTED
    if verdict.kind is Kind.ERROR and not all(map(is_standard, trial.case.nodes)):
        return _FOREIGN
    if verdict.failed or verdict.status is Status.UNSUPPORTED:
        return verdict
    if verdict.right and not (all(map(is_wholly_open, trial.truth.answers)) or is_blunt(trial)):
        return verdict
    why = ", ".join(sorted(trial.truth.ambiguities)) or verdict.message or "rounding may give any value"
    return verdict._replace(status=Status.AMBIGUOUS, right=False, message=f"no single answer ({why})")


@dataclass(eq=False)
class Fault:
    part: Part
    """The fewest nodes that go wrong, on the data that showed it."""
    block: Nodes
    """The nodes among which it was found."""
    verdict: Verdict
    error: Difference | None = None
    case: int | None = None
    """The number of the judgement that first showed it."""
    interpreted: bool = True
    """False for a failure among ops that the interpreter lacks."""
    only_cut_out: bool = False
    """The target gets these nodes right inside the whole model."""
    line: FindingReport | None = None
    passes_off: Sequence[str] = ()
    """With its default passes but these, the target gets the block right."""
    ruled_out_by: Nodes = ()
    """For a latent fault that needs negative data, the nodes that keep such data from it."""
    repaired: bool | None = None


class Examiner:
    def __init__(self, target: Target, tally: TargetReport) -> None:
        self.target, self.tally = target, tally
        self.faults: list[Fault] = []
        self.judged: set[int] = set()
        self.reasons: dict[int, str] = {}
        """Why a node had no verdict, the last time that it had none."""
        self.whole: Whole | None = None
        self._alike: dict[Hashable, list[str]] = {}
        """By the likeness of a block with no fault, the reason for each of its nodes."""
        self._too_large: set[Nodes] = set()

    @property
    def affecting(self) -> list[Fault]:
        return [fault for fault in self.faults if not fault.only_cut_out]

    def examine(self, part: Part, likeness: Hashable = None) -> bool:
        """Whether it has a fault. Only a block with none stands for those that are like it."""
        suspect = any(set(fault.part.nodes) & set(part.nodes) for fault in self.faults)
        reasons = None if suspect or likeness is None else self._alike.get(likeness)
        failed = False
        if reasons is None:
            found = dict[int, str]()
            failed = self._examine(part, part.nodes, found)
            reasons = [found[i] for i in part.nodes]
            if not failed and likeness is not None:
                self._alike[likeness] = reasons
        self.judged.update(i for i, reason in zip(part.nodes, reasons, strict=True) if not reason)
        self.reasons.update((i, reason) for i, reason in zip(part.nodes, reasons, strict=True) if reason)
        return failed

    def forget_likenesses(self) -> None:
        self._alike.clear()

    def _count(self, verdict: Verdict) -> None:
        self.tally.cases += 1
        self.tally.count(verdict)

    def accuse(self, fault: Fault) -> Fault:
        """Blocks overlap, so a fault counts as a mismatch only when it is first seen."""
        self._count(fault.verdict)
        fault.case = self.tally.cases
        self.faults.append(fault)
        return fault

    def withdraw(self, fault: Fault) -> None:
        self.faults.remove(fault)
        self.tally.cases, self.tally.mismatched = self.tally.cases - 1, self.tally.mismatched - 1

    def _examine(self, part: Part, block: Nodes, reasons: dict[int, str]) -> bool:
        verdict = TOO_LARGE if part.nodes in self._too_large else judge(self.target, part.sample)
        if not verdict.failed:
            self._count(verdict)
        declined = verdict.status is Status.UNSUPPORTED
        why = "" if verdict.right or verdict.failed else f"{'declined: ' * declined}{verdict.message}"
        reasons |= dict.fromkeys(part.nodes, why)
        if verdict.failed:
            # The rest may have a fault of its own.
            last = self._fault_in(part, block, verdict).part.nodes[-1]
            if rest := self._needed([i for i in part.nodes if i != last], part):
                self._examine(part.only(rest), block, reasons)
            return True
        if verdict is TOO_LARGE:
            self._too_large.add(part.nodes)
        if not why or len(part.nodes) == 1 or verdict is TOO_LARGE:
            return False
        singles = [i for i in self._needed(part.nodes, part) if i not in self.judged]
        return any([self._examine(part.only([i]), block, reasons) for i in singles])  # noqa: C419

    @staticmethod
    def _needed(nodes: Sequence[int], part: Part) -> list[int]:
        live = set(part.network.live)
        return [i for i in nodes if i in live]

    def _fault_in(self, part: Part, block: Nodes, verdict: Verdict) -> Fault:
        for known in self.faults:
            if known.interpreted and set(known.part.nodes) <= set(part.nodes):
                again = part.only(known.part.nodes)
                if (seen := judge(self.target, again.sample)).failed:
                    anew = known.only_cut_out and again.flow is not known.part.flow
                    if again.is_real and (anew or not known.part.is_real):
                        known.part, known.verdict, known.error = again, seen, self._error(again, seen)
                        known.only_cut_out, known.ruled_out_by = False, ()
                    return known
        part, verdict = self._fewest(part, verdict)
        return self.accuse(Fault(part, block, verdict, self._error(part, verdict)))

    def _error(self, part: Part, verdict: Verdict) -> Difference | None:
        trial = part.sample.trial(self.target)
        return error_of(trial, verdict.actual) if isinstance(trial, Trial) and not verdict.opened else None

    def _fewest(self, part: Part, verdict: Verdict) -> tuple[Part, Verdict]:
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
                    upstream = i == part.nodes[-1] and seen.actual is not None
                    if seen.failed and (upstream or same_symptom(seen, verdict)):
                        part, verdict, shrank = fewer, seen, True
        return part, verdict
