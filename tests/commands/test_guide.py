"""What a run spends its cases and its interpreting on."""

import gc
from collections import Counter

import pytest

from padfuzz.campaign import shelf as shelf_module
from padfuzz.campaign.guide import Guide
from padfuzz.campaign.respelling import respelt
from padfuzz.campaign.session import Skipping, TargetSession
from padfuzz.campaign.shelf import Shelf
from padfuzz.campaign.sources import Cases, Drawn, Listed
from padfuzz.campaign.watchers.paths import PathWatcher
from padfuzz.interpreter import trial as trial_module
from padfuzz.interpreter.deferred import DeferredTrial
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.experience import feature_values
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import Kind
from padfuzz.model.opsets import NEWEST
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.plans.storage import unplain_storages
from padfuzz.strategies._choices import SeededChoices
from padfuzz.strategies._patterns import CHAINS, CORE_NAMES
from padfuzz.strategies._tapes import RecordedChoices

SEED = Drawn(4)


@pytest.fixture
def session_of(started, tmp_path):
    """Starts a target, by its name or from the text of its file."""

    def start(name_or_source):
        if "def " not in name_or_source:
            return TargetSession(started(name_or_source))
        (tmp_path / "own.py").write_text(name_or_source)
        return TargetSession(started(tmp_path / "own.py"))

    return start


@pytest.fixture
def interpreted(monkeypatch):
    """The cases whose trials are interpreted from now on."""
    cases = []
    interpret = trial_module.interpret

    def counting(case, **options):
        cases.append(case)
        return interpret(case, **options)

    monkeypatch.setattr(trial_module, "interpret", counting)
    return cases


def screened(session, numbers, source=SEED, **options):
    return session.screen(Cases(source, numbers), Skipping(), strict=False, **options)


def test_recording_changes_no_choice_and_a_tape_repeats_its_case():
    for number in range(150):
        choices = RecordedChoices(SEED.seed, number)
        model = from_plan(SEED.plan_by(choices, NEWEST)).model
        assert model == from_plan(SEED.plan(number, NEWEST)).model
        assert model == from_plan(SEED.plan_by(RecordedChoices(9, 9, choices.tape, 0), NEWEST)).model


def test_guided_cases_are_rewritten_far_more_often_and_a_third_stays_blind(session_of):
    session = session_of("onnxoptimizer")
    blind = screened(session, range(400)).tally
    screened(session, range(400), guided_by=SEED)
    guided = screened(session, range(400, 800), guided_by=SEED).tally
    assert blind.guided == 0 and 200 < guided.guided <= 400 * 0.7
    assert guided.changed > 1.7 * blind.changed


def test_a_case_of_several_graphs_is_taken_apart_and_a_lone_graph_gets_copies(session_of):
    drawn = Drawn(4, patterns=("blocks",))
    guide = Guide(drawn, session_of("onnxoptimizer").target)

    def variants():
        return [made.case for number in range(200) if (made := guide.replacement(number, strict=False))]

    parent = next(case for n in range(99) if len((case := drawn.case(n, NEWEST)).recipe.outputs) >= 4)
    guide.keep(parent, ["-Mul"], nodes=8, reached_new_line=False)
    first = variants()
    lone = [case for case in first if len(case.tape.graphs) == 1]
    assert len(first) / 2 < len(lone) < len(first)

    guide.keep(lone[0], ["-Mul"], nodes=2, reached_new_line=False)
    guide.keep(parent, ["-Mul"], nodes=8, reached_new_line=False)
    graphs = [graph for case in variants() for graph in case.tape.graphs]

    def numbers(graph):
        return {number for made in graph.steps.values() for number in made}

    heirs = [graph for graph in graphs if numbers(graph) & numbers(lone[0].tape.graphs[0])]
    assert len(heirs) > 0.9 * len(graphs) and len(graphs) > 2 * len(first)


def test_a_cheap_case_gets_more_variants_and_a_dear_one_still_gets_some(session_of):
    drawn = Drawn(4, patterns=("blocks",))
    guide = Guide(drawn, session_of("onnxoptimizer").target)
    cheap = drawn.case(0, NEWEST)
    dear = next(c for n in range(99) if (c := drawn.case(n, NEWEST)).recipe.pattern != cheap.recipe.pattern)
    guide.keep(cheap, ["-Mul"], nodes=2, reached_new_line=False)
    guide.keep(dear, ["-Add"], nodes=200, reached_new_line=False)
    made = filter(None, (guide.replacement(number, strict=False) for number in range(400)))
    counts = Counter(prepared.case.recipe.pattern for prepared in made)
    assert 2 < counts[cheap.recipe.pattern] / counts[dear.recipe.pattern] < 5


def test_merging_twins_is_one_path_whatever_their_op(session_of):
    target = session_of("onnxoptimizer").target
    paths = []
    for op in ("Relu", "Sigmoid"):
        steps = [Step(op, ("x",), (name,), {}) for name in ("a", "b")] + [Step("Add", ("a", "b"), ("y",), {})]
        trial = from_plan(Plan(18, {"x": Tensor((3,), "float32")}, tuple(steps), ("y",)))
        paths.append(PathWatcher(target).watch(trial, target.judge(trial)))
    assert paths[0] == paths[1] != []


def test_results_are_loaded_in_one_request_with_the_verdicts_that_each_gets_alone(session_of, monkeypatch):
    target = session_of("onnxoptimizer").target
    plans = [Drawn(4, opsets=(18,), patterns=("pad-pool",)).plan(number, NEWEST) for number in range(120)]
    trials = [from_plan(plan) for plan in plans]
    alone = [target.judge(trial) for trial in trials]
    worker = target.witnesses.onnxruntime.worker
    ask, sizes = worker.ask, []
    monkeypatch.setattr(worker, "ask", lambda jobs, seconds: sizes.append(len(jobs)) or ask(jobs, seconds))
    together = target.judge_each(trials)
    assert [(v.status, v.kind) for v in together] == [(v.status, v.kind) for v in alone]
    assert Kind.BREAKS_RUNTIME in {verdict.kind for verdict in together}
    assert sizes[0] >= sum(verdict.after is not None for verdict in together) > 10


def test_screening_leaves_no_trial_for_the_garbage_collector(session_of):
    session = session_of("onnxoptimizer")

    def trials_alive():
        return sum(isinstance(each, Trial) for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = trials_alive()
        screened(session, range(150))
        assert trials_alive() == before
    finally:
        gc.enable()


def test_variants_are_distinct_keep_the_cores_share_and_keep_to_the_limits(session_of):
    drawn = Drawn(4, opsets=(13, 18))
    guide = Guide(drawn, session_of("onnxoptimizer").target)
    for number in range(60):
        guide.keep(drawn.case(number, NEWEST), ["-Pad"], nodes=2, reached_new_line=False)
    replaced = [guide.replacement(number, strict=False) for number in range(60, 960)][300:]
    variants = [prepared for prepared in replaced if prepared]
    assert (
        0.35 < sum(prepared.case.recipe.pattern in CORE_NAMES for prepared in variants) / len(variants) < 0.5
    )
    assert {prepared.case.recipe.opset for prepared in variants} == {13, 18}
    assert len({prepared.trial.fingerprint for prepared in variants}) > 0.85 * len(variants)


@pytest.mark.parametrize(
    ("target", "patterns"), [("onnxruntime", CORE_NAMES), ("onnxoptimizer", {p.name for p in CHAINS})]
)
def test_a_run_opens_with_the_core_and_a_third_stays_blind(session_of, target, patterns):
    guide = Guide(SEED, session_of(target).target)
    opening = list(filter(None, (guide.replacement(number, strict=False) for number in range(240))))
    drawn = {prepared.case.recipe.pattern for prepared in opening}
    assert 140 < len(opening) < 180 and drawn <= patterns and len(drawn) > 6


def test_a_runtime_that_rewrites_gets_the_rare_patterns_more_often(session_of):
    guide = Guide(SEED, session_of("onnxruntime-opt").target)
    numbers = range(400, 1400)
    guided = [guide.replacement(number, strict=False) for number in range(1400)][400:]
    even = [prepared.case.recipe.pattern for prepared in guided if prepared]
    blind = [SEED.plan(number, NEWEST).pattern for number in numbers][: len(even)]
    assert len(set(even)) > 1.1 * len(set(blind))
    assert 0.35 < sum(pattern in CORE_NAMES for pattern in even) / len(even) < 0.5


def test_a_case_that_reaches_a_new_line_gets_variants(session_of):
    source = """
def optimize(model):
    if any(node.op_type == "Transpose" for node in model.graph.node):
        model.doc_string = "seen"
    return model
"""
    session = session_of(source)
    assert screened(session, range(400), guided_by=SEED).tally.changed == 0
    assert 0 < screened(session, range(400, 700), guided_by=SEED).tally.guided <= 16


def test_a_deferred_trial_has_the_model_and_the_features_of_the_interpreted_one():
    deferred = [DeferredTrial(SEED.plan(number, NEWEST)) for number in range(500)]
    writable = [trial for trial in deferred if trial.can_be_written]
    assert len(writable) > 350
    for trial in writable:
        assert trial.model == trial.interpreted.model
        assert feature_values(trial) == feature_values(trial.interpreted)


def test_what_an_optimizer_leaves_alone_passes_and_is_not_interpreted(session_of, interpreted):
    session = session_of("def optimize(model):\n    model.graph.name = 'mine'\n    return model\n")
    plans = [SEED.plan(number, 21) for number in range(150)]
    plans = [plan for plan in plans if DeferredTrial(plan).can_be_written]
    # A result that the checker or onnxruntime refuses has to be compared with the original.
    plans = [plan for plan in plans if not session.target.refusal(DeferredTrial(plan).model)]
    plans = [plan for plan in plans if not checker_error(DeferredTrial(plan).model, full=True)]
    plans = [plan for plan in plans if "default" not in unplain_storages(plan)]
    interpreted.clear()
    tally = screened(session, range(len(plans)), source=Listed(plans)).tally
    assert (tally.passed, tally.watched, tally.changed) == (len(plans), len(plans), 0) and len(plans) > 50
    assert not interpreted


@pytest.mark.parametrize(
    ("edit", "storage", "kind"),
    [
        ("graph.output[0].type.tensor_type.shape.dim[0].dim_value = 7", "initializer", Kind.INVALID_OUTPUT),
        ("graph.input[0].type.tensor_type.shape.dim[0].dim_value = 7", "initializer", Kind.INVALID_OUTPUT),
        ("graph.node[0].op_type = 'Mul'", "initializer", Kind.WRONG_VALUE),
        (
            "graph.initializer.append(graph.initializer[0]); graph.initializer[1].name = 'copy'; "
            "graph.node[0].input[1] = 'copy'",
            "default",
            Kind.WRONG_VALUE,
        ),
    ],
)
def test_deferring_hides_no_fault(session_of, edit, storage, kind):
    session = session_of(
        f"def optimize(model):\n    graph = model.graph\n    if graph.node[0].op_type == 'Sub':\n"
        f"        {edit}\n    return model\n"
    )
    step = Step("Sub", ("x", Tensor((3,), "float32")), ("y",), {}, storage)
    plan = Plan(18, {"x": Tensor((3,), "float32")}, (step,), ("y",))
    assert DeferredTrial(plan).can_be_written
    (mismatch,) = screened(session, range(1), source=Listed([plan])).mismatches.values()
    assert mismatch.kind is kind and mismatch.trial.truth.answers


def test_targets_share_a_case_and_its_answer(session_of, interpreted):
    first, second = session_of("onnxruntime"), session_of("onnxruntime-opt")
    source = Drawn(4, opsets=(18,), patterns=("pad-conv",))
    shelf = Shelf()
    interpreted.clear()
    screened(first, range(40), source=source, shelf=shelf)
    count = len(interpreted)
    assert screened(second, range(40), source=source, shelf=shelf).tally.passed > 20
    assert len(interpreted) == count >= 40


def test_the_shelf_is_bounded_and_gives_a_target_an_opset_that_it_reads(monkeypatch):
    monkeypatch.setattr(shelf_module, "LARGEST_TASK", 10)
    shelf = Shelf()
    source = Drawn(4, patterns=("pad-conv",))
    cases = [shelf.case(source, number, NEWEST, strict=False) for number in range(30)]
    assert shelf.case(source, 29, NEWEST, strict=False) is cases[29]
    assert shelf.case(source, 0, NEWEST, strict=False) is not cases[0]
    assert max(prepared.case.recipe.opset for prepared in cases) > 13
    assert max(shelf.case(source, n, 13, strict=False).case.recipe.opset for n in range(30)) == 13


def test_a_respelt_trial_is_another_valid_model_with_the_answers_that_interpreting_gives():
    seen = Counter()
    for number in range(300):
        trial = from_plan(SEED.plan(number, NEWEST))
        other = respelt(trial, SeededChoices(0, number), NEWEST)
        if other is None:
            continue
        assert not checker_error(other.model, full=True) or checker_error(trial.model, full=True)
        afresh = from_plan(other.plan)
        assert other.model == afresh.model and other.truth.ambiguities == afresh.truth.ambiguities
        assert [y.tobytes() for y in other.expected] == [y.tobytes() for y in afresh.expected]
        seen.update(model=other.model != trial.model, opset=other.case.opset != trial.case.opset)
    assert seen["model"] > 250 and seen["opset"] > 100
