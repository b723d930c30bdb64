"""Limits on what padfuzz reads, so that a damaged file cannot use up the memory or the stack.

docs/inputs.md lists the same figures.
"""

from __future__ import annotations

from padfuzz.errors import InputError

FILE_BYTES = 1 << 30
"""One binary file, a model with its external data, one array, or everything in an archive."""
TEXT_BYTES = 64 << 20
"""One text file. Parsing takes many times its size in memory."""
MEMBERS = 10_000
"""The entries of an archive or a folder."""
TEXT_DEPTH = 64
"""The nesting of brackets in text, whose parsers are recursive, and of folders in an archive."""
SUBGRAPH_DEPTH = 16
"""The nesting of subgraphs. protobuf's own limit is not far above."""
CALL_DEPTH = 64
"""The nesting of calls to a model's functions, which also stops one that calls itself."""
INLINED_NODES = 200_000
"""The nodes that inlining may add. Nested calls multiply them."""
RANK = 32
"""The axes of one tensor. Parts of NumPy take no more."""
MADE_UP_ELEMENTS = 1 << 24
"""The elements in one set of made-up inputs."""
SCRIPT_SECONDS = 60.0
"""The time that `--run-script` gives a script."""
SCRIPT_RUNS = 16
"""The sets of inputs that are kept of those that a script runs."""


def at_most(limit: int, amount: int, subject: object, unit: str) -> None:
    """Raises InputError if an amount is past its limit. `subject` and `unit` go into the message."""
    if amount > limit:
        raise InputError(f"{subject} has {amount:,} {unit}; the limit is {limit:,}.")
