"""Running many trials as disjoint subgraphs of one model, which saves a session for each.

Only a pass is taken from a batch. Whatever else happens there is decided again alone, and a wrong answer
that is then right is a fault of its own.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import Job, Reply
from padfuzz.judge.outputs import judge_outputs
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Status, Verdict
from padfuzz.model.encode import encode_model


def _job(trials: list[Trial]) -> Job:
    inputs = {f"{name}_{i}": x for i, trial in enumerate(trials) for name, x in trial.case.inputs.items()}
    graphs = [trial.graph(f"_{i}") for i, trial in enumerate(trials)]
    return Job("run", encode_model(trials[0].case.opset, *graphs), inputs)


def joined(trials: list[Trial]) -> Trial:
    """A batch as one case."""
    job = _job(trials)
    return Trial.of(onnx.load_model_from_string(job.model), job.inputs, strict=trials[0].strict)


def _verdicts(trials: list[Trial], reply: Reply) -> list[Verdict] | None:
    counts = [len(trial.case.outputs) for trial in trials]
    if reply.status != "outputs" or len(reply.value) != sum(counts):
        return None
    outputs = iter(reply.value)
    return [judge_outputs(t, list(islice(outputs, count))) for t, count in zip(trials, counts, strict=True)]


def verdicts_in_batch(target: Target, trials: list[Trial]) -> list[Verdict] | None:
    """The verdict on each trial when all share one model. None if the target does not answer that."""
    return _verdicts(trials, target.worker.ask([_job(trials)], target.timeout)[0])


class Spoilt(NamedTuple):
    """A batch with a wrong answer for a trial that is right alone."""

    trials: list[Trial]
    place: int
    """Where that trial is in the batch."""
    verdict: Verdict
    alone: Status
    faulty: frozenset[int]
    """The places of the trials that fail alone."""


class Batches:
    """One error sends its whole batch back, so the more often that happens, the smaller batches are."""

    def __init__(self, target: Target) -> None:
        self.target, self._cases, self._lost = target, 0, 0
        self._wrong: list[tuple[list[int], int, Verdict]] = []
        """For each wrong answer of the last call: its batch, its place in that, and the verdict."""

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
        self._wrong = []
        for batch, reply in zip(batches, self.target.worker.ask(jobs, self.target.timeout), strict=True):
            answers = _verdicts([trials[i] for i in batch], reply)
            self._cases += len(batch)
            if answers is None:
                self._lost += 1
            for place, verdict in enumerate(answers or ()):
                if verdict.failed:
                    self._wrong.append((batch, place, verdict))
                else:
                    verdicts[batch[place]] = verdict
        return verdicts

    def spoilt(self, trials: Sequence[Trial], final: Sequence[Verdict]) -> dict[int, Spoilt]:
        """By number, the trials that the last `judge` saw wrong, and whose `final` verdict is right."""
        return {
            batch[place]: Spoilt(
                [trials[i] for i in batch],
                place,
                verdict,
                final[batch[place]].status,
                frozenset(other for other, i in enumerate(batch) if final[i].failed),
            )
            for batch, place, verdict in self._wrong
            if final[batch[place]].right
        }
