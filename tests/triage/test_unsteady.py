"""Faults that come and go are findings, and do not spoil what is learnt of steady ones."""

import dataclasses

import pytest
from msgspec.structs import replace

from padfuzz.judge.verdict import Kind
from padfuzz.store.corpus import Corpus
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.evidence import Unsteady
from padfuzz.triage.probe import Prober
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_of
from padfuzz.triage.trigger import StepTrigger, Trigger
from padfuzz.triage.unlearnt import costly_hang, provisional

RUN = "run --target target.py --jobs 1 --json --seed 1 --cases"
WRONG = "return [y + 1 for y in right(model, inputs)]"


@pytest.mark.campaign
def test_one_call_in_ten_is_saved_with_its_rate_and_is_fixed_only_by_a_fix(command, with_body, tmp_path):
    with_body(f"if 'LpPool' in ops and os.urandom(1)[0] < 26: {WRONG}")
    result = command(f"{RUN} 300 --op LpPool")
    (finding,) = result.findings
    assert (result.status, finding["status"]) == (1, "new") and "sometimes" in finding["title"]
    assert 0.01 < finding["failed"] / finding["calls"] < 0.3
    assert finding["hits"] == result.json["targets"][0]["mismatched"]
    (entry,) = Corpus(tmp_path / "corpus").entries()
    assert entry.finding.trigger.ops == ["LpPool"] and not entry.finding.unsteady.stateful
    for _ in range(2):
        assert [f["status"] for f in command("replay --target target.py --json").findings] == ["known"]
    with_body("pass")
    assert [f["status"] for f in command("replay --target target.py --json").findings] == ["fixed"]


@pytest.mark.campaign
def test_state_is_named_and_a_steady_fault_beside_it_keeps_its_trigger(command, with_body):
    setup = "right, calls = plant('runtime', ['ceil-ignored']), []"
    with_body(f"calls.append(1)\nif len(calls) > 30: {WRONG}", setup)
    result = command(f"{RUN} 120 --op MaxPool")
    (steady,), (stateful,) = (
        [f for f in result.findings if bool(f["calls"]) == how] for how in (False, True)
    )
    assert "depend on earlier calls" in stateful["explanation"]
    assert "ceil_mode=1" in steady["explanation"]


@pytest.mark.campaign
def test_a_crash_after_heap_damage_names_the_call_that_did_it(command, with_body):
    body = "if damaged and 'LpPool' not in ops: os.abort()\nif 'LpPool' in ops: damaged.append(1)"
    with_body(body, "damaged = []")
    result = command(f"{RUN} 200")
    (finding,) = result.findings
    assert (result.status, finding["kind"]) == (1, "crash")
    assert "LpPool" in finding["explanation"].partition("after a call with")[2]
    assert [f["status"] for f in command("replay --target target.py --json").findings] == ["known"]


@pytest.mark.campaign
def test_one_wrong_answer_that_never_repeats_is_saved_and_stays_open(command, with_body):
    with_body(f"if 'LpPool' in ops and not os.path.exists('done'):\n    open('done', 'w')\n    {WRONG}")
    result = command(f"{RUN} 30 --op LpPool --opset 22")
    assert (result.status, [f["failed"] for f in result.findings]) == (1, [1])
    assert [f["status"] for f in command("replay --target target.py --json").findings] == ["known"]


@pytest.mark.campaign
def test_a_hang_whose_smaller_cases_are_only_slow_is_steady(command, with_body):
    with_body("if 'LpPool' in ops: time.sleep(600 if max(x.size for x in inputs.values()) > 1 else 0.3)")
    (finding,) = command(f"{RUN} 4 --op LpPool --timeout 1s").findings
    assert (finding["kind"], finding["calls"]) == ("hang", None) and "only slow" in finding["explanation"]
    assert " take over " in finding["title"]


@pytest.mark.campaign
def test_a_compilers_hang_is_explained_in_a_few_calls(started, with_body, node, tmp_path):
    log = tmp_path / "hangs"
    target = started(
        with_body(f"if 'LpPool' in ops: open({str(log)!r}, 'a').write('.'); time.sleep(600)"), 0.5
    )
    target.info = dataclasses.replace(target.info, slow=True, batch=8)
    prober = Prober(target, [])
    mismatch = prober.mismatch(node("LpPool", (2, 2, 6), kernel_shape=(2,)))
    cause, _ = cause_of(prober, mismatch, [], Keep())
    assert " take over " in cause.title and len(log.read_text()) < 20


@pytest.mark.campaign
def test_a_costly_hangs_title_has_only_what_it_was_seen_to_need(started, with_body, node):
    target = started(with_body("if not all(x.size for x in inputs.values()): time.sleep(600)"), 0.5)
    trial = node("LpPool", (0, 2, 6), kernel_shape=(2,), strides=(2,), ceil_mode=1)
    cause, _ = costly_hang(target, Prober(target, []).mismatch(trial), Keep())
    assert cause.title.endswith(" s with an empty input")


@pytest.mark.campaign
def test_one_timeout_accuses_nobody(command, with_body):
    with_body(
        "if 'LpPool' in ops and not os.path.exists('done'):\n    open('done', 'w')\n    time.sleep(600)"
    )
    result = command(f"{RUN} 30 --op LpPool --timeout 1s")
    assert (result.status, result.findings) == (0, [])


def test_a_rarer_fault_needs_more_right_answers():
    assert [Unsteady(failed=n, calls=200).enough_calls for n in (200, 20, 2)] == [14, 88, 917]


def calls_for(prober, trial, monkeypatch):
    """How often the prober asks its target about a case that fails."""
    asked, judge = [], prober.target.judge
    with monkeypatch.context() as patch:
        patch.setattr(prober.target, "judge", lambda trial: asked.append(trial) or judge(trial))
        prober.forget()
        assert prober.mismatch(trial)
    return len(asked)


def test_a_failure_is_repeated_only_as_often_as_an_unsteady_fault_could_account_for_it(
    prober_of, node, monkeypatch
):
    prober = prober_of("ceil-ignored")
    pool = node("MaxPool", (1, 1, 5), kernel_shape=(2,), strides=(2,), ceil_mode=1)
    cause, _ = provisional(prober.target, prober.mismatch(pool))

    def calls_beside(unsteady, op="MaxPool", kind=cause.kind):
        trigger = Trigger(steps=[StepTrigger(ops=[op])])
        prober.unsteady = [replace(cause, unsteady=unsteady, trigger=trigger, kind=kind)]
        return calls_for(prober, pool, monkeypatch)

    often, seldom = Unsteady(failed=100, calls=200), Unsteady(failed=1, calls=200)
    assert (calls_beside(often), calls_beside(seldom)) == (11, 3)
    assert calls_beside(often, op="Conv") == calls_beside(often, kind=Kind.CRASH) == 1
    assert calls_beside(replace(seldom, anywhere=True), op="Conv") == 3
    prober.unsteady = []
    with prober.doubting_all():
        assert calls_for(prober, pool, monkeypatch) == 11
    assert calls_for(prober, pool, monkeypatch) == 1


@pytest.mark.campaign
def test_a_second_unsteady_fault_does_not_pass_for_a_steady_one(command, with_body):
    with_body(f"""
        if 'LpPool' in ops and os.urandom(1)[0] < 64: {WRONG}
        if 'MaxPool' in ops and os.urandom(1)[0] < 64: raise ValueError('now and then')
    """)
    findings = command(f"{RUN} 100 --op LpPool --op MaxPool").findings
    assert {f["kind"] for f in findings} == {"wrong-value", "error"} and all(f["calls"] for f in findings)


def compiler_that_takes(seconds, started, with_body):
    """A target with a time limit of 0.2 s, whose time for an LpPool of n elements is this expression."""
    target = started(with_body(f"n = inputs['x'].size\nif 'LpPool' in ops: time.sleep({seconds})"), 0.2)
    target.info = dataclasses.replace(target.info, slow=True, batch=8)
    return target


@pytest.mark.campaign
def test_a_hang_is_not_reduced_to_the_edge_of_its_time_limit(started, with_body, node):
    target = compiler_that_takes("600 if n >= 24 else 0.3", started, with_body)
    prober = Prober(target, [])
    _, example = cause_of(prober, prober.mismatch(node("LpPool", (2, 2, 6), kernel_shape=(2,))), [], Keep())
    assert example.trial.case.inputs["x"].size >= 24


@pytest.mark.campaign
def test_a_case_that_merely_ends_late_is_no_hang(started, with_body, node):
    prober = Prober(compiler_that_takes("0.3", started, with_body), [])
    mismatch = prober.mismatch(node("LpPool", (2, 2, 6), kernel_shape=(2,)))
    assert mismatch.kind is Kind.HANG
    with pytest.raises(Flaky):
        cause_of(prober, mismatch, [], Keep())
