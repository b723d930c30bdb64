"""What every template is given."""

from __future__ import annotations

from functools import cache
from typing import Any

import jinja2
import numpy as np

from padfuzz.errors import InputError
from padfuzz.export import model_source, text
from padfuzz.interpreter import Value
from padfuzz.ops import CONSTANT
from padfuzz.store.entry import Entry
from padfuzz.store.layout import folder_name


@cache
def _templates() -> jinja2.Environment:
    # These are programs and Markdown, for which HTML escaping is wrong. The filters in `text` take its place.
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("padfuzz.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters = (text.comment, text.python, text.prose, text.fenced)
    parts = (
        model_source.node,
        model_source.tensor,
        model_source.value_info,
        model_source.empty_lists,
        model_source.serialized,
    )
    templates.filters |= {function.__name__: function for function in (*filters, *parts)}
    templates.globals["CONSTANT"] = CONSTANT
    return templates


def name_of(entry: Entry) -> str:
    """Safe as a file name and within an identifier."""
    return folder_name(entry.finding).replace("-", "_")


def _summary(entry: Entry) -> str:
    finding = entry.finding
    facts = {
        finding.target: finding.title,
        "Seen": finding.message[:500],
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
    return "\n".join(f"{label}: {' '.join(fact.split())}" for label, fact in facts.items() if fact)


def _facts(entry: Entry) -> dict[str, Any]:
    return {
        "finding": entry.finding,
        "model": entry.model,
        "inputs": entry.inputs,
        "opset": entry.trial.case.opset,
        "must_refuse": entry.trial.must_refuse,
        "name": name_of(entry),
        "summary": _summary(entry),
    }


def render(template: str, entry: Entry, **more: Any) -> str:
    return _templates().get_template(f"{template}.jinja").render(_facts(entry) | more)


def render_text(source: str, entry: Entry, /, **more: Any) -> str:
    """`source` is a template of padfuzz's own, from an adapter."""
    return _templates().from_string(source).render(_facts(entry) | more)


def rounded_up(slack: np.ndarray) -> np.ndarray:
    """To two digits, which are enough for a tolerance."""
    return np.array([float(f"{1.06 * s:.2g}") for s in slack.ravel().tolist()]).reshape(slack.shape)


def tolerance(value: Value) -> float:
    """One absolute tolerance for all the cells that have a right value."""
    slack = np.zeros(1) if value.tolerance is None else value.tolerance
    return float(rounded_up(slack[np.isfinite(slack)]).max(initial=0))


def open_cells(value: Value) -> np.ndarray | None:
    """The cells in which the spec permits more than one value, if there are any."""
    mask = np.zeros(value.array.shape, bool) if value.tolerance is None else np.isinf(value.tolerance)
    if value.ties is not None:
        mask = mask | (value.ties != value.array[..., None]).any(-1)
    return np.asarray(mask) if mask.any() else None


def cannot(entry: Entry, form: str, why: str) -> InputError:
    return InputError(f"The {form} format cannot express {entry.finding.id}: {why}. Use --format pytest.")


def one_answer(entry: Entry, form: str) -> list[Value]:
    """The answer by the newest text of the spec, for a format that holds only one."""
    if entry.trial.must_refuse:
        raise cannot(entry, form, "the model must be refused, so it has no right output")
    return entry.truth.answers[0].outputs


def caveats(entry: Entry) -> list[str]:
    """What the reader of a test with one answer, run in the suite's own process, should know."""
    truth, finding = entry.truth, entry.finding
    notes = {
        f"The spec permits other answers too ({', '.join(sorted(truth.ambiguities))}). "
        "This one follows its newest text.": len(truth.answers) > 1,
        f"Until the fault is fixed, this test makes {finding.target} {finding.kind}.": finding.kind
        in ("crash", "hang"),
    }
    return [note for note, applies in notes.items() if applies]
