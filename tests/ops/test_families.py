"""What holds for every op that is drawn, including one that is added later."""

import ast
import itertools
import re
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest

import padfuzz
from padfuzz import strategies
from padfuzz.interpreter import Undefined, interpret
from padfuzz.interpreter.trial import Trial, from_plan, try_from_plan
from padfuzz.judge.compare import all_match
from padfuzz.model.opsets import NEWEST, has_attribute
from padfuzz.model.plan import Tensor
from padfuzz.ops import DRAWN, OPS
from padfuzz.ops.core.base import Family, Focus, Op
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.foreign import traits as foreign
from padfuzz.plans.edits import repaired
from padfuzz.plans.features import FEATURES, RANK, features_at
from padfuzz.reduce.driver import minimize
from padfuzz.reduce.refit import refit
from padfuzz.strategies._scope import Scope

PACKAGE = Path(padfuzz.__file__).parent
MAY_NAME_OPS = (
    *("ops/", "targets/", "strategies/_patterns/", "commands/scopes.py"),
    # These write particular nodes, or check rules of particular ops. A new op needs no change in them.
    *("judge/noise.py", "judge/health.py", "plans/quantized_constants.py", "plans/helper_nodes.py"),
    *("campaign/watchers/folds.py", "intake/op_rules.py", "triage/misinferred.py"),
    # The second interpreter, which exported tests carry. They leave an op that it lacks to onnx.reference.
    *("export/evaluator.py", "export/evaluator_resize.py", "export/evaluator_pixels.py"),
    "export/evaluator_sampling.py",
    # These write code for one target: where it keeps an op's tests, and the options that an op needs.
    *(
        "export/onnxruntime_homes.py",
        "export/templates/calls.py.jinja",
        "export/templates/sofie_call.py.jinja",
    ),
    # These hold lists that stored ids and entries were made with, and that therefore never change.
    *("judge/error_signature.py", "triage/ids.py", "store/migration.py", "campaign/watchers/coverage.py"),
)
ENGLISH_WORDS = {"And", "Not", "Or", "Shape", "Where"}
"""Ops whose names also start sentences of the reports."""


@cache
def drawn(op, count):
    scope = Scope([op])
    return [trial for i in range(count) if (trial := try_from_plan(scope.seeded(7, i)))]


@pytest.mark.parametrize("op", strategies.OPS)
class TestEveryDrawnOp:
    def test_it_is_drawn_valid(self, op):
        trials = drawn(op, 100)
        assert len(trials) > 95
        for trial in trials:
            onnx.checker.check_model(trial.model, full_check=True)

    def test_its_inferred_type_is_that_of_its_result(self, op):
        for context in (
            context for trial in drawn(op, 100) for context in trial.steps if context.step.op == op
        ):
            arrays = [context.value(x) if x else None for x in context.step.inputs]
            inputs = [x if x is None else Tensor(x.shape, x.dtype.name) for x in arrays]
            y = OPS[op].infer(context.step, inputs, Semantics(context.plan.opset, {}))[0]
            assert (y.shape, y.dtype) == (context.y.shape, context.y.dtype.name), context.step

    def test_repair_leaves_a_valid_case_alone(self, op):
        for trial in drawn(op, 100):
            assert from_plan(repaired(trial.plan)).fingerprint == trial.fingerprint, trial.plan

    def test_it_keeps_its_meaning_through_onnx_and_back(self, op):
        for trial in drawn(op, 40):
            read = Trial.of(onnx.load_model_from_string(trial.model), trial.case.inputs)
            assert all_match(trial.truth.answers[0].outputs, from_plan(read.lifted()).expected), trial.plan

    def test_it_reduces_to_one_node_and_a_few_elements(self, op):
        def holds(trial):
            return any(step.op == op for step in trial.plan.steps)

        for trial in drawn(op, 3):
            least = minimize(trial, holds, 300)
            assert len(least.plan.steps) == 1 and least.steps[0].x.size <= 2, least.plan

    def test_each_of_its_features_can_be_given_another_value(self, op):
        unmoved = {feature for feature in OPS[op].features if feature.write}
        if op == "SpaceToDepth" and not has_attribute(op, "mode", NEWEST):  # The oldest onnx has none.
            unmoved = {feature for feature in unmoved if feature.id != "block_mode"}
        scope = Scope([op])
        indices = itertools.takewhile(lambda index: unmoved or index < 60, range(2000))
        trials = filter(None, (try_from_plan(scope.seeded(7, index)) for index in indices))
        for context in (context for trial in trials for context in trial.steps if context.step.op == op):
            for feature in {*features_at(context, context.index), *OPS[op].features}:
                assert feature.read(context) in feature.values or feature is RANK  # Any rank may occur.
                for value in set(feature.values) - {feature.read(context)} if feature in unmoved else ():
                    edited = filter(None, map(refit, feature.ways_to(context, value)))
                    if any(feature.read(trial.steps[context.index]) == value for trial in edited):
                        unmoved.discard(feature)
        assert not unmoved

    def test_no_element_but_those_it_reads_changes_an_output(self, op):
        for trial in drawn(op, 30):
            context, y = trial.steps[0], trial.truth.values[trial.steps[0].step.outputs[0]]
            readers = (
                OPS[op].elements_read(context, Semantics(trial.case.opset, {}))
                if context.step.op == op
                else None
            )
            if not readers or not y.size or context.attrs.get("mode") in ("edge", "reflect", "wrap"):
                continue
            at, changed = tuple(n // 2 for n in y.shape), np.full_like(context.x, 77)
            read_elements = np.ix_(
                *[
                    [p for p in read(i) if 0 <= p < n]
                    for read, i, n in zip(readers, at, changed.shape, strict=True)
                ]
            )
            changed[read_elements] = context.x[read_elements]
            try:
                values = interpret(
                    trial.case._replace(inputs=trial.case.inputs | {context.step.inputs[0]: changed})
                ).values
            except Undefined:
                continue
            np.testing.assert_allclose(values[context.step.outputs[0]][at], y[at], rtol=1e-3)


def test_an_op_that_lacks_a_part_fails_loudly():
    class Half(Family):
        focus, rule, features = Focus.BORDER, "", ()

        def draw(self, choices, request):
            return request.step(self, {})

    with pytest.raises(
        TypeError, match="lacks: evaluate, infer, repair, parameters, elements_read, misreadings, plainest"
    ):
        Half("Half")


def test_a_misspelt_attribute_is_refused_with_the_nearest_spelling():
    with pytest.raises(TypeError, match=r"op Odd: Unknown attribute 'inplace'\. Did you mean 'in_place'"):
        Op("Odd", inplace=True)
    with pytest.raises(TypeError, match="Did you mean 'integers_since'"):

        class Odd(Family):
            integer_since = 11


def test_a_subclass_declares_a_new_attribute_by_annotating_it():
    class Blocked(Op):
        block: int = 2

    assert Blocked("Blocked", block=4, traits=Trait.EXACT).block == 4
    with pytest.raises(TypeError, match="Unknown attribute 'block'"):
        Op("Plain", block=4)


def test_the_foreign_tables_name_only_onnx_ops_that_the_interpreter_lacks():
    """An op that the interpreter gains takes its rows of those tables into its own definition."""
    named = set().union(*foreign.OPS_BY_TRAIT.values(), foreign.OPERAND_ROLES, foreign.OUTPUT_RANGES)
    assert named
    assert not named & set(OPS)
    assert not {op for op in named if not onnx.defs.has(op)}


def test_an_id_stands_for_one_feature():
    assert all(FEATURES[feature.id] is feature for op in DRAWN.values() for feature in op.features)
    assert all(re.fullmatch(r"[\w-]+", text) for f in FEATURES.values() for text in (f.id, *f.values))


def op_names_in(path):
    """In its strings and imports, or anywhere in a template. A docstring or a comment may name one."""
    text = path.read_text()
    if path.suffix == ".py":
        nodes = list(ast.walk(ast.parse(text)))
        prose = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        strings = [
            n.value
            for n in nodes
            if isinstance(n, ast.Constant) and isinstance(n.value, str) and id(n) not in prose
        ]
        modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        if families := modules & {f"padfuzz.ops.{file.stem}" for file in (PACKAGE / "ops").glob("*.py")}:
            return families
        text = "\n".join(strings)
    return set(re.findall(r"\w+", text)) & (set(OPS) - ENGLISH_WORDS)


def test_the_stages_know_no_op_by_name():
    paths = [
        *PACKAGE.rglob("*.py"),
        *(PACKAGE / "strategies").rglob("*.py"),
        *PACKAGE.glob("export/templates/*"),
    ]
    names = {str(path.relative_to(PACKAGE)): op_names_in(path) for path in paths}
    assert names["ops/pad.py"] and names["strategies/_patterns/core.py"]
    found = {name: ops for name, ops in names.items() if ops and not name.startswith(MAY_NAME_OPS)}
    assert found == {"model/case.py": {"NobodyDefinesThis"}}
