"""Verifying a fix: an entry whose own case passes is fixed only if many cases of its trigger pass too."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice

from padfuzz.campaign.replays import CASES_TO_VERIFY_A_FIX, Stored, Verification
from padfuzz.campaign.shared_count import UNCOUNTED, SharedCount
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.outputs import permits_anything
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.store.finding import Finding
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import Location
from padfuzz.triage.planless import variants
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.variants import (
    across,
    beside,
    example_of,
    is_right_for_any_data,
    meets,
    rewritten,
    with_other_data,
)

_MOST_SENT = 10 * CASES_TO_VERIFY_A_FIX  # Many cases may be declined, or fail for another cause.
_LARGEST_REQUEST = 32  # cases. One request for each case costs a fast target a quarter more time.


class Verifier:
    """Verifies that one entry is fixed. If a mismatch stops it, it can be run again, and goes on there."""

    def __init__(self, target: Target, stored: Stored) -> None:
        self.finding = stored.finding
        self._target = target
        self._saved = stored.trial()
        example = None if self.finding.is_planless else example_of(self.finding, self._saved)
        self._trigger_cases = _TriggerCases(target, self.finding, example) if example else None

    def run(
        self, known: list[Cause], is_new: Callable[[Mismatch], bool], progress: SharedCount = UNCOUNTED
    ) -> Verification | None:
        """Judges cases that meet the entry's trigger, and counts the right answers, in `progress` too.

        Only a right answer counts: no case that is declined, times out, or fails for a known cause. Each
        mismatch is passed to `is_new`. If that returns True, the verification stops and the result is None.
        """
        target, finding, saved = self._target, self.finding, self._saved
        if finding.unsteady and not finding.unsteady.repeated:
            return Verification()  # It was seen only once, so no number of right cases would show a fix.
        verification: Verification | None
        with target.limited(target.patience):
            if finding.is_planless:
                return _verify_as_written(target, variants(saved, target, _MOST_SENT), progress)
            if self._trigger_cases is None:
                verification = _verify_as_written(target, with_other_data(saved, _MOST_SENT), progress)
            else:
                verification = self._trigger_cases.judge(known, is_new, progress)
            if verification is None:
                return None
            # A fault whose trigger was not learnt may need something in the saved model that no plan has.
            if not finding.learnt and not is_right_for_any_data(target, saved):
                return Verification()
        return verification._replace(rewrites_lost=_describe_lost_rewrites(target, finding, saved))


class _TriggerCases:
    """The cases of a finding's further ways and of its trigger, with the results of those judged so far."""

    def __init__(self, target: Target, finding: Finding, example: Location) -> None:
        self._target = target
        self._finding = finding
        # `across` reads this list as it grows: it varies the cases that were answered, and stops at enough.
        self._answered = [example]
        self._declined = 0
        self._of_further_ways = _cases_of_further_ways(finding, target.max_opset)
        varied = across(finding, example, self._answered, target.max_opset, CASES_TO_VERIFY_A_FIX + 1)
        self._varied: Iterator[Location] = islice(varied, _MOST_SENT)
        self._uncounted = deque[tuple[Location, Verdict]]()
        """The varied cases that have been judged, and whose verdicts are still to be looked at."""

    @property
    def _right(self) -> int:
        return len(self._answered) - 1  # The example itself does not count.

    def judge(
        self, known: list[Cause], is_new: Callable[[Mismatch], bool], progress: SharedCount
    ) -> Verification | None:
        """Judges the cases that are left. One at which it stops is put back, to be the next call's first."""

        def may_hang(trial: Trial) -> bool:
            return any(meets(cause, trial) for cause in known if cause.kind is Kind.HANG)

        progress.increment(self._right)
        for trial in self._of_further_ways:
            if may_hang(trial):
                continue
            verdict = self._target.judge(trial)
            if verdict.failed and is_new(Mismatch(trial, verdict)):
                self._of_further_ways = chain([trial], self._of_further_ways)
                return None
        for location, verdict in self._judge_varied(may_hang):
            if verdict.failed:
                if is_new(Mismatch(location.trial, verdict)):
                    self._uncounted.appendleft((location, verdict))
                    return None
            elif not verdict.right:
                self._declined += 1
            elif _could_show(self._finding, location.trial):
                self._answered.append(location)
                progress.increment()
        return Verification(self._right, self._declined)

    def _judge_varied(self, may_hang: Callable[[Trial], bool]) -> Iterator[tuple[Location, Verdict]]:
        """Yields each varied case that is left, with its verdict. Several are sent in one request."""
        to_send = (location for location in self._varied if not may_hang(location.trial))
        while True:
            while self._uncounted:
                yield self._uncounted.popleft()
            locations = list(islice(to_send, self._request_size()))
            if not locations:
                return
            verdicts = _judge_all(self._target, [location.trial for location in locations])
            self._uncounted.extend(zip(locations, verdicts, strict=True))

    def _request_size(self) -> int:
        """How many cases to send at once: no more than have been right so far, or than are still needed.

        The cases after a new fault are sent in vain, and each of them may hang. A slow target would lose
        more by that than it gains.
        """
        if self._target.info.slow:
            return 1
        return max(1, min(self._right, CASES_TO_VERIFY_A_FIX - self._right, _LARGEST_REQUEST))


def _judge_all(target: Target, trials: list[Trial]) -> list[Verdict]:
    """Judges cases in one request, unless the target's worker may have to be replaced between two."""
    if target.trusted_calls is None:
        return target.judge_each(trials)
    return [target.judge(trial) for trial in trials]


def _verify_as_written(target: Target, trials: Iterator[Trial], progress: SharedCount) -> Verification:
    """Tries the saved model with other inputs. If it fails, the fault is still there, and nothing counts."""
    right = 0
    declined = 0
    for trial in trials:
        if right >= CASES_TO_VERIFY_A_FIX:
            break
        verdict = target.judge(trial)
        if verdict.failed:
            return Verification()
        if verdict.right:
            right += 1
            progress.increment()
        else:
            declined += 1
    return Verification(right, declined)


def _cases_of_further_ways(finding: Finding, max_opset: int) -> Iterator[Trial]:
    """Yields the example of each further way to a finding, and that example written in other forms."""
    for way in finding.ways:
        example = example_of(way, way.example.trial(strict=way.strict))
        if example is None:
            continue
        yield example.trial
        for location in across(way, example, [example], max_opset, enough=0):
            yield location.trial


def _could_show(finding: Finding, trial: Trial) -> bool:
    """Whether a case could show the fault. One in which any value is permitted cannot show a wrong value."""
    return finding.kind is not Kind.WRONG_VALUE or not permits_anything(trial.truth)


def rewrites_graphs(target: Target, cause: Cause) -> bool:
    """Whether a fault lies in a rewrite whose result this target can be asked for."""
    if target.role is Role.RUNTIME:
        return bool(cause.passes and target.passes)
    return target.role is Role.OPTIMIZER


def left_alone(target: Target, finding: Finding, saved: Trial) -> tuple[list[Trial], int]:
    """Returns the graphs near an example that are no longer rewritten, and how many were rewritten before.

    Before means when the finding was made, and only right rewrites count.
    """
    recorded = finding.rewrote or ()
    before = {name: trial for name, trial in beside(finding, saved).items() if name in recorded}
    still_rewritten = rewritten(target, finding, before)
    return [trial for name, trial in before.items() if name not in still_rewritten], len(before)


def _describe_lost_rewrites(target: Target, finding: Finding, saved: Trial) -> str:
    """Says in words that a fix has turned a rewrite off. The result is empty if it has not.

    A right fix may give up a graph that was right only by coincidence, but not most of them.
    """
    if not rewrites_graphs(target, finding):
        return ""
    if finding.rewrote is None:  # Nothing is on record of what it did before, so no loss can be claimed.
        trials = beside(finding, saved)
        if trials and not rewritten(target, finding, trials | {"": saved}):
            return f"it no longer rewrites the example, nor any of {len(trials)} graphs beside it"
        return ""
    lost, before = left_alone(target, finding, saved)
    if len(lost) <= before / 2:
        return ""
    return f"it now leaves alone {len(lost)} of {before} graphs that it rightly rewrote, so a rewrite is lost"
