"""Putting a cause into words. Text is made last, from the cause's data, and nothing reads it back."""

from __future__ import annotations

from collections.abc import Collection

from padfuzz.triage.cause import Cause
from padfuzz.triage.wording.explanations import explanation
from padfuzz.triage.wording.titles import other_titles, title


def reword(cause: Cause) -> None:
    """Gives a cause the title and the explanation that its data calls for. Call it after each change."""
    cause.title = title(cause)
    cause.explanation = explanation(cause)


def set_apart(cause: Cause, taken: Collection[str]) -> None:
    """Gives a cause the first of its other titles that is free, if its own is among the `taken` ones.

    If none is free, it keeps its own. Wherever a title is shown, the finding's id stands beside it.
    """
    if cause.title not in taken:
        return
    for details, text in enumerate(other_titles(cause), 1):
        if text not in taken:
            cause.title, cause.title_details = text, details
            return
