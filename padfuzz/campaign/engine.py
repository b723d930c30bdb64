"""The campaign's main loop: it hands the targets' tasks to the jobs, and collects their results."""

from __future__ import annotations

import importlib.metadata
import math
import platform
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import NamedTuple

from padfuzz.campaign import pool
from padfuzz.campaign.reach import Reach
from padfuzz.campaign.report import Report
from padfuzz.campaign.schedule.pacing import LARGEST_RESERVE, Clock
from padfuzz.campaign.schedule.queue import TargetQueue
from padfuzz.campaign.session import lines_run
from padfuzz.campaign.tasks import Screen, Setup, Task, TaskResult
from padfuzz.campaign.watchers.lines import count_lines
from padfuzz.environments.spec import Spec
from padfuzz.errors import TargetUnavailable
from padfuzz.isolation.worker import OutOfTime

# Together these keep the promise that a run ends within 4 seconds of `--time`.
_GRACE = 2.0  # seconds after `--time` in which running tasks may finish
_BACKSTOP = 1.5  # seconds more, after which they are abandoned
POLL_SECONDS = 0.2
"""The longest wait for a task, after which progress is shown and a request to stop is noticed."""


class Options(NamedTuple):
    """The user's choices of how a campaign is run."""

    jobs: int = 1
    seconds: float | None = None
    """The time limit, if there is one."""
    strict: bool = False
    timeout: float | None = None
    """The seconds after which one case counts as a hang. None leaves that to each target."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers take the place of `jobs`."""
    stop: threading.Event | None = None
    """Set it to end the campaign early, with what has been found."""

    @property
    def time_limit(self) -> float:
        """The time limit in seconds, which is infinite if there is none."""
        return self.seconds or math.inf

    @property
    def is_stopped(self) -> bool:
        """Whether the campaign has been asked to end early."""
        return self.stop is not None and self.stop.is_set()


def versions() -> dict[str, str]:
    """Returns the versions of Python and of the packages that a campaign's results depend on."""
    packages = ("padfuzz", "onnx", "onnxruntime", "numpy", "hypothesis")
    found = {name: importlib.metadata.version(name) for name in packages}
    found["python"] = platform.python_version()
    return found


def setup_for(specs: Sequence[Spec], options: Options, deadline: float = math.inf) -> Setup:
    """Returns the settings for the tasks of a new campaign."""
    return Setup(uuid.uuid4().hex, tuple(specs), options.strict, options.timeout, deadline)


def install_targets(specs: Sequence[Spec], options: Options) -> None:
    """Installs the releases that are asked for, so that this is not counted against the time limit."""
    if options.scheduler:
        return  # The targets run on the cluster's machines.
    for spec in specs:
        spec.interpreter()


def _attempt(task: Task, setup: Setup) -> tuple[TaskResult | Exception, dict[Spec, Reach]]:
    """Runs a task in a job. Returns its result or what cut it off, and the lines that any target ran."""
    try:
        return task.run(setup), lines_run(setup.run)
    except (OutOfTime, TargetUnavailable) as error:
        return error, lines_run(setup.run)


class _Assignment(NamedTuple):
    """A task that a job is working on."""

    queue: TargetQueue
    task: Task
    shelved: int
    """The number of the first of the latest cases that this job has drawn.

    A pool gives a task to whichever job is idle, which is nearly always the one that has just finished. So
    the next task there can have those cases too. If another job gets it, that one draws them again.
    """


class Campaign:
    """Runs the tasks of several targets' queues until they are empty, or time is up. It prints nothing.

    Iterating over it runs it. Each step yields the report as it stands.
    """

    def __init__(self, report: Report, queues: list[TargetQueue], options: Options) -> None:
        self.report = report
        self.queues = queues
        self.options = options
        self._unstarted = list(queues)
        self._running: dict[futures.Future, _Assignment] = {}
        self._shelved_in_idle_jobs: list[int] = []
        report.versions = versions()
        report.strict = options.strict
        report.targets = [queue.report for queue in queues]

    def __iter__(self) -> Iterator[Report]:
        options = self.options
        specs = [queue.tracker.spec for queue in self.queues]
        install_targets(specs, options)
        started = time.time()
        seconds_before = self.report.seconds
        end = started + options.time_limit
        setup = setup_for(specs, options, end + _GRACE)
        abandon_at = setup.deadline + _BACKSTOP
        with pool.opened(options.jobs, options.scheduler) as (executor, slots):
            while time.time() < abandon_at:
                if options.is_stopped and not self.report.interrupted:
                    self.report.interrupted = True
                    abandon_at = min(abandon_at, time.time() + _BACKSTOP)
                if not self.report.interrupted:
                    self._fill_slots(executor, slots, setup, end)
                if not self._running:
                    break
                for future in futures.wait(self._running, POLL_SECONDS, futures.FIRST_COMPLETED).done:
                    self._collect(future)
                yield self._updated_report(seconds_before + time.time() - started)
            for future, (queue, task, _) in self._running.items():
                future.cancel()
                queue.give_back(task)
        self._close_queues()
        yield self._updated_report(seconds_before + time.time() - started)

    def _fill_slots(self, executor: futures.Executor, slots: int, setup: Setup, end: float) -> None:
        """Submits tasks until every job has one, or none is to be had."""
        while len(self._running) < slots and time.time() < setup.deadline:
            shelved = self._shelved_in_idle_jobs.pop() if self._shelved_in_idle_jobs else 0
            chosen = self._choose(end - time.time(), slots, shelved)
            if chosen is None:
                return
            queue, task = chosen
            if isinstance(task, Screen):
                shelved = max(shelved, task.cases.numbers[0])
            self._running[executor.submit(_attempt, task, setup)] = _Assignment(queue, task, shelved)

    def _choose(self, seconds_left: float, slots: int, shelved: int) -> tuple[TargetQueue, Task] | None:
        """Picks the next task: from a target that has none running, and then from the one with least time."""
        if self._unstarted:
            queue = self._unstarted.pop(0)
            return queue, queue.start_task()
        clock = self._clock(seconds_left, slots)
        for queue in self.queues:
            queue.clock = clock
        candidates = [queue for queue in self.queues if queue.has_work]
        candidates.sort(key=lambda queue: (bool(queue.running), queue.seconds_charged))
        for queue in candidates:
            if task := queue.next_task(shelved):
                return queue, task
        return None

    def _clock(self, seconds_left: float, slots: int) -> Clock:
        """Returns the campaign's time, less what is kept back for checking the waiting mismatches."""
        whole = self.options.time_limit
        if whole < math.inf:
            busy_jobs = min(slots, len(self.queues))
            checking = sum(queue.checking_seconds for queue in self.queues) / busy_jobs
            seconds_left -= min(checking, LARGEST_RESERVE * whole)
        closing = time.time() + seconds_left + _GRACE / 2
        return Clock(whole, seconds_left, closing, targets_per_job=max(1, len(self.queues) / slots))

    def _collect(self, future: futures.Future) -> None:
        """Gives the result of a finished task to its queue."""
        queue, task, shelved = self._running.pop(future)
        self._shelved_in_idle_jobs.append(shelved)
        result, lines = future.result()
        if self.report.command == "run":
            for each in self.queues:
                count_lines(each.report, lines.get(each.tracker.spec))
        if isinstance(result, Exception):
            queue.report.problem = str(result)
            queue.give_back(task)
        else:
            queue.take(task, result)

    def _close_queues(self) -> None:
        for queue in self.queues:
            if not self.report.interrupted:
                queue.save_the_rest(strict=self.options.strict)
            queue.report.unexplained = len(queue.waiting)
            queue.close()
            self.report.notices += queue.tracker.notices

    def _updated_report(self, seconds: float) -> Report:
        report = self.report
        report.seconds = round(seconds, 2)
        report.cases = max((target.cases for target in report.targets), default=0)
        report.findings = [line for queue in self.queues for line in queue.tracker.lines.values()]
        report.sort()
        return report
