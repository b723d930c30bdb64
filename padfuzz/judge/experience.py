"""What a run has learnt of one target, so that triage need not ask it again."""

from __future__ import annotations

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.refusals import RefusalStats
from padfuzz.judge.verdict import Kind, Verdict

_MOST_VERDICTS = 10_000
_MOST_CELLS = 256  # Reductions meet in small cases, and a verdict holds its outputs.


class Experience:
    def __init__(self) -> None:
        self.refusals = RefusalStats()
        self._verdicts: dict[tuple[int, bool], Verdict] = {}

    def recall(self, trial: Trial) -> Verdict | None:
        return self._verdicts.get((trial.fingerprint, trial.strict))

    def remember(self, trial: Trial, verdict: Verdict) -> None:
        """Not a hang, which depends on the time limit in force."""
        if len(self._verdicts) >= _MOST_VERDICTS:
            self._verdicts.clear()
        if verdict.kind is not Kind.HANG and sum(y.size for y in verdict.actual or ()) <= _MOST_CELLS:
            self._verdicts[trial.fingerprint, trial.strict] = verdict
