"""The worker's loop: load one adapter, then answer requests until the pipe closes.

A request is a list of jobs, `(verb, model, inputs, passes)`, the seconds that each may take, whether each
gets a copy of the worker, and whether its lines are recorded.
Each job gets its own reply, so that a crash or a hang is pinned on it.

Where forking is safe, the process that loaded the target runs no job: it forks a server, and another
whenever that one ends. So a fresh worker, after a crash or on request, costs no second import.
"""

from __future__ import annotations

import glob
import importlib
import marshal
import os
import select
import signal
import traceback
from typing import IO, Any

import numpy as np

from .base import BaseAdapter
from .build import dependencies, identified
from .lines import raised_at, recorded
from .wire import HEADER, frame, pack, unpack

_FACTS = ("device", "max_opset", "max_ir", "passes", "optional_passes", "own_code", "pass_code")


def _failure(error: BaseException, own_code: tuple[str, ...] = ()) -> tuple[str, str, str, str]:
    if isinstance(error, NotImplementedError):
        return "unsupported", str(error), "", ""
    chain = [error]
    while chain[-1].__cause__ is not None and len(chain) < 8:
        chain.append(chain[-1].__cause__)
    # Wrappers such as "pass failed" say little: the first cause and its place identify the fault.
    root = chain[-1]
    frames = traceback.extract_tb(root.__traceback__)
    own = [f for f in frames if f"{os.sep}numpy{os.sep}" not in f.filename]
    site = f"{os.path.basename(own[-1].filename)}:{own[-1].name}" if own else ""
    message = f"{type(root).__name__}: {root}"
    if root is not error:
        message += f"\n(raised as {type(error).__name__})"
    return "error", message.encode(errors="replace").decode(), site, raised_at(root, own_code)


def _answer(adapter: BaseAdapter, job: Any) -> Any:
    verb, model, inputs, passes = job
    try:
        if verb == "load":
            adapter.accept(model)
            return "outputs", []
        if verb == "paths":
            return "paths", adapter.paths(model)
        if verb == "optimize":
            return "model", adapter.optimize(model, passes)
        feeds = {name: unpack(packed).copy() for name, packed in inputs.items()}
        return "outputs", [pack(np.asarray(y)) for y in adapter.run(model, feeds, passes)]
    except BaseException as error:  # Rust panics and sys.exit are not Exceptions.
        return _failure(error, adapter.own_code)


def _timed_answer(adapter: BaseAdapter, job: Any, seconds: float, traces: bool) -> bytes:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    if traces:
        with recorded(adapter.own_code) as lines:
            answer = _answer(adapter, job)
        answer = (*(*answer, "", "")[:4], tuple(lines))
    else:
        answer = _answer(adapter, job)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return frame(answer)


def _status(child: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _answer_in_copy(adapter: BaseAdapter, job: Any, seconds: float, traces: bool) -> bytes:
    source, sink = os.pipe()
    child = os.fork()
    if child == 0:
        with os.fdopen(sink, "wb") as stream:
            stream.write(_timed_answer(adapter, job, seconds, traces))
        os._exit(0)
    os.close(sink)
    with os.fdopen(source, "rb") as stream:
        reply = stream.read()
    status = _status(child)
    return reply if reply and status == 0 else frame(("copy died", status))


def _die_with_parent(requests: IO[bytes]) -> None:
    """Leave a watcher that ends this process group once padfuzz is gone, even in mid-hang.

    It is a process, because a target stuck in native code may never let a thread run.
    """
    if os.fork() == 0:
        poll = select.poll()
        poll.register(requests, select.POLLHUP)
        os.closerange(requests.fileno() + 1, 64)
        poll.poll()
        os.killpg(0, signal.SIGKILL)


def main(module: str, *arguments: str) -> None:
    # Targets print and some read: the protocol moves off descriptors 0 and 1.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _die_with_parent(requests)

    def send(data: bytes) -> None:
        replies.write(data)
        replies.flush()

    try:
        target = importlib.import_module(f"{__package__}.{module}")
        adapter = target.Adapter(*arguments)
        adapter.version = identified(str(adapter.version), target.INFO.package)
    except BaseException as error:
        send(frame(("missing" if isinstance(error, ModuleNotFoundError) else "broken", _failure(error)[1])))
        return
    facts = {name: getattr(adapter, name) for name in _FACTS}
    # A fork leaves other threads behind, and whatever waited for them would seem to hang.
    forkable = len(glob.glob("/proc/self/task/*")) == 1
    facts.update(version=str(adapter.version), role=getattr(adapter, "role", None), forkable=forkable)
    facts["dependencies"] = dependencies(target.INFO.package)
    send(frame(("ready", facts)))
    while forkable and (server := os.fork()):
        send(frame(("died", _status(server))))
    while size := int.from_bytes(requests.read(HEADER), "little"):
        jobs, seconds, in_copies, traces = marshal.loads(requests.read(size))
        for job in jobs:
            send((_answer_in_copy if in_copies else _timed_answer)(adapter, job, seconds, traces))
    os._exit(0)
