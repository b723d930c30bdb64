"""JUnit XML: a suite for each target, with a test for the target itself and one for each finding."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from padfuzz.audit.report import UNSUPPORTED, Affected, Evidence, ModelReport
from padfuzz.campaign.report import Comparison, FindingReport, Report
from padfuzz.reports import model_text
from padfuzz.reports.text import clean, sharers


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: clean(value) for name, value in attributes.items()})
    element.text = clean(text) or None
    return element


def _finding(suite: Element, finding: FindingReport, fails: bool) -> None:
    # The name is the id alone, so that a CI server can follow the test's history when a title is reworded.
    case = _add(suite, "testcase", classname=finding.spec, name=finding.id)
    headline = f"{finding.status}, {finding.severity}: {finding.title}"
    if fails:
        lines = [finding.explanation, finding.rule, ", ".join(finding.passes), finding.source, finding.path]
        lines += [f"Shared by {sharers(finding)}"] * bool(finding.shared_by)
        _add(case, "failure", "\n".join(filter(None, lines)), message=headline, type=finding.kind)
    elif finding.status != "fixed":
        _add(
            case,
            "skipped",
            message=" ".join(filter(None, [headline, finding.remark, finding.link, finding.note])),
        )


def _affected(suite: Element, row: Affected, fails: bool) -> None:
    case = _add(
        suite, "testcase", classname=row.target, name=f"{row.evidence}: {row.title} at {row.nodes[0]}"
    )
    text = "\n".join([*map(model_text.place, row.places), row.workaround or ""])
    outcome = "failure" if fails else "skipped"
    if row.evidence is Evidence.UNDECIDED:
        outcome = "error"
    _add(case, outcome, text, message=model_text.symptom(row))


def junit(report: Report) -> bytes:
    root = Element("testsuites", name="padfuzz", time=str(report.seconds))
    for target in report.targets:
        suite = _add(root, "testsuite", name=target.spec, time=str(target.seconds))
        case = _add(suite, "testcase", classname=target.spec, name="can be tested", time=str(target.seconds))
        if target.problem:
            _add(case, "error", target.problem, message=target.problem)
        if report.interrupted:
            case = _add(suite, "testcase", classname=target.spec, name="ran to its end")
            _add(case, "skipped", message=f"interrupted after {target.cases} cases")
        if isinstance(report, Comparison) and target is report.targets[0]:
            continue  # The findings are the new one's, even if both have one name.
        if isinstance(report, ModelReport) and report.unfinished:
            case = _add(suite, "testcase", classname=target.spec, name="was judged in full")
            _add(case, "error", report.unfinished, message=report.unfinished)
        if isinstance(report, ModelReport) and report.command == "audit":
            for row in report.affected_on(target.spec):
                _affected(suite, row, report.fails(row))
            continue
        if isinstance(report, ModelReport):
            for row in report.affected_on(target.spec):
                if not row.finding:
                    _affected(suite, row, row.kind != UNSUPPORTED)
        for finding in report.findings:
            if finding.spec == target.spec:
                _finding(suite, finding, report.is_failure(finding))
        for lost in report.rewrites_lost if isinstance(report, Comparison) and report.keep_rewrites else ():
            case = _add(suite, "testcase", classname=target.spec, name=f"rewrites {lost.ops}")
            _add(case, "failure", lost.example, message=f"it leaves {lost.cases} such graphs alone")
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in totals.items()}
    del root.attrib["skipped"]  # junit-10.xsd allows it only on a suite.
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True) + b"\n"
