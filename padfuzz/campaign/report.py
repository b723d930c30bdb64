"""What a campaign found. As JSON, this is the report format."""

from __future__ import annotations

from typing import Any

import msgspec

from padfuzz.judge.verdict import Status, Verdict

FORMAT = 1
STATUSES = ("new", "regressed", "known", "fixed")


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
    unexplained: int = 0
    """Mismatches that time ran out on."""
    seconds: float = 0.0
    refusals: dict[str, int] = {}
    """Unsupported cases, by reason."""
    flaky: dict[str, int] = {}
    """Mismatches that did not repeat, by what they were."""
    faults: dict[str, int] = {}
    """Mismatches on which padfuzz itself failed, by its error."""
    watched: int = 0
    changed: int = 0
    """Of `watched` cases, how many an optimizer rewrote."""
    passes_fired: dict[str, bool] = {}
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
        if verdict.status is Status.UNSUPPORTED:
            self.refusals[verdict.message] = self.refusals.get(verdict.message, 0) + 1
        for ambiguity, side in verdict.readings:
            sides = self.readings.setdefault(ambiguity, {})
            sides[side] = sides.get(side, 0) + 1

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
    role: str = ""
    problem: str = ""
    """Why it could not be tested, or not to the end."""


class FindingReport(msgspec.Struct, kw_only=True):
    id: str
    target: str
    spec: str
    version: str
    kind: str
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
    link: str = ""
    note: str = ""


class Report(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    command: str
    seed: int | None = None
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
    divergences: dict[str, dict[str, str]] = {}
    """Where the spec permits several answers: by ambiguity, the side that each target takes."""
    notices: list[str] = []

    @property
    def exit_status(self) -> int:
        if not self.targets or any(target.problem for target in self.targets):
            return 3
        return int(any(finding.status in ("new", "regressed") for finding in self.findings))

    def sort(self) -> None:
        self.findings.sort(key=lambda f: (STATUSES.index(f.status), f.spec, -f.hits, f.id))
