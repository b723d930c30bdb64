"""How a title starts: the ops or the pass to blame, and what goes wrong, in longer and shorter forms."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import product

from padfuzz.judge.verdict import Kind
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops.core.features import Feature
from padfuzz.targets import registry
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.trigger import Trigger
from padfuzz.triage.wording import phrases, shortening, structure
from padfuzz.triage.wording.fitting import Opening

Line = Sequence[Sequence[str]]
"""Steps in a row, each with the ops that will do for it."""

SYMPTOMS = {
    Kind.WRONG_VALUE: "give wrong values",
    Kind.WRONG_SHAPE: "give the wrong shape",
    Kind.WRONG_DTYPE: "give the wrong type",
    Kind.INVALID_OUTPUT: "give an invalid result",
    Kind.BREAKS_RUNTIME: "stop loading in onnxruntime",
    Kind.MAKES_AMBIGUOUS: "get an ambiguous result",
    Kind.CHANGES_READING: "give another result once optimized",
    Kind.ACCEPTS_INVALID: "run instead of being refused",
    Kind.ERROR: "fail",
    Kind.CRASH: "crash",
    Kind.HANG: "hang",
}
"""What some ops do."""
_OF_A_REWRITE = {
    Kind.WRONG_VALUE: "change the result of {ops}",
    Kind.WRONG_SHAPE: "change the output shape of {ops}",
    Kind.WRONG_DTYPE: "change the output type of {ops}",
    Kind.INVALID_OUTPUT: "make {ops} invalid",
    Kind.BREAKS_RUNTIME: "make {ops} unloadable",
    Kind.MAKES_AMBIGUOUS: "make the result of {ops} ambiguous",
    Kind.CHANGES_READING: "change the result of {ops}",
    Kind.ACCEPTS_INVALID: "accept {ops}",
    Kind.ERROR: "fail on {ops}",
    Kind.CRASH: "crash on {ops}",
    Kind.HANG: "hang on {ops}",
}
"""What an optimizer or a converter does to some ops."""
_SHORTER = {
    Kind.WRONG_VALUE: "change {ops}'s result",
    Kind.WRONG_SHAPE: "change the shape of {ops}",
    Kind.INVALID_OUTPUT: "break {ops}",
    Kind.BREAKS_RUNTIME: "break {ops}",
    Kind.MAKES_AMBIGUOUS: "make {ops} ambiguous",
}
"""The same, for a title that is short of room."""
_OF_AN_OUTPUT = {
    Kind.WRONG_VALUE: ("give wrong {output}", "change the {output} of {ops}"),
    Kind.WRONG_SHAPE: ("give {output} of the wrong shape", "change the {output} shape of {ops}"),
}
"""What some ops, and what a rewrite, does where only an output with this name is wrong."""
_MADE_UP_PASSES = {"unnamed-rules": "", "constant_folding": "Folding constants"}
"""The passes for which an optimizer has no name of its own, with any words that a title has for them."""
_OF_INPUTS = ("the result refuses the original's input", "the result needs an input")
"""How the messages of `judge.validity.refused_input` start."""
_MOST_ALTERNATIVES = 3  # A step's further ops are left to the trigger.
# The costs of shorter openings, on the scale of `Weight`.
_SLIGHT = 0.5
_WITHOUT_THE_PASS = 22  # A maintainer looks for the pass first, so the reason for an error gives way to it.
_WITHOUT_THE_OPS = 1.25
_WITHOUT_THE_MIDDLE = 15
_LAST_RESORT = 1000
_QUANTIZED = re.compile(r"(?:Q→)?(?:DQ[→+])+(?!D?Q\b)(.+?)→Q(?:→DQ)?")
"""Ops between DequantizeLinear and QuantizeLinear, which the field calls the QDQ form."""


def _role(cause: Cause) -> Role | None:
    """What the target does, if it is a built-in one."""
    if registry.is_built_in(cause.target):
        return registry.info_of(registry.module_of(cause.target)).role
    return None


def _row_of(line: Line) -> str:
    """The op that each of several steps has. Empty if they differ."""
    return line[0][0] if len(line) > 1 and all(ops[0] == line[0][0] for ops in line) else ""


def _chains(line: Line) -> Iterator[tuple[str, float]]:
    """Names for some steps in a row, such as "Pad→MaxPool/AveragePool", each with its cost."""
    line = [["an undefined op"] if UNDEFINED_OP in ops else ops for ops in line]
    for most, cost in ((_MOST_ALTERNATIVES, 0), (1, _SLIGHT)):
        steps = ["/".join(ops[:most]) for ops in line]
        short = "→".join(steps)
        if len(steps) > 1:
            short = shortening.with_short_names(short)
        if quantized := _QUANTIZED.fullmatch(short):
            short = f"QDQ {quantized[1]}"
        else:
            yield "→".join(steps), cost
        yield short, cost + _SLIGHT
        yield short.replace("Normalization", "Norm"), cost + 2 * _SLIGHT
    if len(line) > 2 and (op := _row_of(line)):
        yield f"{len(line)} {op} nodes", 3 * _SLIGHT
    elif len(line) > 2:
        yield f"{line[0][0]}→…→{line[-1][0]}", _WITHOUT_THE_MIDDLE
    yield "a model", _LAST_RESORT


def chain(line: Line) -> str:
    """The best name for some steps in a row."""
    return next(_chains(line))[0]


def line_of(trigger: Trigger) -> Line:
    """The steps in a row whose op matters. Those that only meet in a later one are one, as "Relu+Tanh"."""
    main = trigger.steps[trigger.main]
    if main.is_twin and len(main.ops) > phrases.MOST_OPS:  # Nearly any op will do for the duplicates.
        return [["a model"]]
    stages = [[ops for ops in stage if ops != [structure.ANY_OP]] for stage in structure.stages(trigger)]
    line = [stage[0] if len(stage) == 1 else ["+".join(ops[0] for ops in stage)] for stage in stages if stage]
    return line or [["a node"]]


def of_ops(line: Line, predicate: str, *, template: str = "{ops}") -> list[Opening]:
    """The openings in which the ops are the subject."""
    subjects = ((template.format(ops=ops), cost) for ops, cost in _chains(line))
    return [Opening(re.sub("^a(?=n? )", "A", subject), predicate, cost) for subject, cost in subjects]


def wrong_further_output(cause: Cause) -> Feature | None:
    """The feature that asks for an op's second output, if the example's first one is right."""
    if cause.kind not in _OF_AN_OUTPUT or not cause.message.startswith("output 1 "):
        return None
    return next((key.feature for key in cause.trigger.needs() if key.feature.output_name), None)


def symptom_of(cause: Cause) -> str:
    """What a cause's ops do, as in "give wrong values"."""
    if further := wrong_further_output(cause):
        return _OF_AN_OUTPUT[cause.kind][0].replace("{output}", further.output_name)
    return SYMPTOMS[cause.kind]


def _of_a_rewrite(cause: Cause) -> dict[str, float]:
    """The ways to say what a rewrite does to a cause's ops, each with its cost."""
    if further := wrong_further_output(cause):
        return {_OF_AN_OUTPUT[cause.kind][1].replace("{output}", further.output_name): 0}
    if changes_the_inputs(cause):
        return {"change the graph inputs of {ops}": 0}
    shorter = {_SHORTER[cause.kind]: 2 * _SLIGHT} if cause.kind in _SHORTER else {}
    return {_OF_A_REWRITE[cause.kind]: 0, **shorter}


def of_a_symptom(cause: Cause, line: Line) -> list[Opening]:
    """The openings for a cause's kind. Where a rewrite is to blame, that is the subject."""
    role = _role(cause)
    if role is Role.SHAPES:
        return of_ops(line, symptom_of(cause), template="Shape inference of {ops}")
    if role not in (Role.CONVERTER, Role.OPTIMIZER) and not cause.passes:
        return of_ops(line, symptom_of(cause))
    name = _pass_to_name(cause)
    if role is Role.CONVERTER:
        rewriters = {"Version conversion": 0, "Conversion": _SLIGHT}
    elif cause.misinferred:
        rewriters = {"Shape inference": 0}
    else:
        rewriters = {name: 0, "Optimization": _WITHOUT_THE_PASS} if name else {"Optimization": 0}
    openings = []
    for predicate, cost in _of_a_rewrite(cause).items():
        for (rewriter, first_cost), (ops, second_cost) in product(rewriters.items(), _chains(line)):
            total = cost + first_cost + second_cost
            openings.append(Opening(rewriter, predicate.format(ops=ops), total, row_of=_row_of(line)))
        if name and _tells_the_ops(name, line):
            bare = re.sub(r" (of|on) \{ops\}", "", predicate).format(ops="a model")
            openings.append(Opening(name, bare, cost + _WITHOUT_THE_OPS))
    return openings


def changes_the_inputs(cause: Cause) -> bool:
    """Whether a rewrite's result counts as invalid only because it does not take the original's inputs."""
    return cause.kind is Kind.INVALID_OUTPUT and cause.message.startswith(_OF_INPUTS)


def named_passes(cause: Cause) -> list[str]:
    """The blamed passes that the target itself has a name for. A converter has none."""
    if _role(cause) is Role.CONVERTER:
        return []
    return [name for name in cause.passes if name not in _MADE_UP_PASSES]


def _pass_to_name(cause: Cause) -> str:
    """What a title calls the one pass that is to blame. Empty if there are several, or it has no name."""
    if len(cause.passes) != 1 or _role(cause) is Role.CONVERTER:
        return ""
    return _MADE_UP_PASSES.get(cause.passes[0], cause.passes[0])


def _tells_the_ops(name: str, line: Line) -> bool:
    """Whether the name of a pass has that of each op, as "FuseReluClip" does."""
    return all(ops[0].removesuffix("alization").lower() in name.lower() for ops in line)
