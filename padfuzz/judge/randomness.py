"""Detecting a rewrite that makes a random output constant, as folding a random op does.

Random values cannot be compared, so no other oracle would see it.
"""

from __future__ import annotations

import onnx
from onnx import helper

from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network
from padfuzz.intake.functions import inlined
from padfuzz.interpreter import Value
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.verdict import Kind, Oracle, Status, Verdict
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.walk import all_nodes
from padfuzz.ops import ops_with
from padfuzz.ops.core.traits import Trait

_SEEDS = (1_000_003, 7_654_321)  # Far apart, since near seeds start with nearly the same number.


def _seeded(model: onnx.ModelProto, seed: int) -> onnx.ModelProto:
    """A copy in which each random node has a seed. One that the model gives is kept."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for node in all_nodes(copy.graph.node):
        if any(attribute.name == "seed" for attribute in node.attribute):
            continue
        if node.op_type in ops_with(Trait.RANDOM):
            node.attribute.append(helper.make_attribute("seed", float(seed)))
        elif node.op_type in ops_with(Trait.RANDOM_IN_TRAINING) and any(node.input[2:]):
            node.attribute.append(helper.make_attribute("seed", seed))
    return copy


def lost_randomness(
    trial: MeasuredTrial, result: onnx.ModelProto, inputs: Feeds, witnesses: Witnesses
) -> Verdict | None:
    """The mismatch of a result that has lost the randomness of an output, if it has.

    That output must vary with the original's seeds, and depend on no random op in the result.
    """
    original = trial.network
    if not original.random:
        return None
    rewritten = Network(inlined(result), inputs)
    if not all(map(rewritten.is_standard, rewritten.live)):  # An op of another domain may be random too.
        return None
    lost = [
        position
        for position, (before, after) in enumerate(zip(original.outputs, rewritten.outputs, strict=False))
        if before in original.random_values and after not in rewritten.random_values
    ]
    if not lost:
        return None
    plain = witnesses.onnxruntime
    first, second = (plain.run(_seeded(original.model, seed), trial.inputs) for seed in _SEEDS)
    fixed = plain.run(result, inputs)
    if any(reply.status != "outputs" for reply in (first, second, fixed)):
        return None
    for position in lost:
        if first.value[position].tobytes() != second.value[position].tobytes():
            return Verdict(
                Status.MISMATCHED,
                Kind.WRONG_VALUE,
                f"output {position} was random, and no longer is",
                actual=fixed.value,
                oracle=Oracle.ORIGINAL,
                expected=list(map(Value, first.value)),
            )
    return None
