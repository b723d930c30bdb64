"""How a run spends a target's time, and what it saves before it has explained."""

import math
import threading

import pytest

from padfuzz.campaign.engine import Options
from padfuzz.campaign.report import Tally
from padfuzz.campaign.schedule.pacing import Clock, Pacing
from padfuzz.campaign.sources import Drawn
from padfuzz.commands.run import Shard, fuzz
from padfuzz.environments.spec import parse
from padfuzz.store.corpus import Corpus

SLOW_AND_WRONG = """
time.sleep(0.03)
if 'LpPool' in ops:
    return [y + 1 for y in right(model, inputs)]
"""


def test_triage_has_at_most_half_of_the_time_however_much_there_is_to_explain():
    for turn in (0.1, 3.0, 20.0):
        pacing, spent = Pacing(parse("sofie").info), Tally()
        while (left := 200 - spent.seconds) > 0:
            explains = pacing.may_explain(left)
            task = Tally(seconds=turn, explaining_seconds=turn) if explains else Tally(seconds=0.5, cases=4)
            pacing.note(task, left)
            spent.add(task)
        assert 0.35 * spent.seconds < spent.explaining_seconds <= 0.5 * spent.seconds


def test_turns_that_find_causes_get_more_of_the_time_and_still_leave_some_to_drawing():
    pacing, spent = Pacing(parse("onnxscript").info), Tally()
    while (left := 200 - spent.seconds) > 0:
        explains = pacing.may_explain(left)
        task = Tally(seconds=2, explaining_seconds=2) if explains else Tally(seconds=0.5, cases=4)
        pacing.note(task, left)
        pacing.note_finding(task)
        spent.add(task)
    assert 0.7 * spent.seconds < spent.explaining_seconds < 0.8 * spent.seconds


def test_a_timed_run_draws_before_it_verifies_fixes_and_then_does_both_in_turn():
    pacing, clock, tasks = Pacing(parse("onnxscript").info), Clock(whole=600, left=600), ""
    for _ in range(13):
        if pacing.may_verify(clock):
            pacing.note_verification(Tally(seconds=3))
            tasks += "v"
        else:
            pacing.note(Tally(seconds=1, cases=100), 600)
            tasks += "d"
    assert tasks == "dddddvdddvddd"


@pytest.mark.campaign
def test_a_mismatch_that_outlasts_its_turn_stays_saved_and_the_run_goes_on(with_body, tmp_path, monkeypatch):
    monkeypatch.setattr(Pacing, "turn", lambda *_: 0.5)
    corpus, specs = Corpus(tmp_path / "corpus"), [parse(str(with_body(SLOW_AND_WRONG)))]
    stop, cases_when_saved = threading.Event(), math.inf
    options = Options(seconds=3600, stop=stop)  # Only a run with a time limit has turns. It is never reached.
    for report in fuzz(specs, corpus, Drawn(1, patterns=("core",)), None, Shard(), options):
        if report.findings:
            cases_when_saved = min(cases_when_saved, report.cases)
        if report.cases > cases_when_saved + 40:
            stop.set()
    assert stop.is_set() and report.exit_status == 1 and not report.targets[0].problem
    assert {finding.id for finding in report.findings} == {entry.finding.id for entry in corpus.entries()}
    assert sum(entry.finding.provisional for entry in corpus.entries()) == 1


def test_a_compiler_gets_long_tasks_but_none_that_the_end_would_cut_off():
    sizes = []
    for name, left in (("tvm", math.inf), ("iree", math.inf), ("iree", 4)):
        pacing = Pacing(parse(name).info)
        for _ in range(10):
            pacing.note(Tally(cases=pacing.size, seconds=pacing.size / 16), left)
        sizes.append(pacing.size)
    assert sizes == [8, 192, 32]


@pytest.mark.campaign
def test_a_slow_target_s_fault_is_saved_at_once_and_then_replaced_by_its_explanation(with_body, tmp_path):
    corpus, seen = Corpus(tmp_path / "corpus"), {}
    specs, source = [parse(str(with_body(SLOW_AND_WRONG)))], Drawn(1, ops=("LpPool",), patterns=("core",))
    for report in fuzz(specs, corpus, source, 12, Shard(), Options()):
        seen |= {entry.finding.id: entry.finding.provisional for entry in corpus.entries()}
        assert {finding.id for finding in report.findings} == {e.finding.id for e in corpus.entries()}
    assert list(seen.values()) == [True, False]
    ((entry,), (line,)) = corpus.entries(), report.findings
    assert entry.finding.trigger.ops == ["LpPool"] and not entry.finding.provisional
    assert line.status == "new" and line.hits == report.targets[0].mismatched
    assert 0 < report.targets[0].explaining_seconds < report.targets[0].seconds


@pytest.mark.campaign
def test_a_known_fault_of_a_slow_target_is_not_saved_again(with_body, tmp_path):
    corpus, specs = Corpus(tmp_path / "corpus"), [parse(str(with_body(SLOW_AND_WRONG)))]
    for seed in (1, 2):
        source = Drawn(seed, ops=("LpPool",), patterns=("core",))
        statuses = {
            f.status
            for report in fuzz(specs, corpus, source, 10, Shard(), Options())
            for f in report.findings
        }
    assert statuses == {"known"}
