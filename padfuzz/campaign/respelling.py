"""A trial written in another way, and for another opset, with the answers that were computed for the first.

It is a distinct model to a target, and costs padfuzz neither drawing nor interpreting.
"""

from __future__ import annotations

from collections.abc import Collection

from padfuzz.interpreter.trial import Trial
from padfuzz.model.case import Case, Node
from padfuzz.model.opsets import NEWEST, versions_of
from padfuzz.ops import CONSTANT
from padfuzz.ops.core.base import Choices
from padfuzz.plans.build import build
from padfuzz.plans.storage import unplain_storages, with_all_stored_as

_STORAGES = ("initializer", "node", "input")
"""The ways of storing a constant that need no further value."""
_SYMBOLIC_PERCENT = 40


def _computing_nodes(case: Case) -> list[Node]:
    return [node for node in case.nodes if node.op != CONSTANT]


def _opsets_of_one_meaning(case: Case, max_opset: int) -> range:
    """The opsets at which each of a case's ops has the definition that it has at the case's own."""
    versions = {version for op in {node.op for node in case.nodes} for version in versions_of(op)}
    first = max(version for version in versions if version <= case.opset)
    next_change = min((version for version in versions if version > case.opset), default=NEWEST + 1)
    return range(first, min(next_change, max(max_opset, case.opset) + 1))


def respelt(trial: Trial, choices: Choices, max_opset: int, opsets: Collection[int] = ()) -> Trial | None:
    """Draws another model of a trial's graph, at one of `opsets` if any are given.

    Returns None if that has other nodes, so that the trial's answers might not hold for it.
    """
    if trial.must_refuse:
        return None
    alike = _opsets_of_one_meaning(trial.case, max_opset)
    is_symbolic = choices.chance(_SYMBOLIC_PERCENT)
    # Some operands are drawn only as graph inputs, since onnx's checker cannot read them from a constant.
    has_fed_operands = "input" in unplain_storages(trial.plan)
    storage = "input" if has_fed_operands else choices.pick(_STORAGES)
    plan = with_all_stored_as(trial.plan, storage)._replace(
        opset=choices.pick([opset for opset in alike if not opsets or opset in opsets]),
        symbolic=is_symbolic,
        # A symbolic model that declares sizes, or is run twice, needs its values at another size too.
        declared=not is_symbolic and not trial.plan.declared,
        rerun=False,
    )
    case = build(plan)
    if _computing_nodes(case) != _computing_nodes(trial.case):
        return None
    return Trial(case, plan, strict=trial.strict, truth=trial.truth)
