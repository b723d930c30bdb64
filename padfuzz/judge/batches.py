"""Running many trials as disjoint subgraphs of one model, which saves loading a model for each.

A batch can only settle that a trial does not fail. Every other trial is judged again alone. If it was wrong
in the batch and is right alone, that is a fault of its own: see `BatchOnlyFault`.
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


def _batch_job(trials: list[Trial]) -> Job:
    """One job that runs all these trials, which share an opset. A suffix keeps their names apart."""
    inputs = {f"{name}_{i}": x for i, trial in enumerate(trials) for name, x in trial.case.inputs.items()}
    graphs = [trial.graph(f"_{i}") for i, trial in enumerate(trials)]
    return Job("run", encode_model(trials[0].case.opset, *graphs), inputs)


def joined(trials: list[Trial]) -> Trial:
    """One trial whose model is the batch of all these."""
    job = _batch_job(trials)
    return Trial.of(onnx.load_model_from_string(job.model), job.inputs, strict=trials[0].strict)


def _judge_reply(trials: list[Trial], reply: Reply) -> list[Verdict] | None:
    """Splits a batch's outputs among its trials and judges each. None if the reply does not have them all."""
    counts = [len(trial.case.outputs) for trial in trials]
    if reply.status != "outputs" or len(reply.value) != sum(counts):
        return None
    outputs = iter(reply.value)
    return [
        judge_outputs(trial, list(islice(outputs, count)))
        for trial, count in zip(trials, counts, strict=True)
    ]


def verdicts_in_batch(target: Target, trials: list[Trial]) -> list[Verdict] | None:
    """The verdict on each trial when all share one model. None if the target gives no outputs for it."""
    (reply,) = target.worker.ask([_batch_job(trials)], target.timeout)
    return _judge_reply(trials, reply)


class BatchOnlyFault(NamedTuple):
    """A batch in which the target gave a wrong answer for a trial that it gets right alone."""

    trials: list[Trial]
    """The whole batch."""
    position: int
    """The position of that trial in the batch."""
    verdict: Verdict
    """That trial's verdict in the batch."""
    alone: Status
    """That trial's status when it runs alone."""
    faulty: frozenset[int]
    """The positions of the trials that fail alone."""


class _WrongAnswer(NamedTuple):
    """A mismatch within a batch, before its trial has been judged alone."""

    batch: list[int]
    """The indices of the batch's trials, among all that were given to `Batches.judge`."""
    position: int
    verdict: Verdict


class Batches:
    """Groups one target's trials into batches, and adapts their size to how often a batch gets no outputs."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._batched_trials = 0
        self._lost_batches = 0
        self._wrong_answers: list[_WrongAnswer] = []
        """Those of the last call to `judge`."""

    @property
    def size(self) -> int:
        """How many trials go into the next batch.

        One error loses the whole batch. If a share p of the trials raises, the cheapest size is about
        1 / sqrt(p): see https://en.wikipedia.org/wiki/Group_testing. The estimate of p starts at the value
        that gives the target's largest size.
        """
        largest = self.target.info.batch
        trials_per_loss = (self._batched_trials + largest**2) / (self._lost_batches + 1)
        return min(largest, max(2, round(math.sqrt(trials_per_loss))))

    def _group(self, trials: Sequence[Trial]) -> list[list[int]]:
        """The indices of each batch's trials. A trial that would be alone in its batch is left out."""
        by_opset = defaultdict(list)
        for i, trial in enumerate(trials):
            by_opset[trial.case.opset].append(i)
        size = self.size
        batches = []
        for indices in by_opset.values():
            for start in range(0, len(indices), size):
                batches.append(indices[start : start + size])
        return [batch for batch in batches if len(batch) > 1]

    def judge(self, trials: Sequence[Trial]) -> list[Verdict | None]:
        """Runs the trials in batches. Returns each one's verdict, or None if it has to be judged alone."""
        batches = self._group(trials)
        jobs = [_batch_job([trials[i] for i in batch]) for batch in batches]
        settled: list[Verdict | None] = [None] * len(trials)
        self._wrong_answers = []
        replies = self.target.worker.ask(jobs, self.target.timeout)
        for batch, reply in zip(batches, replies, strict=True):
            verdicts = _judge_reply([trials[i] for i in batch], reply)
            self._batched_trials += len(batch)
            if verdicts is None:
                self._lost_batches += 1
                continue
            for position, verdict in enumerate(verdicts):
                if verdict.failed:
                    self._wrong_answers.append(_WrongAnswer(batch, position, verdict))
                else:
                    settled[batch[position]] = verdict
        return settled

    def spoilt(self, trials: Sequence[Trial], final: Sequence[Verdict]) -> dict[int, BatchOnlyFault]:
        """The trials that were wrong in a batch and are right alone, by their index.

        `trials` are those of the last call to `judge`, and `final` their verdicts once all are settled.
        """
        found = {}
        for batch, position, verdict in self._wrong_answers:
            index = batch[position]
            if final[index].right:
                faulty = frozenset(other for other, i in enumerate(batch) if final[i].failed)
                found[index] = BatchOnlyFault(
                    [trials[i] for i in batch], position, verdict, final[index].status, faulty
                )
        return found
