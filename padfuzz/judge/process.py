"""The worker processes of one target: starting and stopping them, their time limits, and sending jobs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx

from padfuzz.environments.spec import Spec
from padfuzz.errors import InputError, TargetUnavailable, unknown
from padfuzz.intake.witness import Witness
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import Job, Reply, TargetMissing, Worker
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.opsets import NEWEST
from padfuzz.targets import registry
from padfuzz.targets.base import Role

Passes = Sequence[str] | None
"""The optimizer passes to run. None means those that `--target` chose, or else the default ones."""

# For a runtime that optimizes, the adapter that runs the same build with its optimizer off.
_UNOPTIMIZED_ADAPTERS = {"onnxruntime_opt": "onnxruntime"}


def printable(text: str) -> str:
    """The text with "?" for each character that UTF-8 cannot encode.

    Python spells a file name that is not UTF-8 with surrogates, which no report can hold.
    """
    return text.encode(errors="replace").decode()


class TargetProcess:
    """One target in its worker, with the workers that are needed to judge it. It gives raw replies.

    `Target` extends it with verdicts. The attributes that are declared here are set by `launch`.
    """

    version: str
    device: str
    dependencies: dict[str, str]
    """The versions of other packages in the target's environment that can affect its results."""
    role: Role
    max_opset: int
    max_ir: int
    passes: tuple[str, ...]
    """The optimizer passes that run, unless a call names others."""

    def __init__(self, spec: Spec, timeout: float | None = None, witnesses: Witnesses | None = None) -> None:
        self.spec = spec
        self.info = spec.info
        self.worker = Worker(spec.interpreter(), spec.module, *spec.arguments)
        self.witnesses = witnesses or Witnesses()
        self.unoptimized: Witness | None = None
        """For a runtime that optimizes, the same build with its optimizer off."""
        if adapter := _UNOPTIMIZED_ADAPTERS.get(spec.module):
            self.unoptimized = Witness(adapter, adapter, spec.interpreter())
        self.patience = timeout or self.info.timeout
        """The seconds after which a case is reported as a hang."""
        self.timeout = self.patience
        """The time limit in force. It may be shorter than `patience`, to get past hangs quickly."""
        self._chosen_passes: list[str] | None = None

    def launch(self) -> None:
        """Starts the worker, and reads the target's version and limits. May raise TargetUnavailable."""
        spec = self.spec
        try:
            self.worker.start()
        except TargetMissing as error:
            message = f"The target {spec.text} is missing: {error}."
            if registry.is_built_in(spec.name) and not spec.python and not spec.release:
                message += f" To get it: {spec.how_to_get()}"
            raise TargetMissing(message) from error
        except TargetUnavailable as error:
            raise TargetUnavailable(f"The target {spec.text} does not start: {error}") from error
        facts = self.worker.facts
        self.version = printable(facts["version"])
        self.device = printable(facts["device"])
        self.dependencies = dict(facts["dependencies"])
        self.role = Role(facts["role"] or self.info.role)
        self.max_opset = facts["max_opset"] or NEWEST
        self.max_ir = facts["max_ir"] or onnx.IR_VERSION
        self.passes = _selected_passes(
            spec, facts["passes"], [*facts["optional_passes"], *facts["pass_parts"]]
        )
        if spec.passes:
            self._chosen_passes = list(self.passes)

    @property
    def _workers(self) -> list[Worker]:
        workers = [self.worker, *self.witnesses.workers]
        if self.unoptimized:
            workers.append(self.unoptimized.worker)
        return workers

    def share_witnesses(self, witnesses: Witnesses) -> None:
        """Uses these witnesses in place of its own, so that several targets need only one pair."""
        self.witnesses.close()
        self.witnesses = witnesses

    def share_workers(self, other: TargetProcess) -> None:
        """Uses the workers of a target that differs only in its passes. Call it before `launch`.

        Each job names its passes, so one worker can serve both.
        """
        self.worker = other.worker
        self.unoptimized = other.unoptimized

    def close(self) -> None:
        """Stops all the workers. Each starts again if it is sent another job."""
        for worker in self._workers:
            worker.stop()

    def free_memory(self) -> None:
        """Replaces all the workers, since a process that has held a large model keeps that memory."""
        for worker in self._workers:
            worker.renew()

    def set_deadline(self, deadline: float) -> None:
        """Sets the time, as from `time.time()`, at which waiting for any worker raises OutOfTime."""
        for worker in self._workers:
            worker.deadline = deadline

    @contextmanager
    def limited(self, seconds: float) -> Iterator[None]:
        """Sets the time limit of each job within the `with` block."""
        previous = self.timeout
        self.timeout = seconds
        try:
            yield
        finally:
            self.timeout = previous

    def readable(self, trial: Trial) -> bytes:
        """The trial's model, with an IR version that this release reads."""
        if trial.case.source is None:  # padfuzz wrote the model itself.
            return trial.model
        model = onnx.load_model_from_string(trial.model)
        if model.ir_version <= self.max_ir:
            return trial.model
        model.ir_version = self.max_ir
        return model.SerializeToString()

    def passes_to_send(self, passes: Passes) -> list[str] | None:
        """The passes for a job: these, or else those that `--target` chose. None means the default ones."""
        return self._chosen_passes if passes is None else list(passes)

    def ask(self, verb: str, model: bytes, inputs: dict[str, np.ndarray], passes: Passes = None) -> Reply:
        """Sends the target one job, and returns its reply without judging it. `Job` lists the verbs."""
        job = Job(verb, model, inputs, self.passes_to_send(passes))
        return self.worker.ask([job], self.timeout)[0]


def _selected_passes(spec: Spec, default: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    """The passes that `--target` asks for, of the default ones and the others that can be chosen.

    Raises InputError if it names an unknown one.
    """
    if spec.left_out:
        _require_known(spec.left_out, default, f"default pass of {spec.name}")
        return tuple(name for name in default if name not in spec.left_out)
    if spec.passes and spec.may_lack_passes:
        return tuple(name for name in spec.passes if name in (*default, *others))
    if spec.passes:
        for name in spec.passes:
            if name not in default and (reason := spec.info.why_not_offered(name)):
                raise InputError(f"padfuzz cannot judge the pass {name} of {spec.name}: {reason}.")
        _require_known(spec.passes, [*default, *others], f"pass of {spec.name}")
        return spec.passes
    return tuple(default)


def _require_known(names: Sequence[str], known: Sequence[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise unknown(what, name, known or ["(it has none to choose)"])
