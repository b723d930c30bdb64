"""The part of a bug report that lists small edits of its script with which the target was right."""

from __future__ import annotations

from padfuzz.export import text
from padfuzz.model.case import Case
from padfuzz.model.differences import CaseDifference
from padfuzz.store.entry import Entry


def working_edits(entry: Entry) -> str:
    """An entry's contrasts, as Markdown. Empty if it has none."""
    contrasts = entry.finding.contrasts
    if not contrasts or entry.finding.varies:  # An output that varies may be right by chance.
        return ""
    case = entry.trial.case
    lines = [f"- {_in_words(difference, case)}" for difference in contrasts]
    which = "any one of these changes" if len(lines) > 1 else "this change"
    return f"The minimized example came out right with {which}:\n\n" + "\n".join(lines)


def _in_words(difference: CaseDifference, case: Case) -> str:
    """A difference as a phrase that follows "with"."""
    name, value = text.code(difference.name), text.prose(difference.value)
    match difference.part:
        case "attribute" if difference.value:
            return f"{text.code(f'{difference.name}={difference.value}')} on {_node(difference, case)}"
        case "attribute":
            return f"no {name} on {_node(difference, case)}"
        case "operand":
            return f"{name} left out of the inputs of {_node(difference, case)}"
        case "storage":
            return f"{name} as {'a graph input' if difference.value == 'input' else 'an initializer'}"
        case "shape":
            return f"{name} of shape {value}"
        case "values":
            return f"{name} = {value}"
        case "declared shape":
            return f"{name} declared with the shape {value}"
        case "type":
            return f"{name} in {value}"
        case "types":
            return f"{value} in place of {text.prose(difference.name)}"


def _node(difference: CaseDifference, case: Case) -> str:
    """The node that a difference is in. It goes by its output if another node has the same op."""
    op = next(node.op for node in case.nodes if node.outputs[0] == difference.node)
    if sum(node.op == op for node in case.nodes) == 1:
        return f"the {text.prose(op)}"
    return f"the {text.prose(op)} that gives {text.code(difference.node)}"
