"""Renders the templates of the exports, and has the helpers that several formats share."""

from __future__ import annotations

from functools import cache
from typing import Any

import jinja2
import numpy as np

from padfuzz.errors import InputError
from padfuzz.export import cpp_source, model_source, text
from padfuzz.interpreter import Value
from padfuzz.judge.verdict import Kind
from padfuzz.ops import CONSTANT
from padfuzz.store.entry import Entry
from padfuzz.store.layout import folder_name

_LONGEST_MESSAGE = 500
"""A target's error may go on for pages, and is only a comment in a test."""
_ROUNDING_MARGIN = 1.06
"""Rounding to two digits takes off at most 5%, so a tolerance that is first raised by this never shrinks."""


@cache
def _templates() -> jinja2.Environment:
    # These are programs and Markdown, for which HTML escaping is wrong. The filters in `text` do that job.
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("padfuzz.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {
        "comment": text.comment,
        "python": text.python,
        "prose": text.prose,
        "fenced": text.fenced,
        "braced": cpp_source.braced,
        "cpp_string": lambda word: cpp_source.string(word.encode()),
        "cpp_type": lambda array: cpp_source.TYPES[array.dtype.name],
        "node": model_source.node,
        "tensor": model_source.tensor,
        "value_info": model_source.value_info,
        "empty_lists": model_source.empty_lists,
        "serialized": model_source.serialized,
    }
    templates.globals["CONSTANT"] = CONSTANT
    return templates


def render(template: str, entry: Entry, **more: Any) -> str:
    """Renders `templates/TEMPLATE.jinja` with the facts of an entry, and with these further values."""
    return _templates().get_template(f"{template}.jinja").render(_common_values(entry) | more)


def render_text(source: str, entry: Entry, /, **more: Any) -> str:
    """As `render`, for a template that is given as text. It must be padfuzz's own, as an adapter's is."""
    return _templates().from_string(source).render(_common_values(entry) | more)


def _common_values(entry: Entry) -> dict[str, Any]:
    """What every template is given."""
    return {
        "finding": entry.finding,
        "model": entry.model,
        "inputs": entry.inputs,
        "opset": entry.trial.case.opset,
        "must_refuse": entry.trial.must_refuse,
        "name": name_of(entry),
        "summary": summary(entry),
    }


def summary(entry: Entry, brief: bool = False) -> str:
    """The facts of a finding, one to a line, for the comment at the top of a test.

    A `brief` one has only the title, the releases that fail, the device and the link.
    """
    finding = entry.finding
    facts = {
        finding.target: finding.title,
        "Seen": finding.message[:_LONGEST_MESSAGE],
        "Rule": finding.rule,
        "Pass": ", ".join(finding.passes),
        "Source": finding.source,
        "Fails on": ", ".join(finding.fails_on),
        "With": finding.dependencies_in_words,
        "Device": finding.device,
        "Passes on": ", ".join(finding.passes_on),
        "Link": finding.link,
        "Note": finding.note,
    }
    if brief:
        facts = {label: facts[label] for label in (finding.target, "Fails on", "Device", "Link")}
    return "\n".join(f"{label}: {' '.join(fact.split())}" for label, fact in facts.items() if fact)


def name_of(entry: Entry) -> str:
    """A name for an entry's export, which is safe as a file name and within an identifier."""
    return folder_name(entry.finding).replace("-", "_")


def rounded_up(tolerances: np.ndarray) -> np.ndarray:
    """Rounds tolerances up to two significant digits, so that they are short to print."""
    rounded = [float(f"{_ROUNDING_MARGIN * each:.2g}") for each in tolerances.ravel().tolist()]
    return np.array(rounded).reshape(tolerances.shape)


def tolerance(value: Value) -> float:
    """One absolute tolerance that is enough for every element of an output that has a right value."""
    if value.tolerance is None:
        return 0.0
    finite = value.tolerance[np.isfinite(value.tolerance)]
    return float(rounded_up(finite).max(initial=0))


def open_elements(value: Value) -> np.ndarray | None:
    """A mask of the elements for which the spec permits more than one value. None if there are none."""
    is_open = np.zeros(value.array.shape, bool) if value.tolerance is None else np.isinf(value.tolerance)
    if value.ties is not None:  # MaxPool's Indices may point at any of several equal maxima.
        is_open = is_open | (value.ties != value.array[..., None]).any(-1)
    return np.asarray(is_open) if is_open.any() else None


def cannot(entry: Entry, form: str, why: str) -> InputError:
    """The error to raise when a format cannot express a finding."""
    return InputError(f"The {form} format cannot express {entry.finding.id}: {why}. Use --format pytest.")


def one_answer(entry: Entry, form: str) -> list[Value]:
    """The right outputs by the newest text of the spec, for a format that holds only one answer."""
    if entry.trial.must_refuse:
        raise cannot(entry, form, "the model must be refused, so it has no right output")
    return entry.truth.answers[0].outputs


def caveats(entry: Entry) -> list[str]:
    """Warnings for the reader of a test that holds one answer, and runs in the suite's own process."""
    finding = entry.finding
    notes = []
    if len(entry.truth.answers) > 1:
        ambiguities = ", ".join(sorted(entry.truth.ambiguities))
        notes.append(f"The spec permits other answers too ({ambiguities}). This one follows its newest text.")
    if finding.kind in (Kind.CRASH, Kind.HANG):
        notes.append(f"Until the fault is fixed, this test makes {finding.target} {finding.kind}.")
    return notes
