"""How a target's time is spent: how many cases a task gets, and when it is triage's turn."""

from __future__ import annotations

import math
from typing import NamedTuple

from padfuzz.campaign.report import Tally
from padfuzz.targets.base import Info

TASK_SECONDS = 0.5
LARGEST_TASK = 2048
_SMALLEST_TASK = 4
_GROWTH = 4  # A task is at most so many times the last, whose cases may have been quick by chance.
_COMPILER_TASK_SECONDS = 12.0  # Only cases of one opset share a model, so batches fill only in a long task.


# One turn of triage may be cut off after so many seconds, and is after so many, or so many quick cases' time.
_SHORTEST_TURN, _LONGEST_TURN, _LONGEST_TURN_LATENCIES = 10.0, 60.0, 500


_QUESTIONS_PER_CHECK = 8  # Most checks take one or two, and one that tries a trigger's bounds a dozen.
_SHORTEST_MARGIN = 3.0  # seconds. A fast target's mismatch is explained within it.
# The shares of a run that may be kept for explaining the last cases that are drawn, and all that wait.
_LARGEST_MARGIN, LARGEST_RESERVE = 0.15, 1 / 3


class Clock(NamedTuple):
    """Where a run stands in its time, in seconds."""

    whole: float = math.inf
    left: float = math.inf
    """Until only checking the waiting mismatches is left to do."""
    closing: float = math.inf
    """The time of day at which an explanation is cut off for that."""
    crowding: float = 1.0
    """The targets for each job, by which one target's work takes longer."""

    @property
    def is_closing(self) -> bool:
        return self.left <= 0


class Pacing:
    """`left` is the time that the target can still expect to get. Without a time limit it is infinite."""

    def __init__(self, info: Info) -> None:
        self.size, self.latency = 8, 0.0
        self._seconds = _COMPILER_TASK_SECONDS if info.compiles else TASK_SECONDS
        self._drawing = self._explaining = self._longest = 0.0
        self._cases = self._settled = 0

    def note(self, tally: Tally, left: float, settled: int = 0) -> None:
        """Takes in what a task did. It has found the causes of `settled` mismatches."""
        self._cases += tally.cases - tally.skipped
        self._settled += settled
        drawing = tally.seconds - tally.explaining_seconds
        self._drawing += drawing
        self._explaining += tally.explaining_seconds
        self._longest = max(self._longest, tally.explaining_seconds)
        if tally.cases:
            pace = tally.cases * min(self._seconds, max(left / 2, TASK_SECONDS)) / max(drawing, 1e-3)
            self.size = max(_SMALLEST_TASK, min(int(pace), _GROWTH * self.size, LARGEST_TASK))

    def checking_seconds(self, mismatches: int) -> float:
        question = max(self.latency, self._drawing / max(self._cases, 1))
        return mismatches * _QUESTIONS_PER_CHECK * question

    def may_draw(self, clock: Clock, waiting: int) -> bool:
        """Whether there is time for further cases, and then to explain those and the `waiting` mismatches."""
        if clock.whole == math.inf or not self._drawing:
            return not clock.is_closing
        margin = min(max(_SHORTEST_MARGIN, 2 * self._longest), _LARGEST_MARGIN * clock.whole)
        backlog = waiting * self._explaining / max(self._settled, 1) * clock.crowding
        return clock.left > min(margin + backlog, LARGEST_RESERVE * clock.whole)

    def may_explain(self, left: float) -> bool:
        """Whether triage has had at most half of the time, and would still in the end after a long turn."""
        lead = self._explaining - self._drawing
        return lead <= 0 and lead + self._longest <= max(left - self._longest, 0)

    def turn(self, left: float) -> float:
        """The seconds after which triage is cut off. One stubborn mismatch must not take the others' time."""
        if left == math.inf:
            return left
        longest = max(_LONGEST_TURN, _LONGEST_TURN_LATENCIES * self.latency)
        return max(_SHORTEST_TURN, min(longest, (self._drawing - self._explaining + left) / 2))
