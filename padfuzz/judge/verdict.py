"""What the judge says of one trial on one target."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from padfuzz.interpreter import OPS

KINDS = (
    "wrong-value",
    "wrong-shape",
    "wrong-dtype",
    "invalid-output",
    "breaks-runtime",
    "accepts-invalid",
    "error",
    "crash",
    "hang",
)


class Verdict(NamedTuple):
    status: str  # "passed", "mismatched", "unsupported" or "ambiguous"
    kind: str = ""
    message: str = ""
    """What is wrong, or why the target declined."""
    signature: str = ""
    """For the kinds that come with an error message: the part that is the same from case to case."""
    actual: list[np.ndarray] | None = None
    after: bytes | None = None
    """An optimizer's output, if its nodes differ from the original's."""
    readings: tuple[tuple[str, str], ...] = ()
    """The side that the target took in each ambiguity where that shows."""

    definite: bool = True
    """False for a rewrite whose fault is that it leaves the answer open, not that it gives a wrong one."""

    @property
    def failed(self) -> bool:
        return self.status == "mismatched"

    @property
    def right(self) -> bool:
        """It answered, and the answer is a permitted one."""
        return self.status == "passed" or (self.status == "ambiguous" and not self.message)


PASSED = Verdict("passed")


def family(kind: str) -> str:
    """One misplaced window gives wrong values in one case and a wrong shape in the next."""
    return "wrong" if kind in ("wrong-value", "wrong-shape") else kind


_PARTICULARS = re.compile(r"""'[^'\n]*'|"[^"\n]*"|\S*/\S*|\S*\d\S*|\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}""")
_VALUES = {"None", "True", "False", "float", "double", "half", "inf", "nan", "NOTSET", "VALID", *OPS}


def signature_of(message: str, site: str = "") -> str:
    """A message without its numbers, names, shapes, paths, ops and types."""
    words = re.findall(r"[A-Za-z_]{2,}", _PARTICULARS.sub(" ", message[:2000]))
    kept = dict.fromkeys(w for w in words if w not in _VALUES and not w.startswith("SAME_"))
    return " ".join([*list(kept)[:40], *([f"at {site}"] if site else [])])


def mismatch(kind: str, message: str, site: str = "", after: bytes | None = None) -> Verdict:
    """A mismatch that is told by a message, not by outputs."""
    signature = "" if kind in ("crash", "hang", "accepts-invalid") else signature_of(message, site)
    return Verdict("mismatched", kind, message.strip()[:1500], signature, after=after)
