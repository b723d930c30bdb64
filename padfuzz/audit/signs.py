"""Whether a latent fault is kept from showing by the model itself, or only by the inputs at hand."""

from __future__ import annotations

from padfuzz.audit.examiner import Fault, judge
from padfuzz.audit.flow import Flow
from padfuzz.audit.network import Nodes
from padfuzz.audit.part import Part
from padfuzz.judge.target import Target
from padfuzz.ops.across.dataflow import KEEPING_SIGNS, is_never_negative


def _sources(flow: Flow, names: list[str]) -> Nodes:
    """The nodes by which these values are never negative. Empty if some input could make one so."""
    network, found, pending = flow.network, set[int](), list(names)
    for name in pending:
        if (i := network.maker.get(name)) is None:
            return ()
        node = network.nodes[i]
        constants = {
            x: flow.values[x] for x in network.reads[i] if x in network.constants and x in flow.values
        }
        if is_never_negative(node, constants):
            found.add(i)
        elif node.op in KEEPING_SIGNS and all(
            x.dtype != flow.values[name].dtype or (x >= 0).all() for x in constants.values()
        ):
            pending += [x for x in network.data_read(i) if x not in pending]
        else:
            return ()
    return Nodes(sorted(found))


def ruling_out(target: Target, fault: Fault) -> Nodes:
    """The nodes that keep negative data from a fault which does not show on positive data."""
    part = fault.part
    if part.is_real or not (sources := _sources(part.flow, part.inputs)):
        return ()
    probes = list(Part(part.flow, part.nodes).probes(["positive"]))
    return sources if probes and judge(target, probes[0].sample).right else ()
