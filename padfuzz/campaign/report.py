"""What a campaign found. As JSON, this is the report format."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec.structs import replace

from padfuzz.judge.severity import Severity
from padfuzz.judge.verdict import Oracle, Status, Verdict

FORMAT = 1
STATUSES = ("new", "regressed", "known", "fixed")
FAILING = ("new", "regressed")


class Tally(msgspec.Struct, kw_only=True):
    """Counts that add up across tasks, shards and resumed runs."""

    cases: int = 0
    """The sum of the next five."""
    passed: int = 0
    mismatched: int = 0
    unsupported: int = 0
    ambiguous: int = 0
    skipped: int = 0
    """Not sent: the target refuses all cases of that kind, or they would meet a cause seen often enough."""
    undecided: int = 0
    """The ambiguous cases that had a difference which no oracle decides."""
    unexplained: int = 0
    """Mismatches that were neither put down to a finding nor saved before the run ended."""
    seconds: float = 0.0
    explaining_seconds: float = 0.0
    """The part of those in which mismatches were looked into."""
    refusals: dict[str, int] = {}
    """Unsupported cases, by reason."""
    usual_refusals: dict[str, dict[str, int]] = {}
    """By reason, then by op, those of them that an exporter might have written."""
    flaky: dict[str, int] = {}
    """Mismatches that did not repeat, by what they were. Only those that a busy machine can cause."""
    faults: dict[str, int] = {}
    """Mismatches on which padfuzz itself failed, by its error."""
    watched: int = 0
    changed: int = 0
    """Of `watched` cases, how many an optimizer rewrote."""
    passes_fired: dict[str, bool] = {}
    paths: dict[str, int] = {}
    """By a rewrite or kernel that the target showed, the watched cases that reached it."""
    readings: dict[str, dict[str, int]] = {}
    """By ambiguity, how often the target took each side."""
    folds: dict[str, dict[str, int]] = {}
    """By legal fold, how often an optimizer left it "undone" or had it "done"."""
    coverage: dict[str, dict[str, dict[str, int]]] = {}
    """By op, then feature ("any" is all of the op's cases), then verdict."""
    pairs: dict[str, int] = {}
    """By "feature + feature", the cases with both that the target was judged on."""

    def count(self, verdict: Verdict) -> None:
        setattr(self, verdict.status, getattr(self, verdict.status) + 1)
        if verdict.undecided:
            self.undecided += 1
        if verdict.status is Status.UNSUPPORTED:
            self.refusals[verdict.message] = self.refusals.get(verdict.message, 0) + 1
        for ambiguity, side in verdict.readings:
            sides = self.readings.setdefault(ambiguity, {})
            sides[side] = sides.get(side, 0) + 1

    def count_usual_refusal(self, reason: str, op: str) -> None:
        ops = self.usual_refusals.setdefault(reason, {})
        ops[op] = ops.get(op, 0) + 1

    def add(self, other: Tally) -> None:
        for name in Tally.__struct_fields__:
            setattr(self, name, _sum(getattr(self, name), getattr(other, name)))


def _sum(a: Any, b: Any) -> Any:
    if not isinstance(a, dict):
        return a or b if isinstance(a, bool) else a + b
    for key, value in b.items():
        a[key] = _sum(a.get(key, type(value)()), value)
    return a


class TargetReport(Tally, kw_only=True):
    name: str
    spec: str
    """As it was given to `--target`."""
    version: str | None = None
    device: str = ""
    """What it ran on, where that is not always the same."""
    role: str = ""
    problem: str = ""
    """Why it could not be tested, or not to the end."""


class FindingReport(msgspec.Struct, kw_only=True):
    id: str
    target: str
    spec: str
    version: str
    kind: str
    severity: Severity = Severity.CRITICAL
    title: str
    status: str
    hits: int = 0
    first_case: int | None = None
    """The number of the first case that showed it, counting from 1."""
    path: str
    explanation: str
    rule: str
    passes: list[str]
    misreading: str | None
    oracle: Oracle = Oracle.INTERPRETER
    link: str = ""
    note: str = ""
    follows: str | None = None
    """The finding of which this one is what a fix left."""
    shared_with: str = ""
    shared_by: list[FindingReport] = []
    """The findings of the targets that have this fault from this one."""
    source: str = ""
    provisional: bool = False
    """It was saved before it was explained."""
    ops: list[str] = []
    remark: str = ""
    """What its status rests on."""
    verified: int = 0
    """The cases across its trigger that were right, after its own passed."""
    rewrite_lost: bool = False
    failed: int | None = None
    calls: int | None = None
    """For a fault that comes and goes, how often its example failed in how many calls."""


class Gap(msgspec.Struct):
    """An op or a form that a target lacks."""

    spec: str
    reason: str
    ops: list[str]
    cases: int
    usual_cases: int


class Report(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    command: str
    seed: int | None = None
    ops: list[str] = []
    opsets: list[int] = []
    patterns: list[str] = []
    cases: int = 0
    scope: str | None = None
    """For a sweep, its scope, the cases that the scope has in all, and what was shown about them."""
    scope_size: int | None = None
    statement: str | None = None
    shards: list[str] = []
    strict: bool = False
    interrupted: bool = False
    seconds: float = 0.0
    versions: dict[str, str] = {}
    targets: list[TargetReport] = []
    findings: list[FindingReport] = []
    fail_on: Severity = Severity.LOW
    gaps: list[Gap] = []
    divergences: dict[str, dict[str, str]] = {}
    """Where the spec permits several answers: by ambiguity, the side that each target takes."""
    notices: list[str] = []

    @property
    def exit_status(self) -> int:
        if not self.targets or any(target.problem for target in self.targets):
            return 3
        return int(any(map(self.is_failure, self.findings)))

    def is_failure(self, finding: FindingReport) -> bool:
        return finding.status in FAILING and finding.severity.rank <= self.fail_on.rank

    def findings_of(self, spec: str) -> list[FindingReport]:
        """With those that are shown under another target's."""
        return [line for line in self.unfolded() if line.spec == spec]

    def unfolded(self) -> list[FindingReport]:
        return [replace(line, shared_by=[]) for f in self.findings for line in (f, *f.shared_by)]

    def sort(self) -> None:
        """What is new or has regressed comes first, what is explained before what is not, then the worst."""
        self.findings.sort(
            key=lambda f: (
                0 if f.status in FAILING else STATUSES.index(f.status),
                f.provisional,
                f.severity.rank,
                f.status == "new",
                f.spec,
                -f.hits,
                f.id,
            )
        )


class LostRewrite(msgspec.Struct):
    ops: str
    cases: int
    example: str
    """The smallest of those graphs, as text."""


class Corner(msgspec.Struct):
    ambiguity: str
    old: str
    new: str
    cases: int


class Comparison(Report, kw_only=True):
    """The two targets are the old one and the new one. `findings` holds the next three lists together."""

    fixed: list[FindingReport] = []
    broken: list[FindingReport] = []
    still_wrong: list[FindingReport] = []
    rewrites_lost: list[LostRewrite] = []
    corners_changed: list[Corner] = []
    graphs: dict[str, str] = {}
    """By id, each finding's example as text."""
    keep_rewrites: bool = False

    @property
    def exit_status(self) -> int:
        return super().exit_status or int(self.keep_rewrites and bool(self.rewrites_lost))
