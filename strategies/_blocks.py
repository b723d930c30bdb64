"""The numbered stream of tapes that a seed stands for.

Hypothesis spends about a millisecond on each example, so one example is a block of many tapes.
"""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

import hypothesis
from hypothesis import configuration
from hypothesis import strategies as st

from padfuzz.strategies._tape import TAPE_SIZE

_BLOCK, _BLOCKS = 64, 32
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


_HOME_LOCK = threading.RLock()


class Enough(BaseException):
    """Ends a Hypothesis run early. It is not an Exception, so that Hypothesis lets it through."""


@contextmanager
def scratch_home() -> Iterator[None]:
    """Keeps Hypothesis's `.hypothesis` folder out of the user's."""
    with _HOME_LOCK, tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(None)


@lru_cache(maxsize=16)
def _chunk(seed: int, number: int) -> bytes:
    blocks: dict[bytes, None] = {}
    size = _BLOCK * TAPE_SIZE

    # `binary` would draw each byte on its own, which costs a third as much as judging the case.
    @hypothesis.seed(f"{seed}/{number}")
    @hypothesis.settings(QUIET, max_examples=100 * _BLOCKS, phases=[hypothesis.Phase.generate])
    @hypothesis.given(st.integers(256**size, 2 * 256**size - 1))
    def collect(drawn: int) -> None:
        block = drawn.to_bytes(size + 1)[1:]
        # Hypothesis favours numbers near the bounds, which would be one tape over and over.
        if len(set(block[:TAPE_SIZE])) > 8:
            blocks[block] = None
        if len(blocks) == _BLOCKS:
            raise Enough

    with scratch_home(), suppress(Enough):
        collect()
    return b"".join(blocks)


def tape_of(seed: int, index: int) -> bytes:
    """The tape of case `index`, whatever was drawn before it and in whichever process."""
    chunk = _chunk(seed, index // _CHUNK)
    start = index % _CHUNK * TAPE_SIZE % len(chunk)
    return chunk[start : start + TAPE_SIZE]
