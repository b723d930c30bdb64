"""A queue's tasks, run one by one in this process on cases that are built by hand."""

import pickle
import uuid
from collections import Counter

import msgspec
import pytest

from padfuzz.campaign.conclusions import close
from padfuzz.campaign.report import Report, Tally
from padfuzz.campaign.schedule.pacing import Clock
from padfuzz.campaign.schedule.queue import TargetQueue
from padfuzz.campaign.schedule.waiting import WaitingMismatches
from padfuzz.campaign.session import close_sessions
from padfuzz.campaign.sources import Cases, Listed
from padfuzz.campaign.tasks import Check, Explain, Screen, Setup, Start, Verify
from padfuzz.campaign.tasks.cases import FailedCase
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.commands.merge import merge
from padfuzz.commands.run import Shard
from padfuzz.environments.spec import parse
from padfuzz.judge.verdict import Kind, Status, Verdict, mismatch
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.store.corpus import Corpus
from padfuzz.triage.reduce import Keep

WRONG_WITH_CEIL_MODE = """
    if any(a.name == "ceil_mode" and a.i for node in model.graph.node for a in node.attribute):
        if {raises}:
            raise ValueError("the buffer is too short for this many windows")
        return [(y + 7).astype(y.dtype) for y in right(model, inputs)]
"""


def pool(op="MaxPool", batch=1, size=5, ceil_mode=1):
    attrs = {"kernel_shape": (2,), "strides": (2,), "ceil_mode": ceil_mode}
    return Plan(19, {"x": Tensor((batch, 1, size), "float32")}, (Step(op, ("x",), ("y",), attrs),), ("y",))


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


class Driver:
    """Does the engine's work for one target. Tasks and results are pickled, as on their way to a job."""

    def __init__(self, path, folder):
        spec, corpus = parse(str(path)), Corpus(folder)
        corpus.prepare()
        self.tracker = FindingTracker(corpus, corpus.entries(), spec)
        self.queue = TargetQueue(self.tracker, Listed([]), range(0), skips_known=False, skips_refused=False)
        self.setup = Setup(uuid.uuid4().hex, (spec,))
        self.task_types = []
        self.do(self.queue.start_task())

    def do(self, task):
        self.task_types.append(type(task))
        self.queue.take(task, through_pickle(through_pickle(task).run(self.setup)))

    def finish(self):
        """Does all the tasks that there are, and returns the findings."""
        while task := self.queue.next_task():
            self.do(task)
        self.queue.close()
        return list(self.tracker.lines.values())


@pytest.fixture
def driver(with_body, tmp_path):
    """Starts a runtime that has this body, and gives it these numbered plans."""

    def start(body, plans, folder=tmp_path / "corpus"):
        started = Driver(with_body(body), folder)
        started.queue.add_cases(Cases.given(plans))
        return started

    yield start
    close_sessions()


def test_given_plans_are_screened_and_a_mismatch_is_never_drawn_again(driver, monkeypatch):
    asked, case = Counter(), Listed.case

    def counting(source, number, max_opset):
        asked[number] += 1
        return case(source, number, max_opset)

    monkeypatch.setattr(Listed, "case", counting)
    plans = {700: pool(ceil_mode=0), 41: pool(), 9000: pool(size=7)}
    run = driver(WRONG_WITH_CEIL_MODE.format(raises=False), plans)
    (line,) = run.finish()
    assert (line.hits, line.first_case) == (2, 42)
    assert (run.queue.report.passed, run.queue.report.mismatched) == (1, 2)
    assert run.task_types[:3] == [Start, Screen, Explain] and asked == dict.fromkeys(plans, 1)

    fixed = driver("pass", {})
    assert [line.status for line in fixed.finish()] == ["fixed"] and fixed.task_types == [Start, Verify]


def test_a_task_that_is_given_back_loses_no_case_and_a_closing_run_only_checks(driver):
    run = driver(WRONG_WITH_CEIL_MODE.format(raises=False), {0: pool(), 1: pool(size=7)})
    queue = run.queue
    queue.give_back(queue.next_task())
    run.do(queue.next_task())
    queue.give_back(queue.next_task())
    assert sorted(case.number for case in queue.waiting) == [0, 1]
    queue.clock = Clock(whole=60, left=0)
    (line,) = run.finish()
    assert run.task_types == [Start, Screen, Check] and line.hits == 2 and not queue.waiting


@pytest.mark.parametrize("batches", [(1, 2), (2, 1)])
def test_shards_that_each_see_one_symptom_of_a_fault_lose_neither(driver, tmp_path, batches):
    """The first shard's only case raises and the second one's gives wrong values, or the other way round."""
    body = WRONG_WITH_CEIL_MODE.format(raises="len(inputs['x']) > 1")
    plans = [pool(batch=batch) for batch in batches]
    whole = driver(body, dict(enumerate(plans)), tmp_path / "whole").finish()
    folders = []
    for shard in (Shard(1, 2), Shard(2, 2)):
        folders.append(folder := tmp_path / str(shard.number))
        run = driver(body, {number: plans[number] for number in shard.indices(2)}, folder / "corpus")
        report = Report(
            command="run", shards=shard.labels(), findings=run.finish(), targets=[run.queue.report]
        )
        (folder / "report.json").write_bytes(msgspec.json.encode(close(report)))
    merged = merge(folders, Corpus(tmp_path / "merged")).findings

    for name, lines in (("whole", whole), ("merged", merged)):
        kinds = {kind for entry in Corpus(tmp_path / name).entries() for kind in entry.finding.kinds}
        assert kinds == {Kind.WRONG_VALUE, Kind.ERROR}
        assert sum(line.hits for line in lines) == 2
    assert min(line.severity.rank for line in merged) == min(line.severity.rank for line in whole)


def waiting(*ops, kind=Kind.WRONG_SHAPE):
    """Waiting mismatches with these ops, numbered from 0."""
    verdict = mismatch(kind, "wrong")
    cases = [FailedCase(number, pool(op), Keep(), verdict) for number, op in enumerate(ops)]
    mismatches = WaitingMismatches()
    mismatches.add_last(cases)
    return mismatches, cases


def numbers(cases):
    return [case.number for case in cases]


def test_groups_of_similar_mismatches_take_turns_and_one_that_was_cut_off_goes_last():
    mismatches, cases = waiting("MaxPool", "MaxPool", "MaxPool", "LpPool", "LpPool", "AveragePool")
    mismatches.sort_for_variety()
    assert numbers(mismatches) == [0, 3, 5, 1, 4, 2]
    mismatches.note_explained([cases[3]])
    mismatches.postpone_group(cases[0])
    mismatches.sort_for_variety()
    assert numbers(mismatches) == [5, 3, 4, 0, 1, 2]


def test_the_largest_group_goes_first_and_wrong_values_get_four_mismatches_a_turn():
    mismatches, _ = waiting("LpPool", *["MaxPool"] * 5, kind=Kind.WRONG_VALUE)
    mismatches.sort_for_variety()
    assert numbers(mismatches) == [1, 2, 3, 4, 0, 5]


def test_a_checked_mismatch_is_checked_again_once_there_is_a_further_cause():
    mismatches, cases = waiting("MaxPool", "LpPool")
    mismatches.note_checked(cases[:1])
    assert numbers(mismatches.unchecked()) == [1]
    mismatches.forget_checks()
    assert numbers(mismatches.unchecked()) == [0, 1]


def test_an_undecided_verdict_that_is_taken_back_leaves_no_count():
    tally, verdict = Tally(), Verdict(Status.AMBIGUOUS, undecided=True)
    tally.count(verdict)
    assert tally != Tally()
    tally.take_back(verdict)
    assert tally == Tally()
