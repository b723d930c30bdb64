"""Lists in running text, such as "a, b or c", and the words for a position in one."""

from __future__ import annotations

from collections.abc import Sequence

ORDINALS = ("first", "second", "third", "fourth", "fifth", "later")


def either(values: Sequence[str]) -> str:
    """Alternatives, as in "a, b or c"."""
    return _listed(values, "or")


def all_of(values: Sequence[str]) -> str:
    """Several things, as in "a, b and c"."""
    return _listed(values, "and")


def _listed(values: Sequence[str], conjunction: str) -> str:
    if len(values) == 1:
        return values[0]
    return f"{', '.join(values[:-1])} {conjunction} {values[-1]}"
