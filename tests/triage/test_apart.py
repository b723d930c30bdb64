"""Two faults of one pass in the same ops stay two findings."""

from msgspec.structs import replace

from padfuzz.judge.verdict import Kind
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.triage.location import as_plan
from padfuzz.triage.sameness import same_cause


def test_a_wrong_shape_at_one_geometry_does_not_take_in_wrong_values_at_any():
    entries = {entry.finding.id: entry for entry in Corpus(SHIPPED).entries()}
    values = entries["3db83854"]
    steps = list(values.finding.trigger.steps)
    steps[-1] = replace(steps[-1], conditions=["pads_add_up"])
    shape = replace(
        values.finding, kind=Kind.WRONG_SHAPE, trigger=replace(values.finding.trigger, steps=steps)
    )
    assert not same_cause(shape, values.finding, as_plan(values.trial))
