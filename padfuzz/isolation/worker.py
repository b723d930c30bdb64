"""One worker process: start it, hand it jobs, and outlive its crashes, hangs and memory blow-ups."""

from __future__ import annotations

import contextlib
import marshal
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from padfuzz import targets
from padfuzz.errors import TargetUnavailable
from padfuzz.targets import registry, wire

MEMORY_LIMIT = 4 << 30
_START_TIMEOUT = 180.0
_WATCH_INTERVAL = 0.1
_LIFETIME = 10_000  # jobs; several targets leak a little with each
_FOLDER = Path(targets.__file__).parent
_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "RUST_BACKTRACE": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONWARNINGS": "ignore",
}


class Job(NamedTuple):
    verb: str  # "run", "load", "optimize" or "paths"
    model: bytes
    inputs: dict[str, np.ndarray]
    passes: list[str] | None = None


class Reply(NamedTuple):
    status: str  # "outputs", "model", "paths", "unsupported", "error", "crash" or "hang"
    value: Any  # the arrays, the serialized model, or a message
    site: str = ""  # for an error, the file and function that raised it
    source: str = ""  # and the line, where that is of the target's own Python
    lines: tuple[str, ...] = ()  # those of its own Python that it ran, if they were recorded


class OutOfTime(Exception):
    """The job's deadline came while a worker was busy. It says nothing about the target."""


class TargetMissing(TargetUnavailable):
    """The target's package is not in that environment."""


class _Lost(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


def _hang() -> Reply:
    return Reply("hang", "gave no answer within its time limit")


def _death(status: int) -> Reply:
    if status == -signal.SIGALRM:
        return _hang()
    how = f"killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
    return Reply("crash", how)


def _resident_bytes(pid: int) -> int:
    """The memory of a process and its descendants, or 0 where the system has no /proc."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    except OSError:
        return 0
    children = []
    with contextlib.suppress(OSError):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(_resident_bytes(int(child)) for child in children)


class Worker:
    """Runs `padfuzz/targets/<module>.py` under `python`. It starts on first use and again after a loss."""

    def __init__(self, python: str, module: str, *arguments: str) -> None:
        self._command = [python, "-c", (_FOLDER / "launch.py").read_text(), str(_FOLDER), module, *arguments]
        self._process: subprocess.Popen[bytes] | None = None
        self._buffer = bytearray()
        self.facts: dict[str, Any] = {}
        self.jobs_done = 0
        self.deadline = float("inf")
        self._spawns = registry.info_of(module).spawns
        self.forks = registry.info_of(module).fork_per_case
        """Each job runs in a copy of the worker, so that none can harm the next."""
        self.traces = False
        """The lines that a job runs are recorded, which slows it down."""

    def start(self) -> None:
        if self._process is not None:
            return
        with tempfile.TemporaryFile() as log:
            try:
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=os.environ | _ENVIRONMENT,
                    start_new_session=True,
                )
                status, detail = self._receive(_START_TIMEOUT)
            except OSError as error:
                raise TargetUnavailable(f"cannot start {self._command[0]}: {error.strerror}") from error
            except _Lost as lost:
                log.seek(0)
                last_words = log.read().decode(errors="replace").strip().splitlines()[-1:]
                status, detail = "broken", ": ".join([f"its worker {lost.reply.value}", *last_words])
        if status != "ready":
            self.stop()
            raise (TargetMissing if status == "missing" else TargetUnavailable)(detail)
        self.facts, self.jobs_done = detail, 0

    def stop(self) -> None:
        process, self._process = self._process, None
        self._buffer.clear()
        if process is not None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(BrokenPipeError), process:
                pass

    def renew(self) -> None:
        """The next job meets a worker that has run none."""
        if self._process is not None and self.facts["forkable"]:
            self._send(bytes(wire.HEADER))
            with contextlib.suppress(_Lost):
                self._receive(_START_TIMEOUT)
            self.jobs_done = 0
        else:
            self.stop()

    def ask(self, jobs: Sequence[Job], timeout: float) -> list[Reply]:
        """One reply per job. `timeout` is for each job; the jobs after a lost one go to a new worker."""
        if self.jobs_done > _LIFETIME:
            self.renew()
        replies: list[Reply] = []
        while len(replies) < len(jobs):
            self.start()
            try:
                for reply in self._exchange(jobs[len(replies) :], timeout):
                    replies.append(reply)
            except _Lost as lost:
                replies.append(lost.reply)
        return replies

    def _send(self, data: bytes) -> None:
        assert self._process and self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # The next read reports how the worker died.
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def _exchange(self, jobs: Sequence[Job], timeout: float) -> Iterator[Reply]:
        request = [(j.verb, j.model, {k: wire.pack(x) for k, x in j.inputs.items()}, j.passes) for j in jobs]
        self._send(wire.frame((request, timeout, self.forks, self.traces)))
        for _ in jobs:
            # The worker's own alarm should end a hang. This limit is for one that the alarm does not reach.
            status, value, *where = self._receive(timeout + 1)
            self.jobs_done += 1
            if status == "outputs":
                value = [wire.unpack(packed) for packed in value]
            if not status.endswith("died"):
                yield Reply(status, value, *where)
                continue
            loss = _death(value)
            if loss.status == "hang" and self._spawns:
                self.stop()
            if status == "died" or self._process is None:
                raise _Lost(loss)
            yield loss

    def _receive(self, timeout: float) -> Any:
        buffer, give_up = self._buffer, time.monotonic() + timeout
        while True:
            end = wire.HEADER + int.from_bytes(buffer[: wire.HEADER], "little")
            if len(buffer) >= end:
                message = marshal.loads(buffer[wire.HEADER : end])
                del buffer[:end]
                return message
            try:
                buffer += self._read(give_up)
            except BaseException:
                self.stop()
                raise

    def _read(self, give_up: float) -> bytes:
        process = self._process
        assert process and process.stdout
        while time.time() < self.deadline:
            if select.select([process.stdout], [], [], _WATCH_INTERVAL)[0]:
                if data := os.read(process.stdout.fileno(), 1 << 16):
                    return data
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_WATCH_INTERVAL)
            if process.poll() is not None:
                raise _Lost(_death(process.returncode))
            if _resident_bytes(process.pid) > MEMORY_LIMIT:
                raise _Lost(Reply("crash", f"used more than {MEMORY_LIMIT >> 30} GiB of memory"))
            if time.monotonic() > give_up:
                raise _Lost(_hang())
        raise OutOfTime
