"""Finding the passes to turn off, so that a target gets a faulty block right."""

from __future__ import annotations

from padfuzz.audit.block_checker import BlockChecker, Fault
from padfuzz.audit.blocks import FEW_NODES
from padfuzz.audit.node_group import NodeGroup
from padfuzz.audit.verdicts import judge, time_limit
from padfuzz.triage.blame import find_passes
from padfuzz.triage.probe import Mismatch


def surroundings(checker: BlockChecker, fault: Fault) -> list[NodeGroup]:
    """All that a workaround or a repair of a fault must get right. The first is the fault's own group.

    The others are its nodes, alone and in their block, each on the real data and on probes. The block is
    without the nodes of other faults.
    """
    own = fault.group
    if not own.evaluation.declined.keys().isdisjoint(own.nodes) or len(own.nodes) > FEW_NODES:
        return [own]  # Only the interpreter knows which data such nodes can take.
    faulty = {i for other in checker.faults for i in other.group.nodes}
    block = tuple(sorted({*own.nodes, *(i for i in fault.block if i not in faulty)}))
    groups = [own]
    for nodes in dict.fromkeys((own.nodes, block)):
        real = NodeGroup(own.evaluation, nodes)
        groups += [real, *real.probes()]
    return groups


def passes_to_turn_off(checker: BlockChecker, fault: Fault) -> list[str]:
    """The default passes without which the target gets a fault's nodes right. Empty if there are none.

    It includes the passes that the user's `--target` has left out already.
    """
    target = checker.target
    trial = fault.group.runnable.trial(target)
    if isinstance(trial, str) or fault.varies or not target.info.turn_off:
        return []
    defaults = target.worker.facts["passes"]
    own, *others = surroundings(checker, fault)

    def helps(off: list[str]) -> bool:
        kept = [name for name in defaults if name not in off]
        if not judge(target, own.runnable, kept).right:
            return False
        return not any(judge(target, group.runnable, kept).failed for group in others)

    def first_that_helps(blamed: list[str]) -> list[str]:
        """Tries each blamed pass alone, and then all of them."""
        names = [name for name in blamed if name in defaults]
        choices = [[name] for name in names]
        if len(names) > 1:
            choices.append(names)
        for choice in choices:
            off = [*target.spec.left_out, *choice]
            if helps(off):
                return off
        return []

    # The passes that were blamed on the finding's small example are the likeliest, and cost no search.
    if fault.finding and (off := first_that_helps(fault.finding.passes)):
        return off
    with target.limited(time_limit(target, own.runnable)):
        blamed = find_passes(target, Mismatch(trial, fault.verdict))
    return first_that_helps(blamed)
