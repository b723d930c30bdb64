"""A plain function as a target. It is called in this process, so a crash or a hang is the caller's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from padfuzz.environments.spec import Spec
from padfuzz.errors import InputError
from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import Job, Reply, Worker
from padfuzz.judge.target import Target
from padfuzz.judge.witnesses import Witnesses


def _role(function: Callable[..., Any]) -> str:
    """One that needs two arguments runs, and one that needs only the model optimizes."""
    wanted = "The target must be a --target string, run(model, inputs) or optimize(model)"
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}, not {function!r}.") from error
    for role, count in (("optimizer", 1), ("runtime", 2)):
        try:
            bound = signature.bind(*[None] * count).arguments
        except TypeError:
            continue
        if all(signature.parameters[name].kind != inspect.Parameter.VAR_POSITIONAL for name in bound):
            return "runtime" if list(signature.parameters)[1:2] == ["inputs"] else role
    raise InputError(f"{wanted}, but it takes {signature}.")


class _Caller(Worker):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__("", "user_file")
        self.function = function
        self.error: Exception | None = None
        self.facts = dict.fromkeys(
            ("max_opset", "max_ir", "passes", "optional_passes", "own_code", "pass_code", "dependencies"), ()
        )
        self.facts |= {"version": "", "device": "", "role": _role(function)}

    def start(self) -> None:
        pass

    def ask(self, jobs: Sequence[Job], timeout: float) -> list[Reply]:
        return list(map(self._call, jobs))

    def _call(self, job: Job) -> Reply:
        model = onnx.load_model_from_string(job.model)
        feeds = [{name: x.copy() for name, x in job.inputs.items()}] if job.verb == "run" else []
        try:
            result = self.function(model, *feeds)
        except NotImplementedError as error:
            return Reply("unsupported", str(error))
        except Exception as error:
            self.error = error
            return Reply("error", f"{type(error).__name__}: {error}")
        if feeds and isinstance(result, list | tuple):
            return Reply("outputs", list(map(np.asarray, result)))
        if not feeds and isinstance(result, onnx.ModelProto):
            return Reply("model", result.SerializeToString())
        wanted = "a list of arrays" if feeds else "a ModelProto"
        raise InputError(f"The target must return {wanted}, not {type(result).__name__}.")


class FunctionTarget(Target):
    """A function as a target. Its `witnesses` outlive it, so that each call need not start them anew."""

    def __init__(self, function: Callable[..., Any], witnesses: Witnesses) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        super().__init__(Spec(name, name, "user_file"), witnesses=witnesses)
        self.worker = self.caller = _Caller(function)

    def _check_health(self) -> None:
        """The function is its author's to test, and should see only the cases that they give it."""

    def _lacks(self, trial: Trial) -> str:
        """For the same reason, it is not probed."""
        return ""
