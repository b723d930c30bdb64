"""The part of a target's error that a title can quote."""

from __future__ import annotations

import re

_LONGEST = 80
_PLACES = re.compile(
    r"\S*/\S*/\S*|in function '[^']*'|\(-\d+:[\w ]+\)|Exception during \w+: "
    r"|(?:(?:virtual|void|static) )*(?:\S*::\S* )?\S*::\w+\([^()]*\)(?: const)?(?: \[with [^\]]*\])?"
)
"""Paths, OpenCV's codes and C++ signatures."""
_BREAKS = re.compile(r"\n|\. | ==> | , Error |(?:(?<=[A-Z\d\] )])|(?<=[Ee]rror)|(?<=Fail)|(?<=Message)): ")
_WRAPPING = re.compile(
    r"(?i)exception from|non-zero status|status message|this is an invalid model|in node, |raised as"
    r"|while (validating|running|loading)|check '.*' failed at|bad node spec|failed validation"
    r"|translating node|invocation for|frontend api|conversion is failed|cannot be loaded"
    r"|^\W*\w*(error|fail|exception)\W*$|^opencv\(|^must be (not )?equal to$"
)
"""Clauses that only say where, or that, something failed."""


def quotation(message: str) -> str:
    """The clause of an error message with the most plain words, cut to fit a title.

    Among equals it is the last, since errors go from the outside to the inside.
    """
    clauses = (" ".join(clause.split()).strip(".,:> ") for clause in _BREAKS.split(_PLACES.sub("", message)))
    own = [clause for clause in clauses if clause and not _WRAPPING.search(clause)]
    best = max(
        reversed(own), key=lambda c: len(re.findall(r"(?<![\w.])[A-Za-z][a-z]+(?= |$)", c)), default=""
    )
    return best if len(best) <= _LONGEST else f"{best[:_LONGEST].rpartition(' ')[0].rstrip(',:')}…"
