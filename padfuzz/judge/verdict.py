"""The verdict on one trial on one target, and the functions that make the common verdicts."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from padfuzz.interpreter import Value
from padfuzz.judge.error_signature import signature_of

# In characters. A native error can go on for pages.
_LONGEST_LINE = 300
_LONGEST_MESSAGE = 1500


class Status(StrEnum):
    """How a trial ended. Reports count trials by this."""

    PASSED = "passed"
    MISMATCHED = "mismatched"
    UNSUPPORTED = "unsupported"
    """The trial met a gap: the target does not claim to handle it."""
    AMBIGUOUS = "ambiguous"
    """Neither a pass nor a mismatch: the spec permits several outcomes, or no oracle can tell."""


class Kind(StrEnum):
    """What went wrong in a mismatch."""

    WRONG_VALUE = "wrong-value"
    WRONG_SHAPE = "wrong-shape"
    WRONG_DTYPE = "wrong-dtype"
    INVALID_OUTPUT = "invalid-output"
    """An optimizer returned an invalid model, or a runtime the wrong number of outputs."""
    BREAKS_RUNTIME = "breaks-runtime"
    """onnxruntime gets the original model right, but does not run the optimized one."""
    MAKES_AMBIGUOUS = "makes-ambiguous"
    """The original model has one right answer, and the optimized one has several or none."""
    CHANGES_READING = "changes-reading"
    """An optimization makes onnxruntime take another side in an ambiguity."""
    ACCEPTS_INVALID = "accepts-invalid"
    """The target ran, or optimized away, an op that nobody defines."""
    ERROR = "error"
    """The target raised an exception on a valid model."""
    CRASH = "crash"
    HANG = "hang"


class Oracle(StrEnum):
    """Where the right answer comes from, the strongest first."""

    INTERPRETER = "interpreter"
    ORIGINAL = "original"
    """The model before it was optimized or converted, on the same runtime as the result."""
    WITNESSES = "witnesses"
    """Plain onnxruntime and onnx.reference, which agree on each node that the interpreter lacks."""


class Verdict(NamedTuple):
    """The outcome of one trial on one target, with the evidence for it.

    A comparison ends as `right`, as `failed` or as `undecided`. If none of these holds, nothing was compared.
    """

    status: Status
    kind: Kind | None = None
    message: str = ""
    """What is wrong, or why the target declined."""
    signature: str = ""
    """For the kinds that come with an error message: the part that is the same from case to case."""
    actual: list[np.ndarray] | None = None
    """The outputs that were judged. They are not kept for a plain pass."""
    after: bytes | None = None
    """An optimizer's output, if its nodes differ from the original's."""
    readings: tuple[tuple[str, str], ...] = ()
    """Pairs of an ambiguity and the side that the target took in it, where its answer shows that."""
    right: bool = False
    """The target answered, and the answer is a permitted one."""
    opened: frozenset[str] = frozenset()
    """For `MAKES_AMBIGUOUS`: the ambiguities that the optimized model has."""
    hidden: Kind | None = None
    """For `BREAKS_RUNTIME`: what else is wrong with the optimized model, by the interpreter."""
    source: str = ""
    """For an error in a target's own Python, the line that raised it."""
    lines: tuple[str, ...] = ()
    """The lines of a target's own Python that the case ran, if they were recorded."""
    reached_new_line: bool = False
    """The case ran a line of a target's own Python that its worker had not run before."""
    oracle: Oracle = Oracle.INTERPRETER
    expected: list[Value] | None = None
    """The right outputs, if their tolerance was measured. Otherwise they are the trial's own answers."""
    undecided: bool = False
    """There is a difference, and no oracle says which side is right. The status is then `AMBIGUOUS`."""
    permitted_by: frozenset[str] = frozenset()
    """The ambiguities that permit the answer, if it need not be the interpreter's first."""
    raised: bool = False
    """The target raised an error, where the spec leaves room for that. The status is then `AMBIGUOUS`."""
    deliberate: bool = False
    """The output is wrong by design, as the message says. The status is then `AMBIGUOUS`."""

    @property
    def failed(self) -> bool:
        """Whether this is a mismatch."""
        return self.status is Status.MISMATCHED

    @property
    def declined(self) -> bool:
        """Whether the target gave no answer, and is not at fault for that."""
        return self.status is Status.UNSUPPORTED or self.raised


PASSED = Verdict(Status.PASSED, right=True)
PERMITTED = Verdict(Status.AMBIGUOUS, right=True)
"""The verdict on an answer that is one of several that the spec permits."""

BAD_RESULTS = frozenset({Kind.WRONG_VALUE, Kind.WRONG_SHAPE, Kind.ERROR, Kind.INVALID_OUTPUT})
"""The kinds that one fault, such as a misplaced window, may show as in different cases."""


def family(kind: Kind | None) -> str:
    """A name for a kind that is the same for all kinds of wrong answer.

    They count as one because a misplaced window gives wrong values in one case and a wrong shape in the next.
    """
    if kind in (Kind.WRONG_VALUE, Kind.WRONG_SHAPE, Kind.MAKES_AMBIGUOUS):
        return "wrong"
    return str(kind)


def first_line(message: str) -> str:
    """The first line of a message, cut to a length that suits a report."""
    return message.strip().partition("\n")[0][:_LONGEST_LINE]


def unjudged(reason: str) -> Verdict:
    """The verdict for a target that answered, when there is nothing to compare its answer with."""
    return Verdict(Status.AMBIGUOUS, message=reason)


def undecided(difference: Verdict, reason: str) -> Verdict:
    """The verdict on a difference that would be a mismatch but for this reason."""
    message = f"{difference.message}, but {reason}" if difference.message else reason
    return difference._replace(status=Status.AMBIGUOUS, message=message, undecided=True)


def mismatch(kind: Kind, message: str, site: str = "", after: bytes | None = None) -> Verdict:
    """The verdict on a mismatch whose evidence is a message, and not outputs.

    `site` is the file and function that raised an error, and `after` the model that an optimizer returned.
    """
    signature = ""
    if kind not in (Kind.CRASH, Kind.HANG, Kind.ACCEPTS_INVALID):  # padfuzz words these messages itself.
        signature = signature_of(message, site)
    return Verdict(Status.MISMATCHED, kind, message.strip()[:_LONGEST_MESSAGE], signature, after=after)
