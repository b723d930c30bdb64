"""The part of a bug report that says when the fault was seen.

A maintainer tries what a report claims, and one false claim discredits it. So this says less than a finding's
explanation does: the conditions of the example's own trigger that a title could name, each with its node.
"""

from __future__ import annotations

import msgspec
import onnx

from padfuzz.export import text
from padfuzz.export.issue.contrasts import working_edits
from padfuzz.export.issue.observations import duplicates
from padfuzz.ops import OPS
from padfuzz.ops.core.features import Feature, Tag
from padfuzz.plans.features import DTYPE, OPSET, RANK, ids_with
from padfuzz.plans.storage import CONSTANTS
from padfuzz.store.entry import Entry
from padfuzz.triage.cause import Cause
from padfuzz.triage.marks import SHAPE_LOST_IN_MERGING
from padfuzz.triage.probe import same_symptom
from padfuzz.triage.trigger import Constraint, Key, Trigger
from padfuzz.triage.wording import openings, phrases, shortening
from padfuzz.triage.wording.explanations import caveats, indifferent_to
from padfuzz.triage.wording.highlights import Highlight, Weight
from padfuzz.triage.wording.lists import all_of, either
from padfuzz.triage.wording.titles import highlights_of
from padfuzz.triage.wording.ways import as_told, at_its_own_rank

_MOST_LISTED = 5
"""The further ops, models or operands that are named. More would only say that nearly any will do."""
_LIMITED_BY = {OPSET: {OPSET.id}, RANK: ids_with(Tag.ABOUT_RANKS), DTYPE: ids_with(Tag.ABOUT_TYPES)}
"""The ids of conditions, such as int8 weights, beside which "every element type" would seem false."""


def conditions(entry: Entry) -> str:
    """What was learnt from variations of an entry's example, as Markdown. Empty if nothing was."""
    finding = entry.finding
    if not finding.learnt or finding.unsteady or finding.sighting:
        return ""
    if finding.mark == SHAPE_LOST_IN_MERGING:  # The example's ops and their settings are beside the point.
        return ""
    ops = [node.op for node in entry.trial.case.nodes]
    cause = as_told(msgspec.structs.replace(finding, example_ops=ops))
    cause = msgspec.structs.replace(cause, trigger=at_its_own_rank(cause, cause.trigger))
    told = _worth_telling(cause, duplicated={op for op, _ in duplicates(entry.model)})
    items = _items(cause, told, entry)
    parts, sentences = [], [*_other_ops(cause.trigger, ops), *_other_models(cause)]
    if cause.opsets_unread:
        sentences.append("The onnxruntime by which it computes constants does not read this opset.")
    if words := [
        word
        for feature, word in indifferent_to(cause.trigger).items()
        if not _limits(cause.trigger, told, feature)
    ]:
        sentences.append(f"It was seen with every {all_of(words)} that was tried.")
    sentences += caveats(cause)
    if items:
        parts.append("In variations of the example, it was seen with:")
        parts.append("\n".join(f"- {text.prose(item)}" for item in items))
        sentences.append(
            "These need not be its limits: other models may fail too, and some like these may work."
        )
    if sentences:
        parts.append(text.prose(" ".join(sentences)))
    if edits := working_edits(entry):
        parts.append(edits)
    return "\n\n".join(parts)


def _worth_telling(cause: Cause, duplicated: set[str]) -> list[Highlight]:
    """The conditions that a report lists: those that not every model meets, and that no other one implies.

    Nothing is said of the `duplicated` ops, of which the example has equal nodes. Any change to one of those
    makes them differ, so it would seem to be needed.
    """
    trigger = cause.trigger

    def is_of_a_duplicate(condition: Highlight) -> bool:
        key = condition.key
        return bool(
            key and _is_of_one_node(condition, trigger) and trigger.steps[key.step].ops[0] in duplicated
        )

    found = [
        each for each in highlights_of(cause, trigger) if each.weight > Weight.TRIVIAL and not each.is_guess
    ]
    ids = {each.id for each in found} - {""}
    return [each for each in found if each.implied_by not in ids and not is_of_a_duplicate(each)]


def _limits(trigger: Trigger, told: list[Highlight], feature: Feature) -> bool:
    """Whether some of the conditions that are told limit the opset, a rank or a type."""
    if feature is RANK and any(each.key and phrases.needs_unknown_rank(trigger, each.key) for each in told):
        return True
    return any(each.id in _LIMITED_BY[feature] for each in told)


def _items(cause: Cause, told: list[Highlight], entry: Entry) -> list[str]:
    """One line for each node that the fault needs something of, and one for each other condition."""
    trigger = cause.trigger
    by_step: dict[int, list[str]] = {}
    others = []
    for each in told:
        if each.key is None:
            others.append(each.words)
        elif each.key.feature is OPSET:
            others.append(_opsets(cause, trigger[each.key]))
        elif _is_of_one_node(each, trigger):
            suffix = f" on the {phrases.step_name(trigger, each.key.step)}"
            words = shortening.without_op(
                each.words.removesuffix(suffix), trigger.steps[each.key.step].ops[0]
            )
            by_step.setdefault(each.key.step, []).append(words)
        else:
            others.append(each.words + _in_the_example(trigger, each.key, entry))
    of_nodes = [f"on the {_node(trigger, i)}: {'; '.join(by_step[i])}" for i in sorted(by_step)]
    return [*of_nodes, *shortening.joined(others)]


def _node(trigger: Trigger, step: int) -> str:
    """What a reader of the example calls a step."""
    return phrases.step_name(trigger, step, in_the_example=True)


def _in_the_example(trigger: Trigger, key: Key, entry: Entry) -> str:
    """Which operands a condition that names none is about, in brackets. Empty for any other condition."""
    graph = entry.model.graph
    if (
        key.feature is CONSTANTS
        and trigger[key].fails == ["input"]
        and not phrases.sole_operand_apart(trigger)
    ):
        meant = {info.name for info in graph.input} - {tensor.name for tensor in graph.initializer}
    elif key.feature.id == "empty_names":
        meant = {""}
    else:
        return ""
    if trigger[key].exactly:  # Those words name the operand.
        return ""
    opset, operands = entry.trial.case.opset, []
    for node in graph.node:
        formals = (
            onnx.defs.get_schema(node.op_type, opset).inputs if onnx.defs.has(node.op_type, opset) else []
        )
        further = zip(formals[1:], node.input[1:], strict=False)  # The first is the data.
        operands += [f"{node.op_type}'s {formal.name}" for formal, name in further if name in meant]
    if not 0 < len(operands) <= _MOST_LISTED:
        return ""
    return f" (in the example, {all_of(list(dict.fromkeys(operands)))})"


def _is_of_one_node(condition: Highlight, trigger: Trigger) -> bool:
    """Whether a condition is about one of several nodes, so that the report has to say which."""
    assert condition.key
    step, feature = condition.key
    op = OPS.get(trigger.steps[step].ops[0])
    if len(trigger.steps) == 1 or op is None or feature.once or feature not in op.features:
        return False
    return Tag.BETWEEN_TWINS not in feature.tags and not condition.words.endswith(f" on each {op.name}")


def _opsets(cause: Cause, seen: Constraint) -> str:
    """The failing opsets, with what is known of those next to them."""
    if conversion := phrases.conversion(cause, seen.fails):
        return f"conversion {conversion}"
    fails = sorted(map(int, seen.fails))
    if first_right := phrases.first_right_opset(seen):
        return f"opsets before {first_right}" + (f" (seen from opset {fails[0]} on)" if fails[0] > 1 else "")
    notes = []
    if right := [str(opset) for opset in (fails[0] - 1, fails[-1] + 1) if str(opset) in seen.seen_right]:
        notes.append(f"not at opset {either(right)}")
    if str(fails[0] - 1) in seen.unclear:
        notes.append("nothing is known of earlier ones")
    return phrases.opsets(seen.fails) + (f" ({'; '.join(notes)})" if notes else "")


def _some(names: list[str]) -> str:
    """Some alternatives, with a count for those that would make the list too long."""
    if len(names) <= _MOST_LISTED + 1:
        return either(names)
    return either([*names[:_MOST_LISTED], f"{len(names) - _MOST_LISTED} others"])


def _other_ops(trigger: Trigger, example_ops: list[str]) -> list[str]:
    """A sentence for each step at which the fault also showed with other ops. Twins change only together."""
    sentences = []
    for index, step in enumerate(trigger.steps):
        if step.is_any_op:
            sentences.append(f"It was also seen with unrelated ops in place of the {_node(trigger, index)}.")
    for index, step in enumerate(trigger.steps):
        if len(step.ops) > 1 and not (step.is_any_op or step.is_twin):
            place = _node(trigger, index)
            sentences.append(f"It was also seen with {_some(step.ops[1:])} in place of the {place}.")
    of_twins = dict.fromkeys(op for step in trigger.steps if step.is_twin for op in step.ops)
    if others := [op for op in of_twins if op not in example_ops]:
        sentences.append(f"It was also seen with {_some(others)} as the op of the duplicate nodes.")
    return list(dict.fromkeys(sentences))


def _other_models(cause: Cause) -> list[str]:
    """A sentence on the further ways to the cause that have its symptom and its passes, but other ops.

    Their conditions are left out, since the report has no example to show them by.
    """
    own = {op for step in cause.trigger.steps for op in step.ops}
    chains = []
    for way in map(as_told, cause.ways):
        steps = way.trigger.in_line().steps
        # An op in a place where any will do is no news.
        new = {step.ops[0] for step in steps if not step.is_any_op} - own
        is_told = way.learnt and not way.trigger.has_idle_steps
        if is_told and same_symptom(way, cause) and way.passes == cause.passes and new:
            chains.append(openings.chain([ops[:1] for ops in openings.line_of(way.trigger)]))
    if not chains:
        return []
    return [f"Some models with {_some(list(dict.fromkeys(chains)))} have the same symptom."]
