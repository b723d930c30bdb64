"""A plain function as a target. It is called in this process, so a crash or a hang is the caller's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from padfuzz.environments.spec import Spec
from padfuzz.errors import InputError
from padfuzz.isolation.worker import Job, Reply, Worker
from padfuzz.judge.target import Target
from padfuzz.judge.witnesses import Witnesses


def _takes(signature: inspect.Signature, count: int) -> bool:
    """Whether a function can be called with this many positional arguments, none of which goes to `*args`."""
    try:
        bound = signature.bind(*[None] * count).arguments
    except TypeError:
        return False
    return all(signature.parameters[name].kind != inspect.Parameter.VAR_POSITIONAL for name in bound)


def _role(function: Callable[..., Any]) -> str:
    """Tells `run(model, inputs)` from `optimize(model)` by the function's parameters."""
    wanted = "The target must be a --target string, run(model, inputs) or optimize(model)"
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}, not {function!r}.") from error
    if _takes(signature, 1):
        # An optional second parameter is an optimizer's option, unless it is called `inputs`.
        names = list(signature.parameters)
        if len(names) > 1 and names[1] == "inputs":
            return "runtime"
        return "optimizer"
    if _takes(signature, 2):
        return "runtime"
    raise InputError(f"{wanted}, but it takes {signature}.")


class _InProcessWorker(Worker):
    """Stands in for a worker process, and answers each job by calling a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__("", "user_file")
        self.function = function
        self.error: Exception | None = None
        """The last exception that the function raised, for the caller's traceback."""
        self.facts = {
            "version": "",
            "device": "",
            "role": _role(function),
            "max_opset": None,
            "max_ir": None,
            "passes": (),
            "optional_passes": (),
            "own_code": (),
            "pass_code": (),
            "dependencies": {},
        }

    def start(self) -> None:
        """Does nothing, since there is no process."""

    def ask(self, jobs: Sequence[Job], timeout: float) -> list[Reply]:
        """Calls the function once for each job. No time limit can be enforced."""
        return [self._call(job) for job in jobs]

    def _call(self, job: Job) -> Reply:
        arguments: list[Any] = [onnx.load_model_from_string(job.model)]
        if job.verb == "run":
            arguments.append({name: x.copy() for name, x in job.inputs.items()})
        try:
            result = self.function(*arguments)
        except NotImplementedError as error:
            return Reply("unsupported", str(error))
        except Exception as error:
            self.error = error
            return Reply("error", f"{type(error).__name__}: {error}")
        if job.verb == "run":
            if not isinstance(result, list | tuple):
                raise InputError(f"The target must return a list of arrays, not {type(result).__name__}.")
            return Reply("outputs", [np.asarray(y) for y in result])
        if not isinstance(result, onnx.ModelProto):
            raise InputError(f"The target must return a ModelProto, not {type(result).__name__}.")
        return Reply("model", result.SerializeToString())


class FunctionTarget(Target):
    """A function as a target. Its `witnesses` outlive it, so that each call need not start them anew."""

    # The function is its author's to test, and should see only the cases that they give it.
    runs_own_cases = False

    def __init__(self, function: Callable[..., Any], witnesses: Witnesses) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        super().__init__(Spec(name, name, "user_file"), witnesses=witnesses)
        self.caller = _InProcessWorker(function)
        self.worker = self.caller
