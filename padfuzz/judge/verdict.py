"""What the judge says of one trial on one target."""

from __future__ import annotations

import re
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from padfuzz.interpreter import Value
from padfuzz.judge.signature_ops import SIGNATURE_OPS


class Status(StrEnum):
    PASSED = "passed"
    MISMATCHED = "mismatched"
    UNSUPPORTED = "unsupported"
    AMBIGUOUS = "ambiguous"


class Kind(StrEnum):
    WRONG_VALUE = "wrong-value"
    WRONG_SHAPE = "wrong-shape"
    WRONG_DTYPE = "wrong-dtype"
    INVALID_OUTPUT = "invalid-output"
    BREAKS_RUNTIME = "breaks-runtime"
    MAKES_AMBIGUOUS = "makes-ambiguous"
    CHANGES_READING = "changes-reading"
    ACCEPTS_INVALID = "accepts-invalid"
    ERROR = "error"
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
    """A comparison ends as `right`, as `failed` or as `undecided`. With none of these, none was made."""

    status: Status
    kind: Kind | None = None
    message: str = ""
    """What is wrong, or why the target declined."""
    signature: str = ""
    """For the kinds that come with an error message: the part that is the same from case to case."""
    actual: list[np.ndarray] | None = None
    after: bytes | None = None
    """An optimizer's output, if its nodes differ from the original's."""
    readings: tuple[tuple[str, str], ...] = ()
    """The side that the target took in each ambiguity where that shows."""
    right: bool = False
    """It answered, and the answer is a permitted one."""
    opened: frozenset[str] = frozenset()
    """For a rewrite whose fault is that it leaves the answer open: the ambiguities that it runs into."""
    hidden: Kind | None = None
    """For a rewrite that does not load, what else is wrong with it."""
    source: str = ""
    """For an error in a target's own Python, the line that raised it."""
    lines: tuple[str, ...] = ()
    """The lines of a target's own Python that the case ran, if they were recorded."""
    oracle: Oracle = Oracle.INTERPRETER
    expected: list[Value] | None = None
    """The right outputs, if their tolerance was measured. Otherwise they are the trial's own answers."""
    undecided: bool = False
    """There is a difference, and no oracle says which side is right. The status is then `AMBIGUOUS`."""
    permitted_by: frozenset[str] = frozenset()
    """The ambiguities that permit its answer, which is not the interpreter's first."""
    raised: bool = False
    """It gave no answer, where the spec leaves room for that. The status is then `AMBIGUOUS`."""

    @property
    def failed(self) -> bool:
        return self.status is Status.MISMATCHED

    @property
    def declined(self) -> bool:
        """Whether the target gave no answer, and is not at fault for that."""
        return self.status is Status.UNSUPPORTED or self.raised


PASSED = Verdict(Status.PASSED, right=True)
PERMITTED = Verdict(Status.AMBIGUOUS, right=True)


BAD_RESULTS = frozenset({Kind.WRONG_VALUE, Kind.WRONG_SHAPE, Kind.ERROR, Kind.INVALID_OUTPUT})
"""One misplaced window may show as any of these."""


def family(kind: Kind | None) -> str:
    """One misplaced window gives wrong values in one case and a wrong shape in the next."""
    return "wrong" if kind in (Kind.WRONG_VALUE, Kind.WRONG_SHAPE, Kind.MAKES_AMBIGUOUS) else str(kind)


_PARTICULARS = re.compile(r"""'[^'\n]*'|"[^"\n]*"|\S*/\S*|\S*\d\S*|\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}""")
_VALUES = SIGNATURE_OPS | {
    "None",
    "True",
    "False",
    "float",
    "double",
    "half",
    "inf",
    "nan",
    "NOTSET",
    "VALID",
}
"""Stored signatures and ids were made without these words, so none may be added or removed."""


def signature_of(message: str, site: str = "") -> str:
    """A message without its numbers, names, shapes, paths, ops and types."""
    words = re.findall(r"[A-Za-z_]{2,}", _PARTICULARS.sub(" ", message[:2000]))
    kept = dict.fromkeys(w for w in words if w not in _VALUES and not w.startswith("SAME_"))
    return " ".join([*list(kept)[:40], *([f"at {site}"] if site else [])])


def first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:300]


def unjudged(reason: str) -> Verdict:
    """The target answered, and there is nothing to compare its answer with."""
    return Verdict(Status.AMBIGUOUS, message=reason)


def undecided(difference: Verdict, reason: str) -> Verdict:
    """A difference that would be a mismatch but for this reason."""
    message = f"{difference.message}, but {reason}" if difference.message else reason
    return difference._replace(status=Status.AMBIGUOUS, message=message, undecided=True)


def mismatch(kind: Kind, message: str, site: str = "", after: bytes | None = None) -> Verdict:
    """A mismatch that is told by a message, not by outputs."""
    signature = "" if kind in (Kind.CRASH, Kind.HANG, Kind.ACCEPTS_INVALID) else signature_of(message, site)
    return Verdict(Status.MISMATCHED, kind, message.strip()[:1500], signature, after=after)
