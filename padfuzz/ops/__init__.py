"""Everything that padfuzz knows about particular ops, and the tables in which the stages look it up.

Each module directly in this package defines a few related ops and lists them in its `OPS`, and any points
that the spec leaves open about them in its `AMBIGUITIES`. They are found on import, so a new op needs no
registration. See docs/adding-an-op.md. The subpackages hold what they share.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.ambiguities import SHARED, Permits
from padfuzz.ops.core.base import Family, Op
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.foreign import traits as foreign

_MODULES = [
    importlib.import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
    if not module.ispkg
]
_LISTED: list[Op] = [op for module in _MODULES for op in module.OPS]
_AMBIGUITIES = [*SHARED, *(own for module in _MODULES for own in getattr(module, "AMBIGUITIES", ()))]

OPS = {op.name: op for op in sorted(_LISTED, key=lambda op: (-op.focus, op.order))}
"""Every op that the interpreter covers."""
assert len(OPS) == len(_LISTED), "two families list one op"
DRAWN = {name: op for name, op in OPS.items() if isinstance(op, Family)}
"""The ops that the generator can draw too."""
MISREADINGS: dict[str, type[Misreading]] = {m.name: m for op in DRAWN.values() for m in op.misreadings}
"""Every misreading that an op lists, by its stored name."""
for _misreading in MISREADINGS.values():
    _misreading.ops = frozenset(name for name, op in DRAWN.items() if _misreading in op.misreadings)

AMBIGUITIES = {ambiguity.name: ambiguity.question for ambiguity in _AMBIGUITIES}
"""The question that each ambiguity raises, by its name."""
assert len(AMBIGUITIES) == len(_AMBIGUITIES), "two ambiguities have one name"
UNJUDGED = frozenset(a.name for a in _AMBIGUITIES if a.permits is Permits.ANY_VALUE)
"""The ambiguities that leave elements in which any value is permitted."""
ARITHMETIC = UNJUDGED | {a.name for a in _AMBIGUITIES if a.permits is Permits.SEVERAL_VALUES}
"""The ambiguities that leave some values open, but give no target a reason to refuse the model."""
OF_THE_SHAPE = frozenset(a.name for a in _AMBIGUITIES if a.permits is Permits.SEVERAL_SHAPES)
"""The ambiguities that permit outputs of several shapes."""

CONSTANT = "Constant"
"""The op of a node that only holds a tensor."""


@cache
def ops_with(trait: Trait) -> frozenset[str]:
    """The names of the ops that have a trait, whether or not the interpreter covers them."""
    interpreted = frozenset(name for name, op in OPS.items() if trait in op.traits)
    return interpreted | foreign.OPS_BY_TRAIT.get(trait, frozenset())


def operand_roles(op: str) -> Mapping[str, Sequence[int]]:
    """The operands of an op for which arbitrary numbers will not do: see `Op.operand_roles`."""
    if op in OPS:
        return OPS[op].operand_roles
    return foreign.OPERAND_ROLES.get(op, {})


def output_range(node: Node, constants: Mapping[str, np.ndarray]) -> tuple[float, float] | None:
    """The least and the largest value that a node gives whatever its input, or None if it sets no bounds.

    `constants` has the values of its constant operands, by name.
    """
    if node.op in OPS:
        return OPS[node.op].output_range(node, constants)
    return foreign.OUTPUT_RANGES.get(node.op)
