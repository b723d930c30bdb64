"""Choices that are recorded on a tape, from which variants of a case can be drawn."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from padfuzz.ops.core.base import Choices

T = TypeVar("T")
Track = dict[int, list[float]]
"""The random numbers behind some choices, in order, with a list for each kind of choice.

A pick's kind is its number of options, and a chance's is its percentage, negated. So if one choice leads to
more or fewer further ones, those of other kinds still get the numbers that they had.
"""
_INHERITED_ATTEMPTS = 3
"""After so many attempts a graph is drawn afresh. Its parent may not suit the variant's opset or type."""
_LEAST_REDRAWN = 2.5
"""How many of a graph's steps' choices are made anew, on average. With fewer, many a small graph repeats."""


class GraphTape(NamedTuple):
    """The choices of one of the graphs that lie side by side in a case."""

    input: Track
    steps: Track


class Tape(NamedTuple):
    """The choices of a case."""

    shared: Track
    """Those of the case as a whole, such as its pattern, its opset and its spelling."""
    graphs: tuple[GraphTape, ...] = ()

    def with_only(self, graph: GraphTape) -> Tape:
        """The tape of a parent from whose one graph all those of a variant descend."""
        return self._replace(graphs=(graph,))


def tape_that_picks(index: int, count: int) -> Tape:
    """A tape of one choice, which picks the option at this index among so many."""
    return Tape({count: [(index + 0.5) / count]})


class _TrackChoices:
    """Choices that are recorded on one track. Each repeats the parent's, or is made anew."""

    def __init__(self, source: Callable[[], float], parent: Track, percent_redrawn: float) -> None:
        self._random = source
        self._parent = parent
        self._share_redrawn = percent_redrawn / 100
        self.track: Track = {}

    def _number(self, kind: int) -> float:
        """The next random number, from 0 up to 1, for a choice of this kind."""
        made = self.track.setdefault(kind, [])
        inherited = self._parent.get(kind, ())
        if len(made) < len(inherited) and self._repeats():
            made.append(inherited[len(made)])
        else:
            made.append(self._random())
        return made[-1]

    def _repeats(self) -> bool:
        return self._random() >= self._share_redrawn

    def pick(self, options: Sequence[T]) -> T:
        """Returns one of the options."""
        return options[int(self._number(len(options)) * len(options))]

    def chance(self, percent: int) -> bool:
        """Returns True this often in a hundred."""
        return self._number(-percent) * 100 < percent


class RecordedChoices(_TrackChoices):
    """Seeded choices that are recorded on a tape, and that mostly repeat those of a parent case.

    Each is made anew `percent_redrawn` times in a hundred, but never the first, which picks the pattern.
    Without a parent they are those of `SeededChoices`.
    """

    def __init__(self, seed: int, index: int, parent: Tape | None = None, percent_redrawn: int = 0) -> None:
        parent = parent or Tape({})
        super().__init__(random.Random(f"{seed}/{index}").random, parent.shared, percent_redrawn)
        self._parent_graphs = parent.graphs
        self._percent_redrawn = percent_redrawn
        self._has_chosen = False
        self._graphs: dict[int, GraphTape] = {}
        self._attempts = Counter[int]()
        self._restarts = 0

    @property
    def tape(self) -> Tape:
        """The choices so far. Of each graph it has only the last attempt."""
        first_input = self._graphs[0].input if self._graphs else {}
        # A graph that has drawn no input shares that of the first.
        graphs = [GraphTape(graph.input or first_input, graph.steps) for graph in self._graphs.values()]
        return Tape(self.track, tuple(graphs))

    def _repeats(self) -> bool:
        is_first = not self._has_chosen
        self._has_chosen = True
        return is_first or super()._repeats()

    def start_again(self) -> None:
        """Forgets all choices but the first, which led to no case, so that variants need not repeat them."""
        kind, numbers = next(iter(self.track.items()))
        self.track = {kind: numbers[:1]}
        self._restarts += 1
        if self._restarts >= _INHERITED_ATTEMPTS:
            self._parent = {}

    def of_graph(self, position: int) -> tuple[Choices, Choices]:
        """Starts an attempt at the graph at this position. Returns the choices of its input and its steps."""
        self._attempts[position] += 1
        parent = GraphTape({}, {})
        if self._parent_graphs and self._attempts[position] <= _INHERITED_ATTEMPTS:
            parent = self._parent_graphs[position % len(self._parent_graphs)]
        percent: float = self._percent_redrawn
        if percent and parent.steps:
            percent = max(percent, 100 * _LEAST_REDRAWN / sum(map(len, parent.steps.values())))
        of_input = _TrackChoices(self._random, parent.input, self._percent_redrawn)
        of_steps = _TrackChoices(self._random, parent.steps, percent)
        self._graphs[position] = GraphTape(of_input.track, of_steps.track)
        return of_input, of_steps


def start_again(choices: Choices) -> None:
    """Tells recorded choices that those after the first have led to no case."""
    if isinstance(choices, RecordedChoices):
        choices.start_again()


def choices_of_graph(choices: Choices, position: int) -> tuple[Choices, Choices]:
    """The choices for the input and for the steps of one graph. Only recorded ones tell the graphs apart."""
    if isinstance(choices, RecordedChoices):
        return choices.of_graph(position)
    return choices, choices
