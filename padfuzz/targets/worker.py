"""The worker's loop: load one adapter, then answer requests until the pipe closes.

A request is a list of jobs, `(verb, model, inputs, passes)`, and how long each may take in a copy of
the worker, or 0 to run them in the worker itself. Each job gets its own reply, so that a crash or a
hang is pinned on the job that was running.
"""

from __future__ import annotations

import importlib
import marshal
import os
import select
import signal
import traceback
from typing import IO, Any

import numpy as np

from .base import BaseAdapter
from .wire import HEADER, frame, pack, unpack


def _failure(error: BaseException) -> tuple[str, str, str]:
    if isinstance(error, NotImplementedError):
        return "unsupported", str(error), ""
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
    return "error", message.encode(errors="replace").decode(), site


def _answer(adapter: BaseAdapter, job: Any) -> Any:
    verb, model, inputs, passes = job
    try:
        if verb == "load":
            adapter.accept(model)
            return "outputs", []
        if verb == "optimize":
            return "model", adapter.optimize(model, passes)
        feeds = {name: unpack(packed).copy() for name, packed in inputs.items()}
        return "outputs", [pack(np.asarray(y)) for y in adapter.run(model, feeds, passes)]
    except BaseException as error:  # Rust panics and sys.exit are not Exceptions.
        return _failure(error)


def _answer_in_copy(adapter: BaseAdapter, job: Any, seconds: float) -> bytes:
    source, sink = os.pipe()
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        with os.fdopen(sink, "wb") as stream:
            stream.write(frame(_answer(adapter, job)))
        os._exit(0)
    os.close(sink)
    with os.fdopen(source, "rb") as stream:
        reply = stream.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return reply if reply and status == 0 else frame(("died", status))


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
        adapter = importlib.import_module(f"{__package__}.{module}").Adapter(*arguments)
    except BaseException as error:
        send(frame(("missing" if isinstance(error, ModuleNotFoundError) else "broken", _failure(error)[1])))
        return
    facts = {name: getattr(adapter, name) for name in ("max_opset", "max_ir", "passes", "optional_passes")}
    send(frame(("ready", {**facts, "version": str(adapter.version), "role": getattr(adapter, "role", None)})))
    while header := requests.read(HEADER):
        jobs, seconds = marshal.loads(requests.read(int.from_bytes(header, "little")))
        for job in jobs:
            send(_answer_in_copy(adapter, job, seconds) if seconds else frame(_answer(adapter, job)))
