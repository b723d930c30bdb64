"""Wording that the reports share, and the templates, in which a user's text stays text."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from padfuzz.campaign.report import FAILING, Comparison, FindingReport, Report
from padfuzz.judge.severity import Severity
from padfuzz.store.layout import corpus_of

_ILLEGAL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_FOLDERS = re.compile(r"(?<![\w./)\]])/(?:[^\s/]+/)+")
_MARKDOWN = re.compile(
    r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )"
)


def clean(text: str) -> str:
    """Without the characters that XML cannot hold or that could drive a terminal."""
    return _ILLEGAL.sub("", text)


def markdown(text: object) -> str:
    """On one line, with no markup in force. Absolute paths lose their folders, as a summary is published."""
    return _MARKDOWN.sub(r"\\\g<0>", _FOLDERS.sub("…/", " ".join(clean(str(text)).split())))


def with_names(text: str) -> Markup:
    """For Markdown that names a model's nodes, which exporters spell like absolute paths."""
    return Markup(_MARKDOWN.sub(r"\\\g<0>", " ".join(clean(text).split())))


def web_link(link: str) -> str:
    """The link if it is safe to follow, or else nothing."""
    return link if re.fullmatch(r"https?://[\w.-][^\s<>\"`\\|()]*", link, re.ASCII) else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def command_for(verb: str, line: FindingReport, *options: str) -> str:
    corpus = str(corpus_of(Path(line.path)))
    return shlex.join(["padfuzz", verb, line.id, *options, *["--corpus", corpus] * (corpus != "corpus")])


def by_severity(lines: Iterable[FindingReport]) -> dict[Severity, int]:
    """The causes that are not fixed."""
    counts = Counter(line.severity for line in lines if line.status != "fixed")
    return {severity: counts[severity] for severity in Severity}


def sharers(line: FindingReport) -> str:
    return ", ".join(dict.fromkeys(other.spec for other in line.shared_by))


def verdict(report: Report) -> str:
    statuses = Counter(finding.status for finding in report.findings)
    broken = sum(bool(target.problem) for target in report.targets)
    if isinstance(report, Comparison) and not broken:
        parts = [
            f"{len(report.broken) or 'Nothing'} broken, {len(report.fixed) or 'nothing'} fixed",
            f"{len(report.still_wrong)} still wrong" * bool(report.still_wrong),
            f"{counted(len(report.rewrites_lost), 'rewrite')} lost" * bool(report.rewrites_lost),
        ]
        return ", ".join(filter(None, parts))
    parts = [
        "No target was tested" * (not report.targets),
        f"{counted(broken, 'target')} could not be tested in full" * bool(broken),
        counted(statuses["new"], "new finding") * bool(statuses["new"]),
        counted(statuses["regressed"], "regression") * bool(statuses["regressed"]),
    ]
    failing = [finding for finding in report.findings if finding.status in FAILING]
    below = f", none {report.fail_on} or worse" * bool(failing and not any(map(report.is_failure, failing)))
    return ", ".join(filter(None, parts)) + below or "Nothing new"


def facts(report: Report) -> str:
    """How much was tried, and what it takes to try it again."""
    statuses = Counter(finding.status for finding in report.findings)
    judged = sum(target.passed + target.mismatched for target in report.targets)
    parts = [
        f"{counted(judged, 'verdict')} on {counted(len(report.targets), 'target')}",
        f"{report.seconds:,.0f} s",
        *(counted(statuses[s], f"{s} finding") for s in ("known", "fixed") if statuses[s]),
        f"sweep of {report.scope}" * bool(report.scope),
        f"seed {report.seed}" * (report.seed is not None),
        f"shard{'s' * (len(report.shards) > 1)} {', '.join(report.shards)}" * bool(report.shards),
        "strict" * report.strict,
        "interrupted" * report.interrupted,
    ]
    return " · ".join(filter(None, parts))


@jinja2.pass_eval_context
def _finalize(context: jinja2.nodes.EvalContext, value: Any) -> Any:
    """Autoescape covers HTML and SVG. This does the same for Markdown."""
    return value if context.autoescape or isinstance(value, Markup) else markdown(value)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("padfuzz.reports"),
        autoescape=jinja2.select_autoescape(disabled_extensions=["md"], default=True),
        finalize=_finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "n": "{:,}".format,
        "counted": counted,
        "web_link": web_link,
        "with_names": with_names,
    }
    environment.globals |= {"verdict": verdict, "facts": facts, "FAILING": FAILING, "Severity": Severity}
    environment.globals |= {function.__name__: function for function in (command_for, by_severity, sharers)}
    return environment


def render(template: str, **values: Any) -> str:
    return clean(_templates().get_template(template).render(values))
