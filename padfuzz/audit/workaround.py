"""The passes to turn off, so that a target gets a faulty block right."""

from __future__ import annotations

from padfuzz.audit.blocks import FEW_NODES
from padfuzz.audit.examiner import Examiner, Fault, judge, time_limit
from padfuzz.audit.part import Part
from padfuzz.triage.blame import find_passes
from padfuzz.triage.probe import Mismatch


def surroundings(examiner: Examiner, fault: Fault) -> list[Part]:
    """The fault's own part first. Then its nodes, alone and in their block, on the real data and on probes.

    The block is without the nodes of other faults.
    """
    own = fault.part
    others = {i for other in examiner.faults for i in other.part.nodes}
    block = [i for i in fault.block if i in own.nodes or i not in others]
    reals = [
        Part(own.flow, nodes) for nodes in dict.fromkeys((own.nodes, tuple(sorted({*block, *own.nodes}))))
    ]
    if not own.flow.declined.keys().isdisjoint(own.nodes) or len(own.nodes) > FEW_NODES:
        return [own]  # Only the interpreter knows which data such nodes can take.
    return [own, *(part for real in reals for part in (real, *real.probes()))]


def passes_to_turn_off(examiner: Examiner, fault: Fault) -> list[str]:
    """Of the default ones, with those that the target was named without. Empty if that does not help."""
    target = examiner.target
    trial = fault.part.sample.trial(target)
    if isinstance(trial, str) or fault.varies or not target.info.turn_off:
        return []
    defaults, parts = target.worker.facts["passes"], surroundings(examiner, fault)

    def helps(off: list[str]) -> bool:
        kept = [name for name in defaults if name not in off]
        verdicts = (judge(target, part.sample, kept) for part in parts)
        return next(verdicts).right and not any(verdict.failed for verdict in verdicts)

    # One that was blamed on the finding's small example is the likeliest.
    for blamed in (fault.line.passes if fault.line else [], None):
        with target.limited(time_limit(target, fault.part.sample)):
            names = find_passes(target, Mismatch(trial, fault.verdict)) if blamed is None else blamed
        names = [name for name in names if name in defaults]
        for off in dict.fromkeys([*((name,) for name in names), tuple(names)]):
            if off and helps(chosen := [*target.spec.left_out, *off]):
                return chosen
    return []
