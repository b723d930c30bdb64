"""Making the most telling title that is short enough, from parts that may be shortened or left out.

Every way of putting the parts together is scored, and the best that fits is taken.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

from padfuzz.plans.features import DATA, OPSET
from padfuzz.triage.wording.highlights import Highlight, Weight
from padfuzz.triage.wording.lists import all_of
from padfuzz.triage.wording.quotation import cut_short, is_a_bare_check, shortened
from padfuzz.triage.wording.shortening import briefly, joined, without_ordinal

LONGEST_TITLE = 100
"""In characters. Lists of issues show no more."""
_MOST_CANDIDATES = 6  # The conditions among which a title chooses. It bounds the search.
_MOST_GUESSES = 2
_COST_OF_CONDITIONS = (Weight.COMMON + 1, 0, 0, Weight.COMMON + 0.25)
"""By their number. A title should have one. It has a third only if that is telling, and never a fourth."""
_COST_OF_FEWER_WORDS = 0.25
_COST_OF_NO_ORDINALS = Weight.COMMON
"""Which of two like nodes a condition is of gives way only to a telling condition, or more."""
_WORTH_OF_THE_MAIN_CONDITION = 25
"""It is added for one of the weightiest conditions, without which a title would not say when the fault shows.

So that goes before the name of the pass, which goes before a second telling condition. The reason for an
error goes after all these, since the report quotes it anyway, but before a common condition.
"""
_WORTH_OF_TWO_TELLING_CONDITIONS = 5
"""It is added so that they outweigh one of them with a common condition and a reason."""
_WORTH_OF_A_WHOLE_REASON = 6.5
_WORTH_OF_ITS_FIRST_CLAUSES = 6
_WORTH_OF_A_BARE_CHECK = 4  # Its source tells a maintainer less than words do.
_WORTH_OF_A_VAGUE_REASON = 3
_WORTH_OF_AN_ASIDE = 4
_WORTH_OF_A_CUT_REASON = 2
_VAGUE_REASON = "Inferred shape and existing shape differ"
"""What onnx's checker says of any wrong shape."""


class Opening(NamedTuple):
    """One way to start a title: who does what."""

    subject: str
    predicate: str
    """It starts with a verb in its base form, as in "ignore dilations"."""
    cost: float = 0
    """How much less it tells than the best opening, on the scale of `Weight`."""
    has_conditions_first: bool = False
    """The conditions stand before the predicate, to whose last words they would else seem to belong."""
    row_of: str = ""
    """The op of which it names several in a row, and no other. A condition need not name that again."""


class TitleParts(NamedTuple):
    """The parts of a title."""

    openings: Sequence[Opening]
    highlights: Sequence[Highlight] = ()
    adverb: str = ""
    """It stands before the verb."""
    reason: str = ""
    """What an error message says."""
    remark: str = ""
    """It ends the title, whatever else must give way. So it has to be short."""
    aside: str = ""
    """It follows the conditions, if there is room."""
    is_whole: bool = False
    """The highlights are all that the fault needs. Otherwise the title claims only what "can" happen.

    Only a known mistake shows that. Variations of an example show what a fault needs, not what is enough.
    """


class Fitted(NamedTuple):
    """A title, with the conditions that it names."""

    text: str
    told: tuple[Highlight, ...]


def fitted(draft: TitleParts) -> Fitted:
    """The best title that these parts give. One of the openings must fit alone."""
    return max(_candidates(draft), key=lambda candidate: candidate[0])[1]


def _candidates(draft: TitleParts) -> Iterator[tuple[float, Fitted]]:
    """Each title that fits, with its score."""
    highlights = [each for each in draft.highlights if each.weight and not each.is_guess][:_MOST_CANDIDATES]
    asides = [draft.aside] if draft.aside else _guesses(draft)
    choices = [told for count in range(len(highlights) + 1) for told in combinations(highlights, count)]
    main_weight = max([Weight.COMMON, *(each.weight for each in highlights)])
    for opening, told, conditions, cost in _wordings(draft.openings, choices):
        ids = {each.id for each in told} - {""}
        if len(conditions) >= len(_COST_OF_CONDITIONS) or any(each.implied_by in ids for each in told):
            continue
        left_out = [each for each in draft.highlights if each not in told and each.implied_by not in ids]
        least_missed = Weight.COMMON if told else Weight.MINOR
        is_partial = not draft.is_whole or any(each.weight >= least_missed for each in left_out)
        text = _sentence(opening, draft.adverb, conditions, is_partial=is_partial)
        text += "".join(f" {each.words}" for each in told if each.id == OPSET.id)
        room = LONGEST_TITLE - len(text) - len(draft.remark)
        if room >= 0:
            aside = next((aside for aside in asides if len(aside) <= room), "")
            quoted, worth = _ending(draft.reason, aside, room, is_all=not highlights)
            worth += (
                sum(_worth(each, draft) for each in told)
                - _COST_OF_CONDITIONS[len(conditions) or len(told)]
                - opening.cost
                - cost
            )
            if any(each.weight >= main_weight for each in told):
                worth += _WORTH_OF_THE_MAIN_CONDITION
            if sum(each.weight >= Weight.TELLING for each in told) >= 2:
                worth += _WORTH_OF_TWO_TELLING_CONDITIONS
            yield worth, Fitted(text + quoted + draft.remark, told)


def _wordings(
    openings: Sequence[Opening], choices: list[tuple[Highlight, ...]]
) -> Iterator[tuple[Opening, tuple[Highlight, ...], list[str], float]]:
    """Each opening with each choice of conditions, in full and in fewer words, and what those words cost."""
    for opening, told in product(openings, choices):
        full = [each.words for each in told if each.id != OPSET.id]
        yield opening, told, full, 0
        brief = [briefly(words, opening.row_of) for words in full]
        if brief != full:
            yield opening, told, brief, _COST_OF_FEWER_WORDS
        bare = list(map(without_ordinal, full))
        if len(set(full) - set(bare)) == 1:  # Those of two nodes would seem to be of one.
            yield opening, told, list(map(briefly, bare)), _COST_OF_NO_ORDINALS


def seen_with(guesses: Sequence[Highlight]) -> str:
    """An ending that tells something of the example, and does not claim that the fault needs it."""
    return f" (seen with {all_of([each.words for each in guesses])})"


def _guesses(draft: TitleParts) -> list[str]:
    """The endings with some of the guesses that weigh more than any condition, the longest first.

    The opset and the data say nothing of the model's nodes, and so cannot take the place of a guess.
    """
    known = (
        each.weight for each in draft.highlights if not (each.is_guess or each.id in (OPSET.id, DATA.id))
    )
    to_beat = max(known, default=Weight.TRIVIAL)
    guesses = [each for each in draft.highlights if each.is_guess and each.weight > to_beat]
    most = 0 if draft.remark else min(len(guesses), _MOST_GUESSES)
    return [seen_with(guesses[:count]) for count in range(most, 0, -1)]


def _worth(told: Highlight, draft: TitleParts) -> float:
    """What a condition adds to a title: its weight, and a little for each other one that it implies."""
    implied = [each for each in draft.highlights if told.id and each.implied_by == told.id]
    return told.weight + sum(each.weight for each in implied) / 2


def _sentence(opening: Opening, adverb: str, conditions: list[str], *, is_partial: bool) -> str:
    """An opening with some conditions. If they are not all, it claims only what "can" happen."""
    verb, _, rest = opening.predicate.partition(" ")
    if is_partial and adverb in ("", "still", "now"):
        predicate = ["can", adverb, verb, rest]
    else:
        predicate = [adverb, _third_person(verb), rest]
    when = f"with {all_of(joined(conditions))}" if conditions else ""
    words = [when, *predicate] if opening.has_conditions_first else [*predicate, when]
    return " ".join(filter(None, [opening.subject, *words]))


def _third_person(verb: str) -> str:
    if re.search(r"[^aeiou]y$", verb):
        return f"{verb[:-1]}ies"
    return f"{verb}es" if verb.endswith(("s", "sh", "ch", "x", "o")) else f"{verb}s"


def _ending(reason: str, aside: str, room: int, *, is_all: bool) -> tuple[str, float]:
    """What follows the conditions, and its worth. It `is_all` that tells the fault if that has no conditions.

    Then the reason is cut to make room for the aside. Otherwise the aside gives way.
    """
    if is_all:
        quoted, worth = _quoted(reason, room - len(aside), may_be_cut=True)
        if quoted or not reason:
            return aside + quoted, worth + (_WORTH_OF_AN_ASIDE if aside else 0)
    quoted, worth = _quoted(reason, room, may_be_cut=is_all)
    if aside and len(aside) <= room - len(quoted):
        return aside + quoted, worth + _WORTH_OF_AN_ASIDE
    return quoted, worth


@lru_cache(maxsize=LONGEST_TITLE)
def _quoted(reason: str, room: int, *, may_be_cut: bool) -> tuple[str, float]:
    """As many clauses of a reason as fit, or else its first words, after a colon, and what that is worth."""
    text = shortened(reason, room - len(": "))
    if not text:
        start = cut_short(reason, room - len(": ")) if may_be_cut else ""
        return (f": {start}", _WORTH_OF_A_CUT_REASON) if start else ("", 0)
    if reason.startswith(_VAGUE_REASON):
        return f": {text}", _WORTH_OF_A_VAGUE_REASON
    if is_a_bare_check(reason):
        return f": {text}", _WORTH_OF_A_BARE_CHECK
    return f": {text}", _WORTH_OF_A_WHOLE_REASON if text == reason else _WORTH_OF_ITS_FIRST_CLAUSES
