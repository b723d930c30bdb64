"""A target as the rest of padfuzz sees it: give it trials, get verdicts."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx

from padfuzz.environments.spec import Spec
from padfuzz.errors import TargetUnavailable, unknown
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.isolation.worker import Job, Reply, TargetMissing, Worker
from padfuzz.judge.by_witnesses import (
    beyond_rounding,
    failure_excuse,
    judge_by_unoptimized,
    judge_by_witnesses,
    judge_inferred_shapes,
)
from padfuzz.judge.gaps import FOREIGN, LackingForms, as_reason, stated_reason
from padfuzz.judge.known_good import KNOWN_GOOD
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.outputs import (
    changed_reading,
    is_tile_rounding,
    judge_on,
    judge_outputs,
    judge_shapes,
    open_questions,
)
from padfuzz.judge.results import judge_result
from padfuzz.judge.rewrites import nodes_of
from padfuzz.judge.verdict import PASSED, PERMITTED, Kind, Status, Verdict, mismatch, unjudged
from padfuzz.judge.witnesses import Witness, Witnesses
from padfuzz.model.lower import lowered
from padfuzz.model.opsets import NEWEST
from padfuzz.ops.core.ambiguities import UNJUDGED
from padfuzz.targets import registry
from padfuzz.targets.base import Role

Passes = Sequence[str] | None
TOO_NEW = Verdict(Status.UNSUPPORTED, message="the opset is newer than this release reads")
_UNOPTIMIZED = {"onnxruntime_opt": "onnxruntime"}  # By adapter, the one for the same build with no optimizer.
_MOST_TRACED_CELLS = 600
_PAST_CALLS, _PAST_FAILURES = 32, 512  # Bounds on what is kept of the calls before each failure.


def printable(text: str) -> str:
    """Python spells a file name that is not UTF-8 with surrogates, which no report can hold."""
    return text.encode(errors="replace").decode()


class Target:
    """One target in its worker. Every command gets its verdicts from `judge`.

    Several targets may share their `witnesses`.
    """

    def __init__(self, spec: Spec, timeout: float | None = None, witnesses: Witnesses | None = None) -> None:
        self.spec, self.info = spec, spec.info
        self.worker = Worker(spec.interpreter(), spec.module, *spec.arguments)
        self.witnesses = witnesses or Witnesses()
        plain = _UNOPTIMIZED.get(spec.module)
        self._unoptimized = Witness(plain, plain, spec.interpreter()) if plain else None
        self._lacking = LackingForms(self._answers, self._declines)
        self._recent = deque[Trial](maxlen=_PAST_CALLS)
        self.before: dict[int, list[Trial]] = {}
        """By the fingerprint of a trial that failed lately, the trials that came before it, latest first."""
        self.sound_calls: int | None = None
        """Set once answers were seen to vary: how many calls a worker can be trusted with."""
        self.patience = self.timeout = timeout or self.info.timeout
        """A case is a hang after `patience` seconds. `timeout`, the limit in force, may be shorter."""
        self.latency = 0.0
        self.ready = False
        self._chosen: Passes = None

    def start(self) -> Target:
        """Raises TargetUnavailable unless the target gets a known-good case right."""
        if self.ready:
            return self
        spec = self.spec
        try:
            self.worker.start()
        except TargetMissing as error:
            own = not registry.is_built_in(spec.name) or spec.python or spec.release
            advice = "" if own else f" To get it: {spec.how_to_get()}"
            raise TargetMissing(f"The target {spec.text} is missing: {error}.{advice}") from error
        except TargetUnavailable as error:
            raise TargetUnavailable(f"The target {spec.text} does not start: {error}") from error
        facts = self.worker.facts
        self.version, self.device = printable(facts["version"]), printable(facts["device"])
        self.dependencies: dict[str, str] = dict(facts["dependencies"])
        self.role = Role(facts["role"] or self.info.role)
        self.max_opset: int = facts["max_opset"] or NEWEST
        self.max_ir: int = facts["max_ir"] or onnx.IR_VERSION
        off, named = spec.left_out, spec.left_out or spec.passes or ()
        known = facts["passes"] if off else (*facts["passes"], *facts["optional_passes"])
        if strange := [name for name in named if name not in known]:
            what = f"{'default ' * bool(off)}pass of {spec.name}"
            raise unknown(what, strange[0], known or ["(it has none to choose)"])
        defaults = tuple(name for name in facts["passes"] if name not in off)
        self.passes: tuple[str, ...] = defaults if off else named or defaults
        self._chosen = self.passes if named else None
        self._check_health()
        self.ready = True
        return self

    def _check_health(self) -> None:
        verdicts = []
        for trial in map(from_plan, KNOWN_GOOD):
            verdicts.append(self.judge(trial))
            if verdicts[-1].status == Status.PASSED:
                started = time.monotonic()
                self.judge(trial)
                self.latency = time.monotonic() - started
                return
            if sum(verdict.kind == Kind.HANG for verdict in verdicts) > 1:
                break
        worst = next((verdict for verdict in verdicts if verdict.failed), verdicts[0])
        self.close()
        raise TargetUnavailable(
            f"The target {self.spec.text} gets no known-good case right, so it was not tested. "
            f"{worst.kind or 'Unsupported'}: {worst.message}"
        )

    @property
    def _workers(self) -> list[Worker]:
        unoptimized = [self._unoptimized.worker] if self._unoptimized else []
        return [self.worker, *self.witnesses.workers, *unoptimized]

    def share_witnesses(self, witnesses: Witnesses) -> None:
        self.witnesses.close()
        self.witnesses = witnesses

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    @contextmanager
    def limited(self, seconds: float) -> Iterator[None]:
        before, self.timeout = self.timeout, seconds
        try:
            yield
        finally:
            self.timeout = before

    def forget_trials(self) -> None:
        """They are kept for a fault that depends on earlier calls. Large ones would fill the memory."""
        self._recent.clear()
        self.before.clear()

    def free_memory(self) -> None:
        """A process that has held a large model keeps that memory."""
        for worker in self._workers:
            worker.renew()

    def set_deadline(self, deadline: float) -> None:
        for worker in self._workers:
            worker.deadline = deadline

    def readable(self, trial: Trial) -> bytes:
        """The trial's model, with an IR version that this release reads."""
        if trial.case.source is None:
            return trial.model
        model = onnx.load_model_from_string(trial.model)
        if model.ir_version <= self.max_ir:
            return trial.model
        model.ir_version = self.max_ir
        return model.SerializeToString()

    def ask(self, verb: str, model: bytes, inputs: dict[str, np.ndarray], passes: Passes = None) -> Reply:
        chosen = self._chosen if passes is None else passes
        return self.worker.ask(
            [Job(verb, model, inputs, None if chosen is None else list(chosen))], self.timeout
        )[0]

    def judge(self, trial: Trial, passes: Passes = None) -> Verdict:
        """Where answers were seen to vary, in a worker that no earlier call has spoilt."""
        if self.sound_calls is not None and self.worker.jobs_done >= self.sound_calls:
            self.worker.renew()
        return self.judge_each([trial], passes)[0]

    def judge_traced(self, trial: Trial) -> Verdict:
        """With the lines that it runs, if the target is in Python and the case small enough to be slowed."""
        small = sum(x.size for x in trial.truth.values.values()) <= _MOST_TRACED_CELLS
        self.worker.traces = small and bool(self.worker.facts["own_code"])
        try:
            return self.judge(trial)
        finally:
            self.worker.traces = False

    def rewrites(self, trial: Trial, passes: Passes = None) -> bool:
        """Whether it changes the graph's nodes. With `passes`, whether they do, beyond what always runs."""
        model, load = self.readable(trial), onnx.load_model_from_string
        before = Reply("model", model) if passes is None else self.ask("optimize", model, {}, [])
        after = self.ask("optimize", model, {}, passes)
        return before.status == after.status == "model" and nodes_of(load(after.value)) != nodes_of(
            load(before.value)
        )

    def judge_in_turn(self, trials: Sequence[Trial], *, fresh: bool) -> list[Verdict]:
        """In one worker where that is safe: in copies of one state, a fault by chance would show always."""
        if fresh and not self.info.fork_per_case:
            self.worker.renew()
        forks, self.worker.forks = self.worker.forks, self.info.fork_per_case
        try:
            return self.judge_each(trials)
        finally:
            self.worker.forks = forks

    def judge_each(self, trials: Sequence[Trial], passes: Passes = None) -> list[Verdict]:
        """Each trial runs alone, in a model of its own."""
        chosen = self._chosen if passes is None else passes
        if self.role != Role.CONVERTER:
            judged = zip(trials, self._judge(trials, chosen), strict=True)
            return [self._without_approximation(trial, verdict, chosen) for trial, verdict in judged]
        rows = zip(
            *(self._judge(trials, [name]) for name in (self.passes if chosen is None else chosen)),
            strict=True,
        )
        order = (Status.MISMATCHED, Status.PASSED, Status.AMBIGUOUS, Status.UNSUPPORTED)
        gravest = [
            min(row, key=lambda v: (not v.failed, not v.undecided, order.index(v.status))) for row in rows
        ]
        return gravest or [PASSED] * len(trials)

    def _without_approximation(self, trial: Trial, verdict: Verdict, passes: Passes) -> Verdict:
        """A wrong value counts only if it stays wrong without the passes that approximate on purpose."""
        running = self.passes if passes is None else passes
        exact = [name for name in running if name not in self.info.approximating]
        if verdict.kind is not Kind.WRONG_VALUE or len(exact) == len(running):
            return verdict
        (again,) = self._judge([trial], exact)
        return again if again.failed or again.undecided else unjudged("it approximates on purpose")

    def _judge(self, trials: Sequence[Trial], passes: Passes) -> list[Verdict]:
        runs, listed = self.role == Role.RUNTIME, None if passes is None else list(passes)
        jobs = [
            Job(
                "run" if runs else "optimize", self.readable(trial), trial.case.inputs if runs else {}, listed
            )
            for trial in trials
            if trial.case.opset <= self.max_opset
        ]
        replies = iter(self.worker.ask(jobs, self.timeout))
        verdicts = [
            self._located(t, next(replies)) if t.case.opset <= self.max_opset else TOO_NEW for t in trials
        ]
        if len(self.before) > _PAST_FAILURES:
            self.before.clear()
        for trial, verdict in zip(trials, verdicts, strict=True):
            if verdict.failed:
                self.before.setdefault(trial.fingerprint, list(reversed(self._recent)))
            self._recent.append(trial)
        return verdicts

    def _located(self, trial: Trial, reply: Reply) -> Verdict:
        verdict = self._verdict(trial, reply)
        return (
            verdict._replace(source=reply.source, lines=reply.lines)
            if reply.source or reply.lines
            else verdict
        )

    def _verdict(self, trial: Trial, reply: Reply) -> Verdict:
        reply = reply._replace(value=printable(reply.value)) if isinstance(reply.value, str) else reply
        status, value, site, *_ = reply
        if status in ("crash", "hang"):
            return mismatch(Kind(status), value)
        if status == "model":
            if self.role == Role.SHAPES:
                return self._judge_shapes(trial, value)
            return judge_result(trial, value, self.witnesses, must_run=self.role == Role.OPTIMIZER)
        if trial.must_refuse:
            return (
                mismatch(Kind.ACCEPTS_INVALID, "it ran a model with an op that nobody defines")
                if status == "outputs"
                else PASSED
            )
        if status == "outputs":
            return self._judge_outputs(trial, value)
        if (reason := self.declined(reply)) and not self._runs_unoptimized(trial):
            return Verdict(Status.UNSUPPORTED, message=reason)
        if excuse := self._excuse_for_error(trial, value):
            return excuse
        dump = self.info.graph_dump
        return mismatch(Kind.ERROR, value.partition(dump)[0] if dump else value, site)

    def _excuse_for_error(self, trial: Trial, message: str) -> Verdict | None:
        """The verdict on an error that cannot be held against the target."""
        if isinstance(trial, MeasuredTrial):
            return failure_excuse(trial, message, self.witnesses)
        if not all(node.is_standard for node in trial.case.nodes):
            return FOREIGN
        if questions := open_questions(trial.truth):
            readings = tuple((name, "raises an error") for name in questions if len(questions) == 1)
            return Verdict(Status.AMBIGUOUS, message=message, readings=readings, raised=True)
        if len(trial.case.nodes) > 1 and trial.truth.ambiguities & UNJUDGED:
            # A later node may have been fed a NaN, or anything.
            return Verdict(Status.AMBIGUOUS, message=message, raised=True)
        if (reason := self._lacks(trial)) and not self._runs_unoptimized(trial):
            return Verdict(Status.UNSUPPORTED, message=reason)
        return None

    def _judge_shapes(self, trial: Trial, inferred: bytes) -> Verdict:
        if isinstance(trial, MeasuredTrial):
            return judge_inferred_shapes(trial, inferred, self.witnesses)
        return PERMITTED if trial.must_refuse else judge_shapes(trial.truth, inferred)

    def _judge_outputs(self, trial: Trial, outputs: list[np.ndarray]) -> Verdict:
        if isinstance(trial, MeasuredTrial):
            own_code = self.info.built_on or self.spec.name
            verdict = judge_by_witnesses(trial, outputs, self.witnesses, self._run_part, own_code)
            if self._unoptimized and not (verdict.failed or verdict.status is Status.PASSED):
                return judge_by_unoptimized(trial, outputs, self.witnesses, self._unoptimized, verdict)
            return verdict
        verdict = judge_outputs(trial, outputs)
        if self._unoptimized and verdict.readings:
            before = judge_on(self._unoptimized.worker, trial, self.readable(trial))
            return changed_reading(before, verdict) or verdict
        if verdict.right:
            verdict = beyond_rounding(trial, outputs, self.witnesses) or verdict
        tiled = verdict.kind is Kind.WRONG_VALUE and any(
            n.op in self.info.large_tiles for n in trial.case.nodes
        )
        if tiled and is_tile_rounding(trial, outputs):
            return unjudged("it rounds as large Winograd tiles do")
        return verdict

    def _run_part(self, model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> Reply:
        return self.ask("run", lowered(model, self.max_opset, self.max_ir).SerializeToString(), inputs)

    def declined(self, reply: Reply) -> str:
        """The reason, if the reply is a refusal that the target gives on purpose."""
        if reply.status == "unsupported":
            return as_reason(reply.value) or "no reason given"
        return stated_reason(reply.value, self.info.refusals)

    def _lacks(self, trial: Trial) -> str:
        """An optimizer lacks no form, since it may always leave a node as it is."""
        return self._lacking.reason(trial) if self.role == Role.RUNTIME else ""

    def _answers(self, trial: Trial) -> bool:
        with self.limited(self.patience):
            return self.ask("run", trial.model, trial.case.inputs).status not in ("error", "unsupported")

    def _declines(self, trial: Trial) -> bool:
        with self.limited(self.patience):
            reply = self.ask("run", trial.model, trial.case.inputs)
        return reply.status in ("error", "unsupported") and bool(self.declined(reply))

    def _runs_unoptimized(self, trial: Trial) -> bool:
        """If so, a refusal is of the graph that an optimization made, and not of the one that was given."""
        if self._unoptimized is None or open_questions(trial.truth):
            return False
        model = onnx.load_model_from_string(trial.model)
        return self._unoptimized.run(model, trial.case.inputs).status == "outputs"

    def newest_computed_opset(self) -> int:
        """For an optimizer that folds constants by our own onnxruntime, the newest that this reads."""
        if self.role != Role.OPTIMIZER or "onnxruntime" not in self.dependencies:
            return NEWEST
        loader = self.witnesses.onnxruntime.worker
        loader.start()
        ours = loader.facts
        return ours["max_opset"] if ours["version"] == self.dependencies["onnxruntime"] else NEWEST

    def refusal(self, model: bytes) -> str:
        """Why onnxruntime does not load a model, or nothing if it does."""
        return self.witnesses.onnxruntime.refusal(model)
