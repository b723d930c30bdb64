"""The sources whose cases are variants: of the user's models for `--like`, and of a corpus's entries."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from padfuzz import like
from padfuzz.campaign.recipes import Recipe, ops_in, opset_in
from padfuzz.campaign.sources import Drawn, NumberedCase
from padfuzz.errors import InputError
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import Kind
from padfuzz.model.opsets import NEWEST
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.strategies._choices import SeededChoices
from padfuzz.strategies._patterns import CORE_NAMES
from padfuzz.triage.evidence import StoredCase
from padfuzz.triage.reduce import Keep

OF_THE_CORPUS = "(corpus)"
"""What a report has in place of a model's path, for the variants of a corpus's entries."""

# Nearly three cases in five lie outside the core patterns, so this share of them is a twentieth of a run.
_CORPUS_PERCENT = 9
_LARGEST_ENTRY = 64_000  # bytes. Each task carries the entries, and a minimized one has about a thousand.
_ATTEMPTS = 20  # The variants that are drawn in search of one within `--op` and `--opset`.
_CACHED_BLOCKS = 4096  # A block has a few kilobytes, and few models have more than a hundred.


def _choices_for(drawn: Drawn, number: int) -> SeededChoices:
    """The choices for a variant. Its number is negated, so that they are unrelated to the drawn case's."""
    return SeededChoices(drawn.seed, -1 - number)


def _has_an_op_asked_for(recipe: Recipe, drawn: Drawn) -> bool:
    return not drawn.ops or not set(drawn.ops).isdisjoint(ops_in(recipe))


def _is_within_limits(recipe: Recipe, drawn: Drawn) -> bool:
    """Whether a case has one of the ops and one of the opsets that the user asked for."""
    return _has_an_op_asked_for(recipe, drawn) and (not drawn.opsets or opset_in(recipe) in drawn.opsets)


def _variant(block: like.Block, choices: SeededChoices, drawn: Drawn, max_opset: int) -> Recipe | None:
    """Draws a variant within the user's limits, or returns None if the block seems to have none."""
    for _ in range(_ATTEMPTS):
        recipe = like.variant(block, choices, max(drawn.opsets, default=max_opset), drawn.opsets)
        if _is_within_limits(recipe, drawn):
            return recipe
    return None


@lru_cache(maxsize=_CACHED_BLOCKS)
def _unpacked(block: bytes) -> like.Block:
    """A block that `LikeModel.of` has pickled."""
    return pickle.loads(block)


class LikeModel(NamedTuple):
    """One model that was given to `--like`, cut into blocks."""

    name: str
    """Its path, by which the report counts its variants."""
    blocks: tuple[bytes, ...]
    """They are pickled once, so that each task only copies them. A job unpickles those that it needs."""

    @classmethod
    def of(cls, name: str, blocks: Sequence[like.Block], drawn: Drawn) -> LikeModel:
        """Keeps the blocks that lie within the user's limits. Raises InputError if there is none."""
        kept = [block for block in blocks if _has_an_op_asked_for(block.example, drawn)]
        if not kept:
            raise InputError(f"It has no {' or '.join(drawn.ops)}, which --op asks for.")
        if drawn.opsets:
            # The seed is fixed, since whether a model can be used must not be a matter of luck.
            kept = [block for block in kept if _variant(block, SeededChoices(0, 0), drawn, NEWEST)]
        if not kept:
            raise InputError("It cannot be written at any opset that --opset allows.")
        return cls(name, tuple(pickle.dumps(block) for block in kept))


class Like(NamedTuple):
    """The variants of the user's models. The models take turns, and so do the blocks of each.

    The seed decides which go first, so that runs too short for all of them do not all miss the same ones.
    If patterns were asked for as well, every second case is drawn from those.
    """

    drawn: Drawn
    """The seed, and the user's limits."""
    models: tuple[LikeModel, ...]

    @property
    def keep(self) -> Keep:
        """A minimized example stays within the ops and opsets that the user asked for."""
        return self.drawn.keep

    def case(self, number: int, max_opset: int) -> NumberedCase:
        """Draws the case with this number. A block's first case is the block itself."""
        turn = number
        if self.drawn.patterns:
            turn, is_odd = divmod(number, 2)
            if is_odd:
                return self.drawn.case(number, max_opset)
        # The seed is hashed, since seeds in a row would otherwise draw nearly the same models.
        first_block, first_model = divmod(zlib.crc32(str(self.drawn.seed).encode()), len(self.models))
        turn_of_model, place = divmod(turn, len(self.models))
        model = self.models[(first_model + place) % len(self.models)]
        turn_of_block, place = divmod(turn_of_model, len(model.blocks))
        block = _unpacked(model.blocks[(first_block + place) % len(model.blocks)])
        recipe: Recipe | None = block.example
        if turn_of_block > 0 or not _is_within_limits(block.example, self.drawn):
            recipe = _variant(block, _choices_for(self.drawn, number), self.drawn, max_opset)
        return NumberedCase(number, recipe, model.name)


@lru_cache(maxsize=_CACHED_BLOCKS)
def _blocks_of_entry(example: StoredCase) -> list[like.Block]:
    """The blocks of an entry's example. One that was edited by hand may be invalid, and have none."""
    if checker_error(example.model, full=False):
        return []
    try:
        return like.blocks_of(*example.parsed())
    except InputError:
        return []


def _is_safe_to_vary(finding: Finding, targets: Collection[str]) -> bool:
    """Whether variants of an entry are cheap for these targets.

    Those of a target's own hang or crash would mostly cost a whole time limit, or a new worker. Those of its
    fault that comes and goes would each be tried many times.
    """
    if finding.target not in targets or finding.state == "fixed":
        return True
    return not finding.unsteady and {Kind.HANG, Kind.CRASH}.isdisjoint(finding.kinds)


class DrawnNearCorpus(NamedTuple):
    """The cases of a seed, a few of which give way to variants of a corpus's entries.

    No case of a core pattern does, so those keep their share. Nor does any if patterns were asked for.
    """

    drawn: Drawn
    examples: tuple[StoredCase, ...]
    """Those of the entries, in the order of their ids. A job cuts one into blocks when it first needs to."""

    @classmethod
    def of(cls, drawn: Drawn, entries: Sequence[Entry], targets: Collection[str]) -> DrawnNearCorpus:
        """Takes the entries that are worth varying, for a run on the targets with these names."""
        examples = []
        for entry in sorted(entries, key=lambda entry: entry.finding.id):
            if drawn.patterns or not _is_safe_to_vary(entry.finding, targets):
                continue
            if drawn.ops and not any(node.op_type in drawn.ops for node in entry.model.graph.node):
                continue
            example = StoredCase.of(entry.model, entry.inputs)
            if len(example.model) + sum(map(len, example.inputs)) <= _LARGEST_ENTRY:
                examples.append(example)
        return cls(drawn, tuple(examples))

    @property
    def keep(self) -> Keep:
        """A minimized example stays within the ops and opsets that the user asked for."""
        return self.drawn.keep

    def case(self, number: int, max_opset: int) -> NumberedCase:
        """Draws the case with this number. Where an entry gives no variant, the seed's own case stays."""
        plan = self.drawn.plan(number, max_opset)
        if self.examples and plan.pattern not in CORE_NAMES:
            choices = _choices_for(self.drawn, number)
            blocks = _blocks_of_entry(choices.pick(self.examples)) if choices.chance(_CORPUS_PERCENT) else []
            if blocks and (recipe := _variant(choices.pick(blocks), choices, self.drawn, max_opset)):
                return NumberedCase(number, recipe, OF_THE_CORPUS)
        return NumberedCase(number, plan)
