import numpy as np
import onnx
import pytest

from padfuzz.errors import InputError, TargetUnavailable
from padfuzz.interpreter.trial import Trial, from_plan, try_from_plan
from padfuzz.isolation.worker import Reply
from padfuzz.judge.batches import Batches
from padfuzz.judge.experience import RefusalStats, feature_values
from padfuzz.judge.outputs import judge_outputs
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.strategies._scope import Scope

LAST_WINDOW = (
    "g (float[1,1,2] x) => (float[?,?,?] y) { y = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(x) }"
)
RELU = "g (float[1] x) => (float[1] y) { y = Relu(x) }"


@pytest.mark.parametrize(
    ("misdeed", "kind"),
    [
        ("os.kill(os.getpid(), 11)", "crash"),
        ("os.abort()", "crash"),
        ("os._exit(0)", "crash"),
        ("time.sleep(600)", "hang"),
        ("__import__('signal').signal(14, 1); time.sleep(600)", "hang"),
        ("sys.exit(3)", "error"),
        ("print('noise'); raise ValueError('no')", "error"),
        ("return None", "error"),
    ],
)
def test_a_worker_outlives_its_targets_misdeeds(with_body, started, trial_of, misdeed, kind):
    target = started(with_body(f"if 'Relu' in ops: {misdeed}"))
    good, bad = trial_of(LAST_WINDOW, [[[1, 2]]], 22), trial_of(RELU, [1])
    with target.limited(1.0 if kind == "hang" else 30):
        assert [verdict.kind for verdict in target.judge_each([good, bad, good])] == [None, kind, None]


def test_a_memory_blow_up_is_a_crash(with_body, started, trial_of, monkeypatch):
    monkeypatch.setattr("padfuzz.isolation.worker.MEMORY_LIMIT", 500 << 20)
    target = started(with_body("if 'Relu' in ops: hoard = b'x' * (600 << 20); time.sleep(600)"), 60)
    verdict = target.judge(trial_of(RELU, [1]))
    assert verdict.kind == "crash" and "memory" in verdict.message


def test_a_renewed_worker_has_no_past(with_body, started, trial_of):
    target = started(with_body("seen.append(1)\nassert 'Relu' not in ops or len(seen) == 1", "seen = []"))
    assert target.judge(trial_of(RELU, [1])).failed
    target.worker.renew()
    assert not target.judge(trial_of(RELU, [1])).failed


def test_unsupported_is_counted_apart_with_its_reason(with_body, started, trial_of):
    verdict = started(with_body("if 'Relu' in ops: raise NotImplementedError('no Relu')")).judge(
        trial_of(RELU, [1])
    )
    assert (verdict.status, verdict.message) == ("unsupported", "no Relu")


@pytest.mark.parametrize(
    "body", ["raise RuntimeError('libfoo.so is missing')", "return [x + 1 for x in right(model, inputs)]"]
)
def test_a_broken_target_is_not_tested(with_body, started, body):
    with pytest.raises(TargetUnavailable, match="no known-good case"):
        started(with_body(body))


def test_the_kept_window_is_a_reading_until_opset_22_or_strict(with_faults, started, trial_of):
    target = started(with_faults("last-window-kept"))
    assert target.judge(trial_of(LAST_WINDOW, [[[1, 2]]], 19)).readings == (
        ("last-window (MaxPool)", "kept"),
    )
    assert target.judge(trial_of(LAST_WINDOW, [[[1, 2]]], 22)).kind == "wrong-shape"
    assert target.judge(trial_of(LAST_WINDOW, [[[1, 2]]], 19, strict=True)).kind == "wrong-shape"


def test_a_misspelt_pass_is_named(started):
    with pytest.raises(InputError, match="Did you mean 'fuse_pad_into_pool'"):
        started("onnxoptimizer:fuse_pad_into_pol")


@pytest.mark.pinned
def test_a_batch_gives_the_verdicts_that_its_cases_get_alone(started):
    target, scope = started("onnxruntime"), Scope()
    plans = [plan for i in range(600) if try_from_plan(plan := scope.seeded(2, i, target.max_opset))]
    alone = target.judge_each([from_plan(plan) for plan in plans])
    runnable = [i for i, verdict in enumerate(alone) if verdict.right or verdict.actual]
    together = Batches(target).judge([from_plan(plans[i]) for i in runnable])
    settled = {i: verdict for i, verdict in zip(runnable, together, strict=True) if verdict}
    assert settled == {i: alone[i] for i in settled if not alone[i].failed}
    assert len(settled) > 500


def test_only_kinds_of_case_that_are_always_refused_are_learnt(with_body, started):
    target = started(with_body("if 'LpPool' in ops: raise NotImplementedError"))
    refusals, scope = RefusalStats(), Scope()
    trials = list(filter(None, (try_from_plan(scope.seeded(1, i)) for i in range(600))))
    for trial, verdict in zip(trials, target.judge_each(trials), strict=True):
        refusals.learn(feature_values(trial), verdict)
    for trial in trials:
        assert refusals.always_refuses(feature_values(trial)) == any(
            step.op == "LpPool" for step in trial.plan.steps
        )


def test_no_case_passes_whatever_its_elements_hold():
    scope, statuses = Scope(), set()
    for trial in filter(None, (try_from_plan(scope.seeded(1, i)) for i in range(800))):
        if any(y.size for y in trial.expected):
            both = [judge_outputs(trial, [np.full_like(y, n) for y in trial.expected]) for n in (77, 99)]
            statuses |= {verdict.status for verdict in both if not any(other.failed for other in both)}
    assert statuses == {"ambiguous"}


@pytest.mark.pinned  # It has no LpPool for doubles, so there the plain run refuses too.
@pytest.mark.parametrize(("kind", "status"), [("float", "mismatched"), ("double", "unsupported")])
def test_a_refusal_that_only_the_optimized_run_gives_is_an_error(started, monkeypatch, kind, status):
    target = started("onnxruntime-opt")
    graph = f"g ({kind}[1,1,2] x) => ({kind}[?,?,?] y) {{ y = LpPool<kernel_shape=[1]>(x) }}"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {graph}')
    trial = Trial.of(model, {"x": np.ones((1, 1, 2), np.float32 if kind == "float" else np.float64)})
    refusal = Reply("error", "Fail: Pad should be smaller than kernel")
    monkeypatch.setattr(target.worker, "ask", lambda jobs, timeout: [refusal] * len(jobs))
    assert target.judge(trial).status == status


def test_a_message_that_is_not_unicode_can_be_written(with_body, started, trial_of):
    target = started(with_body("if 'Relu' in ops: raise NotImplementedError('a\\udcff')"))
    assert target.judge(trial_of(RELU, [1])).message == "a?"


@pytest.mark.pinned
def test_a_pass_that_approximates_on_purpose_is_not_accused(started):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
        g (uint8[1,2,1] x) => (uint8[?,?,?] y) <float s = {1}, uint8 z = {0}, float[1,2,1] w = {1, 1000}> {
        d = DequantizeLinear(x, s, z) t = Conv(d, w) y = QuantizeLinear(t, s, z) }""")
    trial, target = Trial.of(model, {"x": np.uint8([[[100], [0]]])}), started("onnxruntime-opt")
    assert target.ask("run", trial.model, trial.case.inputs).value[0].item() != 100
    assert target.judge(trial).status == "ambiguous"


def test_a_malformed_result_among_several_is_a_mismatch(started, tmp_path):
    file = tmp_path / "optimizer.py"
    file.write_text(
        "def optimize(model):\n"
        "    if model.graph.node[0].op_type == 'LpPool':\n"
        "        model.opset_import[0].version = 2**40\n"
        "    return model\n"
    )
    steps = [Step(op, ("x",), ("y",), {"kernel_shape": (1,)}) for op in ("MaxPool", "LpPool")]
    trials = [from_plan(Plan(13, {"x": Tensor((1, 1, 2), "float32")}, (step,), ("y",))) for step in steps]
    assert [verdict.kind for verdict in started(str(file)).judge_each(trials)] == [None, "invalid-output"]


def test_the_cases_before_old_failures_give_way_to_those_before_new_ones(started, with_body, monkeypatch):
    monkeypatch.setattr("padfuzz.judge.target._MOST_REMEMBERED_BYTES", 40_000)
    target = started(with_body("if inputs['x'].size > 4: raise ValueError('too long')"))
    relu = (Step("Relu", ("x",), ("y",), {}),)
    trials = [from_plan(Plan(13, {"x": Tensor((n,), "float32")}, relu, ("y",))) for n in range(5, 105)]
    for trial in trials:
        target.judge(trial)
    assert trials[0].fingerprint not in target.before
    assert target.before[trials[-1].fingerprint][0].model == trials[-2].model
    kept = {id(case): case.size for cases in target.before.values() for case in cases}
    assert sum(kept.values()) < 55_000
