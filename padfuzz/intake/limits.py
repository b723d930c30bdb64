"""How much padfuzz agrees to read. docs/inputs.md lists the same figures."""

from __future__ import annotations

from padfuzz.errors import InputError

FILE_BYTES = 1 << 30
"""One binary file, a model with its external data, one array, or everything in an archive."""
TEXT_BYTES = 64 << 20
MEMBERS = 10_000
TEXT_DEPTH = 64
SUBGRAPH_DEPTH = 16
CALL_DEPTH = 64
INLINED_NODES = 200_000
RANK = 32
MADE_UP_ELEMENTS = 1 << 24
SCRIPT_SECONDS = 60.0
SCRIPT_RUNS = 16


def at_most(limit: int, amount: int, subject: object, unit: str) -> None:
    if amount > limit:
        raise InputError(f"{subject} has {amount:,} {unit}; the limit is {limit:,}.")
