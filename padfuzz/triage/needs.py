"""What a trigger needs, sorted by how much each need tells about its cause."""

from __future__ import annotations

from typing import NamedTuple

from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.features import DATA, OPSET
from padfuzz.triage.cause import Cause
from padfuzz.triage.trigger import Trigger

CIRCUMSTANCES = (OPSET, DATA, KERNEL)  # What one fault needs of these differs from op to op.
GROUP = "group"  # It is one more way to have several channels.
_CHANNELS = {"input_channels", "output_channels"}


class Needs(NamedTuple):
    chain: list[str]
    """The ops that come before the main one."""
    settings: set[str]
    sizes: set[str]
    conditions: set[str]

    @classmethod
    def of(cls, cause: Cause) -> Needs:
        trigger = cause.trigger.in_line()
        needs = {key.feature for key in trigger.needs()}.difference(CIRCUMSTANCES)
        sizes = {feature.id for feature in needs if feature.sort is not Sort.SETTING}
        settings = {feature.id for feature in needs} - sizes
        settings |= {f"{bound} {opset}" for bound, opset in opset_bounds(trigger) if bound == "to opset"}
        # A pass that mistakes one axis for another can be fooled along any axis.
        untelling = (Sort.INCIDENTAL, Sort.RELATION) if cause.passes else (Sort.INCIDENTAL,)
        conditions = {key.feature.id for key in trigger.conditions() if key.feature.sort not in untelling}
        chain = [trigger.steps[i].ops[0] for i in trigger.steps[trigger.main].after]
        if coincidences := {key.feature.id for key in trigger.coincidences()}:
            return cls(chain, set(), set(), coincidences)
        return cls(chain, settings, sizes, conditions)

    def beside(self, other: Needs) -> Needs:
        """Groups are one more way to have several channels, where the other needs those and a setting."""
        channels = other.sizes & _CHANNELS
        if channels and other.settings and self.settings - other.settings == {GROUP}:
            return self._replace(settings=self.settings - {GROUP}, sizes=self.sizes | channels)
        return self


def narrowness(cause: Cause) -> tuple[bool, bool, int]:
    """A key by which, of several causes that may be one, the one that tells most comes first."""
    return not cause.learnt, not cause.misreading, len(cause.trigger.needs())


def opset_bounds(trigger: Trigger) -> list[tuple[str, str]]:
    if not (constraint := trigger.steps[trigger.main].features.get(OPSET.id)):
        return []
    failing, harmless = (sorted(map(int, values)) for values in (constraint.fails, constraint.harmless))
    below = [("from opset", str(failing[0]))] if harmless and harmless[0] < failing[0] else []
    return below + ([("to opset", str(failing[-1]))] if harmless and harmless[-1] > failing[-1] else [])
