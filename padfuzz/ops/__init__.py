"""All that padfuzz knows about particular ops. Each module here is one family, and lists it in `OPS`."""

from __future__ import annotations

import importlib
import math
import pkgutil
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from padfuzz.model.case import Node
from padfuzz.ops.core.base import Family, Op
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.foreign import traits as foreign

_MODULES = [f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__) if not module.ispkg]
_LISTED: list[Op] = [op for module in _MODULES for op in importlib.import_module(module).OPS]

OPS = {op.name: op for op in sorted(_LISTED, key=lambda op: (-op.focus, op.order))}
"""Every op that the interpreter covers."""
assert len(OPS) == len(_LISTED), "two families list one op"
DRAWN = {name: op for name, op in OPS.items() if isinstance(op, Family)}
MISREADINGS: dict[str, type[Misreading]] = {m.name: m for op in DRAWN.values() for m in op.misreadings}
for _misreading in MISREADINGS.values():
    _misreading.ops = frozenset(name for name, op in DRAWN.items() if _misreading in op.misreadings)

CONSTANT = "Constant"
"""The op of a node that only holds a tensor."""


@cache
def ops_with(trait: Trait) -> frozenset[str]:
    """The names of the ops that have a trait, whether or not the interpreter covers them."""
    return foreign.OPS_BY_TRAIT.get(trait, frozenset())


def operand_roles(op: str) -> Mapping[str, Sequence[int]]:
    """The operands of an op for which arbitrary numbers will not do: see `Op.operand_roles`."""
    if op in OPS:
        return OPS[op].operand_roles
    return foreign.OPERAND_ROLES.get(op, {})


def output_range(node: Node, constants: Mapping[str, np.ndarray]) -> tuple[float, float] | None:
    """The bounds that a node sets, whatever its input. `constants` has its constant operands."""
    if node.op != "Clip":
        return foreign.OUTPUT_RANGES.get(node.op)
    operands = dict(zip(("min", "max"), node.inputs[1:], strict=False))
    if any(name and name not in constants for name in operands.values()):
        return None
    given = node.attrs | {bound: constants[name].item() for bound, name in operands.items() if name}
    high = given.get("max", math.inf)
    return min(given.get("min", -math.inf), high), high
