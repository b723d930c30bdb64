"""Decoding a tape into a plan, within the ops and opsets that were asked for."""

from __future__ import annotations

from collections.abc import Iterable

from padfuzz.errors import InputError, unknown
from padfuzz.model.opsets import NEWEST, OP_SINCE, OPSETS
from padfuzz.model.plan import Plan
from padfuzz.strategies._graphs import FAMILIES, UNDEFINED, Family, padded_integers, two_reshapes
from padfuzz.strategies._tape import Tape

OPS = tuple(dict.fromkeys(op for family in FAMILIES for op in (family.op, *family.beside)))
# Most draws go to the opsets that models use and that change an op, but every opset is drawn.
_WEIGHTS = dict.fromkeys(OPSETS, 4) | {
    1: 2,
    2: 2,
    5: 1,
    6: 1,
    10: 9,
    11: 9,
    13: 9,
    18: 9,
    19: 12,
    21: 8,
    22: 14,
}


def _oldest(family: Family) -> int:
    integer_pad = 11 if family.draw is padded_integers else 1
    return max(integer_pad, *(OP_SINCE.get(op, 1) for op in (family.op, *family.beside)))


class Scope:
    """Graphs that hold one of `ops`, at one of `opsets`. Empty means any."""

    def __init__(
        self,
        ops: Iterable[str] = (),
        opsets: Iterable[int] = (),
        *,
        chains: bool | None = None,
        invalid: bool = False,
    ) -> None:
        wanted, allowed = set(ops), sorted(set(opsets)) or list(range(1, NEWEST + 1))
        if strange := sorted(wanted - set(OPS)):
            raise unknown("op", strange[0], OPS)
        if not 1 <= allowed[0] <= allowed[-1] <= NEWEST:
            raise InputError(f"Opset {allowed[0 if allowed[0] < 1 else -1]} is not one of 1 to {NEWEST}.")
        weighted = [opset for opset in allowed for _ in range(_WEIGHTS.get(opset, 1 if opset < 7 else 2))]
        weighted.sort(key=lambda opset: opset != 13)
        self._rows = []
        for family in (*FAMILIES, *(UNDEFINED if invalid else ())):
            oldest = _oldest(family)
            choices = [opset for opset in weighted if opset >= oldest]
            is_chain = bool(family.beside) or family.draw is two_reshapes
            if (
                choices
                and chains in (None, is_chain)
                and (not wanted or wanted & {family.op, *family.beside})
            ):
                self._rows.append((family, choices, oldest))
        if not self._rows:
            raise InputError(
                f"No such graph holds {' or '.join(sorted(wanted))} at opset {allowed[-1]} or below."
            )

    def plan(self, data: bytes, max_opset: int = NEWEST) -> Plan:
        """An opset that a target does not read yet becomes its newest, and the other choices stay."""
        t = Tape(data)
        family, opsets, oldest = self._rows[(t.byte() << 8 | t.byte()) % len(self._rows)]
        t.opset = min(opsets[(t.byte() << 8 | t.byte()) % len(opsets)], max(max_opset, oldest))
        t.constants = t.pick((*["initializer"] * 6, "node", "input"))
        symbolic, declared = t.chance(15), t.chance(40)
        x, steps, outputs = family.draw(t, family.op)
        used = {step.inputs[0] for step in steps}
        outputs = (*[y for step in steps for y in step.outputs if y not in used], *outputs)
        return Plan(
            t.opset, {"x": x}, tuple(steps), outputs, t.constants, symbolic, declared and not symbolic
        )
