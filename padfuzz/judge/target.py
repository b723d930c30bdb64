"""A target as the rest of padfuzz sees it: give it trials, get verdicts."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.environments.spec import Spec
from padfuzz.errors import TargetUnavailable
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import Job, Reply
from padfuzz.judge.health import check_health
from padfuzz.judge.process import Passes, TargetProcess
from padfuzz.judge.replies import ReplyJudge
from padfuzz.judge.rewrites import nodes_of
from padfuzz.judge.validity import ReturnedModel, is_another_model
from padfuzz.judge.verdict import PASSED, Kind, Status, Verdict, unjudged
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.opsets import NEWEST
from padfuzz.targets.base import Role

TOO_NEW = Verdict(Status.UNSUPPORTED, message="the opset is newer than this release reads")
"""The verdict on a trial that is not sent to the target, because of its opset."""

_MOST_TRACED_ELEMENTS = 600  # Tracing slows each line, so a larger case could run out of time.
_MOST_EARLIER_TRIALS = 32
# `Target.before` is cut down to so many bytes whenever a quarter as many have been sent. That is room for
# about a hundred failures that lie far apart, and for many more that share their earlier cases.
_MOST_REMEMBERED_BYTES = 6 << 20
_BYTES_OF_THE_OBJECTS = 600  # What Python takes for a `SentCase` and a failure's list, beside the data.
_MOST_TELLING_FIRST = (Status.MISMATCHED, Status.PASSED, Status.AMBIGUOUS, Status.UNSUPPORTED)


class SentCase(NamedTuple):
    """A model that a target was sent, with its inputs. That is a small part of a trial's memory."""

    model: bytes
    inputs: dict[str, np.ndarray]

    @property
    def size(self) -> int:
        """About how many bytes it takes to keep."""
        return _BYTES_OF_THE_OBJECTS + len(self.model) + sum(x.nbytes for x in self.inputs.values())


class Target(TargetProcess):
    """A runtime, optimizer or converter under test. Every command gets its verdicts from `judge`.

    Call `start` first. The workers' life is in `TargetProcess`, and the rules for a verdict in `ReplyJudge`.
    """

    runs_own_cases = True
    """Whether padfuzz may send cases that nobody asked for: the health check and probes for gaps."""

    def __init__(self, spec: Spec, timeout: float | None = None, witnesses: Witnesses | None = None) -> None:
        super().__init__(spec, timeout, witnesses)
        self._replies = ReplyJudge(self, probes_gaps=self.runs_own_cases)
        self._recent = deque[SentCase](maxlen=_MOST_EARLIER_TRIALS)
        self._bytes_since_trimming = 0
        self.before: dict[int, list[SentCase]] = {}
        """For the fingerprint of each trial that failed lately, the cases that ran before it, latest first.

        Triage needs them for a fault that depends on earlier calls.
        """
        self.trusted_calls: int | None = None
        """How many calls one worker can be trusted with. Triage sets it once answers are seen to vary."""
        self.latency = 0.0
        """The seconds that a trivial case takes, as measured by the health check."""
        self.ready = False

    def start(self) -> Target:
        """Starts the target and checks its health, unless that is done. May raise TargetUnavailable."""
        if self.ready:
            return self
        self.launch()
        if self.runs_own_cases:
            try:
                self.latency = check_health(self.judge, self.spec.text)
            except TargetUnavailable:
                self.close()
                raise
        self.ready = True
        return self

    def judge(self, trial: Trial, passes: Passes = None) -> Verdict:
        """Runs one trial, and returns its verdict.

        If the target's answers were seen to vary, a worker that has had its `trusted_calls` is replaced
        first.
        """
        if self.trusted_calls is not None and self.worker.jobs_done >= self.trusted_calls:
            self.worker.renew()
        return self.judge_each([trial], passes)[0]

    def judge_traced(self, trial: Trial) -> Verdict:
        """Like `judge`, and records in the verdict which lines of the target's own Python code were run.

        No lines are recorded for a large case, or for a target that has no such code.
        """
        small = sum(x.size for x in trial.truth.values.values()) <= _MOST_TRACED_ELEMENTS
        self.worker.traces = small and bool(self.worker.facts["own_code"])
        try:
            return self.judge(trial)
        finally:
            self.worker.traces = False

    def judge_in_turn(self, trials: Sequence[Trial], *, fresh: bool) -> list[Verdict]:
        """Runs the trials one after another in the same process, so that each sees what the last left behind.

        With `fresh`, that process has run nothing before. A target that may corrupt its heap still gets a
        forked process for each trial (`fork_per_case`).
        """
        if fresh and not self.info.fork_per_case:
            self.worker.renew()
        # Other targets may be set to fork for each trial too. That is turned off here: forks all start from
        # one state, so in them a fault that comes by chance would seem to come always.
        forks = self.worker.forks
        self.worker.forks = self.info.fork_per_case
        try:
            return self.judge_each(trials)
        finally:
            self.worker.forks = forks

    def judge_each(self, trials: Sequence[Trial], passes: Passes = None) -> list[Verdict]:
        """Runs each trial in a model of its own, and returns the verdicts in the same order."""
        chosen = self.passes_to_send(passes)
        if self.role == Role.CONVERTER:
            return self._judge_conversions(trials, self.passes if chosen is None else chosen)
        verdicts = self._run_and_judge(trials, chosen)
        return [
            self._excuse_approximation(trial, verdict, chosen)
            for trial, verdict in zip(trials, verdicts, strict=True)
        ]

    def _judge_conversions(self, trials: Sequence[Trial], conversions: Sequence[str]) -> list[Verdict]:
        """Tries each conversion on its own, and keeps the most telling verdict of each trial."""
        if not conversions:
            return [PASSED] * len(trials)
        by_conversion = [self._run_and_judge(trials, [conversion]) for conversion in conversions]
        return [min(verdicts, key=_most_telling_first) for verdicts in zip(*by_conversion, strict=True)]

    def _excuse_approximation(self, trial: Trial, verdict: Verdict, passes: Passes) -> Verdict:
        """Keeps a wrong value only if it stays wrong without the passes that give up accuracy on purpose."""
        if verdict.kind is not Kind.WRONG_VALUE:
            return verdict
        running = self.passes if passes is None else passes
        exact = [name for name in running if name not in self.info.approximating]
        if len(exact) == len(running):
            return verdict
        (exact_verdict,) = self._run_and_judge([trial], exact)
        if exact_verdict.failed or exact_verdict.undecided:
            return exact_verdict
        return unjudged("it approximates on purpose")

    def _run_and_judge(self, trials: Sequence[Trial], passes: list[str] | None) -> list[Verdict]:
        """Sends all the trials to the worker in one request, and judges each reply."""
        sent = [trial for trial in trials if trial.case.opset <= self.max_opset]
        replies = self.worker.ask([self._job(trial, passes) for trial in sent], self.timeout)
        replies = [_with_returned_model(reply) for reply in replies]
        results = self._results_to_load(sent, replies)
        with self.witnesses.onnxruntime.loading_ahead(results) if results else nullcontext():
            judged = iter([self._replies.verdict(*pair) for pair in zip(sent, replies, strict=True)])
        verdicts = [next(judged) if trial.case.opset <= self.max_opset else TOO_NEW for trial in trials]
        self._remember_order(trials, verdicts)
        return verdicts

    def _results_to_load(self, trials: Sequence[Trial], replies: Sequence[Reply]) -> list[bytes]:
        """The results of an optimizer that onnxruntime will be asked to load, if there are many trials.

        One request for all costs far less than one for each, between which the two processes take turns. A
        model that padfuzz did not write may be large, and is often judged without that. An invalid result
        is never loaded.
        """
        if self.role != Role.OPTIMIZER or len(trials) == 1:
            return []
        return [
            reply.value.serialized
            for trial, reply in zip(trials, replies, strict=True)
            if reply.status == "model"
            and trial.case.source is None
            and is_another_model(trial.model, reply.value)
            and not reply.value.plain_checker_error
        ]

    def _job(self, trial: Trial, passes: list[str] | None) -> Job:
        if self.role == Role.RUNTIME:
            return Job("run", self.readable(trial), trial.case.inputs, passes)
        return Job("optimize", self.readable(trial), {}, passes)

    def _remember_order(self, trials: Sequence[Trial], verdicts: Sequence[Verdict]) -> None:
        """Records in `before` which trials preceded each one that failed."""
        for trial, verdict in zip(trials, verdicts, strict=True):
            if verdict.failed:
                self.before.setdefault(trial.fingerprint, list(reversed(self._recent)))
            self._recent.append(SentCase(trial.model, trial.case.inputs))
            self._bytes_since_trimming += self._recent[-1].size
        if self._bytes_since_trimming > _MOST_REMEMBERED_BYTES // 4:
            self._forget_old_failures()

    def _forget_old_failures(self) -> None:
        """Keeps in `before` the latest failures whose earlier cases fit the memory, and at least one."""
        self._bytes_since_trimming = 0
        counted: set[int] = set()
        size = 0
        for fingerprint, cases in reversed(list(self.before.items())):
            if size > _MOST_REMEMBERED_BYTES:
                del self.before[fingerprint]
            else:
                size += sum(case.size for case in cases if id(case) not in counted)
                counted.update(map(id, cases))

    def forget_trials(self) -> None:
        """Drops the trials that are kept for `before`. Large ones would otherwise fill the memory."""
        self._recent.clear()
        self.before.clear()

    def rewrites(self, trial: Trial, passes: Passes = None) -> bool:
        """Whether optimizing changes the graph's nodes.

        With `passes`, whether those change anything beyond what the target does with no pass at all.
        """
        model = self.readable(trial)
        before = Reply("model", model) if passes is None else self.ask("optimize", model, {}, [])
        after = self.ask("optimize", model, {}, passes)
        if before.status != "model" or after.status != "model":
            return False
        nodes_before = nodes_of(onnx.load_model_from_string(before.value))
        nodes_after = nodes_of(onnx.load_model_from_string(after.value))
        return nodes_before != nodes_after

    def declined(self, reply: Reply) -> str:
        """The target's reason, if an error reply is a deliberate refusal. Otherwise the empty string."""
        return self._replies.declined(reply)

    def newest_computed_opset(self) -> int:
        """The newest opset at which the target can fold constants, as far as padfuzz can tell.

        An optimizer that folds them with onnxruntime is limited to the opsets that onnxruntime reads. That
        limit is known only if the optimizer's onnxruntime is the same release as padfuzz's own.
        """
        if self.role != Role.OPTIMIZER or "onnxruntime" not in self.dependencies:
            return NEWEST
        witness = self.witnesses.onnxruntime.worker
        witness.start()
        if witness.facts["version"] == self.dependencies["onnxruntime"]:
            return witness.facts["max_opset"]
        return NEWEST

    def refusal(self, model: bytes) -> str:
        """Why plain onnxruntime does not load a model, or the empty string if it does."""
        return self.witnesses.onnxruntime.refusal(model)


def _with_returned_model(reply: Reply) -> Reply:
    """The reply with a `ReturnedModel` in place of a model's bytes, as `ReplyJudge` takes it."""
    return reply._replace(value=ReturnedModel(reply.value)) if reply.status == "model" else reply


def _most_telling_first(verdict: Verdict) -> tuple[bool, bool, int]:
    """A sort key: mismatches, then undecided differences, then the rest by status."""
    return not verdict.failed, not verdict.undecided, _MOST_TELLING_FIRST.index(verdict.status)
