"""Writes a report as Markdown, for a CI job's page or to commit."""

from __future__ import annotations

import re
from collections.abc import Sequence

from padfuzz.campaign.report import Report
from padfuzz.reports.contents import document_of
from padfuzz.reports.document import Bullets, Content, Paragraph, Prominence, Section, Table, TableRow, Text
from padfuzz.reports.text import clean, counted

_FOLDERS = re.compile(r"(?<![\w./)\]])/(?:[^\s/]+/)+")
"""The folders of an absolute path. The lookbehind spares text such as MaxPool/LpPool/Conv."""
_MARKUP = re.compile(
    r"""
      [\\`*\[\]<>|&~$\#@]            # what has a meaning anywhere, on GitHub also mentions and formulas
    | (?<![^\W_])_ | _(?![^\W_])     # an underscore at the edge of a word
    | :(?=//) | (?<=www)\.           # what would turn an address into a link
    | ^[-+=] | (?<=^\d)[.)](?=\ )    # what would start a list or underline a heading
    """,
    re.VERBOSE,
)


def summary(report: Report) -> str:
    """Returns the text of `summary.md`."""
    document = document_of(report)
    facts = " · ".join(map(_escaped, document.facts))
    paragraphs = [f"# {_escaped(document.title)}", f"**{_escaped(document.headline)}.** {facts}"]
    paragraphs += [f"> {_escaped(problem)}" for problem in document.problems]
    for section in document.sections:
        if section.contents and section.prominence is not Prominence.PAGE:
            paragraphs += _section(section)
    versions = ", ".join(f"{name} {version}" for name, version in document.versions.items())
    footer = f"Made with {_escaped(versions or 'padfuzz')}."
    if document.next_command:
        footer = f"`padfuzz show ID` prints a finding with its smallest case. {footer}"
    return "\n\n".join([*paragraphs, footer]) + "\n"


def _escaped(text: str, *, cut_paths: bool = True) -> str:
    """Puts text on one line, with no markup in force.

    Absolute paths lose their folders, because a summary is published.
    """
    line = " ".join(clean(text).split())
    if cut_paths:
        line = _FOLDERS.sub("…/", line)
    return _MARKUP.sub(r"\\\g<0>", line)


def _text(text: Text) -> str:
    if text.link and not text.link.startswith("#"):  # Anchors are those of the HTML page.
        return f"[{_escaped(text.text, cut_paths=False)}](<{clean(text.link)}>)"
    return _escaped(text.text, cut_paths=not text.names_nodes)


def _collapsed(label: str, paragraphs: list[str]) -> list[str]:
    """The label is padfuzz's own text. It is inside HTML, where Markdown's escapes would show."""
    return [f"<details><summary>{label}</summary>", *paragraphs, "</details>"]


def _section(section: Section) -> list[str]:
    """The paragraphs of a section. A table or a list counts as one paragraph."""
    paragraphs = [paragraph for content in section.contents for paragraph in _content(content)]
    if section.explanation:
        paragraphs.append(_escaped(section.explanation))
    if section.prominence is Prominence.ALWAYS:
        return [f"## {section.title}", *paragraphs]
    return _collapsed(section.title, paragraphs)


def _content(content: Content) -> list[str]:
    if isinstance(content, Table):
        return _table_with_collapsed_rows(content)
    if isinstance(content, Bullets):
        return ["\n".join(f"- {_text(item)}" for item in content.items)]
    if isinstance(content, Paragraph):
        return [_escaped("".join(part.text for part in content.parts))]
    return []  # The other kinds are only for the page.


def _table_with_collapsed_rows(table: Table) -> list[str]:
    in_view = [row for row in table.rows if row.prominence is Prominence.ALWAYS]
    collapsed = [row for row in table.rows if row.prominence in (Prominence.SECONDARY, Prominence.FILES)]
    paragraphs = []
    if in_view:
        paragraphs.append(_table(table, in_view))
    if collapsed:
        label = counted(len(collapsed), f"more {table.noun}" if in_view else table.noun)
        paragraphs += _collapsed(label, [_table(table, collapsed)])
    return paragraphs


def _table(table: Table, rows: Sequence[TableRow]) -> str:
    lines = [
        "| " + " | ".join(_escaped(column.heading) for column in table.columns) + " |",
        "|" + "|".join("--:" if column.numeric else "---" for column in table.columns) + "|",
    ]
    for row in rows:
        cells = [_text(cell) for cell in row.cells]
        cells[-1] = "<br>".join([cells[-1], *map(_text, row.details)])
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines)
