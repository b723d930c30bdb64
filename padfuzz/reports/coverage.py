"""The sections of a campaign's HTML page that say what was and was not tested."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import combinations
from typing import NamedTuple

from padfuzz.campaign.report import Report, TargetReport
from padfuzz.campaign.watchers.coverage import ALTERNATIVES, COLUMNS
from padfuzz.ops import AMBIGUITIES
from padfuzz.reports.document import (
    Collapsible,
    Column,
    Content,
    Paragraph,
    Prominence,
    Section,
    Table,
    TableRow,
    Text,
    number,
    sentence,
)
from padfuzz.reports.text import counted

_WHOLE_OP = "any"
"""The feature under which all of an op's cases are counted."""
_FEATURES = [feature for feature in COLUMNS if feature != _WHOLE_OP]


def sections(report: Report) -> list[Section]:
    """All of these sections, in the order of the page."""
    made = [_matrix_section(report), _divergences_section(report), _untested_section(report)]
    made.append(_reach_section(report))
    return [section._replace(prominence=Prominence.PAGE) for section in made]


def idle_passes(target: TargetReport) -> list[str]:
    """The passes of an optimizer that were never seen to change a graph."""
    return sorted(name for name, fired in target.passes_fired.items() if not fired)


def _short(count: int) -> str:
    """A count for a narrow cell, rounded down: 950, 2k, 1M."""
    if count >= 1_000_000:
        return f"{count // 1_000_000}M"
    if count >= 1000:
        return f"{count // 1000}k"
    return str(count)


# Ops and features


def _mark(counts: dict[str, int]) -> Text:
    """The cell for these counts of cases by verdict. Each state has a symbol, so it needs no colour."""
    tooltip = ", ".join(f"{count:,} {status}" for status, count in sorted(counts.items()))
    passed = counts.get("passed", 0)
    wrong = counts.get("mismatched", 0)
    if wrong:
        return Text(f"✗ {_short(wrong)}/{_short(passed + wrong)}", "wrong", tooltip=tooltip)
    if passed:
        return Text(f"✓ {_short(passed)}", "right", tooltip=tooltip)
    if counts.get("unsupported"):
        return Text("⊘", "unsupported", tooltip=tooltip)
    if counts.get("ambiguous"):
        return Text("?", "untried", tooltip=tooltip)
    return Text("·", "untried", tooltip="not tried")


def matrix(report: Report) -> dict[str, dict[str, list[Text]]]:
    """By op and then by feature, a mark for each target. Features that no target met are left out."""
    marks: dict[str, dict[str, list[Text]]] = {}
    for op in sorted({op for target in report.targets for op in target.coverage}):
        by_target = [target.coverage.get(op, {}) for target in report.targets]
        marks[op] = {
            feature: [_mark(counts.get(feature, {})) for counts in by_target]
            for feature in COLUMNS
            if any(feature in counts for counts in by_target)
        }
    return marks


def _matrix_section(report: Report) -> Section:
    def table(heading: str, marks: dict[str, list[Text]]) -> Table:
        columns = [Column(heading), *(Column(target.spec) for target in report.targets)]
        return Table(columns, [TableRow([Text(name), *row]) for name, row in marks.items()], style="matrix")

    legend = [
        Text("✓ right", "right"),
        Text(" in every case judged, "),
        Text("✗ wrong", "wrong"),
        Text(" in so many of the cases judged, "),
        Text("⊘ unsupported", "unsupported"),
        Text(", "),
        Text("? only ambiguous cases", "untried"),
        Text(", "),
        Text("· not tried", "untried"),
        Text("."),
    ]
    by_op = matrix(report)
    overview = {op: by_feature[_WHOLE_OP] for op, by_feature in by_op.items() if _WHOLE_OP in by_feature}
    contents: list[Content] = [Paragraph(legend), table("Op", overview)]
    for op, by_feature in by_op.items():
        if len(by_feature) > 1:
            label = [Text(op, "strong"), Text(" by feature", "soft")]
            contents.append(Collapsible(label, [table("Feature", by_feature)]))
    explanation = (
        "A wrong case counts against every feature that it has. "
        "A finding's trigger says which of them matter."
    )
    return Section("Ops and features", "matrix", contents, explanation)


# Divergences

_Sides = dict[str, list[str]]
"""By each reading of an ambiguity, the targets that take it."""


class Divergence(NamedTuple):
    """One ambiguity of the spec, and how the targets read it."""

    name: str
    meaning: str
    sides: dict[str, _Sides]
    """By where it arises, such as "MaxPool". An empty key stands for the ambiguity in general."""
    split: bool
    """The targets do not all read it alike."""


def divergences(report: Report) -> list[Divergence]:
    """Groups the report's readings by ambiguity. Those on which the targets differ come first."""
    groups: dict[str, dict[str, _Sides]] = defaultdict(dict)
    for key, side_by_target in report.divergences.items():
        name, _, where = key.partition(" ")  # A key is "NAME" or "NAME (WHERE)".
        sides = groups[name].setdefault(where.strip("()"), {})
        for spec, side in side_by_target.items():
            sides.setdefault(side, []).append(spec)
    found = [
        Divergence(name, AMBIGUITIES.get(name, ""), group, _is_split(group)) for name, group in groups.items()
    ]
    return sorted(found, key=lambda divergence: not divergence.split)


def _is_split(group: dict[str, _Sides]) -> bool:
    if any(len(sides) > 1 for sides in group.values()):
        return True
    # A target that raises is listed under the ambiguity in general, apart from those that answer for an op.
    raising = {spec for specs in group.get("", {}).values() for spec in specs}
    everyone = {spec for sides in group.values() for specs in sides.values() for spec in specs}
    return bool(raising) and raising != everyone


def _divergences_section(report: Report) -> Section:
    contents = []
    for divergence in divergences(report):
        tag = Text("targets differ", "split") if divergence.split else Text("no difference seen", "known")
        label = [tag, Text(f" {divergence.name} ", "strong"), Text(divergence.meaning, "soft")]
        rows = [
            TableRow([Text(where or "in general"), Text(side), Text(", ".join(specs))])
            for where, sides in divergence.sides.items()
            for side, specs in sides.items()
        ]
        table = Table([Column("Where"), Column("Reading"), Column("Targets")], rows)
        contents.append(Collapsible(label, [table]))
    explanation = (
        "Here the spec permits several answers, so no target is accused. "
        "A model that depends on one is not portable."
    )
    return Section("Divergences", "divergences", contents, explanation, if_empty="No target took a side.")


# What was not tested


def _untested_section(report: Report) -> Section:
    contents = [
        _untested_of(target)
        for target in report.targets
        if target.unsupported or target.watched or target.paths
    ]
    explanation = "A case that a target declines, or that an optimizer leaves alone, shows nothing about it."
    return Section("What was not tested", "untested", contents, explanation, "No target declined a case.")


def _untested_of(target: TargetReport) -> Collapsible:
    """What one target declined, which of its passes fired, and which of its code the cases reached."""
    fired = sorted(name for name, fired in target.passes_fired.items() if fired)
    idle = idle_passes(target)
    facts = [f"declined {counted(target.unsupported, 'case')}"]
    if target.watched:
        share = target.changed / target.watched
        facts.append(f"changed {target.changed:,} of {counted(target.watched, 'graph')} ({share:.0%})")
    if target.passes_fired:
        facts.append(f"{len(idle)} of {len(target.passes_fired)} passes never fired")

    contents: list[Content] = []
    for heading, names in (("Fired: ", fired), ("Never fired: ", idle)):
        if names:
            contents.append(Paragraph([Text(heading), Text(", ".join(names), "code")]))
    if target.paths:
        rarest_first = sorted(target.paths.items(), key=lambda item: item[1])
        rows = [TableRow([Text(path, "code"), number(cases)]) for path, cases in rarest_first]
        contents.append(Table([Column("Rewrite or kernel"), Column("Cases", numeric=True)], rows))
    return Collapsible([Text(f"{target.spec} ", "strong"), Text(" · ".join(facts), "soft")], contents)


# Combinations reached


class PairReach(NamedTuple):
    """Which pairs of features the judged cases had. A pair is named "first + second"."""

    counts: dict[str, int]
    """By pair, the judged cases of all targets. Pairs of alternatives, such as two ranks, are absent."""
    reached: int
    """The number of pairs that some judged case had."""
    missed: dict[str, list[str]]
    """By target, the pairs that only other targets reached."""


def reach(report: Report) -> PairReach:
    """Adds up the targets' counts of pairs of features."""
    total: Counter[str] = Counter()
    for target in report.targets:
        total.update(target.pairs)
    counts = {}
    for first, second in combinations(_FEATURES, 2):
        if not any({first, second} <= group for group in ALTERNATIVES):
            pair = f"{first} + {second}"
            counts[pair] = total[pair]
    reached = [pair for pair, count in counts.items() if count]
    missed = {
        target.spec: [pair for pair in reached if pair not in target.pairs] for target in report.targets
    }
    return PairReach(counts, len(reached), missed)


def _pairs_table(counts: dict[str, int]) -> Table:
    """A triangle, with a cell for each pair of features."""
    firsts = _FEATURES[:-1]
    rows = []
    for second in _FEATURES[1:]:
        cells = [Text(second)]
        for first in firsts:
            pair = f"{first} + {second}"
            if pair in counts:
                cells.append(
                    Text(_short(counts[pair]), "right" if counts[pair] else "unsupported", tooltip=pair)
                )
            else:
                cells.append(Text(""))
        rows.append(TableRow(cells))
    return Table([Column(""), *(Column(first) for first in firsts)], rows, style="pairs")


def _reach_section(report: Report) -> Section:
    pairs = reach(report)
    contents: list[Content] = [_pairs_table(pairs.counts)]
    for spec, missed in pairs.missed.items():
        summary = f" was judged on {pairs.reached - len(missed)} of those {pairs.reached} pairs"
        listed = sentence(f"Not on: {'; '.join(missed) or 'none'}.")
        contents.append(Collapsible([Text(spec, "strong"), Text(summary, "soft")], [listed]))
    explanation = (
        f"The cases that were judged reached {pairs.reached} of {len(pairs.counts)} pairs of features. The "
        "table counts, over all targets, the judged cases that had both. A 0 was never judged; some such "
        "pairs cannot occur in one op. Alternatives, such as two ranks, are left blank."
    )
    return Section("Combinations reached", "reach", contents, explanation)
