"""A tape: the bytes that Hypothesis drew, read one choice at a time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, repeat
from typing import TypeVar

T = TypeVar("T")
TAPE_SIZE = 96


class Tape:
    """A zero byte picks the first option, so the simplest option goes first. Repeats give weight."""

    __slots__ = ("byte", "constants", "opset")

    def __init__(self, data: bytes) -> None:
        self.byte = chain(data, repeat(0)).__next__
        self.opset, self.constants = 0, ""

    def pick(self, options: Sequence[T]) -> T:
        return options[self.byte() % len(options)]

    def chance(self, percent: int) -> bool:
        return self.byte() * 100 >= (100 - percent) * 256
