"""What the judge says of one trial on one target."""

from __future__ import annotations

import re
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from padfuzz.ops import OPS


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


class Verdict(NamedTuple):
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

    @property
    def failed(self) -> bool:
        return self.status is Status.MISMATCHED


PASSED = Verdict(Status.PASSED, right=True)
PERMITTED = Verdict(Status.AMBIGUOUS, right=True)


BAD_RESULTS = frozenset({Kind.WRONG_VALUE, Kind.WRONG_SHAPE, Kind.ERROR, Kind.INVALID_OUTPUT})
"""One misplaced window may show as any of these."""


def family(kind: Kind | None) -> str:
    """One misplaced window gives wrong values in one case and a wrong shape in the next."""
    return "wrong" if kind in (Kind.WRONG_VALUE, Kind.WRONG_SHAPE, Kind.MAKES_AMBIGUOUS) else str(kind)


_PARTICULARS = re.compile(r"""'[^'\n]*'|"[^"\n]*"|\S*/\S*|\S*\d\S*|\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}""")
_VALUES = {"None", "True", "False", "float", "double", "half", "inf", "nan", "NOTSET", "VALID", *OPS}


def signature_of(message: str, site: str = "") -> str:
    """A message without its numbers, names, shapes, paths, ops and types."""
    words = re.findall(r"[A-Za-z_]{2,}", _PARTICULARS.sub(" ", message[:2000]))
    kept = dict.fromkeys(w for w in words if w not in _VALUES and not w.startswith("SAME_"))
    return " ".join([*list(kept)[:40], *([f"at {site}"] if site else [])])


def mismatch(kind: Kind, message: str, site: str = "", after: bytes | None = None) -> Verdict:
    """A mismatch that is told by a message, not by outputs."""
    signature = "" if kind in (Kind.CRASH, Kind.HANG, Kind.ACCEPTS_INVALID) else signature_of(message, site)
    return Verdict(Status.MISMATCHED, kind, message.strip()[:1500], signature, after=after)
