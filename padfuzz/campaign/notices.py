"""Closing a report: what is worth saying about it that is not a finding."""

from __future__ import annotations

from collections import Counter

from padfuzz.campaign.report import FAILING, Gap, Report, TargetReport
from padfuzz.campaign.sharing import show_once
from padfuzz.judge.severity import Severity
from padfuzz.judge.target import TOO_NEW
from padfuzz.targets.base import Role


def _notices(target: TargetReport) -> list[str]:
    notices = [
        f"{what} did not repeat ({count} time{'s' * (count != 1)}); it is flaky, "
        "but a busy machine can cause that, so it was not saved"
        for what, count in target.flaky.items()
    ]
    if target.unexplained:
        notices.append(f"the run ended before {target.unexplained} of its mismatches were looked into")
    if target.watched and not target.changed:
        notices.append(f"it changed none of {target.watched} graphs, so no rewrite was tested")
    for fold, counts in sorted(target.folds.items()):
        if undone := counts.get("undone"):
            notices.append(
                f"it left the legal fold {fold} undone in {undone} of {sum(counts.values())} cases"
            )
    return [f"{target.spec}: {notice}." for notice in notices]


def divergences(report: Report) -> dict[str, dict[str, str]]:
    """By ambiguity, the side or sides that each target takes."""
    table: dict[str, dict[str, str]] = {}
    for target in report.targets:
        for ambiguity, sides in target.readings.items():
            table.setdefault(ambiguity, {})[target.spec] = " / ".join(sorted(sides))
    return dict(sorted(table.items()))


def gaps(report: Report) -> list[Gap]:
    """Those that most cases in the forms of exporters run into come first."""
    found = []
    for target in report.targets:
        for reason, cases in target.refusals.items():
            ops = Counter(target.usual_refusals.get(reason, {}))
            if reason != TOO_NEW.message:
                found.append(
                    Gap(target.spec, reason, [op for op, _ in ops.most_common()], cases, ops.total())
                )
    sent = {target.spec: max(target.cases - target.skipped, 1) for target in report.targets}
    return sorted(found, key=lambda gap: (-gap.usual_cases / sent[gap.spec], -gap.cases / sent[gap.spec]))


def _statement(report: Report) -> str:
    sentences, size = [], report.scope_size
    for target in report.targets:
        causes = [f.id for f in report.findings_of(target.spec) if f.hits]
        done = f"all {size}" if target.cases == size else f"the {target.cases} swept of the {size}"
        parts = [f"{target.spec}: {done} cases of scope {report.scope} are right"]
        exceptions = [
            f"{target.mismatched} from {len(causes)} cause{'s' * (len(causes) != 1)} ({', '.join(causes)})"
            * bool(target.mismatched),
            f"{target.unexplained + sum(target.flaky.values())} of those unexplained"
            * bool(target.unexplained or target.flaky),
            f"{target.unsupported} that it does not support" * bool(target.unsupported),
            f"{target.ambiguous} for which the spec gives no single answer" * bool(target.ambiguous),
        ]
        parts += ["except " + "; ".join(filter(None, exceptions))] if any(exceptions) else []
        sentences.append(", ".join(parts) + "." if target.cases else f"{target.spec}: no case was swept.")
    return "\n".join(sentences)


def _problem(report: Report, target: TargetReport) -> str:
    """Why the report does not show the target to be free of new faults, if it does not."""
    spec, failing = target.spec, [line for line in report.unfolded() if line.status in FAILING]
    if report.interrupted and report.command == "replay":
        return f"The replay on {spec} was interrupted, so not every entry was judged."
    if not target.passed + target.mismatched:
        why = (
            "it did not start in time" if target.version is None else f"none of {target.cases} had a verdict"
        )
        return f"The target {spec} judged no case: {why}."
    for what, count in target.faults.items():
        return f"padfuzz itself failed on {count} of {spec}'s mismatches: {what}."
    # A mismatch that nobody has looked at may be critical, so only a critical finding settles the outcome.
    if target.unexplained and not any(line.severity is Severity.CRITICAL for line in failing):
        return (
            f"The run ended before {target.unexplained} of {spec}'s mismatches were checked against the "
            "known findings or saved, so they may be new."
        )
    if target.undecided and not failing:
        return f"No oracle decides the difference in {target.undecided} of {spec}'s cases."
    idle = target.role == Role.OPTIMIZER and target.watched and not (target.changed or target.mismatched)
    # One shard may be too small to reach a rewrite. Its run is judged when the shards are merged.
    if idle and report.command == "run" and len(report.shards) != 1 and not failing:
        return (
            f"The optimizer {spec} changed none of {target.watched} graphs, so nothing was tested. "
            "Draw more cases, or graphs that it rewrites."
        )
    return ""


def close(report: Report) -> Report:
    """Fills in the notices, and the problem of any target that was not tested in full."""
    for target in report.targets:
        target.seconds = round(target.seconds, 2)
        target.explaining_seconds = round(target.explaining_seconds, 2)
        target.problem = target.problem or _problem(report, target)
        report.notices += _notices(target)
    report.divergences, report.gaps = divergences(report), gaps(report)
    show_once(report)
    if report.scope:
        report.statement = _statement(report)
    report.sort()
    return report
