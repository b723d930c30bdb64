"""Every mismatch ends as a finding or as exit 3, and so does a run that shows nothing."""

import dataclasses
import threading
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from padfuzz.campaign import filing, tasks
from padfuzz.campaign.closing import conclude_stored
from padfuzz.campaign.conclusions import close
from padfuzz.campaign.engine import Options
from padfuzz.campaign.replays import CASES_TO_VERIFY_A_FIX, Replay, Result, Verification
from padfuzz.campaign.report import Report, Tally, TargetReport
from padfuzz.campaign.schedule.pacing import Clock, Pacing
from padfuzz.campaign.schedule.queue import TargetQueue
from padfuzz.campaign.sources import Drawn
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.commands.replay import replay
from padfuzz.commands.run import Shard, fuzz
from padfuzz.environments.spec import Spec, parse
from padfuzz.judge.verdict import PASSED
from padfuzz.reports.junit import junit
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.targets.base import Role

PADS = Drawn(1, patterns=("pad",))
SHIFTS_MODES = """
    modes = {a.s.decode() for node in model.graph.node for a in node.attribute if a.name == "mode"}
    if modes & set(os.environ["MODES"].split()):
        return [(y + 1).astype(y.dtype) for y in right(model, inputs)]
"""
SPOILS_LARGE_MODELS = """
    if len(model.graph.output) > 2:
        *others, last = right(model, inputs)
        return [*others, (last + 1).astype(last.dtype)]
"""


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "corpus")


def run(target, corpus, cases=40):
    *_, report = fuzz([parse(str(target))], corpus, PADS, cases, Shard(), Options())
    return report


@pytest.mark.campaign
def test_mismatches_that_there_is_no_time_to_explain_are_checked_and_else_saved(
    with_body, corpus, monkeypatch
):
    target = with_body(SHIFTS_MODES)
    monkeypatch.setenv("MODES", "reflect")
    (known,) = run(target, corpus).findings
    # The time is up as soon as the cases are drawn, and none of it is for explaining.
    monkeypatch.setattr(TargetQueue, "_may_explain", False)
    monkeypatch.setattr(Clock, "is_closing", property(lambda _: not queues[0].todo))
    queues, start = [], TargetQueue.open
    monkeypatch.setattr(
        TargetQueue, "open", lambda queue, startup: (queues.append(queue), start(queue, startup))
    )
    report = run(target, corpus)
    assert report.exit_status == 0 and report.findings[0].hits == known.hits
    queues.clear()
    monkeypatch.setenv("MODES", "reflect edge")
    report = run(target, corpus)
    new, old = report.findings
    assert report.exit_status == 1 and (new.status, new.provisional) == ("new", True)
    assert old.hits == known.hits and new.hits == report.targets[0].mismatched - known.hits > 1
    monkeypatch.undo()
    monkeypatch.setenv("MODES", "reflect edge")
    (corpus.get(new.id).folder / "NOTES.md").write_text("mine")
    assert run(target, corpus).exit_status == 0
    heir = corpus.get(new.id)
    assert not heir.finding.provisional and (heir.folder / "NOTES.md").read_text() == "mine"


def test_drawing_stops_earlier_the_more_mismatches_wait():
    pacing = Pacing(parse("onnx-reference").info)
    pacing.note(Tally(cases=100, seconds=2, explaining_seconds=1), 60, settled=10)
    draws = [[pacing.may_draw(Clock(60, left), waiting) for left in (1, 10, 30)] for waiting in (0, 1000)]
    assert draws == [[False, True, True], [False, False, True]]


def test_mismatches_that_were_neither_checked_nor_saved_give_exit_3():
    target = TargetReport(name="a", spec="a", version="1", passed=5, mismatched=2, unexplained=2)
    assert close(Report(command="sweep", targets=[target])).exit_status == 3


@pytest.mark.parametrize("broken", ["padfuzz.triage.pipeline.learn_cause", "padfuzz.campaign.filing.add"])
@pytest.mark.campaign
def test_a_failure_of_padfuzz_s_own_saves_the_case_and_the_run_goes_on(
    with_body, corpus, monkeypatch, broken
):
    def overflow(*_, **__):
        raise OverflowError("-1 is out of bounds")

    monkeypatch.setenv("MODES", "reflect")
    monkeypatch.setattr(broken, overflow)
    report = run(with_body(SHIFTS_MODES), corpus, cases=20)
    ((target,), (line,), (entry,)) = report.targets, report.findings, corpus.entries()
    assert report.exit_status == 3 and "OverflowError" in target.problem and target.cases == 20
    assert line.hits == target.mismatched and entry.finding.provisional
    assert "OverflowError" in entry.finding.explanation


@pytest.mark.campaign
def test_a_wrong_answer_that_shows_only_in_a_batch_is_a_finding(with_body, corpus, monkeypatch):
    target = with_body(SPOILS_LARGE_MODELS)
    info = parse(str(target)).info
    monkeypatch.setattr(Spec, "info", property(lambda _: dataclasses.replace(info, batch=8)))
    report = run(target, corpus, cases=150)
    ((line,), (entry,)) = report.findings, corpus.entries()
    assert report.exit_status == 1 and line.hits == report.targets[0].mismatched > 0
    assert entry.finding.batched and len(entry.model.graph.output) == 3
    *_, again = replay([parse(str(target))], corpus, Options())
    assert [(f.id, f.status) for f in again.findings] == [(line.id, "known")] and again.exit_status == 0


@pytest.mark.campaign
def test_an_optimizer_that_changes_nothing_was_not_tested(command, tmp_path):
    (tmp_path / "idle.py").write_text("def optimize(model):\n    return model\n")
    result = command("run --target idle.py --cases 10 --jobs 1")
    assert result.status == 3 and "changed none of" in result.err
    assert ElementTree.parse(tmp_path / "reports/junit.xml").getroot().get("errors") == "1"


@pytest.mark.parametrize(("shards", "status"), [(["1/2"], 0), (["1/2", "2/2"], 3)])
def test_an_idle_optimizer_is_judged_on_all_shards_together(shards, status):
    target = TargetReport(name="a", spec="a", version="1", role=Role.OPTIMIZER, passed=5, watched=5)
    assert close(Report(command="run", shards=shards, targets=[target])).exit_status == status


@pytest.mark.campaign
def test_an_interrupted_replay_exits_3():
    stop, corpus = threading.Event(), Corpus(SHIPPED, read_only=True)
    for report in replay([parse("onnxruntime")], corpus, Options(stop=stop), only_own=True):
        if report.targets[0].version:
            stop.set()
    assert report.exit_status == 3 and "interrupted" in report.targets[0].problem
    assert ElementTree.fromstring(junit(report)).get("errors") == "1"


@pytest.mark.parametrize(
    ("right", "statuses"), [(0, []), (CASES_TO_VERIFY_A_FIX - 1, []), (CASES_TO_VERIFY_A_FIX, ["fixed"])]
)
def test_nothing_is_fixed_on_fewer_cases_than_promised(right, statuses):
    corpus = Corpus(SHIPPED, read_only=True)
    entry = corpus.get("3db83854")
    entry.finding = replace(entry.finding, passes_on=[])
    tracker = FindingTracker(corpus, [entry], parse("onnxoptimizer"))
    tracker.open(tasks.Startup("99", Role.OPTIMIZER, [Replay(Result.PASSES, PASSED)], 19))
    tracker.note_verification(entry.finding.id, Verification(right))
    conclude_stored(tracker)
    assert [line.status for line in tracker.lines.values()] == statuses
    assert any("not verified" in notice for notice in tracker.notices) is not bool(statuses)


@pytest.mark.parametrize(
    ("result", "id"),
    [(Result.DECLINED, "3db83854"), (Result.OUT_OF_REACH, "3db83854"), (Result.FAILS, "0ddba11d")],
)
def test_a_new_fault_is_not_known_for_having_the_id_of_a_stored_entry(result, id):
    corpus = Corpus(SHIPPED, read_only=True)
    entry = corpus.get("3db83854")
    entry.finding = replace(entry.finding, former_ids=["0ddba11d"], misreading="ignored-pads")
    tracker = FindingTracker(corpus, [entry], parse("onnxoptimizer"))
    tracker.open(tasks.Startup("99", Role.OPTIMIZER, [Replay(result, PASSED)], 19))
    files = {name: data for name, data in entry.files().items() if name != "finding.json"}
    new_id = filing.add(tracker, tasks.Discovery(0, replace(entry.finding, id=id, former_ids=[]), files))
    assert tracker.lines[new_id].status == "new" and new_id not in (id, "3db83854")
