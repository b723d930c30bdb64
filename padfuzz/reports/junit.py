"""Writes a report as JUnit XML: a suite for each target, with a test for itself and for each finding."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from padfuzz.audit.report import UNSUPPORTED, Affected, Evidence, ModelReport
from padfuzz.campaign.report import Comparison, FindingReport, Report, TargetReport
from padfuzz.reports.audit_contents import location, symptom
from padfuzz.reports.text import clean, sharers

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
"""By the attribute that holds a total, the tag that it counts."""


def junit(report: Report) -> bytes:
    """Returns the contents of `junit.xml`."""
    root = Element("testsuites", name="padfuzz", time=str(report.seconds))
    for target in report.targets:
        suite = _add(root, "testsuite", name=target.spec, time=str(target.seconds))
        _add_target_tests(suite, report, target)
        if isinstance(report, ModelReport):
            _add_model_tests(suite, report, target.spec)
        elif isinstance(report, Comparison):
            # The findings are the new target's, even if both have one name.
            if target is not report.targets[0]:
                _add_comparison_tests(suite, report, target.spec)
        else:
            _add_findings(suite, report, target.spec)
    for element in (root, *root):
        for attribute, tag in _TOTALS.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    del root.attrib["skipped"]  # junit-10.xsd allows it only on a suite.
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True) + b"\n"


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    """Adds a child element, without the characters that XML cannot hold."""
    element = SubElement(parent, tag, {name: clean(value) for name, value in attributes.items()})
    element.text = clean(text) or None
    return element


def _add_target_tests(suite: Element, report: Report, target: TargetReport) -> None:
    """Adds the tests that say whether the target itself was tested to the end."""
    case = _add(suite, "testcase", classname=target.spec, name="can be tested", time=str(target.seconds))
    if target.problem:
        _add(case, "error", target.problem, message=target.problem)
    if report.interrupted:
        case = _add(suite, "testcase", classname=target.spec, name="ran to its end")
        _add(case, "skipped", message=f"interrupted after {target.cases} cases")


def _add_findings(suite: Element, report: Report, spec: str) -> None:
    for finding in report.findings:
        if finding.spec == spec:
            _add_finding(suite, finding, fails=report.is_failure(finding))


def _add_finding(suite: Element, finding: FindingReport, *, fails: bool) -> None:
    # The name is the id alone, so that a CI server can follow the test's history when a title is reworded.
    case = _add(suite, "testcase", classname=finding.spec, name=finding.id)
    headline = f"{finding.status}, {finding.severity}: {finding.title}"
    if fails:
        lines = [finding.explanation, finding.rule, ", ".join(finding.passes), finding.source, finding.path]
        if finding.shared_by:
            lines.append(f"Shared by {sharers(finding)}")
        _add(case, "failure", "\n".join(line for line in lines if line), message=headline, type=finding.kind)
    elif finding.status != "fixed":
        parts = [headline, finding.remark, finding.link, finding.note]
        _add(case, "skipped", message=" ".join(part for part in parts if part))


def _add_comparison_tests(suite: Element, report: Comparison, spec: str) -> None:
    _add_findings(suite, report, spec)
    if report.keep_rewrites:
        for lost in report.rewrites_lost:
            case = _add(suite, "testcase", classname=spec, name=f"rewrites {lost.ops}")
            _add(case, "failure", lost.example, message=f"it leaves {lost.cases} such graphs alone")


def _add_model_tests(suite: Element, report: ModelReport, spec: str) -> None:
    """An audit has a test for each fault. `repro` has one for each finding, and each fault without one."""
    if report.unfinished:
        case = _add(suite, "testcase", classname=spec, name="was judged in full")
        _add(case, "error", report.unfinished, message=report.unfinished)
    if report.command == "audit":
        for fault in report.affected_on(spec):
            _add_fault(suite, fault, fails=report.fails(fault))
        return
    for fault in report.affected_on(spec):
        if not fault.finding:
            _add_fault(suite, fault, fails=fault.kind != UNSUPPORTED)
    _add_findings(suite, report, spec)


def _add_fault(suite: Element, fault: Affected, *, fails: bool) -> None:
    name = f"{fault.evidence}: {fault.title} at {fault.nodes[0]}"
    case = _add(suite, "testcase", classname=fault.target, name=name)
    if fault.evidence is Evidence.UNDECIDED:
        outcome = "error"
    elif fails:
        outcome = "failure"
    else:
        outcome = "skipped"
    text = "\n".join([*map(location, fault.places), fault.workaround or ""])
    _add(case, outcome, text, message=symptom(fault))
