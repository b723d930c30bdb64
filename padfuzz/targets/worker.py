"""The program that runs inside a worker: it loads one adapter, then answers requests until the pipe closes.

Its first message is `("ready", facts)`, or `("missing", why)` or `("broken", why)`. After that, each request
is `(jobs, seconds, in_copies, traces)`: a list of `(verb, model, inputs, passes)`, each job's time limit,
whether each gets a copy of the process, and whether its lines are recorded. Each job gets a reply of its own,
with the fields of `isolation.worker.Reply`, so that a crash or a hang is pinned on one job.

Where forking is safe, the process that loaded the target runs no job. It forks a server, and whenever that
ends, it sends `("died", exit_code)` and forks another. So a fresh worker costs no second import.
"""

from __future__ import annotations

import contextlib
import gc
import glob
import importlib
import marshal
import os
import select
import signal
import traceback
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import IO, Any

import numpy as np

from . import journal
from .base import BaseAdapter
from .build import dependencies, identified
from .journal import JOURNAL
from .lines import raised_at
from .wire import HEADER, frame, pack, unpack

_ADAPTER_FACTS = (
    "device",
    "max_opset",
    "max_ir",
    "passes",
    "optional_passes",
    "pass_parts",
    "own_code",
    "pass_code",
)
_MOST_CAUSES = 7  # A chain of exceptions can be a cycle.


def _first_cause(error: BaseException) -> BaseException:
    """The exception at the start of a `raise ... from` chain."""
    for _ in range(_MOST_CAUSES):
        if error.__cause__ is None:
            break
        error = error.__cause__
    return error


def _is_probe(caller: traceback.FrameSummary) -> bool:
    return caller.filename == journal.__file__ and caller.name == "__missing__"


def failure_reply(error: BaseException, own_code: tuple[str, ...] = ()) -> tuple[str, str, str, str]:
    """The reply for an exception: its status, its message, and the function and own line that raised it."""
    if isinstance(error, NotImplementedError):
        return "unsupported", str(error), "", ""
    # Wrappers such as "pass failed" say little: the first cause, and where it arose, identify the fault.
    root = _first_cause(error)
    # A probe is no part of the target, though an endless recursion may end in one.
    frames = traceback.extract_tb(root.__traceback__)
    frames_before_probe = takewhile(lambda caller: not _is_probe(caller), frames)
    # NumPy raises on behalf of its caller, which is where the fault is.
    callers = [caller for caller in frames_before_probe if f"{os.sep}numpy{os.sep}" not in caller.filename]
    site = f"{os.path.basename(callers[-1].filename)}:{callers[-1].name}" if callers else ""
    message = f"{type(root).__name__}: {root}"
    if root is not error:
        message += f"\n(raised as {type(error).__name__})"
    return "error", message.encode(errors="replace").decode(), site, raised_at(root, own_code)


def _answer(adapter: BaseAdapter, job: Any) -> Any:
    """Does one job, and returns its reply."""
    verb, model, inputs, passes = job
    try:
        if verb == "load":
            adapter.accept(model)
            return "outputs", []
        if verb == "paths":
            return "paths", adapter.paths(model)
        if verb == "optimize":
            JOURNAL.begin_job()
            result = adapter.optimize(model, passes)
            JOURNAL.end_job(model, result)
            return "model", result
        arrays = {name: unpack(packed).copy() for name, packed in inputs.items()}
        return "outputs", [pack(np.asarray(y)) for y in adapter.run(model, arrays, passes)]
    except BaseException as error:  # Rust panics and sys.exit are not Exceptions.
        return failure_reply(error, adapter.own_code)


def _timed_answer(adapter: BaseAdapter, job: Any, seconds: float, traces: bool) -> bytes:
    """Does one job under an alarm, and returns the encoded reply.

    The alarm's default action kills the process, which works even if the target is stuck in native code.
    """
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    lines_before = JOURNAL.lines_reached
    if traces:
        with JOURNAL.recorded(adapter.own_code) as lines:
            answer = _answer(adapter, job)
    else:
        lines = []
        answer = _answer(adapter, job)
    if len(answer) == 2:  # A success has no site and no source line.
        answer = (*answer, "", "")
    answer = (*answer, tuple(lines), JOURNAL.lines_reached > lines_before)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return frame(answer)


def _wait_for(child: int) -> int:
    """Waits until a child process ends, and returns its exit code, which is negative for a signal."""
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _answer_in_copy(adapter: BaseAdapter, job: Any, seconds: float, traces: bool) -> bytes:
    """Like `_timed_answer`, in a fork of this process, so that the job cannot harm later ones."""
    source, sink = os.pipe()
    child = os.fork()
    if child == 0:
        with os.fdopen(sink, "wb") as stream:
            stream.write(_timed_answer(adapter, job, seconds, traces))
        os._exit(0)
    os.close(sink)
    with os.fdopen(source, "rb") as stream:
        reply = stream.read()
    exit_code = _wait_for(child)
    if reply and exit_code == 0:
        return reply
    return frame(("copy died", exit_code))


def _die_with_parent(requests: IO[bytes]) -> None:
    """Forks a watcher that kills this process group once padfuzz is gone, even during a hang.

    It is a process, because a target stuck in native code may never let a thread run.
    """
    if os.fork() == 0:
        poll = select.poll()
        poll.register(requests, select.POLLHUP)
        # It must not hold the reply pipe open, or padfuzz would not see the worker die.
        os.closerange(requests.fileno() + 1, 64)
        poll.poll()
        os.killpg(0, signal.SIGKILL)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Keeps the garbage collector off the objects that a `with` block makes, both then and later.

    A target's modules hold no garbage, and each fork that searched them would have to copy their pages.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(0)  # `gc.disable` is left to the target, which may want the collector to stay off.
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(*thresholds)


def _facts(adapter: BaseAdapter, package: str) -> dict[str, Any]:
    """What padfuzz is told of the target when it has started."""
    facts = {name: getattr(adapter, name) for name in _ADAPTER_FACTS}
    facts["version"] = str(adapter.version)
    facts["role"] = getattr(adapter, "role", None)  # Only a user's file decides its role at run time.
    facts["dependencies"] = dependencies(package)
    # A fork leaves other threads behind, and whatever waited for them would seem to hang.
    facts["forkable"] = len(glob.glob("/proc/self/task/*")) == 1
    return facts


def _serve(adapter: BaseAdapter, requests: IO[bytes], send: Callable[[bytes], None]) -> None:
    """Answers requests until the pipe closes or an empty message comes."""
    while True:
        size = int.from_bytes(requests.read(HEADER), "little")
        if size == 0:
            return
        jobs, seconds, in_copies, traces = marshal.loads(requests.read(size))
        answer = _answer_in_copy if in_copies else _timed_answer
        for job in jobs:
            send(answer(adapter, job, seconds, traces))


def main(module: str, *arguments: str) -> None:
    """Hosts the adapter in this package's `module`, which is constructed with `arguments`."""
    # Targets print, and some read, so the messages move off descriptors 0 and 1.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _die_with_parent(requests)
    JOURNAL.open()

    def send(data: bytes) -> None:
        replies.write(data)
        replies.flush()

    try:
        with _without_collecting():
            target = importlib.import_module(f"{__package__}.{module}")
            adapter = target.Adapter(*arguments)
        adapter.version = identified(str(adapter.version), target.INFO.package)
    except BaseException as error:
        status = "missing" if isinstance(error, ModuleNotFoundError) else "broken"
        _, message, _, _ = failure_reply(error)
        send(frame((status, message)))
        return
    facts = _facts(adapter, target.INFO.package)
    send(frame(("ready", facts)))
    while facts["forkable"]:
        server = os.fork()
        if server == 0:
            break  # The child goes on to serve. The parent stays in this loop.
        send(frame(("died", _wait_for(server))))
    _serve(adapter, requests, send)
    os._exit(0)
