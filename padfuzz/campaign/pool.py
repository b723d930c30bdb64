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
# A task holds thousands of small tuples at once and makes hardly a cycle, so garbage is collected seldom.
_ALLOCATIONS_PER_COLLECTION = 200_000
# Python would wait for a hundred of those collections before it looks at old objects, and dead cycles would
# pile up for a quarter of an hour.
_COLLECTIONS_PER_OLDER_ONE = 1
_CONNECT_SECONDS = 10  # A scheduler that is up answers at once, so a wrong address is reported soon.


def _set_up_job(parent: int) -> None:
    """Prepares a job's process. It leaves Ctrl-C to the main process, and ends if that one is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, _COLLECTIONS_PER_OLDER_ONE, _COLLECTIONS_PER_OLDER_ONE)

    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def local_pool(jobs: int) -> Iterator[tuple[Executor, int]]:
    """Opens a pool of processes on this machine. Closing it kills the tasks that are still running."""
    others = set(multiprocessing.active_children())
    # Forking saves each job from importing onnx and Hypothesis again.
    pool = ProcessPoolExecutor(
        jobs, multiprocessing.get_context("fork"), initializer=_set_up_job, initargs=(os.getpid(),)
    )
    try:
        yield pool, jobs
    finally:
        # A task may be in mid-hang. Its target's worker sees the pipe close, and ends too.
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown(cancel_futures=True)


@contextmanager
def dask_pool(address: str) -> Iterator[tuple[Executor, int]]:
    """Connects to a Dask scheduler, and turns the loss of the cluster into a PadfuzzError.

    The loss of one worker needs no handling: Dask runs its tasks again elsewhere.
    """
    try:
        from distributed import Client, KilledWorker
    except ModuleNotFoundError as error:
        raise PadfuzzError("--scheduler needs Dask: install padfuzz with its `dask` extra.") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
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
    """Opens the Dask cluster at `scheduler`, or else local jobs. Gives an executor and its job count."""
    pool = dask_pool(scheduler) if scheduler else local_pool(jobs)
    try:
        with pool as executor_and_slots:
            yield executor_and_slots
    except BrokenExecutor as error:
        raise PadfuzzError("One of padfuzz's jobs was killed, perhaps for lack of memory.") from error
