"""Running many trials as disjoint subgraphs of one model, which saves a session for each.

Only a pass is taken from a batch. Whatever else happens there is decided again alone.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import Job
from padfuzz.judge.outputs import judge_outputs
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Verdict
from padfuzz.model.encode import encode_model


def _job(trials: list[Trial]) -> Job:
    inputs = {f"{name}_{i}": x for i, trial in enumerate(trials) for name, x in trial.case.inputs.items()}
    graphs = [trial.graph(f"_{i}") for i, trial in enumerate(trials)]
    return Job("run", encode_model(trials[0].case.opset, *graphs), inputs)


class Batches:
    """One error sends its whole batch back, so the more often that happens, the smaller batches are."""

    def __init__(self, target: Target) -> None:
        self.target, self._cases, self._lost = target, 0, 0

    @property
    def size(self) -> int:
        """The best size for tests in groups: https://en.wikipedia.org/wiki/Group_testing"""
        most = self.target.info.batch
        return min(most, max(2, round(math.sqrt((self._cases + most**2) / (self._lost + 1)))))

    def judge(self, trials: Sequence[Trial]) -> list[Verdict | None]:
        """The verdicts that the batches settled."""
        by_opset, size = defaultdict(list), self.size
        for i, trial in enumerate(trials):
            by_opset[trial.case.opset].append(i)
        groups = (group[i : i + size] for group in by_opset.values() for i in range(0, len(group), size))
        batches = [batch for batch in groups if len(batch) > 1]
        jobs = [_job([trials[i] for i in batch]) for batch in batches]
        verdicts: list[Verdict | None] = [None] * len(trials)
        for batch, reply in zip(batches, self.target.worker.ask(jobs, self.target.timeout), strict=True):
            outputs, counts = iter(reply.value), [len(trials[i].case.outputs) for i in batch]
            answered = reply.status == "outputs" and len(reply.value) == sum(counts)
            self._cases, self._lost = self._cases + len(batch), self._lost + (not answered)
            for i, count in zip(batch, counts, strict=True) if answered else ():
                verdict = judge_outputs(trials[i], list(islice(outputs, count)))
                if not verdict.failed:
                    verdicts[i] = verdict
        return verdicts
