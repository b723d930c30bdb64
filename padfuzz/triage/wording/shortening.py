"""Saying finished phrases in fewer words, where room is short or a sentence has named their op already."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import permutations

from padfuzz.ops.core.title_words import SHORT_NAMES, SHORTER_WORDS, WITHOUT_THE_OP
from padfuzz.triage.wording.lists import ORDINALS

_OF_A_CONSTANT = re.compile(r"(an? [\w() -]*?)constant\b(.*)")


def without_ordinal(text: str) -> str:
    """A phrase without an ending such as "on the second Conv" or "on each Conv"."""
    return re.sub(rf" on (?:each|the (?:{'|'.join(ORDINALS)})) \w+$", "", text)


def with_short_names(text: str) -> str:
    """Some words with the short name for each op that has one."""
    return re.sub(r"\w+", lambda op: SHORT_NAMES.get(op[0], op[0]), text)


def briefly(text: str, row_of: str = "") -> str:
    """A condition in fewer words. `row_of` is the op of which the sentence has named several in a row."""
    for words, shorter in SHORTER_WORDS.items():
        text = text.replace(words, shorter)
    if row_of:
        text = re.sub(rf"( on (?:each|the (?:{'|'.join(ORDINALS)}))) {row_of}$", r"\1", text)
    return with_short_names(text) if "→" in text else text


def without_op(text: str, op: str) -> str:
    """A phrase such as "Pad mode=edge" without its op, for a sentence that has named that already."""
    for words, shorter in WITHOUT_THE_OP.items():
        if words.startswith(op):
            text = text.replace(words, shorter)
    return re.sub(rf"^{op}(?:'s | (?=axis|axes))", "", text)


def joined(conditions: Sequence[str]) -> list[str]:
    """Conditions with any two about one thing made one phrase."""
    for first, second in permutations(conditions, 2):
        if both := _of_one_constant(first, second) or _in_one_place(first, second):
            return [both if each == first else each for each in conditions if each != second]
    return list(conditions)


def _in_one_place(first: str, second: str) -> str:
    """Words such as "a 0 and a -1 in the shape", if two conditions end in the same place."""
    ours, preposition, place = first.partition(" in the ")
    return f"{ours} and {second}" if place and second.endswith(preposition + place) else ""


def _of_one_constant(first: str, second: str) -> str:
    """Words such as "a higher-rank all-ones constant", if all that the first says stands before its noun."""
    ours, theirs = _OF_A_CONSTANT.fullmatch(first), _OF_A_CONSTANT.fullmatch(second)
    if not ours or not theirs or first.partition(" on the ")[2] != second.partition(" on the ")[2]:
        return ""
    return ours[1] + second.partition(" ")[2] if not ours[2] or ours[2].startswith(" on the ") else ""
