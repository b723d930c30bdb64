"""Where tasks run: in processes on this machine, or on a Dask cluster."""

from __future__ import annotations

import gc
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor
from contextlib import contextmanager

from padfuzz.errors import PadfuzzError

_KEPT = "Findings that were saved so far are in the corpus."


def _follow(parent: int) -> None:
    """A job leaves Ctrl-C to the main process, and ends if that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

    # A task holds thousands of small tuples at once, and makes hardly a cycle.
    gc.freeze()
    gc.set_threshold(200_000)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def local_pool(jobs: int) -> Iterator[tuple[Executor, int]]:
    others = set(multiprocessing.active_children())
    # Forking saves each job from importing onnx and Hypothesis again.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _follow, (os.getpid(),))
    try:
        yield pool, jobs
    finally:
        # A task may be in mid-hang. Its target's worker sees the pipe close, and ends too.
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown(cancel_futures=True)


@contextmanager
def dask_pool(address: str) -> Iterator[tuple[Executor, int]]:
    """Dask runs a lost worker's tasks again elsewhere."""
    try:
        from distributed import Client, KilledWorker
    except ModuleNotFoundError as error:
        raise PadfuzzError("--scheduler needs Dask: install padfuzz with its `dask` extra.") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PadfuzzError(f"Cannot reach the Dask scheduler at {address}: {error}") from error
    # The client logs tracebacks of its own when it cannot reconnect, even after it is closed.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    with client:
        try:
            yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
        except KilledWorker as error:
            raise PadfuzzError(
                f"Several Dask workers died in turn on one task, perhaps for lack of memory. {_KEPT}"
            ) from error
        except Exception as error:
            # A client that loses its scheduler cancels its tasks. What else it raises depends on the moment.
            if isinstance(error, CancelledError) or client.status != "running":
                raise PadfuzzError(f"The scheduler was lost ({address}). {_KEPT}") from error
            raise


@contextmanager
def opened(jobs: int, scheduler: str | None) -> Iterator[tuple[Executor, int]]:
    """An executor, and how many tasks it runs at once."""
    try:
        with dask_pool(scheduler) if scheduler else local_pool(jobs) as pool:
            yield pool
    except BrokenExecutor as error:
        raise PadfuzzError("One of padfuzz's jobs was killed, perhaps for lack of memory.") from error
