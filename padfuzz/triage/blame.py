"""Stage 3: finding the misreading, or the optimizer's passes, behind an example.

Many misreadings agree on a small example. So those that fit it compete on further cases, and the winner is
named only if it has predicted enough of them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind
from padfuzz.model.edits import with_feeds
from padfuzz.model.plan import FLOATS, Tensor
from padfuzz.ops import ARITHMETIC, OPS, UNJUDGED
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.features import RANK
from padfuzz.reduce.refit import refit
from padfuzz.targets.base import Role
from padfuzz.triage.budget import Budget
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import Location
from padfuzz.triage.neighbours import data_of, neighbours
from padfuzz.triage.predict import changes_answer, disagree, is_definite, misreadings_of, predicting, predicts
from padfuzz.triage.probe import Mismatch, Prober, are_only_zeros, shows_with
from padfuzz.triage.recognize import recognize
from padfuzz.triage.trigger import Key

# A misreading is named once it has predicted this many further cases, so many for each wrong output that it
# did not predict, and so many for each case that it would have got wrong but the target got right.
_LEAST_HITS, _HITS_PER_MISS, _HITS_PER_RIGHT = 3, 6, 2
_FLAWLESS_HITS = 8  # With so many and no surprise, the contest ends early.
_OTHER_RANK_WEIGHT = 1 / 8  # At another rank, a target often runs other code, with bugs of its own.
_CLEAR_LEAD = 0.5  # points. One case of another rank may be a coincidence, and gives less than this.
_LARGEST_ORDINARY = 1e4  # A larger input value is an extreme one, which a fault may need as such.
_LARGEST_SMALL, _FACTOR = 16, 8  # A constant below the first may be lost in rounding, and is multiplied.
_UNRELATED_PASSES = 3  # If so many passes each show a fault alone, it lies in what runs around them.


class Blame(NamedTuple):
    """What is to blame for a fault."""

    passes: list[str]
    """The smallest set of an optimizer's passes that shows the fault."""
    misreading: str | None


class NamedMisreading(NamedTuple):
    """The misreading that has won the contest."""

    name: str
    predicted: Mismatch
    """A further case that it predicted."""


@dataclass
class _Score:
    """How one misreading has fared in the contest."""

    hits: list[Mismatch] = field(default_factory=list)
    """The wrong outputs that it predicted."""
    weight: float = 0.0
    """The sum of its hits' weights."""
    misses: float = 0.0
    """The weight of the wrong outputs for which it predicted another."""
    right: int = 0
    """The cases that the target got right, though the misreading would not have."""
    unpredicted: int = 0
    """Wrong outputs at the example's rank that it did not give, even where it gives none."""

    @property
    def points(self) -> float:
        """What it is ranked by."""
        return self.weight - self.misses - self.right / _HITS_PER_RIGHT**2

    @property
    def surprises(self) -> float:
        """How often the target has done otherwise than it says."""
        return self.misses + self.right

    @property
    def convincing(self) -> bool:
        """Whether it has enough hits to be named. Any fault that computes nothing would give some."""
        if all(map(_computes_nothing, self.hits)):
            return False
        return len(self.hits) >= max(_LEAST_HITS, _HITS_PER_MISS * self.misses, _HITS_PER_RIGHT * self.right)


def _computes_nothing(hit: Mismatch) -> bool:
    """Whether a case's outputs hold only zeros in the right shapes, or are empty and should not be."""
    outputs = hit.verdict.actual or ()
    if hit.kind is Kind.WRONG_VALUE:
        return are_only_zeros(outputs)
    return any(y.size for y in hit.trial.expected) and not any(y.size for y in outputs)


def _further_cases(location: Location, names: list[str], near: Sequence[Location] = ()) -> Iterator[Location]:
    """Clear cases in which these misreadings matter. None has a new feature, which might meet another bug.

    If any are given, they are `near` those, and else near the example.
    """
    fixed = [location.at_main(f) for f in OPS[location.main.step.op].features if f.write and f is not KERNEL]

    # Some features always bring a choice of answers with them, each of which is exact.
    unavoidable = location.trial.truth.ambiguities & (ARITHMETIC - UNJUDGED)

    def wanted(other: Location) -> bool:
        same = (
            all(other[key] == location[key] for key in fixed) and other.trial.truth.ambiguities <= unavoidable
        )
        return same and any(changes_answer(name, other.trial) for name in names)

    if near:
        return neighbours(near, wanted, spread=False, seed=1)
    location = _with_distinct_data(location, names)
    # The last way to raise the rank repeats the last axis, so that the fault is on two.
    bases = [location, *list(location.with_value(location.at_main(RANK), str(location.main.x.ndim + 1)))[2:]]
    bases += [wider for base in bases for wider in base.with_value(location.at_main(KERNEL), "gt1")]
    return neighbours(bases, wanted, spread=False, tries=200)


def _with_distinct_data(example: Location, names: list[str]) -> Location:
    """The example with distinct values, if a misreading still matters. On equal ones, wrong windows agree."""
    x = data_of(example)
    if len(np.unique(x)) > 1 or not (np.abs(x.astype(np.float64)) < _LARGEST_ORDINARY).all():
        return example
    sign = "negative" if (x < 0).any() else "positive"
    distinct = example.edited(with_feeds(example.trial.plan, lambda feed: feed._replace(data=sign)))
    if distinct and any(changes_answer(name, distinct.trial) for name in names):
        return distinct
    return example


def find_misreading(
    prober: Prober, example: Mismatch, budget: Budget, suspected: Sequence[str] = ()
) -> NamedMisreading | None:
    """A misreading that matters to the example and predicts further cases.

    The example itself may be too small to tell: there the same mistake can raise, or leave no window. Those
    that are `suspected` have predicted the case that it was reduced from.
    """
    trial, raised = example.trial, example.verdict.actual is None
    # One that gives the example a definite answer, and not the target's, is already refuted.
    possible = (
        n for n in misreadings_of(trial) if changes_answer(n, trial) and (raised or not is_definite(n, trial))
    )
    fitting = sorted(predicting(trial, example.verdict.actual), key=lambda name: name not in suspected)
    scores = {name: _Score() for name in (*fitting, *possible)}
    if not scores:
        return None
    location = Location.of(trial)
    enough = budget.misreading_cases // 2 - 1
    for further in islice(_further_cases(location, list(scores)), budget.misreading_cases):
        _score(prober, scores, further, same_rank=further.main.x.ndim == location.main.x.ndim)
        won = any(
            len(score.hits) >= (enough if score.surprises else min(enough, _FLAWLESS_HITS))
            for score in scores.values()
            if score.convincing
        )
        if won or all(_HITS_PER_MISS * score.misses > budget.misreading_cases for score in scores.values()):
            break
    if not any(score.convincing for score in scores.values()):
        _follow_up(prober, scores, location, budget)
    tied = {name: score for name, score in _leading(scores).items() if score.convincing}
    # With the example's own features they agree, so only cases with other features can tell them apart.
    telling = neighbours([location], lambda other: disagree(list(tied), other.trial))
    if len(tied) > 1:
        for further in islice(telling, budget.retests):
            _score(prober, tied, further, same_rank=True)
    # Of those still tied, the one that fits the case and its example wins, and else the catalogue's first.
    best = next(iter(_leading(tied)), None)
    if best is None or _heeds_an_ignored_constant(prober, best, tied[best].hits[0]):
        return None
    return NamedMisreading(best, tied[best].hits[0])


def _with_a_larger_constant(trial: Trial) -> Iterator[Trial]:
    """The case with each of its real constants made larger in turn."""
    for context in trial.steps:
        for slot, x in enumerate(context.step.inputs):
            if isinstance(x, Tensor) and x.dtype in FLOATS and (np.abs(x.array()) < _LARGEST_SMALL).all():
                step = context.step.with_input(slot, x._replace(data=x.array() * _FACTOR))
                if larger := refit(context.replaced(step), strict=trial.strict, grow=False):
                    yield larger


def _heeds_an_ignored_constant(prober: Prober, name: str, hit: Mismatch) -> bool:
    """Whether the target's output moves with a constant that makes no difference by a misreading.

    All further cases have the example's small constants, and rounding one to 0 looks like ignoring it.
    """
    for larger in _with_a_larger_constant(hit.trial):
        is_heeded_by_the_spec = not all(map(np.array_equal, larger.expected, hit.trial.expected))
        if is_heeded_by_the_spec and predicts((name,), larger, hit.verdict.actual):
            verdict = prober.judge(larger)
            if verdict.right or (verdict.actual and not predicts((name,), larger, verdict.actual)):
                return True
    return False


def _leading(scores: dict[str, _Score]) -> dict[str, _Score]:
    """The misreadings that no other beats by more than a coincidence."""
    most = max((score.points for score in scores.values()), default=0)
    return {name: score for name, score in scores.items() if score.points > most - _CLEAR_LEAD}


def _follow_up(prober: Prober, scores: dict[str, _Score], location: Location, budget: Budget) -> None:
    """Tries more cases near the few that told something, where most raise or meet a known fault.

    Cases near a hit favour its misreading, so that must then predict every wrong output.
    """
    hopeful = {name: score for name, score in scores.items() if score.hits and not score.unpredicted}
    hits = {hit.trial.fingerprint: hit.trial for score in hopeful.values() for hit in score.hits}
    located = (Location(trial, location.names, location.main_index) for trial in hits.values())
    near = [hit for hit in located if hit.main.x.ndim == location.main.x.ndim]
    cases = _further_cases(location, list(hopeful), near) if near else ()
    for further in islice(cases, budget.misreading_cases):
        _score(prober, hopeful, further, same_rank=True)
        if all(score.unpredicted or len(score.hits) >= _FLAWLESS_HITS for score in hopeful.values()):
            break
    for score in hopeful.values():
        if score.unpredicted:
            score.misses += len(score.hits)


def _has_a_part(name: str, known: tuple[str, ...], case: Mismatch) -> bool:
    """Whether a misreading predicts a case alone, or together with known ones that do not without it."""
    trial, actual = case.trial, case.verdict.actual
    if predicts((name,), trial, actual):
        return True
    together = bool(known) and name not in known and predicts((name, *known), trial, actual)
    return together and not predicts(known, trial, actual)


def _score(prober: Prober, scores: dict[str, _Score], further: Location, *, same_rank: bool) -> None:
    """Asks about one further case, and adds the result to each misreading's score."""
    other = Mismatch(further.trial, prober.judge(further.trial))
    trial, verdict = other
    known = tuple(dict.fromkeys(cause.misreading for cause in prober.known if cause.misreading))
    unexplained = verdict.actual is not None and not isinstance(recognize(prober, other), Cause)
    # A case that a misreading outside the contest predicts has met a second fault.
    rivals = predicting(trial, verdict.actual) if unexplained else []
    of_another = bool(rivals) and scores.keys().isdisjoint(rivals)
    weight = 1 if same_rank else _OTHER_RANK_WEIGHT
    for name, score in scores.items():
        if not unexplained:
            if verdict.right and same_rank and changes_answer(name, trial):
                score.right += 1
        elif _has_a_part(name, known, other):
            score.hits.append(other)
            score.weight += weight
        else:
            if same_rank:
                score.unpredicted += 1
            if is_definite(name, trial) and not of_another:
                score.misses += weight


def find_passes(target: Target, example: Mismatch) -> list[str]:
    """A set of passes that shows the fault, none of which can be left out. Empty if none is needed."""
    shows = partial(shows_with, target, example)
    passes = list(target.passes)
    # Some tools skip all their work for an empty list, so single passes are tried as well.
    singles = passes[1 : 1 + _UNRELATED_PASSES] if len(passes) > 1 + _UNRELATED_PASSES else []
    if not passes or shows([]) or (singles and all(shows([name]) for name in singles)):
        return []
    span = len(passes)
    while span > 1:
        span, start = (span + 1) // 2, 0
        while start < len(passes):
            rest = passes[:start] + passes[start + span :]
            if rest and shows(rest):
                passes = rest
            else:
                start += span
    return passes


def overlooked_settings(target: Target, cause: Cause, example: Mismatch) -> list[str]:
    """The ids of the settings that a fault of some passes needs, though those fire without them too.

    Any other needed setting may only be what makes them fire, and then every fault of theirs needs it.
    """
    if target.role is Role.CONVERTER or not cause.passes:
        return []
    location, trigger = Location.of(example.trial), cause.trigger

    def fires_without(key: Key) -> bool:
        case = next(location.with_value(key, trigger[key].harmless[0]), None)
        return case is not None and target.rewrites(case.trial, cause.passes)

    settings = (key for key in trigger.needs() if key.feature.sort is Sort.SETTING)
    return sorted({key.feature.id for key in settings if fires_without(key)})
