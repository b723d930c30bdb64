"""The mismatches of one target that wait to be explained, and the one of them that was saved early."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from padfuzz.campaign import filing
from padfuzz.campaign.tasks.cases import FailedCase
from padfuzz.campaign.tasks.discovery import Discovery
from padfuzz.campaign.tasks.triaging import Hit
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.judge.verdict import Kind

MOST_WAITING = 4096
"""With more mismatches waiting than this, no further case is drawn.

It is twice the number of cases in the largest task.
"""
_WRONG_VALUES_PER_TURN = 4  # They are the worst faults, and several causes in the same ops look alike.


class WaitingMismatches:
    """The mismatches that have no cause yet and that no job is working on, the next one to explain first."""

    def __init__(self) -> None:
        self._cases: list[FailedCase] = []
        self._turns_taken = Counter[str]()
        """For each group of similar mismatches, how many of them have been explained."""
        self._checked: set[int] = set()
        """The numbers of the cases that none of the causes known by now accounts for."""

    def __len__(self) -> int:
        return len(self._cases)

    def __iter__(self) -> Iterator[FailedCase]:
        return iter(self._cases)

    def add_last(self, cases: Iterable[FailedCase]) -> None:
        """Adds mismatches behind those that are waiting."""
        self._cases.extend(cases)

    def add_first(self, cases: Iterable[FailedCase]) -> None:
        """Puts back mismatches whose turn had come, ahead of the others."""
        self._cases = [*cases, *self._cases]

    def remove(self, cases: Iterable[FailedCase]) -> None:
        """Takes these mismatches out, as when a task gets them."""
        numbers = {case.number for case in cases}
        self._cases = [case for case in self._cases if case.number not in numbers]

    def sort_for_variety(self) -> None:
        """Puts first the mismatches that are least like those explained so far.

        The groups take turns, mostly one mismatch each, starting with those that have had the fewest turns.
        So when time is short, a rare cause is not stuck behind a thousand hits of a common one. A group of
        several ops waits longer, since its cause is often found more quickly in a smaller case. Within a turn
        the largest group goes first, since its cause accounts for most of what waits.
        """
        turns = self._turns_taken.copy()
        turn_of = {}
        for case in self._cases:
            is_wrong_value = case.verdict is not None and case.verdict.kind is Kind.WRONG_VALUE
            own_turn = 1 + turns[case.group] // (_WRONG_VALUES_PER_TURN if is_wrong_value else 1)
            turn_of[case.number] = own_turn * case.step_count
            turns[case.group] += 1
        sizes = Counter(case.group for case in self._cases)
        self._cases.sort(key=lambda case: (turn_of[case.number], -sizes[case.group]))

    def note_explained(self, cases: Iterable[FailedCase]) -> None:
        """Counts a turn for the group of each of these mismatches."""
        self._turns_taken.update(case.group for case in cases)

    def postpone_group(self, case: FailedCase) -> None:
        """Moves similar mismatches to the end of the order, so that one slow cause cannot use up the run."""
        self._turns_taken[case.group] += MOST_WAITING

    def unchecked(self) -> list[FailedCase]:
        """Returns the mismatches that have not been compared with all the causes known by now."""
        return [case for case in self._cases if case.number not in self._checked]

    def note_checked(self, cases: Iterable[FailedCase]) -> None:
        """Records that no known cause accounts for these mismatches."""
        self._checked.update(case.number for case in cases)

    def forget_checks(self) -> None:
        """Makes every mismatch unchecked again, because there is a further cause that it may have."""
        self._checked.clear()


class EarlyEntry:
    """The provisional entry that stands in for a slow target's mismatch while that is being explained.

    Explaining may take minutes on such a target, and a run that is stopped meanwhile must not lose the fault.
    There is one at a time, since two mismatches that are not explained may well have one cause.
    """

    def __init__(self, tracker: FindingTracker) -> None:
        self._tracker = tracker
        self.pending: Hit | None = None
        """The number of the case and the id of its provisional entry, until the case is explained."""

    def is_for(self, case: FailedCase) -> bool:
        """Whether the pending entry was saved for this case."""
        return self.pending is not None and self.pending.number == case.number

    def save(self, discovery: Discovery) -> None:
        """Saves a provisional finding, unless one is pending or the corpus has this one already."""
        if self.pending is None and discovery.finding.id not in self._tracker.entries:
            self.pending = Hit(discovery.case, filing.add(self._tracker, discovery))

    def keep(self) -> None:
        """Gives up on explaining the case. Its entry stays, for a later run to finish."""
        assert self.pending
        self._tracker.hit(self.pending.cause_id, self.pending.number)
        self.pending = None

    def replace_if_settled(self, settled: Sequence[FailedCase], hits: Sequence[Hit]) -> None:
        """If its case is among `settled`, withdraws the entry in favour of the cause that `hits` gives it.

        A settled case that is not in `hits` did not fail again, and its entry goes with no replacement.
        """
        if self.pending is None or not any(map(self.is_for, settled)):
            return
        number, entry_id = self.pending
        cause_id = dict(hits).get(number)
        if cause_id != entry_id:
            filing.withdraw(self._tracker, entry_id, cause_id)
        self.pending = None
