"""Shrinking a drawn case with Hypothesis, by zeroing the choices on its tape."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import hypothesis
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase

from padfuzz.strategies._blocks import QUIET, Enough, scratch_home

_FIXED = 4  # The first bytes choose the graph's family and opset, which give all later ones their meaning.
_PIECE = 3


class _StillFails(Exception):
    pass


def shrink_tape(tape: bytes, still_fails: Callable[[bytes], bool], budget: int) -> bytes:
    """Hypothesis takes no failing example to shrink, so the tape is given to it as a fuzzer's find."""
    pieces = [tape[i : i + _PIECE] for i in range(_FIXED, len(tape), _PIECE)]
    verdicts, trouble = {tape: True}, []

    @hypothesis.settings(
        QUIET, database=InMemoryExampleDatabase(), phases=[hypothesis.Phase.reuse, hypothesis.Phase.shrink]
    )
    @hypothesis.given(st.tuples(*[st.booleans()] * len(pieces)))
    def check(kept: tuple[bool, ...]) -> None:
        data = tape[:_FIXED] + b"".join(
            p if keep else bytes(len(p)) for p, keep in zip(pieces, kept, strict=True)
        )
        if data not in verdicts:
            if len(verdicts) > budget:
                raise Enough
            try:
                verdicts[data] = still_fails(data)
            except Exception as error:
                trouble.append(error)
                raise Enough from error
        if verdicts[data]:
            raise _StillFails

    with scratch_home():
        with contextlib.suppress(_StillFails, Enough):
            check.hypothesis.fuzz_one_input(b"\xff" * 8 * len(pieces))  # type: ignore[attr-defined]
        with contextlib.suppress(_StillFails, Enough):
            check()
    if trouble:
        raise trouble[0]
    return max((data for data, fails in verdicts.items() if fails), key=lambda data: data.count(0))
