"""The numbered stream of tapes that a seed stands for.

Hypothesis spends about a millisecond on each example, so one example is a block of many tapes.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import hypothesis
from hypothesis import configuration
from hypothesis import strategies as st

from padfuzz.strategies._tape import TAPE_SIZE

_BLOCK, _BLOCKS = 64, 16
_CHUNK = _BLOCK * _BLOCKS
QUIET = hypothesis.settings(
    database=None,
    deadline=None,
    derandomize=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
    print_blob=False,
    report_multiple_bugs=False,
    backend="hypothesis",
)


@contextmanager
def scratch_home() -> Iterator[None]:
    """Keeps Hypothesis's `.hypothesis` folder out of the user's."""
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(None)


@lru_cache(maxsize=16)
def _chunk(seed: int, number: int) -> bytes:
    blocks: dict[bytes, None] = {}

    @hypothesis.seed(f"{seed}/{number}")
    @hypothesis.settings(QUIET, max_examples=_BLOCKS + 1, phases=[hypothesis.Phase.generate])
    @hypothesis.given(st.binary(min_size=_BLOCK * TAPE_SIZE, max_size=_BLOCK * TAPE_SIZE))
    def collect(block: bytes) -> None:
        if any(block):  # The first example is always all zeros.
            blocks[block] = None

    with scratch_home():
        collect()
    return b"".join(blocks)


def tape_of(seed: int, index: int) -> bytes:
    """The tape of case `index`, whatever was drawn before it and in whichever process."""
    chunk = _chunk(seed, index // _CHUNK)
    start = index % _CHUNK * TAPE_SIZE % len(chunk)
    return chunk[start : start + TAPE_SIZE]
