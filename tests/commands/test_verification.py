"""The cases by which a fix is verified."""

import pickle

import numpy as np
import pytest
from msgspec.structs import replace

from padfuzz.campaign.changes import way_of
from padfuzz.campaign.replays import CASES_TO_VERIFY_A_FIX, Stored
from padfuzz.campaign.session import TargetSession
from padfuzz.campaign.shared_count import SharedCount
from padfuzz.campaign.verification import Verifier
from padfuzz.judge.verdict import Kind
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.triage.evidence import Unsteady
from padfuzz.triage.trigger import StepTrigger, Trigger

HEAD = '<ir_version: 9, opset_import: ["" : 19]>'
CONV = "g (float[1,1,3] x) => (float[1,1,3] y) <float[1,1,3] w = {1,2,4}> { y = Conv<pads=[1,1]>(x, w) }"
SETUP = """
import numpy as np
from onnx import helper

def padded_conv(model, inputs):
    '''The attributes of a lone Conv that pads.'''
    node, *others = model.graph.node
    if others or node.op_type != "Conv":
        return None
    attrs = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    weights = {t.name: t.dims for t in model.graph.initializer}.get(node.input[1], [1, 1, 1])
    same = attrs.get("auto_pad", b"").startswith(b"SAME") and max(weights[2:]) > 1
    return attrs if any(attrs.get("pads", [])) or (same and max(attrs.get("strides", [1])) == 1) else None
"""
FAULT = """
attrs = padded_conv(model, inputs)
if attrs and {}:
    return [np.concatenate([y, y], axis=-1) for y in right(model, inputs)]
"""


@pytest.mark.campaign
def test_a_fix_that_misses_another_form_or_special_data_is_seen(command, with_body, started, tmp_path):
    # The example's kernel shrinks to 1, at which SAME pads nothing. So the trigger never saw auto_pad.
    with_body(FAULT.format("True"), SETUP)
    (tmp_path / "conv.onnxtxt").write_text(f"{HEAD} {CONV}")
    command("repro conv.onnxtxt --target target.py")
    (entry,) = Corpus(tmp_path / "corpus").entries()

    def verified(still_wrong):
        target = started(with_body(FAULT.format(still_wrong), SETUP))
        return Verifier(target, Stored.of(entry)).run([], lambda mismatch: True)

    assert verified("'pads' not in attrs") is None
    assert verified("any(np.isneginf(x).any() for x in inputs.values())") is None
    assert verified("False").right >= CASES_TO_VERIFY_A_FIX


@pytest.fixture
def entry():
    return Corpus(SHIPPED).get("57fe8715")


def test_a_fix_must_cover_each_way_to_a_finding(entry, started, with_body):
    target = started(with_body("if 'Resize' in ops: return [y + 1 for y in right(model, inputs)]"))
    entry.finding.ways = [way_of(Corpus(SHIPPED).get("6f5e6c73"))]
    seen = []
    assert Verifier(target, Stored.of(entry)).run([], lambda mismatch: not seen.append(mismatch)) is None
    assert [step.op for step in seen[0].trial.plan.steps] == ["Resize"]


@pytest.mark.parametrize("fails", ["'Resize' in ops", "'MaxPool' in ops and len(inputs['x']) == 2"])
def test_a_verification_goes_on_at_the_mismatch_that_stopped_it(entry, started, with_body, tmp_path, fails):
    body = f"if {fails}: return [np.stack([y, y]) for y in right(model, inputs)]"
    target = started(with_body(body, "import numpy as np"))
    entry.finding.ways = [way_of(Corpus(SHIPPED).get("6f5e6c73"))]
    at_once = []
    before = target.worker.jobs_done
    expected = Verifier(target, Stored.of(entry)).run([], at_once.append)
    jobs = target.worker.jobs_done - before

    verifier = Verifier(target, Stored.of(entry))
    before = target.worker.jobs_done
    assert verifier.run([], lambda mismatch: True) is None
    resumed = []
    progress = SharedCount(tmp_path / "count")
    assert verifier.run([], resumed.append, progress) == expected
    assert [each.trial.model for each in resumed] == [each.trial.model for each in at_once]
    assert progress.value == expected.right
    assert target.worker.jobs_done - before <= jobs + 1  # At most that mismatch was judged twice.


@pytest.mark.parametrize(("trusted_calls", "shares_requests"), [(None, True), (1000, False)])
def test_cases_share_requests_and_no_more_are_sent_than_it_takes(
    entry, started, with_body, monkeypatch, trusted_calls, shares_requests
):
    target, sizes = started(with_body("")), []
    target.trusted_calls = trusted_calls
    entry.finding.ways = []
    judge_each = target.judge_each

    def counted(trials, passes=None):
        sizes.append(len(trials))
        return judge_each(trials, passes)

    monkeypatch.setattr(target, "judge_each", counted)
    verification = Verifier(target, Stored.of(entry)).run([], lambda mismatch: True)
    assert verification.right == CASES_TO_VERIFY_A_FIX
    assert sizes[0] == 1 and (len(sizes) < sum(sizes) / 10) == shares_requests


@pytest.mark.parametrize(("failed", "right"), [(1, 0), (2, CASES_TO_VERIFY_A_FIX)])
def test_no_case_is_spent_on_a_fault_that_is_too_rare_to_be_called_fixed(
    entry, started, with_body, failed, right
):
    target = started(with_body(""))
    entry.finding.unsteady = Unsteady(failed=failed, calls=61)
    before = target.worker.jobs_done
    assert Verifier(target, Stored.of(entry)).run([], lambda mismatch: True).right == right
    assert (target.worker.jobs_done == before) == (right == 0)


def test_a_paused_verification_serves_only_its_own_entry_and_only_once(entry, started, with_body):
    session = TargetSession(started(with_body("")))
    stored = Stored.of(entry)
    paused = session.paused_verifier = session.verifier_for(stored)
    assert session.verifier_for(pickle.loads(pickle.dumps(stored))) is paused
    assert session.verifier_for(stored) is not paused

    session.paused_verifier = paused
    with_further_way = replace(entry.finding, ways=[way_of(Corpus(SHIPPED).get("6f5e6c73"))])
    assert session.verifier_for(stored._replace(finding=with_further_way)) is not paused


def test_cases_that_are_not_answered_do_not_count(entry, started, with_body, monkeypatch):
    monkeypatch.setattr("padfuzz.campaign.verification._MOST_SENT", 2 * CASES_TO_VERIFY_A_FIX)
    target = started(with_body("if 'MaxPool' in ops and len(ops) == 1: raise NotImplementedError"))
    declined = Verifier(target, Stored.of(entry)).run([], lambda mismatch: False)
    assert declined.right < CASES_TO_VERIFY_A_FIX < declined.declined
    hang = replace(
        entry.finding, kind=Kind.HANG, misreading=None, trigger=Trigger(steps=[StepTrigger(ops=["MaxPool"])])
    )
    assert Verifier(target, Stored.of(entry)).run([hang], lambda mismatch: False).right == 0


@pytest.mark.parametrize(("spoils", "right"), [(False, CASES_TO_VERIFY_A_FIX), (True, 0)])
def test_an_example_without_a_plan_is_tried_with_other_data(
    entry, started, with_body, trial_of, spoils, right
):
    trial = trial_of("g (float[6] x) => (float[6] y) { y = Relu(x) }", np.arange(6))
    body = f"if {spoils} and ops == ['Relu'] and inputs['x'].min() < 0: return [inputs['x']]"
    stored = Stored(entry.finding, trial.model, trial.case.inputs)  # Its trigger is not in this graph.
    assert Verifier(started(with_body(body)), stored).run([], lambda mismatch: True).right == right


def test_an_entry_whose_case_has_become_slow_is_no_hang(command, with_body):
    fault = "if 'Pad' in ops: raise IndexError('the table of offsets is corrupt')"
    with_body(fault)
    assert command("run --target target.py --pattern pad --cases 5 --seed 1 --jobs 1").status == 1
    with_body(f"if 'Pad' in ops: time.sleep(1.2)\n{fault}")
    result = command("replay --target target.py --own --jobs 1 --json")
    assert (result.status, [line["status"] for line in result.findings]) == (0, ["known"])
