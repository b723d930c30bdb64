"""Step 5 of learning: finding what an example needs although no feature has a name for it.

Reduction brings some things about, such as constants that are all 1, and leaves others behind, such as a size
that it could not lower. A reader who builds a like model loses them, and then finds that the title is false.
The marks change no bound, and so neither what is recognized nor an id.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, starmap

import numpy as np

from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.model.case import Case, Node
from padfuzz.model.plan import Plan, Tensor, literal
from padfuzz.ops.core.features import StepContext
from padfuzz.plans.edits import SIZE, lead_axes, parameters, with_parameter
from padfuzz.plans.features import DATA, LONGEST_AXIS
from padfuzz.triage.learn.fault import TargetFaultTest
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.neighbours import as_a_layer
from padfuzz.triage.probe import same_symptom
from padfuzz.triage.recognize import Outcome

_LEAST_TELLING_SIZE = 3  # A smaller one only says that an axis has several elements.
_LARGER_BY = (1, 2)  # One larger size may be right by its parity alone.
_REAL_LAYERS = ((16, 14), (3, 32))
"""Channels and lengths. Each is once a multiple of a vector, and once not."""
_IMAGE_LENGTHS = (32, 64, 224)
_LEAST_SMALL_FAILURES = 4  # With fewer, the fault may need just the example's numbers.


def mark_unnamed_needs(study: TriggerStudy, test: TargetFaultTest) -> None:
    """Marks wrong helper nodes, equal constants and telling sizes. Most examples cost one question."""
    if test.predicts_failures:  # A misreading says by itself what it needs.
        return
    trigger = study.trigger
    trigger.wrong_helpers = _wrong_helpers(test)
    if test.is_of_a_rewrite:  # Nothing else compares one constant with another.
        for context, step in zip(study.example.trial.steps, trigger.steps, strict=True):
            step.has_equal_constants = _needs_equal_constants(study, context)
    shape = list(study.example.trial.steps[0].x.shape)
    if test.example.kind is not Kind.WRONG_SHAPE and _spares_real_layers(study):
        if _fails_on_a_large_image(study):  # So it was their channel counts that spared those layers.
            trigger.telling_shape = shape
        else:
            trigger.needs_small_tensors = True
    elif _needs_its_shape(study) and not _is_a_matter_of_data(study, test):
        trigger.telling_shape = shape


def _wrong_helpers(test: TargetFaultTest) -> list[str]:
    """The ops of the fewest nodes in a row that compute an operand, and that have the symptom alone."""
    trial, verdict = test.example
    of_steps = {name for step in trial.plan.steps for name in step.outputs}
    helpers = _before_any_step(trial.case, of_steps)

    def fails(nodes: Sequence[Node]) -> bool:
        part = _alone(trial, nodes)
        return part is not None and (seen := test.prober.judge(part)).failed and same_symptom(seen, verdict)

    # A single helper is a way of spelling, such as an Identity on a constant, and a feature names that.
    if len(helpers) < 2 or not fails(helpers):
        return []
    end = next(end for end in range(1, len(helpers) + 1) if fails(helpers[:end]))
    start = next(start for start in reversed(range(end)) if fails(helpers[start:end]))
    return [node.op for node in helpers[start:end] if node.inputs]


def _before_any_step(case: Case, of_steps: set[str]) -> list[Node]:
    """The nodes that come before the first one which is a step."""
    count = next(i for i, node in enumerate(case.nodes) if not of_steps.isdisjoint(node.outputs))
    return case.nodes[:count]


def _alone(trial: Trial, nodes: Sequence[Node]) -> Trial | None:
    """A case of only these nodes, whose last one gives its output. What others computed is a constant."""
    case = trial.case
    made = {name for node in nodes for name in node.outputs}
    read = [name for node in nodes for name in node.inputs if name and name not in made]
    constants = {
        name: case.initializers.get(name, trial.truth.values[name])
        for name in read
        if name in case.initializers or name not in case.inputs
    }
    part = case._replace(nodes=list(nodes), initializers=constants, outputs=nodes[-1].outputs, source=None)
    try:
        return Trial(part, strict=trial.strict)
    except (Invalid, Undefined, Unknown):
        return None


def _needs_equal_constants(study: TriggerStudy, context: StepContext) -> bool:
    """Whether the example is right once a step's equal constants differ, and not if they change alike."""
    slots = _equal_constants(context)
    if not slots:
        return False

    def outcome_with(factors: Sequence[int]) -> Outcome:
        case = study.example.edited(_scaled(context, dict(zip(slots, factors, strict=True))))
        return study.test.outcome(case) if case else Outcome.UNCLEAR

    distinct, alike = range(2, len(slots) + 2), [2] * len(slots)
    return outcome_with(distinct) is Outcome.PASSES and outcome_with(alike) is Outcome.FAILS


def _equal_constants(context: StepContext) -> list[int]:
    """The slots of a step's float constants that are equal to another, and not all 0."""
    operands = enumerate(context.step.inputs)
    arrays = {slot: x.array() for slot, x in operands if isinstance(x, Tensor) and not x.quantized}
    floats = [slot for slot, x in arrays.items() if x.dtype.kind == "f" and x.any()]
    pairs = (pair for pair in combinations(floats, 2) if np.array_equal(arrays[pair[0]], arrays[pair[1]]))
    return sorted({slot for pair in pairs for slot in pair})


def _scaled(context: StepContext, factors: dict[int, int]) -> Plan:
    """The plan with some of a step's constants, by their slot, multiplied by a factor."""
    step = context.step
    for slot, factor in factors.items():
        values = context.value(step.inputs[slot])
        step = step.with_input(slot, literal(values * factor, values.dtype.name))
    return context.replaced(step)


def _spares_real_layers(study: TriggerStudy) -> bool:
    """Whether a runtime is right at the sizes of real layers, where it may well choose other kernels.

    Where many small cases are right too, a large one may only lack the same unknown thing as they do.
    """
    trigger, example = study.trigger, study.example
    if study.test.is_of_a_rewrite or trigger.has_exceptions or not lead_axes(example.trial.plan):
        return False
    if len(study.failing) < _LEAST_SMALL_FAILURES:
        return False
    largest = max(case.main.x.size for case in study.failing)

    def is_right(channels: int, length: int) -> bool:
        layer = as_a_layer(example, channels, length)
        if layer is None or layer.main.x.size <= largest or not layer.within(trigger):
            return False
        is_alike = study.is_clear(layer) and all(study.keeps(layer, need) for need in trigger.needs())
        return is_alike and study.test.outcome(layer) is Outcome.PASSES

    return all(starmap(is_right, _REAL_LAYERS))


def _fails_on_a_large_image(study: TriggerStudy) -> bool:
    """Whether the example, with its own channels, shows the fault when it is as large as the real layers."""
    real = filter(None, (as_a_layer(study.example, *sizes) for sizes in _REAL_LAYERS))
    elements = max(layer.main.x.size for layer in real)
    images = filter(None, (as_a_layer(study.example, None, length) for length in _IMAGE_LENGTHS))
    large = next((image for image in images if image.main.x.size >= elements), None)
    return large is not None and study.test.outcome(large) is Outcome.FAILS


def _is_a_matter_of_data(study: TriggerStudy, test: TargetFaultTest) -> bool:
    """Whether other signs hide wrong values for no known reason. A larger input has other values too."""
    data = next(seen for key, seen in study.trigger.constraints() if key.feature is DATA)
    return test.example.kind is Kind.WRONG_VALUE and bool(data.harmless) and not data.needed


def _needs_its_shape(study: TriggerStudy) -> bool:
    """Whether the example is right if its largest size grows, though that crosses no bound.

    The trigger says enough of sizes if it has a condition, a threshold or a length.
    """
    trigger, example = study.trigger, study.example
    if trigger.conditions() or any(step.at_least for step in trigger.steps):
        return False
    if trigger[example.at_main(LONGEST_AXIS)].needed:
        return False
    # Where many other sizes were right, even a small one may be what the fault needs.
    least = 1 if trigger.has_exceptions else _LEAST_TELLING_SIZE
    cases = map(example.edited, _with_a_larger_size(example.trial.plan, least))
    inside = [case for case in cases if case and case.within(trigger)]
    outcomes = map(study.test.outcome, inside)
    return len(inside) == len(_LARGER_BY) and all(outcome is Outcome.PASSES for outcome in outcomes)


def _with_a_larger_size(plan: Plan, least: int) -> Iterator[Plan]:
    """The plan with the longest axis of its inputs a little longer, if that has at least this length."""
    sizes = [owned for owned in parameters(plan) if owned.parameter.name == SIZE]
    largest = max(reversed(sizes), key=lambda owned: owned.parameter.value, default=None)
    if largest and largest.parameter.value >= least:
        yield from (with_parameter(plan, largest, largest.parameter.value + more) for more in _LARGER_BY)
