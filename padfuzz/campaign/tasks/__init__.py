"""The work that a job does, in another process or on another machine.

A task is a record with a `run(setup)` method. Both it and its result are pickled, and it carries all the
cases that it needs. There is one type for each kind of work:

    Task            Result           Work
    Start           Startup          starts a target, and judges the cases of its own corpus entries
    Screen          Screened         judges new cases
    Explain         Triaged          finds the causes of waiting mismatches
    Check           Checked          only compares waiting mismatches with the known causes
    ExplainEntry    EntryTriaged     finds the cause of an entry that is provisional, or fails in a new way
    JudgePlanless   EntryTriaged     judges an entry that has no plan, and explains it if it fails
    Verify          Verified         tests whether an entry whose own case passes is really fixed
"""

from __future__ import annotations

from padfuzz.campaign.tasks.cases import Check, Checked, Explain, Screen, Screened, Triaged
from padfuzz.campaign.tasks.discovery import Discovery, discovery_of
from padfuzz.campaign.tasks.entries import (
    EntryTriaged,
    ExplainEntry,
    JudgePlanless,
    Verified,
    Verify,
)
from padfuzz.campaign.tasks.start import Setup, Start, Startup, start_target
from padfuzz.campaign.tasks.triaging import count_fault

Task = Start | Screen | Explain | Check | ExplainEntry | JudgePlanless | Verify
TaskResult = Startup | Screened | Triaged | Checked | EntryTriaged | Verified

__all__ = [
    "Check",
    "Checked",
    "Discovery",
    "EntryTriaged",
    "Explain",
    "ExplainEntry",
    "JudgePlanless",
    "Screen",
    "Screened",
    "Setup",
    "Start",
    "Startup",
    "Task",
    "TaskResult",
    "Triaged",
    "Verified",
    "Verify",
    "count_fault",
    "discovery_of",
    "start_target",
]
