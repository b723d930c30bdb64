"""All that padfuzz knows about particular ops. Each module here is one family, and lists it in `OPS`."""

from __future__ import annotations

import importlib
import pkgutil

from padfuzz.ops.core.base import Family, Op
from padfuzz.ops.core.misreading import Misreading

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
