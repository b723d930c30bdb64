"""The report files and the terminal's summary, made from the stored report of a run on onnxoptimizer."""

import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from padfuzz.audit.report import ModelReport
from padfuzz.campaign.report import Comparison, FindingReport, Report, TargetReport
from padfuzz.reports import coverage, terminal, write_reports
from padfuzz.reports.figure import picture
from padfuzz.store.entry import Entry

STORED = Path(__file__).parents[1] / "compatibility/format_2"
HOSTILE = '<script>go()</script> ]]> a|b **c** _d_ `e` [f](javascript:go()) &lt; "g" \\ ~~h~~'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(tmp_path, monkeypatch):
    """The report, in a current folder that has the entries of its findings."""
    report = msgspec.json.decode((STORED / "report.json").read_bytes(), type=Report)
    for finding in report.findings:
        shutil.copytree(STORED / finding.path, tmp_path / finding.path)
    monkeypatch.chdir(tmp_path)
    return report


def written(report):
    write_reports(report, Path("out"))
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    summary = markdown.render(Path("out/summary.md").read_text())
    return (
        Page(Path("out/report.html").read_text()),
        Page(summary),
        ElementTree.parse("out/junit.xml").getroot(),
    )


def test_every_file_has_the_finding(report):
    finding = report.findings[0]
    written(report)
    for name in ("report.json", "junit.xml", "summary.md", "report.html"):
        assert finding.id in Path("out", name).read_text()
    html = Path("out/report.html").read_text()
    page = Page(html)
    assert all(text in page.text for text in (finding.explanation, finding.rule, "Graph after", "Actual y"))
    assert 'class="window"' in html and "✗ " in page.text
    assert "script" not in page.tags and all(link.startswith("#") for link in page.links)


def as_comparison(report):
    fields = msgspec.structs.asdict(report) | {"command": "compare", "targets": [*report.targets] * 2}
    fields["targets"][1] = replace(report.targets[0])
    lost = {"ops": "Pad→LpPool", "cases": 1234, "example": ""}
    changed = {"ambiguity": "last-window", "old": "kept", "new": "dropped", "cases": 7}
    more = {"broken": report.findings, "rewrites_lost": [lost], "corners_changed": [changed]}
    comparison = msgspec.convert(msgspec.to_builtins(fields | more), Comparison)
    return comparison, ["broken", "Pad→LpPool", "1,234", "last-window", "dropped", "1 rewrite lost"]


def as_audit(report):
    finding = report.findings[0]
    fault = {
        "nodes": [],
        "places": [[f"/layer{i}/Pad", f"/layer{i}/Pool"] for i in range(8)],
        "target": finding.spec,
        "finding": finding.id,
        "title": finding.title,
        "kind": finding.kind,
        "message": "it is off by one",
        "evidence": "reproduced",
        "error": None,
        "ruled_out_by": [],
        "workaround": "optimize(model, skip=['fold'])",
        "workaround_target": "t:-fold",
    }
    fault["nodes"] = [name for nodes in fault["places"] for name in nodes]
    unjudged = {"op": "Einsum", "reason": "no oracle", "nodes": 2}
    more = {"command": "audit", "model": "m.onnx", "nodes": 20, "affected": [fault], "unjudged": [unjudged]}
    audit = msgspec.convert(msgspec.to_builtins(report) | more, ModelReport)
    said = ["1 reproduced fault", "at /layer5/Pad → /layer5/Pool", "2 more locations", "2 Einsum (no oracle)"]
    return audit, [*said, fault["message"], fault["workaround"]]


def as_run(report):
    gap = {"spec": "t", "reason": "no such op at this opset", "ops": ["LpPool"], "cases": 9, "usual_cases": 4}
    run = msgspec.convert(msgspec.to_builtins(report) | {"gaps": [gap]}, Report)
    return run, ["no such op at this opset (LpPool)", "seed 1", "Unsupported"]


@pytest.mark.parametrize("convert", [as_run, as_comparison, as_audit])
def test_the_terminal_the_summary_and_the_page_say_the_same(report, convert, capsys):
    finding = report.findings[0]
    report.notices = ["One thing to know."]
    report, expected = convert(report)
    html, summary, _ = written(report)
    terminal.summarize(report, None)
    for text in (html.text, summary.text, capsys.readouterr().out):
        for said in (*expected, finding.id, finding.title, "One thing to know."):
            assert said in text
    if convert is as_audit:
        assert "/layer7/Pool" in html.text and "/layer7/Pool" not in summary.text


def test_control_characters_do_not_reach_the_terminal(report, capsys):
    text = "a\x1b[2Jb [red]c[/red]"
    report.targets[0].version = text
    report.findings = [replace(report.findings[0], title=text, remark=text)]
    report.notices = [text]
    terminal.summarize(report, None)
    assert capsys.readouterr().out.count("a?[2Jb [red]c[/red]") == 4


def test_junit_fails_only_what_is_new(report):
    finding, (target,) = report.findings[0], report.targets
    report.findings = [replace(finding, id=s, status=s) for s in ("new", "regressed", "known", "fixed")]
    report.targets += [
        replace(target, spec="clean"),
        replace(target, spec="broken", problem="It is missing."),
    ]
    root = written(report)[2]
    outcomes = {
        (case.get("classname"), case.get("name").split()[0]): [child.tag for child in case]
        for case in root.iter("testcase")
    }
    assert outcomes == {
        (target.spec, "can"): [],
        (target.spec, "new"): ["failure"],
        (target.spec, "regressed"): ["failure"],
        (target.spec, "known"): ["skipped"],
        (target.spec, "fixed"): [],
        ("clean", "can"): [],
        ("broken", "can"): ["error"],
    }
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["7", "2", "1", None]
    assert root.find("testsuite").get("skipped") == "1"


@pytest.mark.parametrize(
    ("status", "problem", "verdict"),
    [
        ("known", "", "Nothing new"),
        ("new", "", "1 new finding"),
        ("regressed", "", "1 regression"),
        ("known", "It hung.", "1 target could not be tested in full"),
    ],
)
def test_the_verdict_comes_first(report, status, problem, verdict):
    report.findings, report.targets[0].problem = [replace(report.findings[0], status=status)], problem
    html, summary, _ = written(report)
    assert html.text.strip().splitlines()[0] == f"padfuzz: {verdict}"
    assert summary.text.splitlines()[1].startswith(f"{verdict}. ")


def test_the_summary_shows_each_target_before_it_folds_the_rest_away(report):
    finding = report.findings[0]
    report.findings = [replace(finding, id=f"busy{i}x", spec="busy") for i in range(40)]
    report.findings += [replace(finding, id="lone"), replace(finding, id="old", status="known")]
    report.statement = "All 12 cases are right."
    assert report.statement in written(report)[1].text
    text = Path("out/summary.md").read_text()
    assert all(text.count(f"| {f.id} |") == 1 for f in report.findings)
    in_view = re.sub(r"(?s)<details>.*?</details>", "", text)
    assert "| lone |" in in_view and "| old |" not in in_view and len(in_view.splitlines()) < 40


def test_the_summary_holds_no_absolute_path(report):
    report.targets[0].spec = report.findings[0].spec = "/home/secret/planted.py"
    report.notices = ["cmd:/opt/secret/tool and tvm@/opt/secret/python: MaxPool/LpPool, shard 1/2."]
    text = written(report)[1].text
    assert "secret" not in text
    assert "planted.py" in text and "MaxPool/LpPool, shard 1/2" in text


def test_a_users_text_stays_text(report):
    text, (target,), finding = HOSTILE + "\x1b\x00\n# i", report.targets, report.findings[0]
    stored = Path(finding.path, "finding.json")
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"message": text, "graph_after": text}))
    target.spec = target.version = target.problem = report.statement = text
    target.refusals, target.passes_fired = {text: 1}, {text: False}
    report.notices, report.divergences = [text], {f"last-window {text}": {text: text}}
    fields = dict.fromkeys(("spec", "title", "explanation", "rule", "note"), text)
    links = ("javascript:go()", "https://example.org/>)<script>", "https://example.org/a_b?c=1")
    report.findings = [replace(finding, **fields, passes=[text], link=link) for link in links]
    html, summary, xml = written(report)
    for page in (html, summary):
        assert HOSTILE in page.text and "\x1b" not in page.text and page.tags.count("h1") == 1
        assert not {"script", "em", "s"} & set(page.tags)
        assert {link for link in page.links if not link.startswith("#")} == {links[-1]}
    # No text adds or removes a cell: there are three findings of six columns, and one target of fifteen.
    assert summary.tags.count("td") == 3 * 6 + 15
    assert xml.find("testsuite").get("name") == HOSTILE + "\n# i"


@pytest.mark.parametrize("damage", ["vanished", "unknown op"])
def test_a_bad_entry_costs_only_its_picture(report, damage):
    finding = report.findings[0]
    report.findings = [replace(finding, path="bad", title="The bad one"), finding]
    if damage == "unknown op":
        model = Path(shutil.copytree(finding.path, "bad"), "model.onnx")
        model.write_bytes(model.read_bytes().replace(b"MaxPool", b"MaxPoop"))
    page = written(report)[0]
    assert "The bad one" in page.text and "is damaged" in page.text and page.tags.count("figure") == 1


def test_a_report_with_nothing_in_it_does_not_read_as_a_pass(report):
    assert "No target was tested" in written(Report(command="run"))[0].text


def test_a_finding_is_a_whole_svg_file(report):
    root = ElementTree.fromstring(picture(Entry(Path(report.findings[0].path))))
    assert root.findall(".//{*}rect[@class='window']") and "Expected y" in list(root.itertext())


def test_the_matrix_tells_its_states_apart_without_colour():
    states = [
        {"passed": 5, "unsupported": 1},
        {"passed": 4, "mismatched": 1},
        {"unsupported": 2},
        {"ambiguous": 1},
    ]
    targets = [TargetReport(name="t", spec="t", coverage={"Conv": {"any": counts}}) for counts in states]
    report = Report(command="run", targets=[*targets, TargetReport(name="idle", spec="idle")])
    assert [mark.text for mark in coverage.matrix(report)["Conv"]["any"]] == ["✓ 5", "✗ 1/5", "⊘", "?", "·"]


def test_a_pair_that_only_another_target_reached_is_named():
    a = TargetReport(name="a", spec="a", pairs={"1-D + pads": 2, "2-D + SAME": 1})
    b = TargetReport(name="b", spec="b", pairs={"1-D + pads": 3})
    reach = coverage.reach(Report(command="run", targets=[a, b]))
    assert reach.missed == {"a": [], "b": ["2-D + SAME"]}
    assert (reach.reached, reach.counts["1-D + pads"], reach.counts["3-D + pads"]) == (2, 5, 0)
    assert "1-D + 2-D" not in reach.counts


def test_targets_differ_when_one_answers_and_another_refuses():
    taken = {
        "crop-order": {"a": "crop first", "b": "crop first"},
        "valid-ceil": {"a": "raises an error"},
        "valid-ceil (MaxPool)": {"b": "up"},
    }
    found = coverage.divergences(Report(command="run", divergences=taken))
    assert [(d.name, d.split) for d in found] == [("valid-ceil", True), ("crop-order", False)]
    assert all(d.meaning for d in found)


def test_every_json_key_is_documented():
    manual = (Path(__file__).parents[2] / "docs/reports.md").read_text()
    keys = {key for record in (Report, TargetReport, FindingReport) for key in record.__struct_fields__}
    assert not {key for key in keys if f"`{key}`" not in manual}
