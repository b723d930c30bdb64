"""A cause: what padfuzz has learnt about one bug. These records are stored in the corpus."""

from __future__ import annotations

from functools import reduce

import msgspec

from padfuzz.judge.severity import Severity, severity_of, worst
from padfuzz.judge.verdict import Kind, family
from padfuzz.model.differences import CaseDifference
from padfuzz.triage.evidence import ByNames, Sighting, StoredCase, Succession, Unsteady
from padfuzz.triage.trigger import Trigger


class Cause(msgspec.Struct, kw_only=True):
    """One bug of one target: its symptom, what is to blame for it, and its trigger."""

    id: str
    target: str
    kind: Kind
    also: list[Kind] = []
    """The other kinds in which it was seen to show."""
    severity: Severity = Severity.CRITICAL
    title: str = ""
    explanation: str = ""
    """The trigger, in words. `wording.reword` makes this and the title from the other fields."""
    rule: str
    """The rule of the spec that it breaks."""
    message: str
    """What was seen in its example."""
    signature: str = ""
    """For an error, the part of its message that does not depend on the case."""
    source: str = ""
    """For a target in Python, the line that raises, or at which failing cases part from passing ones."""
    lines_run: list[int] = []
    """For a fault of a pass, the numbers of the lines that its example runs in the file of `source`."""
    mark: str = ""
    """What its result shows of a mistake that lies in no op's own code: see `marks`."""
    passes: list[str] = []
    """The smallest set of an optimizer's passes that shows the fault."""
    overlooked: list[str] = []
    """The ids of the needed settings without which its passes rewrite the example all the same."""
    confused: dict[str, list[str]] = {}
    """By needed setting, the other values that a runtime may take the example's for: see `unread`."""
    misinferred: str = ""
    """For an optimizer, the op for whose output it infers a wrong shape: see `misinferred`."""
    misreading: str | None = None
    """The name of the misreading of the spec that predicts its wrong outputs."""
    behaves_as_if: str | None = None
    """That misreading, in words."""
    misreads_only_values: bool = False
    """Its misreading would change the example's shape too, but the target's output has the right one."""
    other_outputs: bool = False
    """It was also seen to give wrong outputs that its misreading does not predict."""
    limits: dict[str, list[str]] = {}
    """By feature of the main step, values at which the target was seen free of the misreading or the pass."""
    only_within: list[str] = []
    """In entries of earlier releases, the misreadings that mattered to all its cases. It decides nothing."""
    only_unusual: bool = False
    """It was seen only in cases that no exporter would write."""
    opsets_unread: bool = False
    """The target computes by an onnxruntime that reads none of the opsets at which it shows."""
    strict: bool = False
    """It is a fault only by the newest spec text, which `--strict` applies at every opset."""
    learnt_on: str = ""
    """The version of the target on which the trigger was learnt. It is shown, and decides nothing."""
    provisional: bool = False
    """It was saved before it was explained. It explains no other case, and the next run finishes it."""
    learnt: bool = True
    """If not, its trigger only describes its example."""
    batched: bool = False
    """It shows only where several cases share a model, and explains no case that fails alone."""
    sighting: Sighting | None = None
    """How it was seen, if no trigger was learnt."""
    unsteady: Unsteady | None = None
    """How often it shows, if it comes and goes."""
    follows: str | None = None
    """The id of the finding that this one is left of after a fix, or has changed from."""
    succession: Succession | None = None
    """How it differs from that one."""
    title_details: int = 0
    """How many further details its title has, to set it apart from the target's other findings."""
    example_ops: list[str] = []
    """The op of each node of its example. Of a step's ops, a title names the example's first."""
    contrasts: list[CaseDifference] = []
    """For a runtime, some edits of its example, with each of which that came out right."""
    trigger: Trigger
    ways: list[Way] = []
    """The further ways in which it was reached."""

    @property
    def kinds(self) -> list[Kind]:
        """Every kind in which it was seen to show, its example's first."""
        return [self.kind, *self.also]

    @property
    def can_be_recognized(self) -> bool:
        """Whether a further case can be tested for it: by its trigger, or by giving that other names."""
        return self.learnt or isinstance(self.sighting, ByNames)

    def widest_trigger(self) -> Trigger:
        """What is true of every way to it: all their ops, and only the bounds that they share."""
        return reduce(Trigger.joined, (way.trigger for way in self.ways if way.learnt), self.trigger)

    def overall_trigger(self) -> Trigger:
        """The same for the ways of which its title is true: those with its misreading, if it has one.

        Otherwise they are those with its passes and its symptom.
        """

        def what_is_told(cause: Cause) -> tuple[object, ...]:
            if self.misreading:
                return (cause.misreading,)
            return cause.passes, family(cause.kind), cause.signature

        ways = [way for way in self.ways if what_is_told(way) == what_is_told(self)]
        return msgspec.structs.replace(self, ways=ways).widest_trigger()

    def graded(self) -> Severity:
        """The severity of its worst kind in its most usual form, by any way to it.

        Unless its trigger was learnt, the unusual features of its example may be beside the point.
        """
        usual = not (self.strict or self.only_unusual or (self.learnt and self.trigger.unusual()))
        grades = [severity_of(kind, usual=usual) for kind in self.kinds]
        return worst(*grades, *(way.severity for way in self.ways))

    @property
    def misreads_shape(self) -> bool:
        """Whether its misreading decides the shape of the output too, and not just what fills it."""
        return self.kind is Kind.WRONG_SHAPE


class Way(Cause, kw_only=True):
    """One way to reach a cause: a trigger and a symptom, with the example that they were learnt from."""

    example: StoredCase
    added_later: bool = False
    """A later run found it than the one that saved the finding."""


class Known(Way, kw_only=True):
    """A way to a cause that a target has now."""

    stored: bool = False
    """An earlier run saved the finding, so its hits are not reported as new."""
    inside: tuple[Known, ...] = ()
    """For a way that was added later, on other code: the ways of the first run, whose triggers bound it."""
