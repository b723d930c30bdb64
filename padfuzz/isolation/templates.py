"""Template processes, which have imported NumPy and onnx. A copy of one is a worker that starts at once.

Those imports are most of a small target's start, and the main process has to make them anyway. So it makes
them first, and forks a template after each. A template has nothing of padfuzz's in its memory, and only the
modules that the worker would have begun by importing. A copy of it thus behaves like a new process, except
that all copies have the same addresses.

    main process ── template ── keeper ── worker

A job cannot wait for a process that is not its child. So each worker has a keeper, which waits for it, and
writes its exit code into a pipe. Every process is reaped by its parent, so no CPU time goes uncounted.

Only the command line makes templates, and only on Linux. Elsewhere, as in a Dask worker, there are none, and
`start_copy` says so. This module must import nothing heavy.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import importlib
import marshal
import os
import select
import signal
import socket
import sys
import types
import warnings
from collections.abc import Mapping, Sequence
from typing import NoReturn

WORKER_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "RUST_BACKTRACE": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
}
"""No telemetry, one thread, and messages that are the same in every run."""

_MODULES = ("numpy", "onnx")  # A worker imports the first, and many adapters then the second.
_MOST_DESCRIPTORS = 8  # A request has six.
_NUMBER_SIZE = 8  # The bytes in which a process id or an exit code is written.
_channels: dict[str, socket.socket] = {}
"""The socket of each template, by the last module that it has imported. Forked jobs inherit them."""


def make_templates() -> None:
    """Forks the templates. Call it before anything else is imported, with `WORKER_ENVIRONMENT` in force.

    It makes none that could differ from a new process.
    """
    if sys.flags.hash_randomization or None in (sys.stdin, sys.stdout, sys.stderr):
        return
    path = list(sys.path)
    if not sys.flags.safe_path:
        del sys.path[0]  # It is the current folder or the script's, where no worker looks for modules.
    try:
        for module in _MODULES:
            importlib.import_module(module)
            if len(os.listdir("/proc/self/task")) > 1:
                return  # A fork leaves other threads behind.
            gc.freeze()  # A collection would write to every object, and so unshare its page.
            _channels[module] = _fork_template()
    except Exception:
        pass  # Workers can do without. If an import has failed, the command will try it too, and say so.
    finally:
        sys.path[:] = path


def _fork_template() -> socket.socket:
    """Forks a template, and returns the socket for requests. It ends once no process holds that open."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork() != 0:
        theirs.close()
        return ours
    try:
        for channel in (ours, *_channels.values()):
            channel.close()
        _detach()
        _serve(theirs)
    finally:
        os._exit(0)


def _detach() -> None:
    """Drops what this process has of the main one: its terminal, its files, and padfuzz's modules."""
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
    os.close(nothing)
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # The listing's own descriptor is closed by now.
            if int(name) > 2 and os.get_inheritable(int(name)):  # What Python opens is not inheritable.
                os.close(int(name))
    sys.stdout.reconfigure(line_buffering=False)  # type: ignore[union-attr]
    for name in [name for name in sys.modules if name.partition(".")[0] == "padfuzz"]:
        del sys.modules[name]


def _reap_keepers(*_: object) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _serve(channel: socket.socket) -> None:
    """Forks a keeper for each request, until the socket closes."""
    signal.signal(signal.SIGCHLD, _reap_keepers)
    while True:
        _, descriptors, _, _ = socket.recv_fds(channel, 1, _MOST_DESCRIPTORS)
        if not descriptors:
            return
        if os.fork() == 0:
            channel.close()
            _keep(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _keep(status: int, request: int, *files: int) -> NoReturn:
    """Forks a worker, and waits for it. `status` gets its process id, and then its exit code."""
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with open(request, "rb") as stream:
            arguments, environment, folder, numbers = marshal.loads(stream.read())
        worker = os.fork()
        if worker == 0:
            os.setsid()  # Before its id is known, since it is killed by its process group.
            os.chdir(folder)
            _write_number(status, os.getpid())
            os.close(status)
            _renumber(dict(zip(numbers, files, strict=True)))
            _run_program(arguments, environment)
        for file in files:
            os.close(file)
        _write_number(status, os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
    finally:
        os._exit(1)


def _write_number(pipe: int, number: int) -> None:
    os.write(pipe, number.to_bytes(_NUMBER_SIZE, "little", signed=True))


def _read_number(pipe: int) -> int | None:
    """The next number in a pipe, or None if its writers are gone."""
    data = os.read(pipe, _NUMBER_SIZE)
    return int.from_bytes(data, "little", signed=True) if data else None


def _renumber(files: Mapping[int, int]) -> None:
    """Moves each descriptor to the number that is its key, which another of them may have now."""
    out_of_the_way = {
        number: fcntl.fcntl(file, fcntl.F_DUPFD, max(files) + 1) for number, file in files.items()
    }
    for file in files.values():
        os.close(file)
    for number, file in out_of_the_way.items():
        os.dup2(file, number)
        os.close(file)


def _run_program(arguments: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Does in this process what `python -W ignore -c PROGRAM ARGUMENT...` does."""
    program, *rest = arguments
    os.environ.clear()
    os.environ.update(environment)
    warnings.simplefilter("ignore")
    sys.argv = ["-c", *rest]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    gc.enable()
    try:
        exec(program, vars(main))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


class CopiedProcess:
    """A copy of a template, with the part of `subprocess.Popen` that a `Worker` needs."""

    def __init__(self, pid: int, stdin: int, stdout: int, status: int) -> None:
        self.pid = pid
        self.stdin = open(stdin, "wb")  # noqa: SIM115 - `__exit__` closes it.
        self.stdout = open(stdout, "rb")  # noqa: SIM115
        self.returncode: int | None = None
        self._status = status

    def wait(self, timeout: float | None = None) -> int | None:
        """Waits for the process to end, and returns its exit code, or None if it is still running."""
        if self.returncode is None and select.select([self._status], [], [], timeout)[0]:
            exit_code = _read_number(self._status)
            self.returncode = -signal.SIGKILL if exit_code is None else exit_code  # Its keeper was killed.
        return self.returncode

    def poll(self) -> int | None:
        """The exit code, or None if the process is running."""
        return self.wait(0)

    def __enter__(self) -> CopiedProcess:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stdout.close()
            self.stdin.close()
        finally:
            self.wait()
            os.close(self._status)


def start_copy(
    imported: str, arguments: Sequence[str], environment: Mapping[str, str], files: Mapping[int, int]
) -> CopiedProcess | None:
    """Runs `python -c` with these arguments in a copy of the template that has `imported` that module.

    Its standard input and output are pipes, and it has each of `files` under the number that is its key. The
    result is None if there is no such template, or it has been killed.
    """
    if imported not in _channels:
        return None
    its_stdin, stdin = os.pipe()
    stdout, its_stdout = os.pipe()
    status, its_status = os.pipe()
    files = {0: its_stdin, 1: its_stdout, **files}
    # The request is in a file, since an environment may be too large for one message.
    with contextlib.suppress(OSError), open(os.memfd_create("request"), "wb") as request:
        request.write(marshal.dumps((list(arguments), dict(environment), os.getcwd(), list(files))))
        request.seek(0)
        socket.send_fds(_channels[imported], [b"\0"], [its_status, request.fileno(), *files.values()])
    for descriptor in (its_stdin, its_stdout, its_status):
        os.close(descriptor)
    pid = _read_number(status)
    if pid is None or pid <= 1:  # It has ended before it could give its id, and that is its exit code.
        for descriptor in (stdin, stdout, status):
            os.close(descriptor)
        return None
    return CopiedProcess(pid, stdin, stdout, status)
