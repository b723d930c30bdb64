"""A cause's title: its ops, its symptom or misreading, and the few conditions that matter."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace

from padfuzz.judge.verdict import Kind, family
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import AsModel, ByNames, InBatch, OnlySlow, RightBefore, Succession, Unsteady
from padfuzz.triage.wording import explanations, highlights, phrases
from padfuzz.triage.wording.quotation import quotation

_SYMPTOMS = {
    Kind.WRONG_VALUE: "wrong values",
    Kind.WRONG_SHAPE: "wrong shape",
    Kind.WRONG_DTYPE: "wrong type",
    Kind.INVALID_OUTPUT: "invalid result",
    Kind.BREAKS_RUNTIME: "result that onnxruntime refuses",
    Kind.MAKES_AMBIGUOUS: "result has no single answer",
    Kind.CHANGES_READING: "optimizing changes the answer where the spec permits both",
    Kind.ACCEPTS_INVALID: "runs instead of being refused",
    Kind.ERROR: "raises",
    Kind.CRASH: "crashes",
    Kind.HANG: "hangs",
}


def title(cause: Cause) -> str:
    """The whole title. It is true of every way to the cause."""
    cause = replace(cause, trigger=cause.overall_trigger())
    return "; ".join([_plain_title(cause), *further_details(cause)[: cause.title_details]])


def further_details(cause: Cause) -> list[str]:
    """The details that a title leaves out, and can be given if another finding has the same one."""
    plain = _plain_title(cause)
    return [detail for detail in dict.fromkeys(highlights.everything(cause)) if detail not in plain]


def symptom(kinds: Sequence[Kind]) -> str:
    """Some kinds of fault, as in "wrong shape or values"."""
    text = " or ".join(_SYMPTOMS[kind] for kind in kinds)
    return re.sub(r"(wrong \w+ or) wrong", r"\1", text)


def _plain_title(cause: Cause) -> str:
    text = _headline(cause)
    if cause.unsteady and not cause.batched:
        text += f" {_when(cause.unsteady)}, in {cause.unsteady.failed} of {cause.unsteady.calls} calls"
    if cause.provisional:
        text += " (not yet explained)"
    if isinstance(cause.sighting, RightBefore) and cause.sighting.ambiguities:
        text += f"; the spec leaves this case open ({', '.join(cause.sighting.ambiguities)})"
    if cause.follows:
        text += f" ({cause.follows} {_since(cause, cause.succession or Succession())})"
    return text


def _headline(cause: Cause) -> str:
    ops = phrases.chain(cause.trigger)
    match cause.sighting:
        case ByNames(names):
            return f"Tensor names: {symptom(cause.kinds)} with tensors named {' and '.join(names)}"
        case OnlySlow(seconds):
            case = _with("a case", highlights.of_the_example(cause), ", ")
            return f"{ops}: takes over {seconds:g} s on {case}; smaller ones are only slow"
        case InBatch(_, nodes, any_op):
            ops = f"{ops} and other ops" if any_op else ops
            return f"{ops}: {symptom(cause.kinds)} only beside other nodes, in a model of {nodes}"
        case AsModel(model_ops, settings):
            text = f"{phrases.ops_in_words(model_ops)}: {symptom(cause.kinds)}"
            text = _with(text, settings[: highlights.MOST_PHRASES], ", ")
            return _quoting(text, quotation(cause.message) if cause.signature else "")
        case RightBefore() if not cause.provisional:
            text = _with(f"{ops}: declines what was right", highlights.of_the_example(cause), ", ")
            return _quoting(text, quotation(cause.message))
    if cause.behaves_as_if:
        return _of_a_misreading(cause, ops)
    return _of_a_symptom(cause, ops)


def _with(text: str, details: Sequence[str], separator: str) -> str:
    return f"{text} with {separator.join(details)}" if details else text


def _quoting(text: str, quoted: str) -> str:
    return f"{text} ({quoted})" if quoted else text


def _of_a_misreading(cause: Cause, ops: str) -> str:
    """The misreading says what the result is, in values and in shape, so only other symptoms are added."""
    text = f"{ops} behaves as if {cause.behaves_as_if}"
    if details := highlights.of_a_misreading(cause):
        text += f", with {'; '.join(details)}"
    other_kinds = {kind for kind in cause.also if family(kind) != family(cause.kind)}
    if cause.other_outputs or other_kinds - {Kind.ERROR}:
        return f"{text}, or fails in other ways"
    if other_kinds:
        return f"{text}, or raises"
    return text


def _of_a_symptom(cause: Cause, ops: str) -> str:
    details = highlights.of_a_symptom(cause)
    text = _with(f"{ops}: {symptom(cause.kinds)}", details, "; ")
    needs_nothing = cause.learnt and not (details or cause.ways) and cause.kind is not Kind.ACCEPTS_INVALID
    if needs_nothing:
        text += " even in its plainest form"
    if cause.kind in (Kind.ERROR, Kind.INVALID_OUTPUT, Kind.BREAKS_RUNTIME):
        return _quoting(text, quotation(cause.message))
    if cause.kind in (Kind.MAKES_AMBIGUOUS, Kind.CHANGES_READING):
        return _quoting(text, "".join(re.findall(r"\(([^()]*)\)", cause.message)[:1]))
    if needs_nothing and cause.kind is not Kind.HANG:  # With nothing else to tell, say what was seen.
        return _quoting(text, re.sub(r"^output \d+ (has|is) | at \[[\d, ]*\]$", "", cause.message))
    return text


def _when(unsteady: Unsteady) -> str:
    if unsteady.earlier:
        return f"after a call with {unsteady.earlier.op}"
    if unsteady.failed == unsteady.calls:
        return "in a way that varies"
    return "after earlier calls" if unsteady.stateful else "only sometimes"


def _since(cause: Cause, succession: Succession) -> str:
    """What has become of the stored finding that this one follows."""
    if succession.was is cause.kind:
        return "failed otherwise here"
    if succession.was:
        return f"was a {succession.was} here"
    if not cause.learnt:
        return "partly fixed: still fails in other cases"
    left = [words for id, words in explanations.limits(cause.trigger) if id in succession.narrower_in]
    if not left:
        return "partly fixed: still wrong in other cases"
    return f"partly fixed: still wrong with {'; '.join(left)}"
