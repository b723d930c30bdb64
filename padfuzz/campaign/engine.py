"""The campaign: hands each target's cases to the jobs, and keeps the books. It prints nothing."""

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

from padfuzz.campaign import pool, tasks
from padfuzz.campaign.pacing import LARGEST_RESERVE, Clock
from padfuzz.campaign.queue import TargetQueue
from padfuzz.campaign.report import Report
from padfuzz.environments.spec import Spec
from padfuzz.errors import TargetUnavailable
from padfuzz.isolation.worker import OutOfTime

_GRACE = 2.0  # seconds after `--time` in which running tasks may finish
_BACKSTOP = 1.5  # seconds more before they are abandoned


class Options(NamedTuple):
    jobs: int = 1
    seconds: float | None = None
    strict: bool = False
    timeout: float | None = None
    scheduler: str | None = None
    stop: threading.Event | None = None
    """Set it to end the campaign early, with what has been found."""


def versions() -> dict[str, str]:
    packages = ("padfuzz", "onnx", "onnxruntime", "numpy", "hypothesis")
    return {name: importlib.metadata.version(name) for name in packages} | {
        "python": platform.python_version()
    }


def setup_for(specs: Sequence[Spec], options: Options, deadline: float = math.inf) -> tasks.Setup:
    return tasks.Setup(uuid.uuid4().hex, tuple(specs), options.strict, options.timeout, deadline)


class Campaign:
    """Iterating runs it. Each step yields the report as it stands."""

    def __init__(self, report: Report, queues: list[TargetQueue], options: Options) -> None:
        self.report, self.queues, self.options = report, queues, options
        report.versions, report.strict = versions(), options.strict
        report.targets = [queue.report for queue in queues]
        self._running: dict[futures.Future, tuple[TargetQueue, tasks.Task | None]] = {}

    def __iter__(self) -> Iterator[Report]:
        options = self.options
        specs = [queue.tracker.spec for queue in self.queues]
        for spec in specs if not options.scheduler else ():
            spec.interpreter()  # Installing a release is not on the clock.
        started, before = time.time(), self.report.seconds
        end = started + (options.seconds or math.inf)
        setup = setup_for(specs, options, end + _GRACE)
        abandon, unstarted = setup.deadline + _BACKSTOP, list(self.queues)
        with pool.opened(options.jobs, options.scheduler) as (executor, slots):
            while time.time() < abandon:
                if options.stop and options.stop.is_set() and not self.report.interrupted:
                    self.report.interrupted, end, abandon = True, 0.0, min(abandon, time.time() + _BACKSTOP)
                while (
                    len(self._running) < slots
                    and not self.report.interrupted
                    and time.time() < setup.deadline
                ):
                    if unstarted:
                        queue = unstarted.pop(0)
                        future = executor.submit(
                            tasks.start_target, setup, queue.tracker.spec, queue.tracker.stored()
                        )
                        self._running[future] = queue, None
                    elif chosen := self._choose(end - time.time(), slots):
                        self._running[executor.submit(tasks.work, setup, chosen[1])] = chosen
                    else:
                        break
                if not self._running:
                    break
                for future in futures.wait(self._running, 0.2, futures.FIRST_COMPLETED).done:
                    self._collect(future)
                yield self._summed(before + time.time() - started)
            for future, (queue, task) in self._running.items():
                future.cancel()
                if task:
                    queue.give_back(task)
        for queue in self.queues:
            if not self.report.interrupted:
                queue.save_the_rest(strict=options.strict)
            queue.report.unexplained = len(queue.unexplained)
            queue.tracker.close()
            self.report.notices += queue.tracker.notices
        yield self._summed(before + time.time() - started)

    def _choose(self, seconds_left: float, slots: int) -> tuple[TargetQueue, tasks.Task] | None:
        whole, crowding = self.options.seconds or math.inf, max(1, len(self.queues) / slots)
        if whole < math.inf:
            checking = sum(queue.checking_seconds for queue in self.queues) / min(slots, len(self.queues))
            seconds_left -= min(checking, LARGEST_RESERVE * whole)
        clock = Clock(whole, seconds_left, time.time() + seconds_left + _GRACE / 2, crowding)
        for queue in self.queues:
            queue.clock, queue.seconds_left = clock, max(seconds_left, 0) / crowding
        for queue in sorted(
            (queue for queue in self.queues if queue.has_work),
            key=lambda queue: (bool(queue.running), queue.share),
        ):
            if task := queue.next_task():
                return queue, task
        return None

    def _collect(self, future: futures.Future) -> None:
        queue, task = self._running.pop(future)
        try:
            result = future.result()
        except (OutOfTime, TargetUnavailable) as error:
            queue.report.problem = str(error)
            if task:
                queue.give_back(task)
            return
        if task:
            queue.take(task, result)
        else:
            queue.open(result)

    def _summed(self, seconds: float) -> Report:
        report = self.report
        report.seconds = round(seconds, 2)
        report.cases = max((target.cases for target in report.targets), default=0)
        report.findings = [line for queue in self.queues for line in queue.tracker.lines.values()]
        report.sort()
        return report
