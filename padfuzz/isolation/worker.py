"""padfuzz's handle on one worker process: it starts it, sends it jobs, and survives its crashes and hangs.

The code that runs inside the worker, and the messages between the two, are in `targets/worker.py`.
"""

from __future__ import annotations

import contextlib
import importlib
import marshal
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from padfuzz import targets
from padfuzz.errors import TargetUnavailable
from padfuzz.isolation.journal import JournalFile
from padfuzz.isolation.templates import WORKER_ENVIRONMENT, CopiedProcess, start_copy
from padfuzz.targets import journal, registry, wire
from padfuzz.targets.onnx_package import OnnxAdapter

MEMORY_LIMIT = 4 << 30
"""The bytes that a worker and its children may hold. More counts as a crash, and protects the machine."""
_START_TIMEOUT = 180.0  # Seconds. Some targets compile code when they are first imported.
_WATCH_INTERVAL = 0.1  # Seconds between checks on a silent worker's life, memory and time.
_MOST_JOBS = 10_000  # A worker is replaced after this many, since several targets leak a little with each.
_READ_SIZE = 1 << 16  # The capacity of a pipe on Linux.
_FOLDER = Path(targets.__file__).parent


class Job(NamedTuple):
    """One thing for a target to do with one model."""

    verb: str
    """One of "run", "optimize", "load" (without running) and "paths" (list the kernels that it picks)."""
    model: bytes
    inputs: dict[str, np.ndarray]
    passes: list[str] | None = None
    """The optimizer passes to run, or None for the default ones."""


class Reply(NamedTuple):
    """What came of one job."""

    status: str
    """One of "outputs", "model" and "paths" for success, or "unsupported", "error", "crash" and "hang"."""
    value: Any
    """The output arrays, the serialized model, the kernels' names, or else a message."""
    site: str = ""
    """For an error, the file and function that raised it."""
    source: str = ""
    """For an error, the last line of the target's own Python that it passed through."""
    lines: tuple[str, ...] = ()
    """The lines of the target's own Python that the job ran, if they were recorded."""
    reached_new_line: bool = False
    """Whether the job ran a line that the journal watches, and that its process had not run before."""


class OutOfTime(Exception):
    """The run's deadline came while a worker was busy. It says nothing about the target."""


class TargetMissing(TargetUnavailable):
    """The target's package is not installed in the worker's environment."""


class _WorkerLost(Exception):
    """The worker died or was killed. `reply` reports that as the result of the job that it was doing."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


def _hang_reply() -> Reply:
    return Reply("hang", "gave no answer within its time limit")


def _death_reply(exit_code: int) -> Reply:
    """The reply for a process that ended with this code, which is negative for a signal."""
    if exit_code == -signal.SIGALRM:  # The worker sets an alarm for each job's time limit.
        return _hang_reply()
    if exit_code < 0:
        return Reply("crash", f"killed by {signal.Signals(-exit_code).name}")
    return Reply("crash", f"exited with status {exit_code}")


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


def _template_for(python: str, module: str) -> str | None:
    """The template whose imports this adapter would begin with, if it runs in padfuzz's own Python."""
    if python != sys.executable:
        return None
    adapter = importlib.import_module(f"{targets.__name__}.{module}").Adapter
    return "onnx" if issubclass(adapter, OnnxAdapter) else "numpy"


class Worker:
    """A process of `python` that hosts the adapter in `padfuzz/targets/<module>.py`.

    It starts on first use, and again after it has died. `arguments` go to the adapter's constructor.
    """

    def __init__(self, python: str, module: str, *arguments: str) -> None:
        self._python = python
        self._arguments = [(_FOLDER / "launch.py").read_text(), str(_FOLDER), module, *arguments]
        """What follows `python -c`."""
        self._template = _template_for(python, module)
        """The template that the next process is a copy of, if any."""
        self._process: subprocess.Popen[bytes] | CopiedProcess | None = None
        self._log: IO[bytes] | None = None
        """What the process prints, to either stream."""
        self._buffer = bytearray()
        self.facts: dict[str, Any] = {}
        """What the target said of itself when it started, such as its version and its passes."""
        self.jobs_done = 0
        """How many jobs it has run since it was started or renewed."""
        self.deadline = float("inf")
        """The time, as from `time.time()`, at which waiting for the worker raises OutOfTime."""
        info = registry.info_of(module)
        self._spawns = info.spawns
        self.forks = info.fork_per_case
        """Whether each job runs in a copy of the worker, so that none can harm the next."""
        self.traces = False
        """Whether the lines that a job runs are recorded, which slows it down."""
        self.journal = JournalFile()
        """Which lines of an optimizer's rules have run in any job, for a target that records that."""

    def start(self) -> None:
        """Starts the process, unless it is running. Raises TargetUnavailable if the target does not load."""
        if self._process is not None:
            return
        descriptor = self.journal.open()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `stop` closes it.
        with self.listening() as printed:
            try:
                self._process = self._new_process(self._log, descriptor)
                status, detail = self._receive(_START_TIMEOUT)
            except OSError as error:
                self.journal.close()
                self._log.close()
                raise TargetUnavailable(f"cannot start {self._python}: {error.strerror}") from error
            except _WorkerLost as lost:
                status = "broken"
                detail = ": ".join([f"its worker {lost.reply.value}", *printed()[-1:]])
        if status != "ready":
            self.stop()
            if status == "missing":
                raise TargetMissing(detail)
            raise TargetUnavailable(detail)
        self.facts = detail
        self.jobs_done = 0

    def _new_process(self, log: IO[bytes], journal_file: int) -> subprocess.Popen[bytes] | CopiedProcess:
        """Starts the worker's program in a process group of its own, which `stop` can kill whole.

        Only the first process is a copy of a template. Whoever stops a worker to see if its answer depends on
        uninitialised memory needs the next one to have other addresses.
        """
        environment = os.environ | WORKER_ENVIRONMENT
        environment |= {"PYTHONWARNINGS": "ignore", journal.VARIABLE: str(journal_file)}
        template, self._template = self._template, None
        files = {2: log.fileno(), journal_file: journal_file}
        if template and (copy := start_copy(template, self._arguments, environment, files)):
            return copy
        return subprocess.Popen(
            [self._python, "-c", *self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment,
            pass_fds=[journal_file],
            start_new_session=True,
        )

    def stop(self) -> None:
        """Kills the process and all that it started."""
        process = self._process
        self._process = None
        self._buffer.clear()
        if process is None:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(BrokenPipeError), process:
            pass  # Leaving the block closes the pipes and waits for the process.
        self.journal.close()
        if self._log:
            self._log.close()

    @contextlib.contextmanager
    def listening(self) -> Iterator[Callable[[], list[str]]]:
        """Yields a function that gives the last lines which the started process has printed since.

        It still works once the process has died.
        """
        assert self._log
        with open(os.dup(self._log.fileno()), "rb", buffering=0) as log:
            start = os.fstat(log.fileno()).st_size

            def printed() -> list[str]:
                offset = max(start, os.fstat(log.fileno()).st_size - _READ_SIZE)
                return (
                    os.pread(log.fileno(), _READ_SIZE, offset).decode(errors="replace").strip().splitlines()
                )

            yield printed

    def renew(self) -> None:
        """Makes the next job run in a process that has run none."""
        if self._process is None or not self.facts["forkable"]:
            self.stop()
            return
        # An empty message ends the worker's server. Its parent reports that, and forks another.
        self._send(bytes(wire.HEADER))
        with contextlib.suppress(_WorkerLost):
            self._receive(_START_TIMEOUT)
        self.jobs_done = 0

    def ask(self, jobs: Sequence[Job], timeout: float) -> list[Reply]:
        """Runs the jobs in order, each for at most `timeout` seconds, and returns one reply for each.

        A crash or a hang is the reply to the job that caused it. The remaining jobs go to a new process.
        """
        if self.jobs_done > _MOST_JOBS:
            self.renew()
        replies: list[Reply] = []
        while len(replies) < len(jobs):
            self.start()
            try:
                for reply in self._exchange(jobs[len(replies) :], timeout):
                    replies.append(reply)
            except _WorkerLost as lost:
                replies.append(lost.reply)
        return replies

    def _send(self, data: bytes) -> None:
        assert self._process and self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # The next read reports how the worker died.
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def _exchange(self, jobs: Sequence[Job], timeout: float) -> Iterator[Reply]:
        """Sends the jobs as one request, and yields the replies. Raises _WorkerLost if the worker dies."""
        packed_jobs = [
            (job.verb, job.model, {name: wire.pack(x) for name, x in job.inputs.items()}, job.passes)
            for job in jobs
        ]
        self._send(wire.frame((packed_jobs, timeout, self.forks, self.traces)))
        for _ in jobs:
            # The worker's own alarm should end a hang. This limit is for one that the alarm does not reach.
            status, value, *origin = self._receive(timeout + 1)
            self.jobs_done += 1
            if status == "outputs":
                yield Reply(status, [wire.unpack(packed) for packed in value], *origin)
            elif status in ("died", "copy died"):
                reply = _death_reply(value)
                if reply.status == "hang" and self._spawns:
                    self.stop()  # The alarm did not end the programs that the target started.
                # If only one job's copy of the server died, the server goes on with the next job.
                if status == "died" or self._process is None:
                    raise _WorkerLost(reply)
                yield reply
            else:
                yield Reply(status, value, *origin)

    def _receive(self, timeout: float) -> Any:
        """The worker's next message. If waiting for it fails in any way, the worker is stopped."""
        buffer = self._buffer
        give_up_at = time.monotonic() + timeout
        while True:
            # While the header is incomplete this size is wrong, but the buffer is still shorter than it.
            end = wire.HEADER + int.from_bytes(buffer[: wire.HEADER], "little")
            if len(buffer) >= end:
                message = marshal.loads(buffer[wire.HEADER : end])
                del buffer[:end]
                return message
            try:
                buffer += self._read(give_up_at)
            except BaseException:
                self.stop()
                raise

    def _read(self, give_up_at: float) -> bytes:
        """Waits for more bytes, and meanwhile checks that the worker is alive and within its limits."""
        process = self._process
        assert process and process.stdout
        while time.time() < self.deadline:
            readable, _, _ = select.select([process.stdout], [], [], _WATCH_INTERVAL)
            if readable:
                if data := os.read(process.stdout.fileno(), _READ_SIZE):
                    return data
                # The pipe is closed, so the process is about to end.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_WATCH_INTERVAL)
            if (exit_code := process.poll()) is not None:
                raise _WorkerLost(_death_reply(exit_code))
            if _resident_bytes(process.pid) > MEMORY_LIMIT:
                # Exports and `is_exhaustion` recognize this crash by "GiB of memory".
                raise _WorkerLost(Reply("crash", f"used more than {MEMORY_LIMIT >> 30} GiB of memory"))
            if time.monotonic() > give_up_at:
                raise _WorkerLost(_hang_reply())
        raise OutOfTime
