"""A plain function as a target. It is called in this process, so a crash or a hang is the caller's."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from padfuzz.environments.spec import Spec
from padfuzz.errors import InputError
from padfuzz.isolation.worker import Job, OutOfTime, Reply, Worker
from padfuzz.judge.gaps import stated_reason
from padfuzz.judge.target import Target
from padfuzz.judge.witnesses import Witnesses
from padfuzz.targets.build import fingerprint
from padfuzz.targets.own_modules import own_modules
from padfuzz.targets.worker import failure_reply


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


def _definition(function: Callable[..., Any]) -> Any:
    """What a user wrote for a callable: the function behind its wrappers, or else its class."""
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    return function if hasattr(function, "__qualname__") else type(function)


def file_of(function: Callable[..., Any]) -> Path | None:
    """The Python file that defines a callable, if it has one."""
    try:
        path = Path(inspect.getfile(_definition(function)))
    except (TypeError, OSError):
        return None
    return path.absolute() if path.suffix == ".py" and path.is_file() else None


def _bound_names(function: Callable[..., Any]) -> list[str]:
    """The functions, and the words such as a pass's name, that a partial or a closure holds.

    They tell apart the targets of one parametrized test. Numbers and lists are left out, since a test may
    draw those anew for each example.
    """
    bound: list[Any] = []
    while isinstance(function, functools.partial):
        bound += [*function.args, *function.keywords.values()]
        function = function.func
    for cell in getattr(inspect.unwrap(function), "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            bound.append(cell.cell_contents)
    names = [x.__name__ if inspect.isroutine(x) or inspect.isclass(x) else x for x in bound]
    return [name for name in names if isinstance(name, str) and re.fullmatch(r"[A-Za-z_][\w-]*", name)]


def _filed_name(function: Callable[..., Any]) -> str:
    """The name under which a callable's findings are filed, such as "merge in passes.py".

    It is the same in every process. It ends as a target file's does, so exports take the function from one.
    """
    definition = _definition(function)
    name = definition.__qualname__.replace(".<locals>", "").replace("<lambda>", "lambda")
    if bound := _bound_names(function):
        name += f"({', '.join(bound)})"
    path = file_of(function)
    if path is None:
        return f"{name} in {getattr(definition, '__module__', None) or '__main__'}.py"
    if path.name == "__init__.py":
        return f"{name} in {path.parent.name}/{path.name}"
    return f"{name} in {path.name}"


@functools.cache
def _version_of(path: Path | None) -> str:
    """A hash of a function's file, and of the user's modules that it imports."""
    if path is None:
        return "unknown"
    return f"sha-{fingerprint({path.resolve(), *own_modules(path, ())})}"


class _InProcessWorker(Worker):
    """Stands in for a worker process, and answers each job by calling a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__("", "user_file")
        self.function = function
        self.error: Exception | None = None
        """The last exception that the function raised, for the caller's traceback."""
        self.result: bytes | None = None
        """The model that the function returned when it was last called, if it did."""
        self.own_code: tuple[str, ...] = ()
        """The folders in which the line of an error is looked for. No lines are traced in this process."""
        self.facts = {
            "version": "",
            "device": "",
            "role": _role(function),
            "max_opset": None,
            "max_ir": None,
            "passes": (),
            "optional_passes": (),
            "pass_parts": (),
            "own_code": (),
            "pass_code": (),
            "dependencies": {},
            "forkable": False,
        }

    def start(self) -> None:
        """Does nothing, since there is no process."""

    def ask(self, jobs: Sequence[Job], timeout: float) -> list[Reply]:
        """Calls the function once for each job. No time limit can be enforced."""
        return [self._call(job) for job in jobs]

    def _call(self, job: Job) -> Reply:
        if time.time() >= self.deadline:
            raise OutOfTime
        self.error = self.result = None
        arguments: list[Any] = [onnx.load_model_from_string(job.model)]
        if job.verb == "run":
            arguments.append({name: x.copy() for name, x in job.inputs.items()})
        try:
            result = self.function(*arguments)
        except NotImplementedError as error:
            return Reply("unsupported", str(error))
        except Exception as error:
            self.error = error
            message = f"{type(error).__name__}: {error}"
            if stated_reason(message, ()):  # The function has declined, whatever made it do so.
                return Reply("error", message)
            return Reply(*failure_reply(error, self.own_code))
        if job.verb == "run":
            if not isinstance(result, list | tuple):
                raise InputError(f"The target must return a list of arrays, not {type(result).__name__}.")
            return Reply("outputs", [np.asarray(y) for y in result])
        if not isinstance(result, onnx.ModelProto):
            raise InputError(f"The target must return a ModelProto, not {type(result).__name__}.")
        self.result = result.SerializeToString()
        return Reply("model", self.result)


class FunctionTarget(Target):
    """A function as a target. Its `witnesses` outlive it, so that each call need not start them anew."""

    # The function is its author's to test, and should see only the cases that they give it.
    runs_own_cases = False

    def __init__(self, function: Callable[..., Any], witnesses: Witnesses) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        super().__init__(Spec(name, name, "user_file"), witnesses=witnesses)
        self.caller = _InProcessWorker(function)
        self.worker = self.caller

    @classmethod
    def for_corpus(cls, function: Callable[..., Any], witnesses: Witnesses) -> FunctionTarget:
        """The started target, with the name and the version that an entry needs."""
        target = cls(function, witnesses)
        name, path = _filed_name(function), file_of(function)
        target.spec = Spec(name, name, "user_file", (str(path or name),))
        target.caller.facts["version"] = _version_of(path)
        if path:
            target.caller.own_code = (f"{path.parent}/",)
        target.start()
        return target
